"""`stardt.id3_bitmap` grows the driver's ID3 tree, and the driver can use what it stores."""

import csv
import json
import random
import re
import shlex
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import psycopg2
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

import stardt
from stardt.cli.app import app
from stardt.values import ColumnType, Kind, midpoint, to_text
from tests.support.checks import seeds
from tests.support.classics import TITANIC_ID3, WEATHER, load_titanic, outline
from tests.support.database import literal, quoted
from tests.support.pages import code_blocks, read_page
from tests.support.shared import load_shared, needs_data

TOP = Path(__file__).parents[1]


@pytest.fixture
def pg(postgres):
    """Tests share one role, so each names its tree after its own schema."""
    stardt.install(postgres.source)
    yield postgres
    postgres.run(f"DELETE FROM stardt.models WHERE starts_with(name, '{postgres.schema}')")


@pytest.fixture
def titanic(pg):
    load_titanic(pg)
    return pg


def call(name, table, target, attributes, **options):
    listed = f"ARRAY[{', '.join(map(literal, attributes))}]::text[]"
    arguments = [literal(name), literal(table), literal(target), listed]
    arguments += [f"{option} => {value}" for option, value in options.items()]
    return f"CALL stardt.id3_bitmap({', '.join(arguments)})"


def grow(pg, table, target, attributes, **options):
    pg.run(call(pg.schema, quoted(table), target, attributes, **options))
    return stardt.load(pg.schema, source=pg.source)


def grow_titanic(pg):
    return grow(pg, "titanic", "survivor", ["class", "age", "gender"])


def nodes(pg):
    """`stardt.nodes`, in the shape of `Model.nodes`."""
    rows = pg.run(f"SELECT to_jsonb(n) FROM stardt.nodes('{pg.schema}') n")
    return [
        {f"count_{label}": n for label, n in row.pop("counts").items()} | row for (row,) in rows
    ]


def cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def assert_same_as_driver(pg, table, target, attributes, **options):
    stored = grow(pg, table, target, attributes, **options)
    star = pg.star(table, target, features=list(map(quoted, attributes)))
    trained = stardt.DecisionTree(algorithm="id3", task="classification", **options).fit(star)
    assert nodes(pg) == stored.nodes() == trained.nodes()
    ours, theirs = stored.fitted, trained.fitted
    assert (ours.target, ours.star.key) == (theirs.target, theirs.star.key)
    for a, b in zip(ours.tree.splits, theirs.tree.splits, strict=True):
        assert ours.features[a.feature] == theirs.features[b.feature]
        assert a.gain == pytest.approx(b.gain, abs=1e-9)
        assert replace(a, feature=b.feature, gain=b.gain) == b
    return stored


def assert_sql_scores_as_the_driver(pg, model, **options):
    """A view that follows the tree runs the query that the procedure wrote."""
    model.predict(pg.star(), view="live", reason=True, **options)
    model.predict(pg.star(), into="scores", reason=True, **options)
    pg.run("ALTER TABLE scores DROP scored_at")
    with pg.connect() as connection, connection.cursor() as cursor:
        found = []
        for name in ("live", "scores"):
            cursor.execute(f"SELECT * FROM {name} LIMIT 0")
            found.append([(column.name, column.type_code) for column in cursor.description])
    assert found[0] == found[1]
    assert pg.run("TABLE scores EXCEPT ALL TABLE live") == []


def test_titanic_has_the_23_nodes_of_wekas_id3(titanic):
    model = grow_titanic(titanic)
    found = nodes(titanic)
    assert found == model.nodes()
    assert outline(found) == TITANIC_ID3
    assert titanic.run(f"SELECT * FROM stardt.rules('{titanic.schema}') WHERE node = 11") == [
        (11, "titanic.gender = 'Female' AND titanic.class = 'Crew'", "Yes", 23, 20 / 23)
    ]


