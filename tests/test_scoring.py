"""predict, evaluate and extract."""

import math
import re

import duckdb
import jinja2
import pytest

import stardt
from tests.support.checks import grow, read_csv
from tests.support.shop import load_shop

pytestmark = pytest.mark.kept_open


@pytest.fixture
def model(db):
    return grow(load_shop(db))


def refused(message):
    return pytest.raises(stardt.InputError, match=message)


def test_a_table_a_view_and_a_file_hold_the_same(db, model, tmp_path):
    keep = "kilos,couriers.brand"
    assert model.predict(db.star(), into="scores", keep=keep) == 200
    assert model.predict(db.star(), view="live", keep=keep) is None
    assert model.predict(db.star(), out=tmp_path / "scores.csv", keep=keep) == 200
    table = [row[:-2] for row in db.run("SELECT * FROM scores ORDER BY id")]  # less the stamps
    assert table == db.run("SELECT * FROM live ORDER BY id")
    assert table[30] == (30, 3, "ant", True, 3, 0, 1)
    written = sorted(read_csv(tmp_path / "scores.csv"), key=lambda row: int(row["id"]))
    assert ",".join(written[0]) == "id,kilos,brand,prediction,leaf,p_false,p_true"
    assert [(row["prediction"], int(row["leaf"]), float(row["p_true"])) for row in written] == [
        (str(row[3]).lower(), row[4], row[6]) for row in table
    ]
    db.run("INSERT INTO orders VALUES (200, 0, 0, 9, NULL)")
    assert db.run("SELECT prediction FROM live WHERE id = 200") == [(True,)]


def test_only_the_tables_that_the_tree_uses_are_read(db, model):
    statements = []
    star = db.star(show_sql=lambda statement, _: statements.append(statement))
    model.predict(star, into="scores")
    model.evaluate(star)
    joins = [text for text in [*statements, model.to_sql()] if re.search('regions["`]', text)]
    assert len(joins) >= 3
    assert not [join for join in joins if "JOIN" in join and "couriers" in join]


def test_trainings_filter_is_not_inherited(db):
    star = load_shop(db)
    model = grow(star.where("orders.id < 100"))
    assert model.predict(db.star(), into="scores") == 200
    assert model.predict(star.where("kilos > 3").where("age = 30"), into="scores") == 8
    assert model.evaluate(star).may_include_training_rows
    assert not model.evaluate(star.where("orders.id >= 100")).may_include_training_rows


def test_another_table_needs_only_the_columns_in_use(db, model):
    db.table("fresh", "ref text, customer_id integer, kilos float8", [("a", 0, 4), ("b", 1, 4)])
    with refused("has no key.*--keep"):
        model.predict(db.star("fresh"), into="scores")
    for star, keep in [(db.star("fresh"), "ref"), (db.star("fresh", key="ref"), None)]:
        model.predict(star, into="scores", keep=keep)
        assert db.run("SELECT ref, prediction FROM scores ORDER BY 1") == [
            ("a", True),
            ("b", False),
        ]
    with refused("needs the column late"):
        model.evaluate(db.star("fresh"))
    with refused("--key does not identify a row"):
        model.predict(db.star("fresh", key="kilos"), into="scores")


def test_the_same_tables_in_another_schema(db, model):
    other = f"{db.schema}_copy"
    db.run(f"""
        CREATE SCHEMA {other}; CREATE TABLE {other}.orders AS SELECT * FROM orders;
        CREATE TABLE {other}.regions AS SELECT id, 'south' AS name FROM regions
    """)
    model.predict(stardt.Star(db.source, schema=other), into="scores")
    assert db.run(f"SELECT DISTINCT prediction FROM {other}.scores") == [(False,)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("ALTER TABLE orders DROP COLUMN kilos", "needs the column kilos"),
        ("ALTER TABLE orders ALTER kilos TYPE text", "kilos is of type .*, and was float64"),
        ("DROP TABLE orders", 'no table "orders"'),
    ],
)
def test_a_changed_table_is_refused_and_the_old_scores_stay(db, model, change, message, tmp_path):
    model.predict(db.star(), into="scores")
    (out := tmp_path / "scores.csv").write_text("earlier")
    db.run(change)
    for place in ({"into": "scores"}, {"out": out}):
        with refused(message):
            model.predict(db.star(), **place)
    with refused(message):
        model.evaluate(db.star())
    assert (db.run("SELECT count(*) FROM scores"), out.read_text()) == ([(200,)], "earlier")


