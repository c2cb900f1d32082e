"""Rows kept out of training, and the hash that chooses them."""

import json

import numpy as np
import pytest

import stardt
from stardt import sql
from stardt.engines.base import Access
from stardt.star.holdout import HoldoutSpec
from stardt.star.identity import HASH_RANGE
from stardt.star.resolve import StarSpec, resolve
from tests.support.checks import grow
from tests.support.classics import load_titanic
from tests.support.cli import refuse, succeed
from tests.support.shop import load_shop

pytestmark = pytest.mark.kept_open
KEYS = {
    "bigint": [-(2**63), -1, 0, 1, 2**32, 2**63 - 1, None],
    "text": ["", "a", "A", "größe", "😀", None],
    "uuid": [f"{digit * 8}-0000-0000-0000-{digit * 12}" for digit in "0af"],
    "numeric(6, 2)": [0, "0.5", "-0.5", 10, "10.01", 100],
    "numeric(2, 2)": ["0.5", "-0.05"],
    "float8": ["-0", "0.1", "1e300", "Infinity"],
    "date": ["1969-12-31", "2024-02-29", "infinity"],
    "timestamptz": ["2024-03-01 08:30:00.000001+00", "2024-03-01 08:30:00+00"],
    "boolean": [True, False],
}


def hashes(db, key, seeds, source=None):
    """Each row's hash under each seed, in the order of the column n."""
    spec = StarSpec("t", schema=db.schema, key=key, holdout=HoldoutSpec(0.5))
    with stardt.Star(source or db.source).session(Access.READ) as engine:
        star, dialect = resolve(engine, spec).definition, engine.dialect
        columns = [sql.column("n"), *(star.row_hash(dialect, seed) for seed in seeds)]
        return np.array(sorted(engine.rows(star.all_rows(dialect, columns))))[:, 1:]


@pytest.mark.parametrize("kind", KEYS)
def test_the_hash_is_the_same_on_every_engine_and_under_any_settings(postgres, duck, kind):
    for db in (postgres, duck):
        db.table("t", f"n integer, k {kind}", enumerate(KEYS[kind]))
    with postgres.engine(
        "-c DateStyle=German -c TimeZone=Asia/Tokyo -c extra_float_digits=-9"
    ) as odd:
        for key in (["k"], ["n", "k"], []):
            ours = hashes(postgres, key, [0, 1], odd)
            assert ours.tolist() == hashes(duck, key, [0, 1]).tolist()
            assert len(set(ours.flat)) == ours.size
            assert 0 <= ours.min() <= ours.max() < HASH_RANGE


@pytest.mark.parametrize("step", [1, 1000, 2**32])
def test_evenly_spaced_keys_hash_like_independent_draws(duck, step):
    duck.run(f"CREATE TABLE t AS SELECT i * {step} AS n FROM range(60000) AS r(i)")
    a, b = hashes(duck, ["n"], [0, 1]).T
    high, other = a * 4 // HASH_RANGE, b * 4 // HASH_RANGE
    neighbours = high[:-3] * 64 + high[1:-2] * 16 + high[2:-1] * 4 + high[3:]
    for cells in (neighbours, high * 64 + other * 16 + a % 16, a % 256):
        counts = np.bincount(cells, minlength=256)
        assert ((counts - counts.mean()) ** 2 / counts.mean()).sum() < 400  # chi-square: 255 ± 25


def test_the_model_is_tested_on_the_rows_that_it_did_not_learn_from(db, tmp_path):
    star = load_shop(db)
    grow(star, holdout=0.25, max_depth=1).save(tmp_path / "m.json")
    model = stardt.load(tmp_path / "m.json")
    assert (model.nodes()[0]["rows"], model.evaluation.rows) == (150, 50)
    assert model.evaluate(db.star(), held_out=True) == model.evaluation
    assert model.evaluate(db.star()).may_include_training_rows
    assert model.extract(star, 0, into=f"{db.schema}_at")[f"{db.schema}_at.orders"] == 150
    assert model.predict(star, into="scores") == 200
    db.run("INSERT INTO orders SELECT id + 200, customer_id, courier_id, kilos, late FROM orders")
    assert model.evaluate(db.star(where="orders.id < 200"), held_out=True) == model.evaluation
    assert 30 < model.evaluate(db.star(where="orders.id >= 200"), held_out=True).rows < 70