@needs_data
def test_weather_has_quinlans_rules(pg):
    load_shared(pg, "weather")
    grow(pg, "weather", "play", ["outlook", "temperature", "humidity", "windy"])
    assert outline(nodes(pg)) == WEATHER
    assert pg.run(f"SELECT * FROM stardt.rules('{pg.schema}')") == [
        (1, "weather.outlook = 'overcast'", "yes", 4, 1),
        (3, "weather.outlook = 'rainy' AND weather.windy = false", "yes", 3, 1),
        (4, "weather.outlook = 'rainy' AND weather.windy = true", "no", 2, 1),
        (6, "weather.outlook = 'sunny' AND weather.humidity = 'high'", "no", 3, 1),
        (7, "weather.outlook = 'sunny' AND weather.humidity = 'normal'", "yes", 2, 1),
    ]


WORDS = [
    "a",
    "B",
    "b",
    "é",
    "Z",
    "",
    " ",
    "it's",
    'q"',
    "a\\b",
    "%s",
    "NULL",
    "x\ny",
    "😀",
    "\uffff",
]
STAMPS = ["2020-02-29 23:59:59.999999", "2020-03-01", "1969-12-31 12:00:00.5", "0044-03-15 BC"]
CLASSES = {
    "text": WORDS,
    "boolean": ["t", "f"],
    "int": [-10, -9, 2, 10, 100],
    "numeric": ["1.0", "1.00", "2.5", "10", "NaN"],
    "float8": ["-0", "0", "2", "10", "0.1"],
    "mood": ["sad", "ok", "Happy"],
}
VALUES = CLASSES | {
    "char(3)": ["a", "a ", "B", "ab"],
    "uuid": [f"{digit * 8}-0000-0000-0000-{digit * 12}" for digit in "0af9"],
    "smallint": range(-30, 30),
    "bigint": [-(2**63), -3, 0, 2**53, 2**53 + 1, 2**63 - 2, 2**63 - 1],
    "price": [f"{cents / 100:.2f}" for cents in range(-150, 150, 7)],
    "numeric(4, -1)": [-20, 10, 20, 50],
    "numeric": ["-Infinity", "-0.001", "1.0", "1.00", "1e-30", "1e30", "Infinity", "NaN"],
    "real": ["-Infinity", "-1.5", "-0", "0", "1e-45", "0.1", "0.2", "3", "3e38", "3.4e38", "NaN"],
    "float8": ["-7", "-0", "0", "5e-324", "0.1", "0.2", "1", "1e308", "1.7e308", "Infinity", "NaN"],
    "date": ["-infinity", "0001-06-01 BC", "1969-12-30", "2024-02-29", "12000-01-01", "infinity"],
    "time": ["00:00", "00:00:00.000001", "09:30", "23:59:59.5", "24:00"],
    "timestamp": [*STAMPS, "infinity"],
    "timestamptz": [*STAMPS, "-infinity"],
    "interval": ["-3 days", "-1 second", "0", "1 day", "24 hours", "1 year", "361 days", "0.5 s"],
}


