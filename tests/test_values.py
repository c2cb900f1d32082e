"""Hard values: each is told from its neighbour in training, in the file, and in scoring."""

import csv
import io
import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import stardt
from stardt import sql
from stardt.engines import connect
from stardt.engines.base import Access
from stardt.values import ColumnType, Kind, is_text_of, midpoint, to_text
from tests.support.checks import assert_scored_as_counted, features_of, grow, is_pure, read_csv
from tests.support.turns import engines_take_turns

pytestmark = pytest.mark.kept_open
AWKWARD = ["", "NULL", None, "O'Brien", "a,b", "100%", "%s", ":x", "\\", "a\nb", "a\r", "a", "A"]
AWKWARD += ["a ", "</script>", "=1+1", "🌲", '"', "é", "e\u0301", "{x}", "$1", "--", "\\n"]
UUID = "00000000-0000-0000-0000-00000000000"

# Each list is in rising order, and classes alternate along it.
PORTABLE = {
    "bigint": ("bigint", [-(2**63), -(2**63) + 1, 2**62, 2**62 + 1, 2**63 - 2, 2**63 - 1]),
    "bigint ends": ("bigint", [-(2**63), 2**63 - 1]),
    "smallint": ("smallint", [-32768, -1, 0, 32767]),
    "25th digit": ("numeric(30, 25)", [f"1.{'0' * 23}{i}" for i in range(4)]),
    "38 digits": ("numeric(38, 0)", [-(10**38) + 1, 10**38 - 2, 10**38 - 1]),
    "cents": ("numeric(6, 2)", ["-0.01", "0", "0.01", "0.02", "9999.99"]),
    "one ulp": ("float8", [1.0, math.nextafter(1, 2), 1 + 1e-9, 1 + 2e-9]),
    "huge": ("float8", [-1.79e308, -1.7e308, 1.7e308, 1.79e308]),
    "tiny": ("float8", [-5e-324, 0, 5e-324, 1e-323]),
    "infinity": ("float8", ["-Infinity", -1, 1, "Infinity"]),
    "only infinity": ("float8", ["-Infinity", "Infinity"]),
    "real": ("real", [0.1, 0.10000001, 0.2, 16777216, 16777218, 3.4e38, "Infinity"]),
    "null": ("integer", [1, None]),
    "nan": ("float8", [1, "NaN"]),
    "date": ("date", ["-infinity", "1969-12-31", "1970-01-01", "12000-01-01", "infinity"]),
    "time": ("time", ["00:00:00", "00:00:00.000001", "23:59:59.999999", "24:00:00"]),
    "timestamp": ("timestamp", [f"2024-03-01 00:00:00.00000{i}" for i in range(3)]),
    "far timestamp": (
        "timestamp",
        ["-infinity", *(f"9999-12-31 23:59:59.99999{i}" for i in range(3)), "infinity"],
    ),
    "timestamptz": ("timestamptz", [f"1969-12-31 23:59:59.99999{i}+05:30" for i in range(3)]),
    "interval": (
        "interval",
        [
            "-1 day",
            "-1 microsecond",
            "0 days",
            "29 days",
            "1 month",
            "31 days",
            "1 year",
            "361 days",
        ],
    ),
    "text": ("text", AWKWARD),
    "boolean": ("boolean", [False, True, None]),
    "uuid": ("uuid", [f"{UUID}{i}" for i in "09af"]),
    "char": ("char(5)", ["a", "A", "b"]),
}
POSTGRES_ONLY = {
    "numeric": ("numeric", ["-Infinity", "1e-30", "2e-30", "1e40", 10**40 + 1, "Infinity", "NaN"]),
    "numeric beyond doubles": ("numeric", ["1e-400", "2e-400", "1e400", "2e400"]),
    "negative scale": ("numeric(3, -2)", [100, 200, 300]),
    "date BC": ("date", ["4713-01-01 BC", "0001-12-30 BC", "0001-12-31 BC", "0001-01-01"]),
    "timestamptz BC": ("timestamptz", [f"0044-03-15 12:00:00.00000{i}+00 BC" for i in range(3)]),
    "enum": ("mood", ["sad", "ok", "Ok"]),
    "domain": ("positive", [1, 2, 3]),
    "collation": ("text COLLATE nocase", ["a", "A", "b"]),
    "name": ("name", ["a", "A"]),
}
DUCKDB_ONLY = {
    "hugeint": ("hugeint", [-(2**127) + 1, 2**100, 2**100 + 1, 2**127 - 1]),
    "uhugeint": ("uhugeint", [0, 2**128 - 2, 2**128 - 1]),
    "ubigint": ("ubigint", [0, 2**64 - 2, 2**64 - 1]),
    "nanoseconds": ("timestamp_ns", [f"2024-03-01 00:00:00.00000000{i}" for i in range(3)]),
    "seconds": ("timestamp_s", [f"2024-03-01 00:00:0{i}" for i in range(3)]),
    "date BC": ("date", ["-4000-01-01", "0000-12-30", "0000-12-31", "0001-01-01"]),
    "enum": ("ENUM('sad', 'ok', 'Ok')", ["sad", "ok", "Ok"]),
    "collation": ("text COLLATE nocase", ["a", "A", "b"]),
}


