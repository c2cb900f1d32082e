"""Finding the star: links, roles, and which columns are features."""

import pytest

import stardt
from tests.support.checks import assert_scored_as_counted, features_of, grow, is_pure
from tests.support.database import quoted
from tests.support.shop import load_shop
from tests.support.turns import engines_take_turns

pytestmark = pytest.mark.kept_open


def reports(star):
    found = [star.inspect().root]
    for report in found:
        found += report.dimensions
    return {report.role: report for report in found}


def inspected_features(star):
    return {f"{role}.{c}" for role, report in reports(star).items() for c in report.features}


def assert_learns(db, star, *used):
    model = grow(star)
    assert set(model.importances) == set(used)
    assert is_pure(model)
    assert_scored_as_counted(db, model)
    return model


def test_declared_keys_are_followed_to_any_depth(db):
    star = load_shop(db)
    assert str(star.inspect()).replace(f"{db.schema}.", "") == (
        "orders (orders): 200 training rows\n"
        "│   ordered features: kilos\n"
        "│   left out (key): id, customer_id, courier_id\n"
        "│   left out (used by the target): late\n"
        "├─ customers (customers): 10 rows\n"
        "│  │   join: orders.customer_id = customers.id\n"
        "│  │   ordered features: age\n"
        "│  │   left out (key): id, region_id\n"
        "│  └─ regions (regions): 2 rows\n"
        "│         join: customers.region_id = regions.id\n"
        "│         categorical features: name\n"
        "│         left out (key): id\n"
        "└─ couriers (couriers): 2 rows\n"
        "       join: orders.courier_id = couriers.id\n"
        "       categorical features: brand\n"
        "       left out (key): id\n"
        "\n"
        "Target late\n"
        "  classes: false: 160; true: 40"
    )
    assert_learns(db, star, "orders.kilos", "regions.name")


def test_null_and_orphan_keys_stay_and_are_reported(db):
    db.table("d", "k integer, x text", [(1, "a"), (2, "b")])
    keys = [1, 1, 2, 2, None, 9, 9]
    db.table("t", "k bigint, y boolean", [(k, k in (None, 9)) for k in keys])
    star = db.star("t", "y", join="t.k = d.k")
    assert (reports(star)["d"].orphans, reports(star)["d"].null_keys) == (2, 1)
    model = assert_learns(db, star, "d.x")
    assert model.nodes()[2]["condition"] == "d.x is missing"
    assert model.training.remarks == [
        "d is missing for 2 rows with an orphan key and 1 row with a NULL key; "
        "such rows stay in training."
    ]
    no_orphans = star.where("t.k IS DISTINCT FROM 9")
    assert (
        grow(no_orphans).training.remarks[0].startswith("d is missing for 1 row with a NULL key;")
    )
    assert "no match: 1 row with a NULL key\n" in str(no_orphans.inspect())


@pytest.mark.parametrize("declared", [True, False])
def test_composite_key_and_key_to_a_unique_column(db, declared):
    cells = [(a, b, (a + b) % 2) for a in range(2) for b in range(2)]
    db.table("grid", "a integer, b integer, shade integer, PRIMARY KEY (a, b)", cells)
    db.table(
        "tags", "id integer PRIMARY KEY, code text UNIQUE, size int", [(1, "s", 1), (2, "l", 9)]
    )
    keys = ", FOREIGN KEY (a, b) REFERENCES grid (a, b), FOREIGN KEY (tag) REFERENCES tags (code)"
    rows = [(a, b, tag, shade == 1 and tag == "l") for a, b, shade in cells for tag in "sl"]
    db.table("t", "a integer, b integer, tag text, y boolean" + keys * declared, rows)
    joins = [] if declared else ["t.a = grid.a AND grid.b = t.b", "t.tag = tags.code"]
    assert_learns(db, db.star("t", "y", join=joins), "grid.shade", "tags.size")


@pytest.fixture
def trips(db):
    db.table("lands", "id integer PRIMARY KEY, warm boolean", [(0, False), (1, True)])
    ports = [(i, i % 2, i // 2) for i in range(4)]
    db.table("ports", "id integer PRIMARY KEY, land int REFERENCES lands (id), alt integer", ports)
    rows = [(a, b, a >= 2 and b % 2 == 1) for a in range(4) for b in range(4)]
    link = "integer REFERENCES ports (id)"
    db.table("trips", f"origin {link}, dest {link}, y boolean", rows)


def test_a_table_in_two_roles(db, trips):
    star = db.star("trips", "y")
    assert set(reports(star)) == {"trips", "origin", "dest", "origin_land", "dest_land"}
    assert_learns(db, star, "origin.alt", "dest_land.warm")
    renamed = db.star("trips", "y", join="arrival: trips.dest = ports.id")
    assert_learns(db, renamed, "origin.alt", "arrival_land.warm")


@engines_take_turns
@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"features": "ports.alt"}, "origin.alt dest.alt"),
        ({"features": "ORIGIN.*"}, "origin.alt"),
        (
            {"features": ["*.warm"], "include": "dest.alt"},
            "origin_land.warm dest_land.warm dest.alt",
        ),
        ({"exclude": "ports.*"}, "origin_land.warm dest_land.warm"),
        ({"exclude": "origin"}, "dest.alt dest_land.warm"),
        ({"exclude": "lands,dest.alt", "include": "trips.dest"}, "origin.alt trips.dest"),
        ({"exclude": "ports", "include": "trips.y,trips.or*"}, "trips.origin"),
    ],
)
def test_feature_lists(db, trips, lists, expected):
    star = db.star("trips", "y", **lists)
    assert inspected_features(star) == set(features_of(grow(star))) == set(expected.split())