@pytest.mark.parametrize("seed", seeds(0, 24))
def test_the_procedure_grows_the_drivers_tree(pg, seed, tmp_path):
    rng = random.Random(seed)
    pg.run("CREATE TYPE mood AS ENUM ('sad', 'ok', 'Happy'); CREATE DOMAIN price numeric(6, 2)")
    types = [list(VALUES)[seed % len(VALUES)], *rng.choices(list(VALUES), k=rng.randint(0, 3))]
    target = rng.choice(list(CLASSES))
    count = rng.choice([12, 40, 64, 150, 400]) if seed % 15 else 11_000

    def column(values):
        pool = rng.sample(list(values), rng.randint(1 + (rng.random() < 0.9), len(values)))
        pool += [None] * rng.choice([0, 0, 1, 5])
        return rng.choices(pool, [rng.random() ** 2 + 0.02 for _ in pool], k=count)

    columns = [column(VALUES[kind]) for kind in types]
    labels, rule = column(CLASSES[target]), {}
    labels = [
        rule.setdefault(value, label) if rng.random() < 0.5 else label
        for value, label in zip(columns[0], labels, strict=True)
    ]
    labels[:2] = [CLASSES[target][0]] * 2
    types, columns = [*types, types[0]], [*columns, columns[0]]  # a copy, whose gains all tie
    names = [f"c{i}" for i in range(len(types))]
    declared = ", ".join(f"{name} {kind}" for name, kind in zip(names, types, strict=True))
    rows = zip(range(count), labels, *columns, strict=True)
    pg.table("t", f"id int PRIMARY KEY, y {target}, {declared}", rows)
    rng.shuffle(names)
    options = {"max_depth": rng.choice([None, 1, 2]), "max_bins": rng.choice([None, 2, 3, 50])}
    options = {option: value for option, value in options.items() if value}
    model = assert_same_as_driver(pg, "t", "y", names, **options)

    out = tmp_path / "scores.csv"
    model.predict(pg.star("t").where("y IS NOT NULL AND y::text <> 'NaN'"), out=out)
    leaves = {n["node"]: n["rows"] for n in model.nodes() if not n["feature"]}
    with out.open(encoding="utf-8", newline="") as file:
        assert Counter(int(row["leaf"]) for row in csv.DictReader(file)) == leaves
    assert_sql_scores_as_the_driver(pg, model)


@pytest.mark.parametrize(
    ("kind", "native", "width"),
    [(Kind.FLOAT32, "real", np.float32), (Kind.FLOAT64, "float8", np.float64)],
)
def test_thresholds_between_floats_are_spelled_as_the_driver_spells_them(pg, kind, native, width):
    rng, limits, column = random.Random(0), np.finfo(width), ColumnType(kind)
    drawn = [*np.frombuffer(rng.randbytes(4000), width), 1017.3, 1017.4, limits.max]
    drawn += [round(rng.uniform(0, 2000), rng.randint(0, 3)) for _ in range(500)]
    drawn += [f"{rng.randrange(10 ** rng.randint(1, 16))}e{rng.randint(-20, 22)}" for _ in drawn]
    drawn += [f"1e{power}" for power in range(-30, 30)]
    drawn += [limits.smallest_subnormal * steps for steps in range(30)]
    values = sorted({width(value) for value in drawn if np.isfinite(width(value))})
    pairs = [*pairwise(values), *((np.nextafter(v, width(-np.inf)), v) for v in values)]
    pairs += [(-np.nextafter(v, width(0)), v) for v in values if v > 0]
    pairs = [(float(below), float(above)) for below, above in pairs]
    pg.table("t", f"n int, a {native}, b {native}", [(n, *pair) for n, pair in enumerate(pairs)])
    found = pg.run(f"""
        SELECT stardt._to_text(type, stardt._midpoint(type, a::text::numeric, b::text::numeric))
        FROM t, stardt._column_type('{native}'::regtype, -1) ORDER BY n""")
    assert found == [(to_text(column, midpoint(column, *pair)),) for pair in pairs]


def test_a_threshold_halves_the_decimals_that_people_see(pg):
    pg.table("t", "x float8, y text", [(1017.3, "a"), (1017.4, "b")])
    assert assert_same_as_driver(pg, "t", "y", ["x"]).nodes()[1]["condition"] == "t.x <= 1017.35"


def test_names_and_values_are_never_run(pg):
    table, target = 'T"; DROP TABLE x; --', "the 'class' %s"
    attributes = ["%1$I $1 $$", "k0", "K0", "n", "word", "select", "a\\b,{c}"]
    rng = random.Random(0)
    rows = [rng.choices(WORDS, k=len(attributes) + 1) for _ in range(300)]
    pg.table(table, ", ".join(f"{quoted(c)} text" for c in [*attributes, target]), rows)
    model = assert_same_as_driver(pg, table, target, attributes)
    assert_sql_scores_as_the_driver(pg, model, keep=[quoted(attributes[0])])
    name = f"{pg.schema}'; -- \\ %s/é"
    pg.run(call(name, quoted(table), target, attributes))
    assert stardt.load(name, source=pg.source).nodes() == nodes(pg)


