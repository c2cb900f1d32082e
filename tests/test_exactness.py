"""Every engine and strategy gives the tree of the joined table."""

import random
import re

import numpy as np
import pytest

import stardt
from stardt.counting.planner import Planner
from stardt.engines.postgres.dialect import PostgresDialect
from stardt.survey.numbering import guess_places
from stardt.values import ColumnType, Kind
from tests.support.checks import (
    THOROUGH,
    assert_scored_as_counted,
    features_of,
    grow,
    is_pure,
    seeds,
)
from tests.support.snowflake import Snowflake, training_rows
from tests.support.turns import engines_take_turns
from tests.support.twin import Twin, assert_same_tree
from tests.support.ways import without_spark

pytestmark = pytest.mark.kept_open


def random_options(seed):
    rng = random.Random(seed)
    options = {
        "criterion": rng.choice(["gini", "entropy"]),
        "max_depth": rng.choice([2, 4, 12]),
        "max_leaves": rng.choice([None, None, 7]),
        "min_samples_leaf": rng.choice([1, 1, 4]),
        "min_samples_split": rng.choice([2, 10]),
        "min_gain": rng.choice([0, 0, 0.008]),
        "max_bins": rng.choice([None, None, None, 4]),
    }
    return options, rng.random() < 0.3


def check_against_twin(db, seed, ways):
    snowflake = Snowflake(seed)
    snowflake.load(db)
    options, weighted = random_options(seed)
    weighted &= any(way.get("strategy") != "bitmap" for way in ways)
    star = snowflake.star(db, weighted)
    if weighted or not db.has_bitmaps:
        ways = [way for way in ways if way.get("strategy") != "bitmap"]
    models = [stardt.DecisionTree(prune="none", **options, **way).fit(star) for way in ways]
    joined = snowflake.plain_join(db, [role.name for role in models[0].fitted.star.roles])
    twin = Twin(snowflake.features(), **options)
    root = twin.fit(training_rows(joined, weighted))
    for model in models:
        assert_same_tree(model, root, twin.classes)

    models[0].predict(star, into="scores")
    scored = dict(db.run("SELECT id, leaf FROM scores"))
    assert len(scored) == len(joined)
    for number, node in enumerate(root.walk()):
        if not node.children:
            assert {scored[row["t0.id"]] for row, _, _ in node.rows} == {number}


@engines_take_turns
@pytest.mark.parametrize("seed", seeds(0, 8))
def test_random_snowflake(db, seed):
    ways = [{"strategy": "fold"}, {"strategy": "propagate"}, {"strategy": "bitmap"}, {"jobs": 2}]
    check_against_twin(db, seed, ways)


@engines_take_turns
@pytest.mark.parametrize("seed", seeds(100, 3))
def test_random_snowflake_on_the_paths_of_a_huge_one(db, seed, tiny_budgets):
    ways = [
        {"strategy": "fold", "jobs": 2},
        {"strategy": "propagate"},
        {"strategy": "bitmap", "jobs": 2},
    ]
    check_against_twin(db, seed, ways)


@engines_take_turns
@pytest.mark.parametrize("seed", seeds(500, 4))
def test_any_layout_of_the_bitmaps_gives_the_same_tree(db, seed, tiny_budgets, monkeypatch):
    """Small chunks are laid out by a poor guess, and again at every level. Some scan rows."""
    for name, value in {
        "index.CHUNK_ROWS": 20,
        "counter.COARSE_BITS": 2,
        "counter.SHORT_PREFIX": 3,
        "clustering.SAMPLE_ROWS": 30,
        "clustering.FEWEST_SAMPLES": 1,
        "clustering.SLICING_COST": seed % 2,
        "clustering.FEWEST_BITS_TO_SAVE": 0,
        "clustering.ASKING_COST": [0, 1, 1000][seed % 3],
        "scanning.MOST_DIGIT_BITS": [3, 8][seed % 2],
    }.items():
        monkeypatch.setattr(f"stardt.counting.bitmaps.{name}", value)
    check_against_twin(db, seed, [{"strategy": "bitmap", "jobs": 2}])


@engines_take_turns
@pytest.mark.parametrize("seed", seeds(200, 4))
def test_any_plan_gives_the_same_tree(db, seed, monkeypatch):
    """Some dimensions are propagated and some folded, and that changes from level to level."""
    rng = random.Random(seed)
    monkeypatch.setattr(Planner, "_propagation_pays", lambda *_: rng.random() < 0.65)
    monkeypatch.setattr("stardt.survey.features.COARSE_BINS", 5)
    monkeypatch.setattr("stardt.survey.features.MOST_EXACT_BINS", 8)
    plans = 1 if db.name == "spark" and not THOROUGH else 2  # there each takes half a minute
    check_against_twin(db, seed, [{}] * plans)


@engines_take_turns
@pytest.mark.parametrize("seed", seeds(300, 2))
def test_collapse_to_a_contingency_table_gives_the_same_tree(db, seed, monkeypatch):
    monkeypatch.setattr("stardt.counting.planner.WORTH_COLLAPSING", 0)
    check_against_twin(db, seed, [{}])


@engines_take_turns
@pytest.mark.parametrize("seed", seeds(400, 3))
def test_a_root_that_is_collapsed_first_gives_the_same_tree(db, seed, monkeypatch):
    monkeypatch.setattr("stardt.survey.condensing.FEWEST_ROWS", 0)
    monkeypatch.setattr("stardt.survey.condensing.REPEATS", 0)
    check_against_twin(db, seed, [{}, {"strategy": "propagate"}, {"strategy": "bitmap"}])


