"""Versions of stored models, and the views that follow them."""

import json
import subprocess
from functools import partial

import psycopg2
import pytest
import sqlalchemy

import stardt
from tests.support.cli import refuse, succeed
from tests.support.database import Postgres
from tests.support.faults import failure_of, stalled
from tests.support.server import client
from tests.support.shop import load_shop

LATE = "SELECT model_version, count(*) FILTER (WHERE p_true = 1) FROM {} GROUP BY 1"


def train(star, **options):
    return stardt.DecisionTree(prune="none", **options).fit(star, name="late")


@pytest.fixture
def pg(installed):
    """late@1 is a stump, and promoted. late@2 is perfect."""
    star = load_shop(installed)
    train(star, max_depth=1, holdout=0.25)
    train(star, holdout=0.25)
    return installed


def follow(pg, view="live", star=None, **options):
    stardt.load("late", pg.source).predict(star or pg.star(), view=view, **options)


def refused(message):
    return pytest.raises(stardt.InputError, match=message)


def test_versions_are_listed_promoted_rolled_back_and_dropped(pg):
    def models(*words):
        return json.loads(succeed("models", words[0], pg.source, *words[1:], "--json").stdout)

    trained = succeed(
        "train", pg.source, "--table", "shop.orders", "--target", "late", "--name", "late"
    )
    assert "Registered as late@3" in trained.stdout
    first, second, third = models("history", "late")
    assert [v["promoted"] for v in (first, second, third)] == [True, False, False]
    assert (second["rows"], second["metrics"]["rows"], second["metrics"]["accuracy"]) == (
        150,
        50,
        1,
    )
    assert (third["rows"], third["metrics"], third["seconds"] > 0) == (200, None, True)
    again = stardt.load_spec(second["spec"]).fit(pg.source)
    assert again.fitted == stardt.load("late@2", pg.source).fitted
    assert models("list") == [first]

    assert models("promote", "late@2")["version"] == 2
    assert models("promote", "late")["version"] == 3
    assert "is promoted" in refuse("models", "drop", pg.source, "late@3")
    models("drop", "late@2")
    assert models("rollback", "late")["version"] == 1
    assert "promoted before version 1" in refuse("models", "rollback", pg.source, "late")
    models("drop", "late@3")
    assert train(pg.star("orders", "late")).version == "late@4"
    assert "no version late@3" in refuse("show", "late@3", "--source", pg.source)
    assert "did you mean late" in refuse("models", "history", pg.source, "lat")
    models("drop", "late")
    assert models("list") == pg.run("TABLE stardt.versions") == []


def test_sql_reads_the_nodes_and_rules_of_any_version(pg):
    model = stardt.load("late@2", pg.source)
    conditions = pg.run("SELECT condition FROM stardt.nodes('late@2')")
    assert conditions == [(node["condition"],) for node in model.nodes()]
    rules = pg.run("SELECT node, rule FROM stardt.rules('late@2')")
    assert len(rules) == 3
    assert all(f"[{node}] IF {rule} THEN" in model.show("rules") for node, rule in rules)


def test_the_registry_is_refused_where_there_is_none(cluster, duck):
    for source, message in [(duck.source, "DuckDB has no"), (cluster.new_role(), "stardt install")]:
        assert message in refuse("models", "list", source)
        assert message in refuse("job", "list", source)
        assert message in refuse("train", source, "--table", "t", "--target", "y", "--name", "m")
    assert "not end in @" in refuse("train", duck.source, "--table", "t", "--name", "m@2")


def test_a_view_follows_the_promoted_version_and_keeps_what_hangs_on_it(pg):
    follow(pg, star=pg.star(where="brand LIKE '%e%' OR kilos > 2"), keep="age", reason=True)
    stardt.load("late@1", pg.source).predict(pg.star(), view="pinned")
    pg.run("""GRANT SELECT ON live TO PUBLIC; CREATE VIEW report AS TABLE live;
              ALTER VIEW live RENAME TO renamed""")
    pinned = pg.run("TABLE pinned")
    stardt.promote_model(pg.source, "late@2")
    assert pg.run(LATE.format("report")) == [("late@2", 40)]
    assert pg.run(
        "SELECT count(*), has_table_privilege('public', 'renamed', 'SELECT') FROM report"
    ) == [(140, True)]
    assert pg.run("TABLE pinned") == pinned
    stardt.rollback_model(pg.source, "late")
    assert pg.run(LATE.format("report")) == [("late@1", 0)]


