"""`train --dry-run` says what training then does."""

import json
from contextlib import contextmanager

import pytest

import stardt
from tests.support.cli import refuse, succeed
from tests.support.shop import load_shop
from tests.support.ways import without_spark

POSTGRES_BYTES = """SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
                    WHERE relnamespace = pg_my_temp_schema() AND relkind = 'r'"""
DUCKDB_BYTES = """SELECT sum(memory_usage_bytes + temporary_storage_bytes) FROM duckdb_memory()
                  WHERE tag IN ('IN_MEMORY_TABLE', 'TRANSACTION')"""


def load(db, rows):
    db.run(f"""
        CREATE TABLE d (id int PRIMARY KEY, a int, b text);
        INSERT INTO d SELECT i, i % 17, 'v' || i % 9 FROM generate_series(0, 199) AS s(i);
        CREATE TABLE t (id int PRIMARY KEY, d int REFERENCES d (id), x float8, z int, y boolean);
        INSERT INTO t SELECT i, i % 200, sin(i), i % 1013, sin(i) + i % 200 % 17 / 9.0 > sin(7 * i)
        FROM generate_series(1, {rows}) AS s(i); ANALYZE t""")


@contextmanager
def watched(db, **options):
    """A star, and a list that gets the bytes of the working tables after each statement."""
    sizes = []

    def star(source, cursor, query):
        def measure(statement, _):
            if statement.startswith(("CREATE", "INSERT", "UPDATE")):
                cursor.execute(query)
                sizes.append(cursor.fetchone()[0])

        return stardt.Star(source, "t", "y", schema=db.schema, show_sql=measure, **options), sizes

    if db.name == "postgres":
        with db.engine() as engine, engine.connect() as connection:
            yield star(connection, connection.connection.cursor(), POSTGRES_BYTES)
    else:
        with db.connect() as connection:
            yield star(connection, connection.cursor(), DUCKDB_BYTES)