def load(db, declared, values):
    rows = [(i, value, i % len(values) % 2 == 1) for i, value in enumerate(values * 2)]
    db.table("t", f"id integer PRIMARY KEY, x {declared}, y boolean", rows)


def assert_separates(db, model):
    assert is_pure(model)
    assert_scored_as_counted(db, model)
    model.predict(db.star(), into="scores")
    assert db.run("SELECT bool_and(prediction = y) FROM scores JOIN t USING (id)") == [(True,)]


def train(db, tmp_path, **options):
    grow(db.star("t", "y", **options), max_depth=20).save(tmp_path / "model.json")
    return stardt.load(tmp_path / "model.json")


@pytest.mark.parametrize("case", PORTABLE)
def test_both_engines_give_one_tree_and_score_each_others(postgres, duck, tmp_path, case):
    models = []
    for db in (postgres, duck):
        load(db, *PORTABLE[case])
        models.append(train(db, tmp_path))
    assert models[0].nodes() == models[1].nodes()
    for db in (postgres, duck):
        for model in models:
            model.predict(db.star(), into="scores")
            assert db.run("SELECT id FROM scores JOIN t USING (id) WHERE prediction <> y") == []
    assert_separates(postgres, models[0])
    assert_separates(duck, models[1])


@pytest.mark.parametrize("case", POSTGRES_ONLY)
def test_postgres_types(postgres, tmp_path, case):
    postgres.run("CREATE TYPE mood AS ENUM ('sad', 'ok', 'Ok'); CREATE DOMAIN positive AS int")
    if case == "collation":
        icu = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
        postgres.run(f"CREATE COLLATION nocase ({icu})")
    load(postgres, *POSTGRES_ONLY[case])
    assert_separates(postgres, train(postgres, tmp_path))


@pytest.mark.parametrize("case", DUCKDB_ONLY)
def test_duckdb_types(duck, tmp_path, case):
    load(duck, *DUCKDB_ONLY[case])
    assert_separates(duck, train(duck, tmp_path))


@pytest.mark.parametrize("case", ["bigint", "25th digit", "real", "infinity", "date", "interval"])
def test_ordered_values_as_categories(db, tmp_path, case):
    load(db, *PORTABLE[case])
    model = train(db, tmp_path, categorical="x")
    assert len(model.nodes()) == 3
    assert_separates(db, model)


@pytest.mark.parametrize(
    ("declared", "same", "reason"),
    [
        ("float8", ["-0.0", "0.0"], "constant"),
        ("real", ["NaN", None], "always missing"),
        ("numeric(5, 2)", ["1.0", "1.00"], "constant"),
        ("interval", ["1 month", "30 days"], "constant"),
    ],
)
def test_equal_values_are_one_value(db, declared, same, reason):
    load(db, declared, same)
    assert db.star("t", "y").inspect().root.left_out["x"] == reason