def test_the_callers_path_and_settings_change_nothing(pg):
    rows = [(i / 7, f"2020-01-{i + 1:02} 10:00+02", i % 3) for i in range(20)]
    pg.table("t", "x float8, at timestamptz, y int", rows)
    expected = grow(pg, "t", "y", ["x", "at"]).nodes()
    found = pg.run(f"""
        CREATE FUNCTION bit_count(varbit) RETURNS bigint RETURN 1;
        CREATE FUNCTION jsonb_array_length(jsonb) RETURNS int RETURN 2;
        CREATE TABLE stardt_nodes (); CREATE TEMP TABLE pg_attribute (); CREATE TEMP TABLE jsonb ();
        SET search_path = {pg.schema}, pg_catalog; SET extra_float_digits = -10;
        SET DateStyle = German; SET TimeZone = 'Asia/Tokyo'; SET standard_conforming_strings = off;
        {call(pg.schema, "t", "Y", ["X", "at", "at"])};
        SELECT condition FROM stardt.nodes('{pg.schema}')""")
    assert [condition for (condition,) in found] == [node["condition"] for node in expected]
    assert nodes(pg) == expected


def test_a_second_call_promotes_its_tree_and_nothing_is_left_behind(titanic):
    [(left, work_mem)] = titanic.run(f"""
        SET work_mem = '1MB';
        {call(titanic.schema, "titanic", "survivor", ["class", "age"])};
        {call(titanic.schema, "titanic", "survivor", ["gender"])};
        SELECT count(*), current_setting('work_mem')
        FROM pg_class WHERE relnamespace = pg_my_temp_schema()""")
    assert (left, work_mem, len(nodes(titanic))) == (0, "1MB", 3)


def test_a_view_that_changes_as_it_is_read_gives_one_consistent_tree(pg):
    pg.run("""CREATE VIEW v AS SELECT r < 0.5 AS x, r < 0.5 AS y
              FROM (SELECT random() AS r FROM generate_series(1, 20000)) AS drawn""")
    grow(pg, "v", "y", ["x"])
    root, low, high = nodes(pg)
    assert root["rows"] == low["count_false"] + high["count_true"] == 20000


def test_a_tree_may_be_one_leaf(pg):
    pg.table("t", "x int, y text", [(None, "b"), (None, "a"), (1, None)])
    assert grow(pg, "t", "y", ["x"]).nodes() == nodes(pg)
    assert pg.run(f"SELECT * FROM stardt.rules('{pg.schema}')") == [(0, "true", "a", 2, 0.5)]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("nowhere", "y", ["x"]), {}, '"nowhere" does not exist'),
        (("t_pkey", "y", ["x"]), {}, "t_pkey is not a table or a view"),
        ((None, "y", ["x"]), {}, "NULL is not a table"),
        (("t", "z", ["x"]), {}, 'no column "z" in'),
        (("t", "y", ["x", "ctid"]), {}, 'no column "ctid"'),
        (("t", "y", [None]), {}, 'no column "NULL"'),
        (("t", "y", []), {}, "at least one attribute"),
        (("t", "y", ["x", "Y"]), {}, 'target "Y" cannot also be an attribute'),
        (("t", "y", ["x", "code"]), {}, '"code" has more than 255 values'),
        (("t", "y", ["late"]), {}, '"late" has more than 255 values'),
        (("t", "x", ["y"]), {}, '"x" has more than 1000 values'),
        (("t", "y", ["doc"]), {}, '"doc" is of type jsonb'),
        (("t", "day", ["x"]), {}, "which a tree cannot predict"),
        (("t", "unknown", ["x"]), {}, "has no rows with a target"),
        (("t", "y", ["x"]), {"max_depth": 0}, "max_depth must be"),
        (("t", "y", ["x"]), {"max_bins": "NULL"}, "max_bins must be"),
    ],
)
def test_bad_input_is_named(pg, arguments, options, message):
    pg.run("""CREATE TABLE t AS
              SELECT x, x % 2 AS y, (x % 256)::text AS code, greatest(x, 10000)::text AS late,
                     jsonb '1' AS doc, current_date AS day, NULL::text AS unknown
              FROM generate_series(1, 10300) AS x;
              ALTER TABLE t ADD PRIMARY KEY (x)""")
    with pytest.raises(psycopg2.Error, match=message):
        pg.run(call(pg.schema, *arguments, **options))