def test_numbers_as_categories(db):
    db.table("t", "zip integer, y boolean", [(z, z % 2 == 0) for z in range(1, 5)] * 2)
    model = grow(db.star("t", "y", categorical="zip"))
    assert [node["condition"] for node in model.nodes()[1:]] == [
        "t.zip in (1, 3)",
        "t.zip in (2, 4)",
    ]


def test_a_self_reference_is_followed_once(db):
    db.run(
        "CREATE TABLE staff (id int PRIMARY KEY, boss int REFERENCES staff (id), pay int, y bool)"
    )
    db.run("INSERT INTO staff VALUES (0, NULL, 1, false), (1, NULL, 9, false)")
    db.run("INSERT INTO staff VALUES (2, 0, 5, false), (3, 1, 5, true), (4, 1, 1, true)")
    star = db.star("staff", "y")
    assert list(reports(star)) == ["staff", "boss"]
    assert reports(star)["boss"].left_out["y"] == "used by the target"
    assert_learns(db, star, "boss.pay")


def test_a_cycle_stops(db):
    db.table("shops", "id int, head int, size int, y bool", [(0, 0, 1, False), (1, 1, 1, True)])
    db.table("staff", "id int, shop int, age int", [(0, 1, 30), (1, 0, 60)])
    star = db.star("shops", "y", join=["shops.head = staff.id", "staff.shop = shops.id"])
    tables = [report.table.partition(".")[2] for report in reports(star).values()]
    assert tables == ["shops", "staff", "shops", "staff"]
    assert_learns(db, star, "head.age")


def test_a_key_across_schemas(db):
    other = f"{db.schema}_other"
    db.run(f"CREATE SCHEMA {other}; CREATE TABLE {other}.d (id integer PRIMARY KEY, x integer)")
    db.run(f"INSERT INTO {other}.d VALUES (0, 5), (1, 7)")
    declared = db.name == "postgres"  # DuckDB's keys cannot leave their schema
    link = f" REFERENCES {other}.d (id)" * declared
    db.table("t", f"k integer{link}, y boolean", [(0, False), (1, True)])
    assert_learns(db, db.star("t", "y", join=None if declared else f"t.k = {other}.d.id"), "d.x")


def test_a_constant_test_makes_a_key_unique(db):
    rows = [(1, "OWNER", 20), (1, "USER", 70), (2, "OWNER", 70)]
    db.table("disp", "account integer, type text, age integer", rows)
    db.table("t", "account integer, y boolean", [(1, False), (2, True)])
    with pytest.raises(stardt.InputError, match=r"disp has 2 rows with account = '1'"):
        grow(db.star("t", "y", join="t.account = disp.account"))
    star = db.star("t", "y", join="t.account = disp.account AND disp.type = 'OWNER'")
    assert_learns(db, star, "disp.age")


def test_a_dimension_that_holds_the_target_is_left_out_with_its_key(db):
    load_shop(db)
    found = reports(db.star("orders", "regions.name", include="customers.region_id"))
    assert found["regions"].reason_left_out == "it holds the target"
    assert found["customers"].left_out["region_id"] == "key to the target's table"


def test_columns_in_a_targets_subquery_are_not_features(db):
    load_shop(db)
    target = "kilos > (SELECT c.age - 32 FROM {}.customers c WHERE c.id = customer_id)"
    found = inspected_features(db.star("orders", target.format(db.schema)))
    assert found == {"orders.late", "couriers.brand"}


def test_each_column_left_out_has_its_reason(db):
    db.run("""
        CREATE TABLE airlines AS SELECT i AS code, 'airline ' || i AS name
        FROM generate_series(0, 29) AS s(i);
        CREATE TABLE t AS SELECT i % 30 AS code, i % 2 = 0 AS y, i AS user_id, ARRAY[i] AS list,
            CAST('{}' AS json) AS doc, CAST('a' AS bytea) AS bytes, 7 AS same,
            CAST(NULL AS integer) AS empty, 'ref' || i AS reference,
            repeat('word ', 20) || i % 50 AS essay,
            i AS updated_at, i AS last_update, i AS _loaded_at, i AS dbt_valid_from
        FROM generate_series(1, 300) AS s(i)
    """)
    star = db.star("t", "y", join="t.code = airlines.code")
    reasons = {c: why.partition(" on type")[0] for c, why in star.inspect().root.left_out.items()}
    assert reasons == {
        "code": "key",
        "y": "used by the target",
        "user_id": "named like a key",
        **dict.fromkeys(["list", "doc", "bytes"], "a tree cannot split"),
        "same": "constant",
        "empty": "always missing",
        "reference": "nearly unique",
        "essay": "free text",
        **dict.fromkeys(
            ["updated_at", "last_update", "_loaded_at", "dbt_valid_from"], "audit column"
        ),
    }
    assert inspected_features(star) == {"airlines.name"}
    asked = db.star("t", "y", features="user_id,reference,essay,updated_at")
    assert len(inspected_features(asked)) == 4


