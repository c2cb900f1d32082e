"""What is Spark's own: its SQL, its sessions, and how it does without transactions."""

import json
import math
import os
import signal
import struct
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import numpy as np
import pytest
from sqlglot import exp

import stardt
from stardt import sql
from stardt.engines import connect
from stardt.engines.base import Access
from stardt.engines.catalog import TableName
from stardt.errors import DatabaseError
from tests.support.checks import assert_scored_as_counted, grow
from tests.support.cli import refuse
from tests.support.histories import Shop, derived_values
from tests.support.server import free_port
from tests.support.snowflake import Snowflake
from tests.support.spark_server import LOOPBACK, SMALL, local_settings, session_at
from tests.test_values import AWKWARD, MANY, PORTABLE, load

NUMBERS = "SELECT id, id % 4 AS x, id % 4 > 1 AS y FROM range({})"
LACKING = {"date", "time", "far timestamp", "interval"}  # infinity, times of day and months
OWN = {
    "text": ("text", [*AWKWARD, "${java.version}", "\\u0041", "`"]),
    "far days": ("date", ["0001-01-01", "1582-10-10", "1970-01-01", "12000-01-01"]),
    "missing hour": ("timestamp", [f"2024-03-10 0{time}" for time in ("1:30", "2:30", "3:15")]),
}
VALUES = {name: case for name, case in (PORTABLE | MANY).items() if name not in LACKING} | OWN
slow = pytest.mark.spark_all
HOSTILE = {
    "spark.sql.ansi.enabled": "false",
    "spark.sql.session.timeZone": "America/New_York",
    "spark.sql.parser.escapedStringLiterals": "true",
    "spark.sql.timestampType": "TIMESTAMP_NTZ",
    "spark.sql.groupByOrdinal": "false",
}


@pytest.fixture
def caller(spark):
    with session_at(spark.source) as session:
        session.sql(f"USE {spark.schema}")
        yield session


@pytest.fixture
def numbers(spark):
    spark.sql(f"CREATE TABLE t USING parquet AS {NUMBERS.format(40)}")


def at_first(words, action):
    """A tracer that acts once, after the first statement with these words."""
    waiting = [action]
    return lambda statement, _: words in statement and waiting and waiting.pop()()


def state_of(session):
    return session.conf.getAll, session.sql("SHOW TABLES").collect()


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, marks=() if case == "text" else slow) for case in VALUES],
)
def test_spark_and_duckdb_give_one_tree_and_score_each_others(spark, caller, duck, case):
    for setting, value in HOSTILE.items():
        caller.conf.set(setting, value)
    for db in (spark, duck):
        load(db, *VALUES[case])
    stars = stardt.Star(caller, "t", "y", key="id"), duck.star("t", "y")
    ours, theirs = (grow(star, max_depth=30) for star in stars)
    assert ours.nodes() == theirs.nodes()
    assert theirs.evaluate(stars[0]).confusion == ours.evaluate(stars[1]).confusion
    assert_scored_as_counted(spark, ours)


def test_a_packed_table_is_counted_again_once_it_is_rewritten(spark, duck, monkeypatch):
    monkeypatch.setattr("stardt.counting.moving.MOST_PENDING_LEVELS", 0)
    columns = ", ".join(f"x{n} int" for n in range(3, 11))
    rows = [(*(i % n for n in range(3, 11)), int(i % 3 + i % 7 > 4)) for i in range(60)]
    for db in (spark, duck):
        db.table("t", f"{columns}, y int", rows)
    ours, theirs = (grow(db.star("t", "y"), max_depth=2) for db in (spark, duck))
    assert ours.nodes() == theirs.nodes()
    assert len(ours.fitted.tree.leaves) > 2


@slow
@pytest.mark.parametrize(
    "learner",
    [
        stardt.RandomForest(trees=3, max_depth=2, holdout=0.3),
        stardt.GradientBoosting(trees=2, max_depth=2, min_samples_leaf=2, subsample=0.8),
    ],
    ids=["forest", "boosting"],
)
def test_an_ensemble_is_duckdbs(spark, duck, learner):
    snowflake, found = Snowflake(1), []
    for db in (spark, duck):
        snowflake.load(db)
        model = learner.fit(snowflake.star(db))
        found.append((model.nodes(), model.evaluate(db.star()).confusion))
    assert found[0] == found[1]