def test_a_failure_half_way_leaves_the_old_outputs(db, model, tmp_path):
    model.predict(db.star(), into="scores")
    (out := tmp_path / "out" / "scores.csv").parent.mkdir()
    out.write_text("earlier")
    failing = db.star(where="CAST(CASE WHEN orders.id < 150 THEN '1' ELSE brand END AS int) = 1")
    for place in ({"into": "scores"}, {"out": out}):
        with refused("bee"):
            model.predict(failing, allow_orphans=True, **place)
    assert db.run("SELECT count(*) FROM scores") == [(200,)]
    assert [path.read_text() for path in out.parent.iterdir()] == ["earlier"]


def test_far_more_orphans_than_in_training_are_refused(db, model):
    db.run(
        "CREATE TABLE fresh AS SELECT id, customer_id + 5 AS customer_id, kilos, late FROM orders"
    )
    fresh, message = db.star("fresh"), "50% .* orders.customer_id = customers.id.*--allow-orphans"
    with refused(message):
        model.predict(fresh, into="scores")
    with refused(message):
        model.evaluate(fresh)
    assert model.predict(fresh.where("customer_id < 10"), into="scores") == 100
    assert model.predict(fresh, into="scores", allow_orphans=True) == 200
    assert db.run("SELECT count(prediction) FROM scores") == [(200,)]


def test_a_key_that_has_become_duplicated_is_refused(db):
    db.table("d", "k integer, x integer", [(0, 0), (1, 1)])
    db.table("t", "k integer, y boolean", [(0, False), (1, True)])
    model = grow(db.star("t", "y", join="t.k = d.k"))
    db.run("INSERT INTO d VALUES (1, 1)")
    with refused("would multiply rows"):
        model.predict(db.star(), into="scores", keep="t.k")


def test_only_what_stardt_made_is_replaced(db, model):
    db.run("CREATE TABLE mine (x integer); CREATE VIEW seen AS SELECT 1 AS x")
    for place in ({"into": "mine"}, {"view": "MINE"}, {"view": "seen"}, {"into": "orders"}):
        with refused("stardt did not make it"):
            model.predict(db.star(), **place)
    with refused("stardt did not make it"):
        model.extract(db.star(), 0, into=db.schema)
    for kind in ("into", "view", "view", "into"):
        model.predict(db.star(), **{kind: "scores"})
    assert db.run("SELECT count(*) FROM scores") == [(200,)]


@pytest.mark.parametrize("kind", ["into", "view"])
def test_replacing_keeps_the_grants(postgres, kind):
    def grants():
        return postgres.run("""
            SELECT '', unnest(relacl)::text FROM pg_class WHERE oid = 'scores'::regclass UNION ALL
            SELECT attname, unnest(attacl)::text FROM pg_attribute
            WHERE attrelid = 'scores'::regclass AND attname <> 'kilos' AND NOT attisdropped
            ORDER BY 1, 2
        """)

    star = load_shop(postgres)
    model = grow(star)
    model.predict(star, keep="kilos", **{kind: "scores"})
    postgres.run(f"""
        GRANT SELECT ON scores TO pg_monitor WITH GRANT OPTION;
        GRANT SELECT (id, kilos) ON scores TO PUBLIC;
        ALTER DEFAULT PRIVILEGES IN SCHEMA {postgres.schema} GRANT ALL ON TABLES TO PUBLIC
    """)
    before = grants()
    model.predict(star, **{kind: "scores"})
    assert grants() == before
    assert len(before) == 3  # the owner's too