@pytest.mark.parametrize(
    "name", ["Order", "2B", "a b", "a.b", 'x"y', "größe", "n" * 63, "node", "leaf", "t", "%s :x"]
)
def test_awkward_names(db, name):
    """The name is that of a dimension, of its feature, and of the root's key."""
    db.table(name, f"c1 integer PRIMARY KEY, {quoted(name)} integer", [(0, 5), (1, 7)])
    columns = (
        f"{quoted(name)} int PRIMARY KEY, c1 int REFERENCES {quoted(name)} (c1), prediction int"
    )
    db.table("root", columns, [(i, i % 2, i % 2) for i in range(4)])
    star = db.star("root", "prediction", features=f"{quoted(name)}.{quoted(name)}")
    model = grow(star, strategy="propagate")
    assert grow(star, strategy="fold").nodes() == model.nodes()
    assert model.predict(star, into=quoted(name[1:] + "!"), keep="prediction") == 4
    scores = db.run(f"SELECT * FROM {quoted(name[1:] + '!')} ORDER BY 1")
    assert [row[:3] for row in scores] == [(i, i % 2, i % 2) for i in range(4)]
    assert list(model.extract(star, 1, into=f"{db.schema}_at").values()) == [2, 1]


def test_a_view_as_the_root(db):
    load_shop(db)
    db.run(f"CREATE VIEW recent AS SELECT * FROM {db.schema}.orders WHERE id >= 100")
    star = db.star("recent", "late", join="recent.customer_id = customers.id", key="id")
    assert assert_learns(db, star, "recent.kilos", "regions.name").nodes()[0]["rows"] == 100


@pytest.mark.parametrize(
    ("making", "rows"),
    [
        ("CREATE MATERIALIZED VIEW t AS TABLE source", 400),
        (
            "CREATE TABLE t (LIKE source) PARTITION BY RANGE (x);"
            "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (20);"
            "CREATE TABLE high PARTITION OF t DEFAULT; INSERT INTO t TABLE source",
            400,
        ),
        (
            "CREATE TABLE t AS TABLE source; CREATE TABLE heir () INHERITS (t);"
            "INSERT INTO heir TABLE source",
            800,
        ),
        (
            "CREATE TABLE t AS TABLE source; CREATE POLICY few ON t USING (x <= 300);"
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            300,
        ),
    ],
    ids=["materialised", "partitioned", "inherited", "row security"],
)
def test_every_visible_row_counts_once(postgres, making, rows):
    postgres.run(
        "CREATE TABLE source AS SELECT x, x % 200 > 50 AS y FROM generate_series(1, 400) x"
    )
    postgres.run(making)
    model = grow(postgres.star("t", "y"), jobs=2)
    assert model.nodes()[0]["rows"] == rows
    assert is_pure(model)
    assert_scored_as_counted(postgres, model)


def test_what_the_role_may_not_read_is_left_out(postgres):
    star = load_shop(postgres)
    postgres.run(
        "REVOKE ALL ON couriers, customers FROM CURRENT_USER;"
        "GRANT SELECT (id, region_id) ON customers TO CURRENT_USER"
    )
    found = reports(star)
    assert found["couriers"].reason_left_out == "no permission to read it or its key"
    assert found["customers"].left_out["age"] == "no permission to read it"
    assert_learns(postgres, star, "orders.kilos", "regions.name")


def test_a_chain_of_8_and_30_dimensions(db):
    tables = [
        f"CREATE TABLE d{i} (id int PRIMARY KEY, x int, next int"
        + f" REFERENCES d{i - 1} (id)" * (0 < i < 8)
        + f"); INSERT INTO d{i} VALUES (0, 0, 0), (1, {int(i == 0 or i > 7)}, 1)"
        for i in range(37)
    ]
    db.run(";".join(tables))
    keys = ", ".join(f"k{i} integer REFERENCES d{i} (id)" for i in range(7, 37))
    rows = [(a, *[b] * 29, a == 1) for a in range(2) for b in range(2)]
    db.table("t", f"{keys}, y boolean", rows)
    assert len(features_of(assert_learns(db, db.star("t", "y"), "d0.x"))) == 2 * 30


def test_1000_features(db):
    columns = (
        f"(i * {j + 1} % 1009) / 2.0 AS n{j}, 'v' || (i + {j}) % 7 AS c{j}" for j in range(500)
    )
    rows = "generate_series(1, 400) AS numbers(i)"
    db.run(f"CREATE TABLE t AS SELECT i > 99 AS y, {', '.join(columns)} FROM {rows}")
    assert len(features_of(assert_learns(db, db.star("t", "y"), "t.n0"))) == 1000