def test_a_promotion_that_would_change_a_views_columns_is_refused(pg):
    follow(pg)
    train(pg.star("orders", "CASE WHEN late THEN 'yes' ELSE 'no' END"))
    with refused(r"columns of the view shop\.live from .*p_true\) to .*p_yes\)"):
        stardt.promote_model(pg.source, "late@3")
    with refused(r"followed by the view shop\.live"):
        stardt.drop_model(pg.source, "late")
    assert stardt.load("late", pg.source).version == "late@1"
    stardt.load("late@1", pg.source).predict(pg.star(), view="live")  # which no longer follows
    assert stardt.promote_model(pg.source, "late@3").promoted


def test_a_view_shows_its_reader_only_the_rows_that_policies_allow(pg, cluster):
    follow(pg)
    stardt.promote_model(pg.source, "late@2")
    reader = Postgres(cluster.new_role(pg.source), pg.schema)
    pg.run("GRANT USAGE ON SCHEMA shop TO PUBLIC; GRANT SELECT ON live TO PUBLIC")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        reader.run("TABLE live")
    pg.run("""GRANT SELECT ON customers, regions TO PUBLIC;
              GRANT SELECT (id, customer_id, kilos) ON orders TO PUBLIC;
              ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
              CREATE POLICY few ON orders USING (id < 7)""")
    assert reader.run("SELECT count(*) FROM live") == [(7,)]

    pg.run("GRANT CREATE ON SCHEMA shop TO PUBLIC")
    [(mark,)] = reader.run("SELECT obj_description('live'::regclass)")
    reader.run(f"CREATE VIEW theirs AS SELECT 1; COMMENT ON VIEW theirs IS '{mark}'")
    assert stardt.rollback_model(pg.source, "late").version == 1


def test_a_lookup_through_the_view_uses_indexes(pg):
    pg.run("""INSERT INTO customers SELECT i, i % 2, 30 FROM generate_series(10, 20000) AS i;
              INSERT INTO orders SELECT i, i % 20000, 0, i % 5
              FROM generate_series(200, 40000) AS i;
              ANALYZE""")
    follow(pg)
    stardt.promote_model(pg.source, "late@2")
    plan = "\n".join(line for (line,) in pg.run("EXPLAIN SELECT * FROM live WHERE id = 30000"))
    assert "using orders_pkey" in plan
    assert "using customers_pkey" in plan


def test_a_metric_guards_a_promotion(pg):
    assert stardt.promote_model(pg.source, "late@2", metric="log-loss").promoted
    for metric in ("log_loss", "accuracy", "auc"):
        worse = getattr(stardt.load("late@1", pg.source).evaluation, metric)
        with refused(f"late@1 is worse than late@2: {metric} {worse:.5f} against .* on 50 rows"):
            stardt.promote_model(pg.source, "late@1", metric=metric)
    with refused("no metric"):
        stardt.promote_model(pg.source, "late@1", metric="luck")


def test_versions_are_compared_only_on_rows_that_neither_learned_from(pg):
    star, compare = pg.star("orders", "late"), "SELECT comparison, message FROM stardt._judge"

    def compared_rows(promoted, candidate):
        stardt.promote_model(pg.source, promoted.version)
        [(found, _)] = pg.run(f"{compare}(stardt._version('{candidate.version}'), 'accuracy')")
        assert found["candidate"]["rows"] == found["promoted"]["rows"]
        return found["candidate"]["rows"]

    late = train(star, holdout_where="orders.id >= 150")
    assert compared_rows(train(star, holdout_where="orders.id % 2 = 0"), late) == 25
    assert compared_rows(train(star.where("orders.id < 170")), late) == 30
    assert compared_rows(train(star.where("orders.id < 170 AND now() IS NOT NULL")), late) == 0
    sliding = star.where("orders.id < (SELECT max(id) - 29 FROM shop.orders)")
    assert compared_rows(train(sliding), late) == 0
    assert compared_rows(everything := train(star), late) == 0
    with refused("cannot be compared"):
        stardt.promote_model(pg.source, late.version, metric="accuracy")
    pg.run("INSERT INTO orders SELECT id + 200, 0, 0, kilos, late FROM orders WHERE id < 9")
    assert compared_rows(everything, late) == 9
    with refused("differ in their root, its key or their target"):
        other = train(pg.star("orders", "NOT late"), holdout=0.5)
        stardt.promote_model(pg.source, other.version, metric="accuracy")