@without_spark
def test_the_estimate_from_a_sample_is_near_the_space_that_training_takes(db, monkeypatch):
    rows = 30_000 if db.name == "postgres" else 250_000  # DuckDB takes memory in large blocks
    load(db, rows)
    monkeypatch.setattr("stardt.api.dry_run.SAMPLE_ROWS", rows // 3)
    for learner in (
        *(stardt.DecisionTree(max_depth=3, strategy=s) for s in ("fold", "propagate", "bitmap")),
        stardt.RandomForest(trees=2, max_depth=2),
        stardt.GradientBoosting(trees=2, max_depth=2),
    ):
        with watched(db) as (star, sizes):
            plan = learner.fit(star, dry_run=True)
            forecast = max(sizes)
            learner.fit(star)
        assert plan.tables[0].rows == pytest.approx(rows, rel=0.6)  # whole pages are drawn
        assert forecast < max(sizes)
        assert 1 / 3 < plan.temp_bytes / max(sizes) < 4, learner


@without_spark
def test_a_narrow_filter_is_not_lost_in_the_sample(db, monkeypatch):
    load(db, 600)
    monkeypatch.setattr("stardt.api.dry_run.SAMPLE_ROWS", 100)
    for _ in range(10):  # whichever pages are drawn
        plan = stardt.DecisionTree().fit(db.star("t", "y", where="id <= 20"), dry_run=True)
        assert (plan.tables[0].rows, plan.sampled_share) == (20, 1)


@without_spark
@pytest.mark.parametrize(
    ("options", "ways"),
    [
        (["--strategy", "propagate"], ["scan", *["propagate"] * 3]),
        (["--strategy", "bitmap"], ["bitmap"] * 4),
        (["--algorithm", "forest"], ["scan", *["fold"] * 3]),
    ],
)
def test_the_command_prints_the_plan_and_leaves_nothing(db, tmp_path, options, ways):
    load_shop(db)
    before, out = db.relations(), tmp_path / "model.json"
    command = ["train", db.source, "--schema", db.schema, "--table", "orders", "--dry-run"]
    result = succeed(*command, "--target", "late", "--out", out, "--jobs", 2, "--json", *options)
    plan = json.loads(result.stdout)
    assert {t["role"]: (t["rows"], t["features"]) for t in plan["tables"]} == {
        "orders": (200, 1),
        "customers": (10, 1),
        "regions": (2, 1),
        "couriers": (2, 1),
    }
    assert [table["strategy"] for table in plan["tables"]] == ways
    assert plan["connections"] == (2 if db.name == "postgres" else 1)
    assert (db.relations(), out.exists()) == (before, False)
    assert "is the id of" in refuse(*command, "--target", "id")


@without_spark
def test_the_plan_of_an_index_names_it(db):
    stardt.build_index(load_shop(db), "late")
    plan = stardt.DecisionTree(index=f"{db.schema}.late").fit(db.star(), dry_run=True)
    assert "stardt_bits_late): 200 rows, 4 features; index" in str(plan)


def test_the_estimate_counts_the_summaries_of_children(postgres, monkeypatch):
    load(postgres, 10_000)
    postgres.run("""CREATE TABLE k (t int REFERENCES t, v float8);
                    INSERT INTO k SELECT id, x * i FROM t, generate_series(1, 2) AS i; ANALYZE k""")
    monkeypatch.setattr("stardt.api.dry_run.SAMPLE_ROWS", 3000)
    with watched(postgres, children="k=none") as (star, sizes):
        plan = (learner := stardt.DecisionTree(max_depth=2)).fit(star, dry_run=True)
        learner.fit(star)
    rows = {table.role: table.rows for table in plan.tables}
    assert rows["k"] == rows["t"]
    assert 1 / 3 < plan.temp_bytes / max(sizes) < 4


def test_coarse_bins_are_counted_from_bitmaps_if_the_label_is_clear(postgres, monkeypatch):
    monkeypatch.setattr("stardt.counting.planner._MORE_STATEMENTS_FOR_BITMAPS", 0)
    monkeypatch.setattr("stardt.counting.planner._FEWEST_ROWS_FOR_A_BITMAP", 1)
    monkeypatch.setattr("stardt.survey.features.SAMPLE_ROWS", 4000)  # so that n counts in steps
    postgres.run("""
        CREATE TABLE t AS SELECT sin(i) AS x, i AS n, 'v' || i % 3 AS c,
                                 sin(i) > 0.2 AS by_x, i > 3000 AS by_n, i % 2 = 0 AS noise
        FROM generate_series(1, 9240) AS s(i); ANALYZE t""")

    def way(target, depth):
        star = postgres.star("t", target, features="x,n,c")
        return stardt.DecisionTree(max_depth=depth).fit(star, dry_run=True).tables[0].strategy

    assert [way("by_x", 6), way("noise", 10)] == ["scan", "scan"]
    assert [way("by_x", 10), way("by_n", 10)] == ["bitmap", "bitmap"]


@pytest.mark.parametrize(
    ("limit", "strategy"),
    [
        ("survey.features.SHORT_ROWS", "fold"),
        ("engines.postgres.dialect.PostgresDialect.most_rows_in_an_array", "bitmap"),
    ],
)
def test_a_sample_is_held_to_the_limits_of_all_its_rows(postgres, monkeypatch, limit, strategy):
    values = 600 if strategy == "fold" else 40_000
    postgres.run(f"""CREATE TABLE t AS SELECT i % 2 AS y, sin(i % {values}) AS x
                    FROM generate_series(1, 40000) AS s(i); ANALYZE t""")
    monkeypatch.setattr("stardt.api.dry_run.SAMPLE_ROWS", 10_000)

    def space(most_rows):
        monkeypatch.setattr(f"stardt.{limit}", most_rows)
        learner = stardt.DecisionTree(strategy=strategy)
        plan = learner.fit(postgres.star("t", "y"), dry_run=True)
        return plan.temp_bytes / plan.tables[0].rows

    assert space(30_000) > 1.2 * space(100_000)