def test_a_table_sorted_by_class_and_a_table_of_ten_rows_are_split_fairly(db):
    db.run("""CREATE TABLE t AS
              SELECT i AS id, i % 7 AS x, i >= 2000 AS y FROM generate_series(0, 3999) AS s(i)""")
    star = db.star("t", "y", key="id")
    held = grow(star, holdout=0.2).evaluation
    assert all(340 < sum(row) < 460 for row in held.confusion)
    assert grow(star, holdout=0.2).evaluation == held != grow(star, holdout=0.2, seed=1).evaluation
    for seed in range(4):
        assert grow(star.where("id % 400 = 0"), holdout=0.2, seed=seed).evaluation.rows == 2


@pytest.mark.parametrize("strategy", ["fold", "bitmap"])
def test_equal_rows_with_no_key_fall_on_both_sides(postgres, duck, strategy, monkeypatch):
    if strategy == "fold":
        monkeypatch.setattr("stardt.survey.condensing.FEWEST_ROWS", 100)
    models = []
    for db in (postgres, duck):
        load_titanic(db)
        db.run(
            """CREATE TABLE t AS SELECT class, gender, survivor FROM titanic ORDER BY random()"""
        )
        models.append(model := grow(db.star("t", "survivor"), holdout=0.3, strategy=strategy))
        assert model.nodes()[0]["rows"] + model.evaluation.rows == 2201
        men = model.evaluate(db.star(where="class = 'Crew' AND gender = 'Male'"), held_out=True)
        assert 0.25 < men.rows / 862 < 0.35
    assert models[0].nodes() == models[1].nodes()


def test_groups_and_tests_hold_out_whole_parts(db):
    star = load_shop(db)
    model = grow(star, holdout_by="customers.age", holdout=0.4)
    model.extract(star, 0, into=f"{db.schema}_at")
    left = db.run(f"SELECT count(DISTINCT age) FROM {db.schema}_at.customers")
    assert (left, model.evaluation.rows) == ([(3,)], 80)
    model = grow(star, holdout_where="nullif(orders.id, 199) >= 150")
    assert (model.nodes()[0]["rows"], model.evaluation.rows) == (151, 49)
    assert not model.evaluate(star.where("orders.id = 160")).may_include_training_rows
    assert "not tested" in grow(star, holdout_where="false").training.remarks[-1]


def test_an_index_holds_rows_out_too(db):
    star = load_shop(db)
    stardt.build_index(star, "kept", holdout=0.25)
    indexed = grow(db.star(), index=f"{db.schema}.kept", holdout=0.25)
    assert indexed.evaluation == grow(star, holdout=0.25).evaluation
    with pytest.raises(stardt.InputError, match=r"built with --holdout 0\.25 with seed 0"):
        grow(db.star(), index=f"{db.schema}.kept", holdout=0.25, seed=1)


def test_the_command_reports_and_refuses(duck):
    load_shop(duck)
    train = ["train", duck.source, "--table", f"{duck.schema}.orders", "--target", "late"]
    assert "kept out of training:\nRows      40\n" in succeed(*train, "--holdout", 0.2).stdout
    assert (
        json.loads(succeed(*train, "--holdout", 0.1, "--json").stdout)["evaluation"]["rows"] == 20
    )
    for options, message in [
        (["--holdout", 20], "between 0 and 1"),
        (["--holdout", 0.2, "--seed", -1], "--seed must be"),
        (["--holdout", 0.2, "--holdout-where", "true"], "cannot be given with"),
        (["--holdout-where", "true"], "left to train on"),
        (["--holdout-where", "kilos"], "must be boolean"),
        (["--holdout-by", "kilo"], "did you mean kilos"),
        (["--holdout-by", "brand", "--where", "orders.id < 9"], "only 1 group"),
    ]:
        assert message in refuse(*train, *options)
