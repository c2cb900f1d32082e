"""Hard values, targets and schemas, through every strategy and learner."""

import pytest

import stardt
from tests.support import ways
from tests.support.checks import assert_scored_as_counted, is_pure
from tests.support.database import literal
from tests.support.turns import engines_take_turns
from tests.support.ways import without_spark
from tests.test_values import DUCKDB_ONLY, PORTABLE, POSTGRES_ONLY

COPIES = 12  # of each row, so that a forest's tree draws it
ALIKE = ["id3", "c45", "regression", "boost"]  # in pairs that read values in much the same way


def load_hard_values(db):
    """A dimension with a column for each kind of value. Each row has a value in only one, and its
    class says which, and whether the value's place in order is odd."""
    cases = list((PORTABLE | {f"own {k}": v for k, v in own_types(db).items()}).values())
    columns = ", ".join(f"x{c} {declared}" for c, (declared, _) in enumerate(cases))
    places = [(c, i) for c, (_, values) in enumerate(cases) for i in range(len(values))]
    rows = [
        (n, f"{c:02}", *(values[i] if k == c else None for k, (_, values) in enumerate(cases)))
        for n, (c, i) in enumerate(places)
    ]
    db.table("d", f"id integer PRIMARY KEY, kind text, {columns}", rows)
    facts = [(n, f"{c}.{i % 2}", 4 * c + i % 2) for n, (c, i) in enumerate(places)] * COPIES
    columns = "id integer PRIMARY KEY, d integer REFERENCES d (id), y text, r integer"
    db.table("t", columns, [(n, *fact) for n, fact in enumerate(facts)])
    return ["kind", *(f"x{c}" for c in range(len(cases)))]


def own_types(db):
    if db.name != "postgres":
        return DUCKDB_ONLY
    db.run("""
        CREATE TYPE mood AS ENUM ('sad', 'ok', 'Ok'); CREATE DOMAIN positive AS int;
        CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)
    """)
    return POSTGRES_ONLY


def wrong_rows(db, model):
    model.predict(db.star(), into="scores")
    wrong = "prediction <> y" if model.fitted.classes else "abs(prediction - r) > 0.01"
    return db.run(f"SELECT DISTINCT y FROM scores JOIN t USING (id) WHERE {wrong} ORDER BY 1")


@without_spark
@pytest.mark.parametrize(
    "way",
    [
        pytest.param(way, marks=engines_take_turns if way in ALIKE else ())
        for way in ways.WAYS[1:]  # test_values.py has fold
    ],
)
def test_every_way_separates_every_kind_of_value(db, tmp_path, way):
    load_hard_values(db)
    ways.fit(way, db, "t", "y", "r", depth=40).save(path := tmp_path / "model.json")
    model = stardt.load(path)
    assert wrong_rows(db, model) == []
    ways.assert_first_tree_scored_as_counted(db, model)


def test_the_procedure_separates_every_kind_of_value(installed):
    listed = ", ".join(map(literal, load_hard_values(installed)))
    installed.run("CREATE VIEW wide AS SELECT d.*, y FROM t JOIN d ON d.id = t.d")
    installed.run(f"CALL stardt.id3_bitmap('hard', 'wide', 'y', ARRAY[{listed}])")
    model = stardt.load("hard", source=installed.source)
    assert is_pure(model)
    assert_scored_as_counted(installed, model)


def load_snowflake(db):
    """A view with no key, whose class hangs on every kind of link at once."""
    far = f"{db.schema}_far"
    db.run(f"""
        CREATE SCHEMA {far};
        CREATE TABLE {far}.zones (code text UNIQUE, hot boolean);
        INSERT INTO {far}.zones VALUES ('a', true), ('A', false);
        CREATE TABLE ports (a int, b bigint, zone text, PRIMARY KEY (a, b));
        INSERT INTO ports VALUES (0, 0, 'a'), (0, 1, 'A'), (1, 0, 'lost'), (1, 1, NULL);
        CREATE TABLE staff (id bigint PRIMARY KEY, boss bigint, grade int);
        INSERT INTO staff VALUES (0, NULL, 9), (1, 0, 1), (2, 1, 1);
        CREATE TABLE trips AS SELECT
            i % 3 AS a, i % 2 AS b, nullif(i % 5, 4) AS pilot, i % 7 AS x, 5 AS same,
            CASE WHEN i > 10 THEN (i % 6 = 0)::int + 2 * (i % 5 = 1)::int END AS y
        FROM generate_series(1, 310) AS s(i);
        CREATE VIEW t AS SELECT *, y * 0.5 AS r FROM {db.schema}.trips""")
    links = ["t.a = ports.a AND t.b = ports.b", f"ports.zone = {far}.zones.code"]
    return {"join": [*links, "pilot: t.pilot = staff.id", "boss: staff.boss = staff.id"]}


