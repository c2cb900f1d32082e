"""The three ways to find quantile bins agree."""

import numpy as np
import pytest

from stardt.survey import sieving, sorting
from stardt.survey.features import _Profiler
from tests.support.checks import grow, seeds

pytestmark = pytest.mark.kept_open
ROWS = 400


@pytest.fixture
def settled(monkeypatch):
    """Whether each sort gave its column's bins."""
    outcomes, read = [], sorting.read_probes

    def watched(*given):
        summaries = read(*given)
        outcomes.extend(summary is not None for summary in summaries)
        return summaries

    monkeypatch.setattr(sorting, "read_probes", watched)
    return outcomes


@pytest.mark.parametrize("seed", seeds(0, 3))
def test_a_sort_gives_the_bins_that_counting_gives(postgres, seed, monkeypatch, settled):
    random = np.random.default_rng(seed)
    columns = {
        "spread": random.normal(size=ROWS),
        "runs": random.integers(0, 25, ROWS),
        "holed": np.where(random.random(ROWS) < 0.6, np.nan, random.integers(0, 30, ROWS)),
        "heavy": random.normal(size=ROWS).clip(0),
        "few": random.integers(0, 3, ROWS),
        "empty": np.full(ROWS, np.nan),
        "k": random.integers(0, 70, ROWS),
        "y": random.integers(0, 2, ROWS),
    }
    typed = ", ".join(f"{name} float8" for name in list(columns)[:-2]) + ", k int, y int"
    postgres.table("t", typed, zip(*columns.values(), strict=True))
    postgres.table("d", "id int, far bigint", ((i, 2**62 + i * i % 53) for i in range(60)))
    star = postgres.star("t", "y", join=["t.k = d.id"], where="spread < 1.5")
    options = {"max_bins": [5, 8, 16][seed % 3], "max_depth": 20}
    counted = grow(star, **options)
    monkeypatch.setattr(_Profiler, "_sample_for_quantiles", lambda _, all_: dict.fromkeys(all_))
    monkeypatch.setattr(_Profiler, "_is_worth_sorting", lambda *_: True)
    assert grow(star, **options).fitted == counted.fitted
    assert (settled.count(True), settled.count(False)) == (4, 3)


def test_only_a_column_of_many_even_values_is_sorted(postgres, monkeypatch, settled):
    monkeypatch.setattr("stardt.survey.features.MANY_VALUES", 0)
    postgres.run("""
        CREATE TABLE t AS SELECT sin(i) AS even, greatest(cos(i), 0.1) AS heavy, i % 400 AS repeats,
                                 i % 2 AS y
        FROM generate_series(1, 4000) AS s(i)""")
    grow(postgres.star("t", "y"), max_bins=255, max_depth=1)
    assert settled == [True]


@pytest.mark.parametrize("seed", seeds(0, 2))
def test_a_sieve_gives_the_bins_that_counting_gives(db, seed, monkeypatch):
    random = np.random.default_rng(seed)
    columns = {
        "spread": random.normal(size=ROWS),
        "runs": random.integers(0, 60, ROWS),
        "holed": np.where(random.random(ROWS) < 0.6, np.nan, random.normal(size=ROWS)),
        "far_out": np.append(random.normal(size=ROWS - 3), [-np.inf, np.inf, 1e300]),
        "heavy": np.append(random.normal(size=ROWS // 2), np.zeros(ROWS // 2)),
        "cramped": 1 + random.integers(0, 200, ROWS) * 2.0**-52,
        "k": random.integers(0, 70, ROWS),
        "y": random.integers(0, 2, ROWS),
    }
    typed = ", ".join(f"{name} float8" for name in list(columns)[:-2]) + ", k int, y int"
    db.table("t", typed, zip(*columns.values(), strict=True))
    db.table("d", "id int, far bigint", ((i, 2**62 + i * i) for i in range(60)))
    star = db.star("t", "y", join=["t.k = d.id"], where="spread < 1.5")
    options = {"algorithm": "id3", "max_bins": [5, 8][seed % 2], "max_depth": 6}
    counted = grow(star, **options)
    sieves, read = [], sieving.read_sieves
    monkeypatch.setattr(
        sieving, "read_sieves", lambda *given: sieves.extend(new := read(*given)) or new
    )
    monkeypatch.setattr("stardt.survey.features.MANY_VALUES", 0)
    monkeypatch.setattr("stardt.survey.features.COARSE_BINS", 40)
    monkeypatch.setattr("stardt.survey.features.MOSTLY_DISTINCT", 0)
    monkeypatch.setattr(_Profiler, "_is_worth_sorting", lambda *_: False)
    assert grow(star, **options).fitted == counted.fitted
    assert sum(sieve is not None for sieve in sieves) == 5
