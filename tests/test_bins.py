"""The two ways to find quantile bins agree."""

import numpy as np
import pytest

from stardt.survey import sorting
from stardt.survey.features import _Profiler
from tests.support.checks import grow, seeds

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
    monkeypatch.setattr(_Profiler, "_worth_sorting", lambda _, candidates: candidates)
    assert grow(star, **options).fitted == counted.fitted
    assert (settled.count(True), settled.count(False)) == (4, 3)


def test_only_a_column_of_many_even_values_is_sorted(postgres, monkeypatch, settled):
    monkeypatch.setattr("stardt.survey.features.FEWEST_ROWS_TO_SORT", 0)
    postgres.run("""
        CREATE TABLE t AS SELECT sin(i) AS even, greatest(cos(i), 0.1) AS heavy, i % 400 AS repeats,
                                 i % 2 AS y
        FROM generate_series(1, 4000) AS s(i)""")
    grow(postgres.star("t", "y"), max_bins=255, max_depth=1)
    assert settled == [True]
