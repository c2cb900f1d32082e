"""Large shapes work, and past a stated limit the refusal is quick and clear."""

import json
import subprocess
import sys

import pytest

import stardt
from tests.support import ways
from tests.support.checks import assert_scored_as_counted, features_of, grow
from tests.support.turns import engines_take_turns
from tests.support.ways import without_spark

TRAIN_EACH = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from tests.support.cli import invoke
results = (invoke("train", *words) for words in json.loads(sys.argv[1]))
print(json.dumps([(result.exit_code, result.stderr) for result in results]))
"""


@without_spark
def test_past_each_limit_the_refusal_needs_little_memory_and_time(db):
    wide = ", ".join(f"x{i} int" for i in range(1300))
    twice = "(id int PRIMARY KEY, y int, a int REFERENCES d{0} (id), b int REFERENCES d{0} (id))"
    db.run(f"""
        CREATE VIEW t AS SELECT 'r' || i AS code, 'k' || i % 201 AS k, i % 2 AS y, i % 7 AS x
        FROM generate_series(1, 210000) AS s(i);
        CREATE VIEW few AS SELECT * FROM {db.schema}.t LIMIT 2000;
        CREATE TABLE wide (id int PRIMARY KEY, {wide});
        CREATE TABLE fours (y int, {", ".join(f"{k} int REFERENCES wide (id)" for k in "abcd")});
        CREATE TABLE d0 (id int PRIMARY KEY);
        {";".join(f"CREATE TABLE d{i + 1} {twice.format(i)}" for i in range(30))}""")
    said = {
        "--table t --target code": "more than 1,000 distinct values",
        "--table few --target k --algorithm boost": "takes up to 200",
        "--table t --target y --features code": "more than 100,000 categories",
        "--table few --target y --features code --algorithm id3": "up to 255",
        "--table fours --target y": "5,200 columns could be features",
        "--table d30 --target y": "more than 500 roles",
        "--table t --target y --max-depth 201": "from 1 to 200",
        "--table t --target y --algorithm forest --trees 1001": "to 1,000",
    }
    common = [str(db.source), "--schema", db.schema, "--jobs", "1"]
    cases = json.dumps([[*common, *words.split()] for words in said])
    done = subprocess.run([sys.executable, "-c", TRAIN_EACH, cases], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for cause, (status, error) in zip(said.values(), json.loads(done.stdout), strict=True):
        assert status == 2, error
        assert cause in error.splitlines()[-1]


@pytest.mark.parametrize(
    ("limit", "way", "cause"),
    [
        ("learning.grower.MOST_NODES", "fold", "passed 4 nodes"),
        ("fitting.ensemble.MOST_NODES", "boost", "passed 4 nodes"),
        ("fitting.ensemble.MOST_LISTED", "forest", "more than 4 categories"),
    ],
)
def test_a_model_that_grows_past_its_limit_is_refused(duck, monkeypatch, limit, way, cause):
    duck.run("CREATE TABLE t AS SELECT 'v' || i % 8 AS x, i % 4 AS y FROM range(200) AS s(i)")
    monkeypatch.setattr(f"stardt.{limit}", 4)
    with pytest.raises(stardt.InputError, match=cause):
        ways.fit(way, duck, "t", "y", None, 5)


@engines_take_turns
@without_spark
def test_100_classes_and_depth_30_in_every_way(db):
    db.run("""CREATE TABLE t AS SELECT i AS id, i % 100 AS x, i % 100 AS y, i % 2 AS odd
              FROM generate_series(0, 299) AS s(i)""")
    options = {"key": "id", "features": "x"}
    for way in ("bitmap", "index", "forest", "boost"):
        model = ways.fit(way, db, "t", "y", None, 1, **options)
        assert model.predict(db.star(), into="scores") == 300
        [row] = db.run("SELECT * FROM scores LIMIT 1")
        assert sum(row[-102:-2]) == pytest.approx(1)
    for way in ("bitmap", "boost"):
        model = ways.fit(way, db, "t", "odd", None, 30, **options, where="x < 31")
        assert max(model.fitted.tree.depths) == 30
        assert model.evaluate(db.star(where="x < 31")).accuracy == 1


def test_as_many_features_as_postgresql_takes(postgres):
    """A quarter are coarse, and so each would take two columns."""
    columns = (f"(i + {j}) % {2 if j % 4 else 301} AS x{j}" for j in range(1500))
    postgres.run(f"""CREATE TABLE t AS SELECT i % 301 > 99 AS y, {", ".join(columns)}
                     FROM generate_series(1, 301) AS s(i)""")
    model = grow(postgres.star("t", "y"), max_depth=1)
    assert len(features_of(model)) == 1500
    assert_scored_as_counted(postgres, model)


def test_an_ensembles_classes_take_the_room_of_features(postgres, monkeypatch):
    monkeypatch.setattr("stardt.api.limits.MOST_FEATURES_IN_A_ROW", 13)
    postgres.run(
        "CREATE TABLE t AS SELECT i % 4 AS y, i AS a, -i AS b FROM generate_series(1, 9) i"
    )
    assert len(features_of(grow(postgres.star("t", "y")))) == 2
    with pytest.raises(
        stardt.InputError, match=r"2 features vary, and the limit for this .* is 1;"
    ):
        stardt.GradientBoosting().fit(postgres.star("t", "y"))


def test_duckdb_leaves_many_joins_in_their_order_and_is_left_as_found(duck):
    duck.run(f"""
        CREATE TABLE d (id int PRIMARY KEY, x int); INSERT INTO d VALUES (0, 0), (1, 1);
        CREATE TABLE t (y int, {", ".join(f"k{i} int REFERENCES d (id)" for i in range(60))});
        INSERT INTO t SELECT {"i, " * 61} FROM range(2) AS s(i)""")
    statements = []
    with duck.connect() as connection:
        star = stardt.Star(connection, "t", "y", show_sql=lambda s, _: statements.append(s))
        assert len(grow(star, strategy="fold").nodes()) == 3
        assert connection.sql("SELECT current_setting('disabled_optimizers')").fetchall() == [("",)]
    assert "SET disabled_optimizers = 'join_order'" in statements
