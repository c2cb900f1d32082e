"""Scoring with each table's tests made before the join gives what the nested CASE gives."""

import pytest

import stardt
from stardt.model import masks
from stardt.star import lookups
from tests.support.checks import grow, seeds
from tests.support.snowflake import Snowflake

pytestmark = pytest.mark.kept_open


def assert_masks_agree(db, model, star, monkeypatch, statements):
    model.predict(star, view="by_case", reason=True, allow_orphans=True)
    monkeypatch.setattr(masks, "FEWEST_ROWS", 0)
    monkeypatch.setattr(masks, "TESTS_FOR_A_CASE", 1000)
    monkeypatch.setattr(lookups, "LOOKUPS_AN_ITEM", 1e-6)
    monkeypatch.setattr(lookups, "ITEMS_A_ROW", 10_000)
    model.predict(star, into="by_masks", reason=True, allow_orphans=True)
    assert any("BIT_COUNT" in statement for statement in statements)
    unstamped = [row[:-2] for row in db.run("SELECT * FROM by_masks ORDER BY id")]
    assert unstamped == db.run("SELECT * FROM by_case ORDER BY id")


@pytest.mark.parametrize("seed", seeds(0, 6))
@pytest.mark.parametrize("db", ["postgres", "duck"], indirect=True)
def test_random_snowflake(db, seed, monkeypatch):
    """Half of the rows are new to the tree, and so are some of their values."""
    # PostgreSQL uses masks only with an array, which needs a declared key of one column.
    snowflake, statements = Snowflake(seed, composite_share=0.3 * (db.name == "duckdb")), []
    snowflake.load(db)
    for table, composite in enumerate(snowflake.composite):
        db.run(f"ALTER TABLE t{table} ADD PRIMARY KEY (id{', part' * composite})")
    algorithm = ["cart", "c45", "id3"][seed % 3]
    learner = stardt.DecisionTree(algorithm=algorithm, prune="none", max_leaves=64)
    model = learner.fit(snowflake.star(db, where="t0.id % 2 = 0"))
    star = snowflake.star(db, show_sql=lambda statement, _: statements.append(statement))
    assert_masks_agree(db, model, star, monkeypatch, statements)


def test_keys_far_outside_an_array(postgres, monkeypatch):
    """Its keys span more than their own type holds, and `e` is reached only through `d`."""
    postgres.run("""
        CREATE TABLE e AS SELECT i AS id, i % 3 AS x FROM generate_series(1, 6) AS i;
        CREATE TABLE d AS SELECT (i * 8000)::smallint AS id, i + 4 AS e
        FROM generate_series(-4, 4) AS i;
        CREATE TABLE t AS SELECT i AS id, (i % 11 - 5) * 8000::bigint AS d, i % 11 % 3 AS y
        FROM generate_series(1, 110) AS i;
        UPDATE t SET d = (ARRAY[-9223372036854775807, 9223372036854775807, 1, NULL])[id]
        WHERE id <= 4;
        ALTER TABLE d ADD PRIMARY KEY (id); ALTER TABLE e ADD PRIMARY KEY (id)""")
    statements, joins = [], ["t.d = d.id", "d.e = e.id"]
    star = postgres.star("t", "y", key="id", join=joins, show_sql=lambda s, _: statements.append(s))
    assert_masks_agree(postgres, grow(star), star, monkeypatch, statements)
    [written] = [statement for statement in statements if "BIT_COUNT" in statement]
    assert written.count("GENERATE_SERIES") == 2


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
