"""Scoring with each table's tests made before the join gives what the nested CASE gives."""

import pytest

import stardt
from stardt.model import masks
from tests.support.checks import seeds
from tests.support.snowflake import Snowflake

pytestmark = pytest.mark.kept_open


def assert_masks_agree(duck, model, star, monkeypatch, statements):
    model.predict(star, view="by_case", reason=True, allow_orphans=True)
    monkeypatch.setattr(masks, "FEWEST_ROWS", 0)
    monkeypatch.setattr(masks, "TESTS_FOR_A_CASE", 1000)
    model.predict(star, into="by_masks", reason=True, allow_orphans=True)
    assert any("BIT_COUNT" in statement for statement in statements)
    found = duck.run("SELECT * EXCLUDE (model_version, scored_at) FROM by_masks ORDER BY id")
    assert found == duck.run("FROM by_case ORDER BY id")


@pytest.mark.parametrize("seed", seeds(0, 6))
def test_random_snowflake(duck, seed, monkeypatch):
    """Half of the rows are new to the tree, and so are some of their values."""
    snowflake, statements = Snowflake(seed), []
    snowflake.load(duck)
    algorithm = ["cart", "c45", "id3"][seed % 3]
    learner = stardt.DecisionTree(algorithm=algorithm, prune="none", max_leaves=64)
    model = learner.fit(snowflake.star(duck, where="t0.id % 2 = 0"))
    star = snowflake.star(duck, show_sql=lambda statement, _: statements.append(statement))
    assert_masks_agree(duck, model, star, monkeypatch, statements)


def test_all_of_64_leaves_in_regression(duck, monkeypatch):
    duck.run("CREATE TABLE t AS SELECT i AS id, i AS x, i / 2 AS y FROM range(64) AS s(i)")
    statements = []
    star = duck.star("t", "y", key="id", features="x", show_sql=lambda s, _: statements.append(s))
    model = stardt.DecisionTree(task="regression", prune="none").fit(star)
    assert_masks_agree(duck, model, star, monkeypatch, statements)
    assert duck.run("SELECT count(DISTINCT leaf) FROM by_masks") == [(64,)]


def test_a_users_column_is_not_taken_for_the_mask(duck, monkeypatch):
    duck.run("""
        CREATE TABLE d AS SELECT i AS id, i % 5 AS stardt_mask FROM range(20) AS s(i);
        CREATE TABLE t AS SELECT i AS id, i % 21 AS d, i % 21 % 5 % 2 AS y
        FROM range(90) AS s(i)""")
    statements = []
    star = duck.star(
        "t", "y", key="id", join=["t.d = d.id"], show_sql=lambda s, _: statements.append(s)
    )
    model = stardt.DecisionTree(prune="none").fit(star)
    assert_masks_agree(duck, model, star, monkeypatch, statements)