def test_a_version_that_can_no_longer_score_is_neither_served_nor_compared(pg):
    pg.run("CREATE TABLE places AS TABLE regions")
    star = pg.star("orders", "late", join="customers.region_id = places.id", exclude="regions")
    train(star, holdout=0.25)
    train(pg.star("orders", "late", features="age"), holdout=0.25)
    pg.run("INSERT INTO places VALUES (0, 'twin')")
    with refused("places has several rows"):
        stardt.promote_model(pg.source, "late@3", metric="accuracy")
    stardt.promote_model(pg.source, "late@4")
    follow(pg)
    with refused("places has several rows"):
        stardt.promote_model(pg.source, "late@3")
    pg.run("ALTER TABLE orders ALTER kilos TYPE integer")
    with refused("kilos is of type integer, and was float64 when late@2 was trained"):
        stardt.promote_model(pg.source, "late@2")


def test_a_url_in_the_wrong_place_is_neither_repeated_nor_stored(pg):
    url = pg.source
    for words in [
        ("train", url, "--table", "shop.orders", "--target", "late", "--name", url),
        ("show", url),
        ("models", "history", url, url),
        ("job", "run", url, url),
        ("job", "create", url, "host=h password=p", "--spec", "s.toml"),
        ("job", "create", url, "nightly", "--spec", url),
    ]:
        assert refuse(*words).endswith("was expected, and this is a database's URL")
    stardt.DecisionTree().fit(pg.star("orders", "late"), name="team:late")
    assert stardt.load("team:late@1", url).version == "team:late@1"


def test_promotions_at_once_take_turns(pg):
    follow(pg)
    train(pg.star("orders", "late"))
    tasks = (partial(stardt.promote_model, pg.source, f"late@{n}") for n in (2, 3))
    with stalled(pg, "TABLE live", *tasks) as futures:
        pass
    assert all(future.result() for future in futures)
    assert pg.run(LATE.format("live")) == [(stardt.load("late", pg.source).version, 40)]


def test_a_killed_promotion_or_scoring_leaves_the_old_version_and_table_whole(pg):
    follow(pg, "a")
    follow(pg, "b")  # promotion has replaced the first view when it waits for this one
    error = failure_of(pg, "TABLE b", partial(stardt.promote_model, pg.source, "late@2"))
    assert isinstance(error, stardt.DatabaseError)
    assert pg.run(LATE.format("a")) == [("late@1", 0)]

    stardt.load("late", pg.source).predict(pg.star(), into="scores")
    rescore = partial(stardt.load("late@2", pg.source).predict, pg.star(), into="scores")
    before = pg.run("TABLE scores ORDER BY id"), pg.relations()
    error = failure_of(pg, "SELECT FROM scores WHERE id = 100 FOR UPDATE", rescore)
    assert isinstance(error, stardt.DatabaseError)
    assert (pg.run("TABLE scores ORDER BY id"), pg.relations()) == before
    assert pg.run(LATE.format("scores")) == [("late@1", 0)]


def test_the_registry_survives_a_dump_and_holds_no_password(pg, cluster):
    follow(pg)
    spec = {"train": {"table": "shop.orders", "target": "late", "algorithm": "id3", "name": "late"}}
    stardt.create_job(pg.source, "nightly", spec, schedule="0 3 * * *")
    history = stardt.model_history(pg.source, "late")
    dump = subprocess.check_output([client("pg_dump"), pg.source], text=True)
    login = sqlalchemy.make_url(pg.source)
    assert login.password not in dump

    cluster.as_superuser(f"CREATE DATABASE {login.database}_copy OWNER {login.username}")
    copy = Postgres(f"{pg.source}_copy", pg.schema)
    restore = [client("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", copy.source]
    subprocess.run(restore, input=dump, text=True, check=True, capture_output=True)
    stardt.install(copy.source)
    assert stardt.model_history(copy.source, "late") == history
    copy.run("CALL stardt.run_job('nightly')")
    assert copy.run(LATE.format("live")) == [("late@3", 40)]