def test_evaluate_gives_the_figures_worked_by_hand(db):
    rows = [(0, "no")] * 3 + [(0, "yes"), (1, "no")] + [(1, "yes")] * 4
    db.table("t", "x integer, y text", rows)
    model = grow(db.star("t", "y"))
    db.table("u", "x integer, y text", [(0, "no"), (0, "no"), (0, "yes"), (1, "yes"), (1, None)])
    found = model.evaluate(db.star("u"))
    assert (found.rows, found.unlabelled, found.accuracy, found.baseline) == (4, 1, 0.75, 0.5)
    assert (found.confusion, found.auc) == ([[2, 0], [1, 1]], 0.75)
    assert found.log_loss == pytest.approx(-math.log(0.75 * 0.75 * 0.25 * 0.8) / 4)
    assert not found.may_include_training_rows

    db.run("INSERT INTO u VALUES (1, 'maybe')")
    found = model.evaluate(db.star("u"))
    assert (found.unknown_class, found.accuracy, math.isfinite(found.log_loss)) == (1, 0.6, True)
    with refused("no chosen row"):
        model.evaluate(db.star("u", where="y IS NULL"))


def test_extract_writes_each_tables_rows_at_a_node(db):
    star = load_shop(db)
    model = grow(star.where("orders.id < 100"))
    at = f"{db.schema}_at"
    assert model.extract(star, 3, into=at) == {
        f"{at}.orders": 20,
        f"{at}.customers": 5,
        f"{at}.regions": 1,
    }  # these rows have one courier, so that table gave no feature
    assert db.run(f"SELECT * FROM {at}.regions") == [(0, "north", 0, 20)]
    with refused("no node 5; the nodes are 0 to 4"):
        model.extract(star, 5, into=at)


def test_rows_whose_enforced_key_is_null_are_scored(db, model):
    db.run("""
        INSERT INTO customers VALUES (10, NULL, 30);
        INSERT INTO orders VALUES (200, 10, 0, 4, NULL)""")
    assert model.predict(db.star(), into="scores") == 201
    db.run("INSERT INTO orders VALUES (201, NULL, 0, 4, NULL)")
    assert model.predict(db.star(), into="scores") == 202


@pytest.mark.parametrize(
    "learner", [stardt.DecisionTree(prune="none"), stardt.RandomForest(trees=2)]
)
def test_portable_sql_scores_alike_after_jinja(db, learner):
    """dbt renders a model as a template."""
    tags = ["a{#z", "c#}z", "{{ 1 }}", "{{{ name }}}", "{% endraw %}", "\\{{'", "plain", "{"]
    rows = [(i, tags[i % 8], "yes" if i % 8 in (0, 2, 4, 5) else "no") for i in range(160)]
    db.table("t", "id integer, tag text, y text", rows)
    query = learner.fit(db.star("t", "y", key="id")).to_sql()
    assert jinja2.Template(query).render() == query
    scored = db.run(f"SELECT id, prediction FROM ({query}) AS scores ORDER BY id")
    assert scored == [(i, label) for i, _, label in rows]


def test_a_name_that_jinja_would_change_is_pointed_out(duck, caplog):
    duck.table("t", "id integer, y text", [(1, "{{ a }}"), (2, "b")])
    assert '"p_{{ a }}"' in grow(duck.star("t", "y", features="id")).to_sql()
    assert "raw block" in caplog.text


def test_scoring_leaves_the_settings_of_an_open_duckdb_file_alone(tmp_path):
    with duckdb.connect(path := tmp_path / "open.duckdb") as connection:
        connection.execute("CREATE TABLE t AS SELECT i AS id, i > 9 AS y FROM range(50) AS s(i)")
        model = grow(stardt.Star(path, "t", "y", features="id"))
        connection.execute("SET lock_configuration = true")
        assert model.predict(stardt.Star(path, "t", key="id"), into="scores") == 50