def test_session_settings_change_nothing(postgres):
    hours = [f"2024-03-{day:02} 0{hour}:00:00+00" for day in (1, 2) for hour in range(2)]
    for declared, values in [("timestamptz", hours), PORTABLE["interval"], PORTABLE["one ulp"]]:
        load(postgres, declared, values)
        model = grow(postgres.star("t", "y"))
        options = (
            "-c TimeZone=Asia/Kathmandu -c DateStyle=SQL,DMY -c IntervalStyle=sql_standard "
            "-c extra_float_digits=-5 -c standard_conforming_strings=off"
        )
        with postgres.engine(options) as engine:
            star = stardt.Star(engine, "t", "y", schema=postgres.schema)
            assert grow(star).nodes() == model.nodes()
            assert model.evaluate(star).accuracy == 1


def test_duckdb_time_zone_changes_nothing(duck):
    load(duck, "timestamptz", [f"2024-03-01 0{hour}:00:00+00" for hour in range(4)])
    model = grow(duck.star("t", "y"))
    with duck.connect() as connection:
        connection.execute("SET TimeZone = 'Asia/Kathmandu'")
        star = stardt.Star(connection, "t", "y")
        assert grow(star).nodes() == model.nodes()
        assert model.evaluate(star).accuracy == 1


def test_awkward_classes_stay_distinct_in_every_output(db, tmp_path):
    labels = [label for label in AWKWARD if label is not None]
    rows = [(i, label, label) for i, label in enumerate(labels * 2)]
    db.table("t", "id integer PRIMARY KEY, x text, y text", rows)
    star = db.star("t", "y")
    model = grow(star, max_depth=30)
    assert model.classes == sorted(labels)
    assert model.evaluate(star).accuracy == 1
    model.predict(star, out=tmp_path / "scores.csv")
    scores = {int(row["id"]): row["prediction"] for row in read_csv(tmp_path / "scores.csv")}
    assert scores == dict(enumerate(labels * 2))
    nodes = list(csv.DictReader(io.StringIO(model.show("nodes"), newline="")))
    assert {node["prediction"] for node in nodes if not node["feature"]} == set(labels)
    assert len(model.show().splitlines()) == len(nodes)
    assert "</script>" not in model._repr_html_()


@pytest.mark.parametrize(
    ("declared", "small", "large", "new"),
    [
        ("text", "a", "b", "c"),
        ("text", "b", "a", "c"),
        ("float8", 1, 2, "NaN"),
        ("int", 2, 1, None),
    ],
)
def test_what_training_never_saw_goes_to_the_larger_child(db, declared, small, large, new):
    columns = f"id integer PRIMARY KEY, x {declared}, y text"
    db.table("t", columns, [(0, small, "few"), (1, large, "many"), (2, large, "many")])
    db.table("fresh", columns, [(0, new, None), (1, None, None)])
    grow(db.star("t", "y")).predict(db.star("fresh"), into="scores")
    assert db.run("SELECT prediction FROM scores") == [("many",), ("many",)]


def test_50_000_categories(db):
    db.run(
        "CREATE TABLE t AS SELECT i AS id, 'c' || i % 50000 AS x, i % 50000 % 3 = 0 AS y "
        "FROM generate_series(1, 100000) AS s(i)"
    )
    model = grow(db.star("t", "y", key="id"))
    assert (features_of(model), len(model.nodes())) == (["t.x"], 3)
    assert model.evaluate(db.star()).accuracy == 1


@pytest.mark.parametrize(
    ("kind", "below", "above", "text"),
    [
        (Kind.FLOAT64, 1017.3, 1017.4, "1017.35"),
        (Kind.FLOAT64, 0.1, 0.2, "0.15"),
        (Kind.FLOAT32, float(np.float32(0.1)), float(np.float32(0.6)), "0.35"),
    ],
)
def test_float_thresholds_are_short(kind, below, above, text):
    assert to_text(ColumnType(kind), midpoint(ColumnType(kind), below, above)) == text