@slow
@pytest.mark.parametrize("moment", ["at_", "2024-01-08"])
def test_summaries_of_child_tables_are_duckdbs(spark, duck, moment):
    shop = Shop(0, snapshots=14)
    ours, theirs = (derived_values(shop.load(db).star(db, as_of=moment)) for db in (spark, duck))
    # Spark has more, since it does not know which of a child's columns is its key.
    assert {key: {name: ours[key][name] for name in own} for key, own in theirs.items()} == theirs


@slow
def test_rows_with_no_key_are_held_out_as_on_duckdb(spark, duck):
    columns = "a float8, b numeric(6, 2), c timestamp, d text, y boolean"
    rows = [(i / -7, i / 4, f"2024-01-01 00:00:{i}.5", f"é{i % 3}", i % 5 > 1) for i in range(60)]
    trees = []
    for db in (spark, duck):
        db.table("t", columns, rows + rows[:9])
        trees.append(grow(db.star("t", "y"), max_depth=2, holdout=0.4).nodes())
    assert trees[0] == trees[1]


def test_a_doubles_bits_are_worked_out_exactly(spark_url):
    powers = 2.0 ** np.array([-1074, -1023, -1022, -1021, -1, 0, 1, 52, 1023])
    near = [powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), powers * 1.42]
    sizes = np.concatenate([*near, [0.1, sys.float_info.max, math.inf]])
    doubles = np.unique(np.append(sizes, -sizes) + 0.0)
    with connect(spark_url, Access.READ) as engine:
        dialect, x = engine.dialect, sql.column("x")
        found = engine.rows(sql.select([x, dialect.double_bits(x)], dialect.zipped({"x": doubles})))
    assert dict(found) == {x: struct.unpack("q", struct.pack("d", x))[0] for x in doubles}


@slow
@pytest.mark.parametrize(
    "x",
    [
        "make_dt_interval(id - 2, 0, 0, -0.000001)",
        "CAST(id - 2 AS interval day)",
        "collate(element_at(array('a', 'A', 'b', 'B'), CAST(id + 1 AS int)), 'UTF8_LCASE')",
        "CAST(id * 42 AS tinyint)",
    ],
)
def test_sparks_own_types(spark, x):
    spark.sql(f"CREATE TABLE t USING parquet AS SELECT id, {x} AS x, id % 2 AS y FROM range(4)")
    model = grow(spark.star("t", "y", key="id"))
    assert model.evaluate(spark.star()).accuracy == 1
    assert_scored_as_counted(spark, model)


@pytest.mark.parametrize(
    "ending", [None, pytest.param(RuntimeError, marks=slow), KeyboardInterrupt]
)
def test_the_callers_session_is_left_as_it_was(spark, caller, ending):
    def end():
        if ending:
            raise ending

    caller.conf.set("spark.sql.ansi.enabled", "false")
    caller.sql(NUMBERS.format(40)).createTempView("t")
    before = state_of(caller)
    star = stardt.Star(caller, "t", "y", key="id", show_sql=at_first("explode", end))
    if ending:
        with pytest.raises(ending):
            grow(star)
    else:
        model = grow(star)
        for rows in (10, 20):  # the caller has seen the files that the second run replaces
            model.predict(star.where(f"id < {rows}"), into="scores")
            assert len(caller.table("scores").collect()) == rows
        caller.sql("DROP TABLE scores")
    assert state_of(caller) == before