@without_spark
@pytest.mark.parametrize("way", ["propagate", "index", "forest", "boost"])
def test_every_way_on_hard_links_and_targets(db, caplog, way):
    links = load_snowflake(db)

    def fit(**more):
        return ways.fit(way, db, "t", "y", "r", 8, **links, **more)

    model = fit()
    assert model.fitted.rows == 300
    assert "10 rows whose target is NULL" in caplog.text
    assert model.predict(db.star(), into="scores", keep="y,r") == 310
    truth = "y" if model.fitted.classes else "r"
    wrong = f"prediction IS NULL OR abs(prediction - {truth}) > 0.01"
    assert db.run(f"SELECT * FROM scores WHERE {wrong}") == []

    for options in [{"where": "t.y = 1"}, *[{"features": "same"}] * (way != "index")]:
        caplog.clear()
        assert len(fit(**options).nodes()) == 1
        assert "so the tree is one leaf" in caplog.text
    for where, cause in [("x < 0", "no row of"), ("t.y IS NULL", "NULL in all 10 rows")]:
        with pytest.raises(stardt.InputError, match=cause):
            fit(where=where)

    db.run(f"DELETE FROM {db.schema}_far.zones")
    with pytest.raises(stardt.InputError, match=r"no match along .*zones"):
        model.evaluate(db.star())
    db.run(f"ALTER TABLE {db.schema}_far.zones RENAME hot TO warm")
    with pytest.raises(stardt.InputError, match="needs the column hot"):
        model.evaluate(db.star())
    db.run("CREATE TABLE twice AS TABLE staff; INSERT INTO twice TABLE staff")
    links["join"].append("t.pilot = twice.id")
    with pytest.raises(stardt.InputError, match="twice has 2 rows with id = "):
        fit()


@without_spark
@pytest.mark.parametrize("way", ["forest", "boost"])
def test_an_ensemble_predicts_in_the_targets_type_and_at_any_scale(db, way):
    db.run("""
        CREATE TYPE mood AS ENUM ('sad', 'ok');
        CREATE TABLE t AS SELECT i AS id, i % 4 AS x, 'v' || i % 3 AS c, i % 4 > 1 AS flag,
            (i % 4)::smallint AS small, (ARRAY['sad', 'ok'])[1 + i % 2]::mood AS mood,
            (power(i % 4, 3) * (1 + i % 3 * (i % 3)))::float8 AS r
        FROM generate_series(1, 120) AS s(i);
        CREATE TABLE fresh AS SELECT 1 AS id, NULL::int AS x, 'new' AS c""")
    options = {"key": "id", "features": "x,c"}
    for target in ("flag", "small", "mood"):
        model = ways.fit(way, db, "t", target, None, 4, **options)
        model.predict(db.star(), into="scores")
        same = f"prediction = {target} AND pg_typeof(prediction) = pg_typeof({target})"
        assert db.run(f"SELECT bool_and({same}) FROM scores JOIN t USING (id)") == [(True,)]
        model.predict(db.star("fresh"), into="scores")
        assert db.run("SELECT count(prediction) FROM scores") == [(1,)]

    def splits(target):
        model = ways.fit(way, db, "t", None, target, 2, **options)
        return [(node["condition"], node["rows"]) for node in model.nodes()]

    assert splits("r") == splits("1e9 + r / 1024") == splits("r * 1e-12")


def test_every_way_counts_each_visible_row_of_a_partitioned_table_once(postgres):
    postgres.run("""
        CREATE TABLE t (x int, y boolean, r int) PARTITION BY RANGE (x);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (20);
        CREATE TABLE high PARTITION OF t DEFAULT;
        INSERT INTO t SELECT x % 60, x % 60 > 9, x % 60 / 10 FROM generate_series(1, 600) AS x;
        CREATE POLICY few ON t USING (x < 50);
        ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    for way in ways.WAYS:
        model = ways.fit(way, postgres, "t", "y", "r", 3, jobs=2)
        assert model.fitted.rows == 500
        ways.assert_first_tree_scored_as_counted(postgres, model)