@pytest.mark.parametrize("bits", [31, 32])
def test_bitmaps_tell_neighbours_apart_in_the_widest_codes(db, bits, monkeypatch):
    monkeypatch.setattr("stardt.survey.features.SAMPLE_ROWS", 1)  # so that x counts in steps
    rows = f"(0, 0), ({2**bits - 9}, 0), ({2**bits - 8}, 1)"
    db.run(f"CREATE TABLE t AS SELECT * FROM (VALUES {rows}) AS v (x, y)")
    model = grow(db.star("t", "y"), strategy="bitmap")
    assert is_pure(model)
    assert_scored_as_counted(db, model)


@without_spark
@pytest.mark.parametrize("strategy", ["fold", "bitmap"])
def test_a_bin_for_each_value_gives_the_tree_that_coarse_bins_do(db, strategy, monkeypatch):
    db.run("""
        CREATE TABLE t AS SELECT sin(i % 700) AS x, i * 37 % 1001 AS z, cos(i) > sin(i % 700) AS y
        FROM generate_series(1, 3000) AS g (i)""")
    exact = grow(db.star("t", "y"), max_depth=5, strategy=strategy)
    monkeypatch.setattr("stardt.survey.features.SHORT_ROWS", 0)
    assert grow(db.star("t", "y"), max_depth=5, strategy=strategy).nodes() == exact.nodes()


@pytest.mark.parametrize("arrays", [0, 1, 3])
def test_ranks_are_alike_from_arrays_and_from_tables(postgres, arrays, tiny_budgets, monkeypatch):
    postgres.run("""
        CREATE TABLE t AS SELECT i, i % 3 AS y, cos(i)::real AS r,
            (ARRAY['-0', 0, 'NaN', '-inf', NULL, sin(i)])[least(i % 17 + 1, 6)] AS x,
            '2020-01-01'::timestamp + i * i * '1.000001 s'::interval AS at
        FROM generate_series(1, 400) AS g (i)""")
    star = postgres.star("t", "y", features="x,r,at", where="i <= 200")
    monkeypatch.setattr(PostgresDialect, "most_rows_in_an_array", 200 * arrays)
    ranked = grow(star, max_depth=8, strategy="bitmap")
    assert len(ranked.fitted.used_features) == 3
    assert ranked.nodes() == grow(star, max_depth=8, strategy="fold").nodes()


@engines_take_turns
@pytest.mark.parametrize("db", ["postgres", "duck"], indirect=True)
@pytest.mark.parametrize("kind", ["real", "double precision"])
@pytest.mark.parametrize("odd", ["NaN", "0.30001", "1e38", "-Infinity"])
def test_floats_count_in_steps_only_if_all_are_short_decimals(
    db, kind, odd, tiny_budgets, monkeypatch
):
    """The guess is made as if the sample had missed the odd value."""
    rows = [((i - 20) / 10, i % 20 > 9) for i in range(40)]
    db.table("t", f"x {kind}, y boolean", [*rows, (odd, True), (None, False)])
    monkeypatch.setattr(
        "stardt.survey.features._Profiler._guess_places", lambda _, some: dict.fromkeys(some, 1)
    )
    statements = []
    star = db.star("t", "y", show_sql=lambda statement, _: statements.append(statement))
    stepped = grow(star, strategy="bitmap")
    assert any(re.search("_(sorted|ranks)_", s) for s in statements) == (odd != "NaN")
    assert stepped.nodes() == grow(star, strategy="fold").nodes()


@pytest.mark.parametrize(
    ("kind", "seen", "places"),
    [
        (Kind.FLOAT64, [-20.0, 0.1, 39.02], 2),
        (Kind.FLOAT32, [float(np.float32(0.1)), 7.0], 1),
        (Kind.FLOAT64, [1e3, 2e6], 0),
        (Kind.FLOAT64, [0.1 + 0.2, 1.0], None),
        (Kind.FLOAT64, [0.5, 1e12], None),
        (Kind.FLOAT64, [0.5, np.inf], None),
    ],
)
def test_the_places_of_a_float_are_guessed_from_a_few_values(kind, seen, places):
    assert guess_places(ColumnType(kind), seen) == places


def test_no_sample_keeps_a_column_that_is_constant_in_training(db, monkeypatch):
    """MDL pruning counts the features, so chance must have no say in which are kept."""
    monkeypatch.setattr("stardt.survey.features.SAMPLE_ROWS", 1000)
    numbers = "FROM generate_series(1, {}) AS g (i)"
    db.run(f"CREATE TABLE d AS SELECT i AS id, greatest(i, 2001) AS c {numbers.format(9000)}")
    db.run(f"CREATE TABLE t AS SELECT i AS k, i % 3 AS x, i % 3 AS y {numbers.format(2001)}")
    assert features_of(grow(db.star("t", "y", join=["t.k = d.id"]))) == ["t.x"]


def test_many_classes_or_columns_leave_no_room_for_a_bin_for_each_value(duck):
    duck.run("""CREATE TABLE t AS SELECT i AS x, -i AS u, 2 * i AS v, i % 2 AS few, i % 100 AS many
                FROM range(4000) g(i)""")

    def refines(target, features):
        seen = []
        star = duck.star("t", target, features=features, show_sql=lambda text, _: seen.append(text))
        grow(star, max_depth=1, task="classification")
        return any("_focus_" in statement for statement in seen)

    assert not refines("few", "x,u")
    assert refines("few", "x,u,v")
    assert refines("many", "x")