def test_ctrl_c_stops_the_statement(spark, caller, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    caller.sql(f"{NUMBERS.format(10**15)} WHERE sin(id) > 2").createTempView("t")  # it never ends
    alarm = threading.Timer(1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt), connect(caller, Access.READ) as engine:
        alarm.start()
        engine.estimate_rows(TableName("session", "t"))
    assert caller.range(3).count() == 3  # the server's cores are free


@pytest.mark.parametrize("root", ["t", *(pytest.param(r, marks=slow) for r in ("v", "cached"))])
def test_rows_that_come_during_training_are_not_seen(spark, numbers, root):
    spark.sql("CREATE VIEW v AS SELECT * FROM t")
    if root == "cached":
        spark.sql("CACHE TABLE t")
        root = "t"
    insert = at_first("HAVING", lambda: spark.sql("INSERT INTO t VALUES (40, 0, true)"))
    model = grow(spark.star(root, "y", key="id", show_sql=insert))
    assert [node["rows"] for node in model.nodes()] == [40, 20, 20]
    assert spark.sql("SELECT count(*) FROM t") == [(41,)]


@slow
@pytest.mark.parametrize(
    ("layout", "change", "message"),
    [("", "OVERWRITE", "FILE_NOT_EXIST"), ("PARTITIONED BY (x)", "INTO", "partitions .* changed")],
)
def test_a_change_that_cannot_be_ignored_stops_training(spark, layout, change, message):
    spark.sql(f"CREATE TABLE t USING parquet {layout} AS {NUMBERS.format(40)}")
    write = at_first(
        "HAVING", lambda: spark.sql(f"INSERT {change} t (id, x, y) VALUES (40, 9, true)")
    )
    with pytest.raises(DatabaseError, match=message):
        grow(spark.star("t", "y", key="id", show_sql=write))


def test_the_clock_stands_still_during_training(spark_url):
    clock = sql.select([exp.Var(this="unix_micros(NOW ()), 'now()'")])
    with connect(spark_url, Access.WORK) as engine:
        [(first, _)] = engine.rows(clock)
        assert engine.rows(clock) == [(first, "now()")]
    assert abs(first / 1e6 - time.time()) < 600


def test_a_table_that_comes_during_scoring_is_not_replaced(spark, duck, numbers):
    duck.run("CREATE TABLE t AS SELECT i AS id, i AS x, i > 1 AS y FROM range(4) AS r (i)")
    model = grow(duck.star("t", "y", key="id"))
    theirs = at_first("COMMENT ON", lambda: spark.sql("CREATE VIEW scores AS SELECT 7"))
    with pytest.raises(stardt.InputError, match="not by stardt"):
        model.predict(spark.star(show_sql=theirs), into="scores")
    assert spark.sql("SELECT * FROM scores") == [(7,)]
    spark.sql("DROP VIEW scores")

    def lose_the_draft():
        [draft] = [name for _, name in spark.relations() if "draft" in name]
        spark.sql(f"DROP TABLE {draft}")

    model.predict(spark.star(), into="scores")
    with pytest.raises(stardt.StardtError, match="draft"):
        model.predict(spark.star(show_sql=at_first("RENAME", lose_the_draft)), into="scores")
    assert spark.sql("SELECT count(*) FROM scores") == [(40,)]
    assert [name for _, name in spark.relations()] == ["scores", "t"]


def test_only_old_working_tables_are_swept_from_the_chosen_schema(spark, spark_url):
    old, new = (f"stardt_work_{int(time.time()) - age}_0123abcd_root_1" for age in (10**6, 10**5))
    for name in (old, new, "stardt_work_mine"):
        spark.sql(f"CREATE TABLE {name} (x int) USING parquet")
    with session_at(spark_url) as session:
        session.conf.set("spark.stardt.workSchema", spark.schema)
        with connect(session, Access.WORK) as engine:
            assert engine.store("one", sql.select({"x": 1})).schema == spark.schema
    assert [name for _, name in spark.relations()] == [new, "stardt_work_mine"]


def test_what_spark_cannot_do_is_refused(spark, numbers):
    star = [spark.source, "--schema", spark.schema, "--table", "t", "--target", "y"]
    assert "no bit strings" in refuse("train", *star, "--strategy", "bitmap")
    assert "no bit strings" in refuse("index", "build", star[0], "i", *star[1:])
    assert "Spark has no stored procedures" in refuse("train", *star, "--name", "m")
    assert "volatile" in refuse("train", *star, "--where", "rand() < 0.5")
    # In a process of its own, where pyspark's logs and warnings would show.
    command = [sys.executable, "-m", "stardt", "train", *star, "--where", "nonesuch(x)"]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert ["UNRESOLVED_ROUTINE" in line for line in lines] == [True]


@pytest.mark.parametrize(
    "url",
    [
        "sc://127.0.0.1:{}/;token=s3cret",
        "sc://127.0.0.1:{}/a;token=s3cret",
        "sc://127.0.0.1:x/;token=s3cret",
    ],
)
def test_a_token_is_never_shown(url, monkeypatch):
    monkeypatch.setattr("stardt.engines.spark.session._RETRIES", 0)
    with pytest.raises(stardt.InputError, match=r"cannot connect|malformed") as failure:
        stardt.Star(url.format(free_port()), "t", "y").inspect()
    assert "s3cret" not in "".join(traceback.format_exception(failure.value))


def test_without_java_one_line_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setattr("stardt.engines.spark.session._RETRIES", 0)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    assert "install Java 17" in refuse("inspect", f"sc://127.0.0.1:{free_port()}", "--table", "t")


def test_without_the_extra_sql_is_still_written_and_one_line_says_what_to_install():
    def run(*words):
        script = "import sys; sys.modules['pyspark'] = None; from stardt.cli import main; main()"
        return subprocess.run(
            [sys.executable, "-c", script, *words], capture_output=True, text=True
        )

    model = Path(__file__).parent / "golden" / "version_1.json"
    assert "`prediction`" in run("show", model, "--format", "sql", "--dialect", "spark").stdout
    refused = run("evaluate", f"sc://127.0.0.1:{free_port()}", model)
    assert refused.returncode == 2
    assert refused.stderr.endswith("pip install 'stardt[spark]'\n")
    assert refused.stderr.count("\n") == 1


@slow
def test_a_session_in_the_callers_own_process(tmp_path):
    settings = local_settings(tmp_path) | SMALL
    command = [sys.executable, "-m", "tests.support.spark_in_process", json.dumps(settings)]
    root, environment = Path(__file__).parents[1], os.environ | {"SPARK_LOCAL_IP": LOOPBACK}
    subprocess.run(command, cwd=root, env=environment, check=True)


@slow
def test_a_char_has_no_padding_and_a_global_view_is_found(spark, duck):
    rows = "VALUES (1, 'a', 'x', 'no'), (2, 'bb', 'x', 'yes'), (3, 'bb', 'x ', 'no')"
    duck.run(f"CREATE TABLE t (id int, c text, s text, y text); INSERT INTO t {rows}")
    spark.sql("CREATE TABLE u (id int, c char(4), s string, y char(4)) USING parquet")
    spark.sql(f"INSERT INTO u {rows}")
    spark.session.sql(f"CREATE OR REPLACE GLOBAL TEMP VIEW t AS SELECT * FROM {spark.schema}.u")
    try:
        star = stardt.Star(spark.source, "global_temp.t", "y", key="id")
        ours, theirs = grow(star), grow(duck.star("t", "y", key="id"))
        assert ours.nodes() == theirs.nodes()
        assert theirs.evaluate(star).accuracy == 1
        assert_scored_as_counted(spark, ours)
    finally:
        spark.session.catalog.dropGlobalTempView("t")


def test_a_data_frames_odd_columns_and_names_do_no_harm(caller):
    odd = ["1 AS k", "2 AS k", "NULL AS n", "struct() AS s", "array(make_interval(1)) AS i"]
    frame = caller.range(40).selectExpr("id > 20 AS y", "id AS x", *odd)
    frame.withColumnRenamed("x", "${e}").createTempView("f")
    model = grow(star := stardt.Star(caller, "f", "y", features="f.$*", where="n IS NULL"))
    assert model.nodes()[1]["condition"] == "f.${e} <= 20"
    with pytest.raises(stardt.InputError, match="would hide"):
        model.predict(star, into="f", keep="n")


def test_small_integers_come_back_from_their_words(spark):
    values = {"tinyint": [-128, -1, 0, 5, 127], "smallint": [-32768, -1, 0, 256, 32767]}
    typed = [(value, kind) for kind, some in values.items() for value in some]
    columns = {f"c{i}": sql.cast(*pair) for i, pair in enumerate([*typed, (2**40, "bigint")])}
    sent = []
    with connect(spark.source, Access.WORK, lambda text, _: sent.append(text)) as engine:
        table = engine.store("small", sql.select(columns))
        rows = engine.rows(sql.select([sql.everything()], table.sql()))
    assert rows == [(*values["tinyint"], *values["smallint"], 2**40)]
    assert any("stardt_word_1" in text for text in sent)