def test_255_values_and_missing_ones_fit(pg):
    pg.table("t", "x text, y int", [(i or None, i % 2) for i in range(256)])
    assert len(assert_same_as_driver(pg, "t", "y", ["x"]).nodes()) == 257


def test_the_commands_take_a_stored_tree(titanic, tmp_path):
    model, source, name = grow_titanic(titanic), titanic.source, titanic.schema
    assert cli("show", name, "--source", source).stdout == f"{model}\n"
    scores = json.loads(cli("evaluate", source, name, "--json").stdout)
    assert scores["accuracy"] == pytest.approx(1740 / 2201)
    assert cli("predict", source, name, "--out", tmp_path / "p.csv").exit_code == 0
    with (tmp_path / "p.csv").open() as file:
        assert sum(row["prediction"] == "Yes" for row in csv.DictReader(file)) == 290
    assert cli("extract", source, name, 1, "--into", f"{name}_women").exit_code == 0
    assert titanic.run(f"SELECT count(*) FROM {name}_women.titanic") == [(470,)]


def test_a_file_comes_before_a_stored_tree(titanic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grow_titanic(titanic).save(titanic.schema)
    assert len(grow(titanic, "titanic", "survivor", ["gender"]).nodes()) == 23


def test_an_unknown_model_is_named(titanic, duck):
    grow_titanic(titanic)
    with pytest.raises(stardt.InputError, match=f"did you mean {titanic.schema}"):
        stardt.load(f"{titanic.schema}x", source=titanic.source)
    with pytest.raises(stardt.InputError, match="stores no models"):
        stardt.load("tree", source=duck.source)
    with pytest.raises(stardt.InputError, match="give --source"):
        stardt.load("tree")
    with pytest.raises(psycopg2.Error, match='no model named "nothing"'):
        titanic.run("SELECT * FROM stardt.rules('nothing')")
    mistaken = cli("show", "postgresql://me:hunter2@127.0.0.1/db")
    assert mistaken.exit_code == 2
    assert "hunter2" not in mistaken.output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("format_version = 99", "format version 99"),
        ("model = '[]'", "not a valid model"),
        ("model = jsonb_set(model, '{trees,0,nodes,0,split,children,0}', '0')", "form a tree"),
    ],
)
def test_a_stored_tree_is_checked_like_a_file(titanic, change, message):
    grow_titanic(titanic)
    titanic.run(f"UPDATE stardt.versions SET {change} WHERE name = '{titanic.schema}'")
    with pytest.raises(stardt.InputError, match=message):
        stardt.load(titanic.schema, source=titanic.source)


def test_the_examples_in_the_docs_run(titanic):
    page = read_page("docs/sql.md")
    page = re.sub(r"\b(titanic_tree|stump)\b", rf"{titanic.schema}_\1", page)
    blocks = [block for block in code_blocks(page) if block[0] in ("sql", "sh")]
    assert {language for language, _ in blocks} == {"sql", "sh"}
    for language, block in blocks:
        if language == "sql":
            titanic.run(block)
            continue
        for line in block.splitlines():
            words = shlex.split(line.partition(" > ")[0])[1:]
            words = [titanic.source if "://" in word else word for word in words]
            if words[0] == "predict":
                words += ["--schema", titanic.schema]
            assert cli(*words).exit_code == 0, line