@pytest.mark.parametrize(("kind", "width"), [(Kind.FLOAT32, 32), (Kind.FLOAT64, 64)])
@given(data=st.data())
def test_a_stored_threshold_parts_any_two_floats(kind, width, data):
    number, floats = np.dtype(f"f{width // 8}").type, st.floats(width=width, allow_nan=False)
    below = data.draw(floats)
    with np.errstate(over="ignore"):
        above = data.draw(floats | st.just(float(np.nextafter(number(below), number("inf")))))
    assume(below < above)
    text = to_text(ColumnType(kind), midpoint(ColumnType(kind), below, above))
    assert is_text_of(ColumnType(kind), text)
    assert below <= float(number(text)) < above


MANY = {
    "steps": ("numeric(12, 3)", [f"{i**3 - 500}.{i % 4}" for i in range(20)]),
    "days": ("date", [f"19{69 + i // 9}-0{1 + i % 9}-28" for i in range(20)]),
    "outliers": ("float8", ["-Infinity", -1.7e308, *range(16), 1e-300, 1.7e308, "Infinity", None]),
    "neighbours": ("float8", [5e-324 * i for i in range(20)]),
    "skew": ("float8", [10.0**i for i in range(-10, 10)]),
}


@engines_take_turns
@pytest.mark.parametrize("strategy", ["fold", "bitmap"])
@pytest.mark.parametrize("case", [*PORTABLE, *MANY, "numeric NaN"])
def test_the_paths_of_a_huge_table_give_the_same_tree(db, case, strategy, request):
    """The turns give each case to both engines, with a different strategy on each."""
    if strategy == "bitmap" and not db.has_bitmaps:
        pytest.skip("no bitmaps")
    decimals = ("numeric(4, 1)", [1, 2.5, 3, 4, "NaN" if db.name == "postgres" else None])
    declared, values = {**PORTABLE, **MANY}.get(case, decimals)
    load(db, declared, values * 6)
    expected = grow(db.star("t", "y"), max_depth=30, strategy="fold")
    assert is_pure(expected) or len(values) % 2  # with an odd number, a value has both classes
    request.getfixturevalue("tiny_budgets")
    assert grow(db.star("t", "y"), max_depth=30, strategy=strategy).nodes() == expected.nodes()


@pytest.mark.parametrize("spread", ["even", "skewed", "few", "vast"])
def test_every_value_gets_the_bin_that_numpy_gives(db, spread):
    inner = {
        "even": np.arange(40.0),
        "skewed": np.exp(np.arange(40.0)),
        "few": np.arange(5.0),
        "vast": np.linspace(-1, 1, 20) * 1.7e308,
    }[spread]
    edges = np.append(-np.inf, inner)
    near = [inner, np.nextafter(inner, -np.inf), inner + 0.5, inner[-1:] + 1.5]
    values = np.concatenate([*near, [-np.inf, -1e300, 1e300, np.inf]])
    with connect(db.source, Access.READ) as engine:
        dialect, value = engine.dialect, sql.column("value")
        codes = (dialect.bin_code(value, edges, rows) for rows in (1, 100, 10**6))
        found = engine.rows(sql.select([value, *codes], dialect.zipped({"value": values})))
    expected = np.searchsorted(edges, values, "right")
    assert set(found) == set(zip(values, expected, expected, expected, strict=True))


def test_a_known_value_is_coded_by_its_place(db):
    spreads = [
        np.arange(11) / 100,
        np.array([-7.0, -6, 0, 3, 4, 900]),
        np.array([0, 1, 2, 3, 4, 1e6]),
        np.array([0, 1, 2, 3, 4, np.inf]),
        np.arange(6) * 5e-324,
        np.linspace(-1, 1, 6) * 1.7e308,
    ]
    with connect(db.source, Access.READ) as engine:
        dialect, value = engine.dialect, sql.column("value")
        for known in spreads:
            rows = dialect.zipped({"value": np.append(known, [-np.inf, 1e300])})
            found = dict(
                engine.rows(sql.select([value, dialect.value_code(value, known, 1)], rows))
            )
            assert [found[x] for x in known] == list(range(1, len(known) + 1))
