"""Jobs, run by the driver, by SQL alone and by pg_cron."""

import json
import shlex
from functools import partial

import psycopg2
import pytest
import sqlalchemy
from msgspec.structs import replace

import stardt
from tests.support.cli import refuse, succeed
from tests.support.database import Postgres
from tests.support.faults import failure_of, stalled
from tests.support.samples import Sample, scores
from tests.support.shop import load_shop

TRAIN = {"schema": "shop", "table": "orders", "target": "late", "algorithm": "id3", "name": "late"}
INTO = {"into": "shop.scores"}
SCORES = "SELECT model_version, count(*), count(*) FILTER (WHERE prediction) FROM scores GROUP BY 1"
FAILURES = (stardt.StardtError, psycopg2.Error)


@pytest.fixture
def pg(installed):
    load_shop(installed)
    return installed


def create(pg, train=TRAIN, predict=INTO, **options):
    return stardt.create_job(pg.source, "nightly", {"train": train, "predict": predict}, **options)


@pytest.fixture(scope="session", autouse=True)
def scheduled(cluster):
    """A job that pg_cron runs at each whole minute, from the first test of this file on."""
    source = cluster.new_role("postgres")
    role = sqlalchemy.make_url(source).username
    cluster.as_superuser(f"""CREATE EXTENSION pg_cron; GRANT USAGE ON SCHEMA cron TO {role};
                             GRANT CREATE ON DATABASE postgres TO {role}""")
    pg = Postgres(source, "shop").__enter__()  # it goes with its server
    stardt.install(source)
    load_shop(pg)
    for schedule in ("0 3 * * *", "* * * * *"):  # the second takes the first one's place
        create(pg, schedule=schedule)
    return pg


def last_run(pg):
    return stardt.list_jobs(pg.source)[0].runs[0]


def run_in_sql(pg):
    pg.run("CALL stardt.run_job('nightly')")
    return last_run(pg)


def run_in_python(pg):
    return stardt.run_job(pg.source, "nightly")


@pytest.fixture(params=[run_in_sql, run_in_python])
def run(request, pg):
    return partial(request.param, pg)


def test_a_job_retrains_promotes_what_is_no_worse_and_scores(pg, run):
    create(pg, TRAIN | {"where": "orders.id < 150"}, INTO | {"where": "orders.id >= 100"})
    first = run()
    assert (first.status, first.trained, first.promoted) == ("succeeded", "late@1", True)
    assert (first.rows, pg.run(SCORES)) == (100, [("late@1", 100, 20)])
    stardt.load("late", pg.source).predict(pg.star(), view="live")
    assert run().comparison["candidate"]["rows"] == 30
    assert pg.run("SELECT DISTINCT model_version FROM live") == [("late@2",)]

    create(pg, TRAIN | {"where": "orders.id < 150", "max_depth": 1}, metric="auc")
    worse = run()
    assert (worse.trained, worse.promoted, worse.scored_with) == ("late@3", False, "late@2")
    assert "late@3 is worse than late@2: auc" in worse.message
    assert pg.run(SCORES) == [("late@2", 200, 40)]
    assert len(stardt.list_jobs(pg.source, runs=9)[0].runs) == 3


@pytest.mark.parametrize("root", ["facts", "keyless"])
def test_sql_retrains_the_drivers_tree_over_a_star(installed, root):
    pg = installed
    pg.run("""
        CREATE TABLE "d%s" AS
        SELECT i AS a, i % 3 AS b, side, ('50%' || i % 4) AS "it's", (i * 7 % 30) / 4.0 AS price
        FROM generate_series(0, 29) AS i, unnest('{L,R}'::text[]) AS side;
        CREATE TABLE facts AS
        SELECT i AS id, nullif(i % 33, 5) AS a, i % 3 AS b, date '2020-01-01' + i % 7 AS day,
               ('{a,A,b}'::text[])[sign(i % 97) + (i % 33 % 4 + i % 7 / 5) % 3] AS y
        FROM generate_series(1, 1500) AS i;
        ALTER TABLE facts ADD PRIMARY KEY (id);
        CREATE VIEW keyless AS SELECT a, b, day, y FROM facts""")
    join = f'{root}.a = "d%s".a AND {root}.b = "d%s".b AND "d%s".side = \'L\''
    train = {"schema": "shop", "table": root, "target": "y", "join": join, "algorithm": "id3"}
    create(pg, train | {"max_bins": 4}, INTO | {"keep": "day,price", "reason": True})
    scores = "SELECT to_jsonb(s) - 'scored_at' - 'model_version' FROM scores s ORDER BY 1"
    run_in_sql(pg)
    by_sql = pg.run(scores)
    second = run_in_python(pg)
    assert (second.promoted, pg.run(scores)) == (True, by_sql)

    ours, theirs = (stardt.load(f"nightly@{n}", pg.source) for n in (1, 2))
    assert ours.nodes() == theirs.nodes()
    assert len(ours.nodes()) > 20
    assert replace(ours.fitted, trees=(), evaluation=None) == replace(
        theirs.fitted, trees=(), evaluation=None
    )
    measured = stardt.model_history(pg.source, "nightly")[0].metrics
    assert measured == pytest.approx({name: theirs.fitted.evaluation[name] for name in measured})
    assert ours.evaluate(pg.star(), held_out=True) == theirs.evaluation


def test_sql_scores_with_any_model_and_adds_only_new_rows(pg):
    stardt.DecisionTree().fit(pg.star("orders", "late"), name="cart")
    pg.run("CREATE TABLE fresh AS SELECT id AS ref, customer_id, kilos FROM orders")
    create(pg, {}, INTO | {"model": "cart", "table": "fresh", "key": "ref", "mode": "new"})
    assert run_in_sql(pg).rows == 200
    pg.run("INSERT INTO fresh VALUES (200, 0, 9)")
    assert (run_in_sql(pg).rows, pg.run(SCORES)) == (1, [("cart@1", 201, 41)])
    stardt.DecisionTree().fit(pg.star("orders", "late::int"), name="cart")
    assert "job nightly adds to" in refuse("models", "promote", pg.source, "cart")
    assert "used by the job nightly" in refuse("models", "drop", pg.source, "cart")
    pg.run("INSERT INTO fresh VALUES (200, 0, 9)")
    with pytest.raises(psycopg2.Error, match=r"several rows with \(ref\) = \(200\)"):
        run_in_sql(pg)


def test_the_driver_retrains_what_sql_cannot_and_refreshes_an_index(pg):
    stardt.build_index(pg.star("orders", "late"), "kept", holdout=0.3, append_key="id")
    assert "not cart" in create(pg, {"index": "kept"}).obstacle
    with pytest.raises(psycopg2.Error, match="stardt job run"):
        run_in_sql(pg)
    pg.run("INSERT INTO orders SELECT id + 200, customer_id, courier_id, kilos, late FROM orders")
    assert "scored 400 rows with nightly@1" in succeed("job", "run", pg.source, "nightly").stdout
    [version] = stardt.list_models(pg.source)
    assert version.rows + version.metrics["rows"] == 400


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("INSERT INTO places VALUES (0, 'west')", r"places has several rows with \(id\) = \(0\)"),
        ("DELETE FROM places WHERE id = 1", "50% of the rows find no match in shop.places"),
        ("ALTER TABLE orders ALTER kilos TYPE real", "kilos is of type real, and was float64"),
        ("ALTER TABLE places DROP name", "needs the column name"),
    ],
)
def test_sql_checks_what_it_scores(pg, change, message):
    pg.run("CREATE TABLE places AS TABLE regions")
    star = pg.star("orders", "late", join="customers.region_id = places.id", exclude="regions")
    stardt.DecisionTree().fit(star, name="cart")
    create(pg, {}, INTO | {"model": "cart@1"})
    run_in_sql(pg)
    pg.run(change)
    with pytest.raises(psycopg2.Error, match=message):
        run_in_sql(pg)
    assert pg.run(SCORES) == [("cart@1", 200, 40)]


def test_sql_neither_trains_nor_scores_through_a_key_that_has_become_duplicated(pg):
    pg.run("CREATE TABLE places AS SELECT id, 'all' AS zone FROM regions")
    train = TRAIN | {"join": "customers.region_id = places.id"}
    create(pg, train, {})
    run_in_sql(pg)
    for sections in [(train, {}), ({}, INTO | {"model": "late", "keep": "zone"})]:
        create(pg, *sections)
        pg.run("INSERT INTO places VALUES (0, 'twin')")
        with pytest.raises(psycopg2.Error, match="places has several rows"):
            run_in_sql(pg)
        pg.run("DELETE FROM places WHERE zone = 'twin'")


def test_a_callers_connection_serves_a_whole_job_and_is_left_as_found(pg):
    with pg.engine() as engine, engine.connect() as connection:
        for source in (engine, connection):
            stardt.create_job(source, "nightly", {"train": TRAIN, "predict": INTO})
            assert stardt.run_job(source, "nightly").rows == 200
        path = connection.exec_driver_sql("SHOW search_path").scalar()
        assert stardt.run_job(connection, "nightly").scored_with == "late@3"
        assert connection.exec_driver_sql("SHOW search_path").scalar() == path
        connection.rollback()
    assert pg.run(SCORES) == [("late@2", 200, 40)]


def test_a_filter_keeps_the_search_path_that_it_was_written_for(pg):
    pg.run("CREATE TABLE open AS SELECT 3 AS number")
    with pg.engine() as engine:
        wanted = {"where": "orders.id IN (SELECT number FROM open)"}
        stardt.create_job(engine, "nightly", {"train": TRAIN, "predict": INTO | wanted})
    assert run_in_python(pg).rows == run_in_sql(Postgres(pg.source, "public")).rows == 1


def test_a_run_that_fails_or_is_stopped_is_logged_and_changes_nothing(pg, run):
    create(pg)
    run()
    hold = "SELECT FROM scores WHERE id = 100 FOR UPDATE"
    assert isinstance(failure_of(pg, hold, run, "pg_cancel_backend"), FAILURES)
    assert (last_run(pg).status, "canceling" in last_run(pg).message) == ("failed", True)
    assert isinstance(failure_of(pg, hold, run), FAILURES)
    pg.wait_for(
        "SELECT 1 FROM stardt._list_jobs(1) AS j WHERE j #>> '{runs,0,status}' <> 'running'"
    )
    assert last_run(pg).status == ("abandoned" if run.func is run_in_sql else "failed")
    pg.run("UPDATE orders SET late = NULL")
    with pytest.raises(FAILURES):
        run()
    assert (last_run(pg).status, "target" in last_run(pg).message) == ("failed", True)
    assert pg.run(SCORES) == [("late@1", 200, 40)]
    assert [version.version for version in stardt.model_history(pg.source, "late")] == [1]


def test_runs_that_overlap_take_turns(pg):
    pg.run("ALTER ROLE CURRENT_USER SET default_transaction_isolation = serializable")
    create(pg)
    tasks = [partial(runner, pg) for runner in (run_in_sql, run_in_python, run_in_sql)]
    with stalled(pg, "LOCK orders", *tasks) as futures:
        pg.run("SELECT stardt._list_jobs(1)")
        assert pg.run("SELECT DISTINCT status FROM stardt.runs") == [("running",)]
    assert all(future.result() for future in futures)
    assert pg.run("SELECT DISTINCT status FROM stardt.runs") == [("succeeded",)]
    assert pg.run(SCORES) == [("late@3", 200, 40)]


def test_a_role_runs_only_its_own_jobs_with_its_own_rights(pg, cluster):
    create(pg)
    run_in_sql(pg)
    guest, owner = Postgres(cluster.new_role(pg.source), "shop"), sqlalchemy.make_url(pg.source)
    assert stardt.list_jobs(guest.source) == guest.run("TABLE stardt.runs") == []
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        guest.run(
            "INSERT INTO stardt.jobs (owner, name, spec, metric) "
            f"VALUES ('{owner.username}', 'x', '1', '')"
        )
    for stranger in (guest.run, partial(cluster.as_superuser, database_of=pg.source)):
        with pytest.raises(psycopg2.Error, match='no job named "nightly"'):
            stranger("CALL stardt.run_job('nightly')")
    assert (
        pg.run("SELECT 1 FROM pg_proc WHERE pronamespace = 'stardt'::regnamespace AND prosecdef")
        == []
    )

    pg.run(
        "GRANT USAGE, CREATE ON SCHEMA shop TO PUBLIC;"
        "GRANT ALL ON ALL TABLES IN SCHEMA shop TO PUBLIC"
    )
    create(guest)
    with pytest.raises(psycopg2.Error, match=f"belongs to the role {owner.username}"):
        run_in_sql(guest)
    create(guest, predict={"into": "shop.mine"})
    assert run_in_sql(guest).trained == "late@1"
    pg.run("REVOKE ALL ON orders FROM PUBLIC")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        run_in_sql(guest)


def test_without_pg_cron_a_crontab_line_is_printed(pg, tmp_path):
    (spec := tmp_path / "job.toml").write_text("[train]\ntable = 'shop.orders'\ntarget = 'late'")
    made = succeed("job", "create", pg.source, "it's 5%", "--spec", spec, "--schedule", "0 3 * * *")
    login, words = sqlalchemy.make_url(pg.source), shlex.split(made.stdout.replace(r"\%", "%"))
    address = pg.source.replace(f":{login.password}", "")
    assert words[:5] + words[-4:] == ["0", "3", "*", "*", "*", "job", "run", address, "it's 5%"]
    assert "pg_cron is not installed" in made.stderr
    assert login.password not in made.output
    [job] = json.loads(succeed("job", "list", pg.source, "--json").stdout)
    assert (job["scheduler"], job["spec"]["train"]["holdout"]) == ("cron", 0.2)
    succeed("job", "drop", pg.source, "it's 5%")
    assert "no job" in refuse("job", "run", pg.source, "it's 5%")


def test_create_says_what_would_go_wrong_unseen(pg, caplog):
    def remarks(train=TRAIN, **options):
        caplog.clear()
        create(pg, train | {"holdout": 0.2}, {}, **options)
        return "".join(r.message for r in caplog.records if r.levelname == "WARNING")

    assert remarks() == ""
    stardt.DecisionTree().fit(pg.star("orders", "late"), name="late")
    assert "late@1 is promoted and held no rows out" in remarks()
    assert "cannot be compared" in remarks(TRAIN | {"target": "NOT late"})
    stardt.promote_model(pg.source, run_in_sql(pg).trained)
    assert remarks(TRAIN | {"target": "not  LATE"}, schedule="0 3 * * *", scheduler="cron") == ""
    assert "crontab is yours to remove" in remarks()
    pg.run("CREATE VIEW keyless AS SELECT kilos, late FROM orders")
    assert "a row that is updated" in remarks(TRAIN | {"table": "keyless"})


def test_create_says_when_it_ends_a_schedule(scheduled, caplog):
    for schedule in ("0 3 1 1 *", None):
        stardt.create_job(scheduled.source, "yearly", {"train": TRAIN}, schedule=schedule)
    assert 'no longer scheduled; to keep that, add --schedule "0 3 1 1 *"' in "\n".join(
        caplog.messages
    )
    assert scheduled.run("SELECT 1 FROM cron.job WHERE jobname = 'stardt yearly'") == []


def test_a_kept_column_may_have_the_name_of_a_score(pg):
    pg.run("ALTER TABLE orders RENAME kilos TO p_true")
    create(pg, TRAIN, INTO | {"keep": "p_true"})
    run_in_sql(pg)
    assert pg.run("SELECT p_true_2, p_true FROM scores WHERE id = 30") == [(3, 1)]


def test_a_bad_job_is_refused_when_it_is_made(pg):
    stardt.DecisionTree().fit(pg.star("orders", "late")).predict(pg.star(), view="live")
    stardt.build_index(pg.star("orders", "late"), "whole")
    for train, predict, options, message in [
        ({}, {}, {}, "needs a .train. section"),
        ({}, INTO, {}, "name the model"),
        ({}, INTO | {"model": "nothing"}, {}, 'no model "nothing"'),
        (TRAIN, {"mode": "new"}, {}, "name the table"),
        (TRAIN, {"into": "shop.orders"}, {}, "stardt did not make it"),
        (TRAIN, {"into": "nowhere.scores"}, {}, "no schema nowhere"),
        (TRAIN, INTO | {"where": "kilo > 1"}, {}, "did you mean kilos"),
        (TRAIN | {"target": "lat"}, INTO, {}, "did you mean late"),
        (TRAIN | {"out": "m.json"}, INTO, {}, "takes name, not out"),
        (TRAIN, INTO, {"metric": "luck"}, "no metric"),
        (TRAIN, INTO, {"schedule": "0 25 * * *"}, "bad hour"),
        (TRAIN, INTO, {"schedule": "0 0 3 * * *"}, "not what cron reads"),
        (TRAIN, INTO, {"schedule": "0 3/2 * * *"}, "not what cron reads"),
        (TRAIN | {"target": "orders.id % 3"}, INTO, {"metric": "auc"}, "cannot judge 3 classes"),
        (TRAIN | {"algorithm": "forest"}, INTO | {"reason": True}, {}, "needs a single tree"),
        (TRAIN, {"into": "shop.live"}, {}, "is a view"),
        ({"index": "shop.whole"}, INTO, {}, "holds no rows out"),
        (TRAIN, INTO, {"schedule": "0 3 * * *", "scheduler": "pg_cron"}, "not installed"),
    ]:
        with pytest.raises(stardt.InputError, match=message):
            create(pg, train, predict, **options)
    assert stardt.list_jobs(pg.source) == []


@pytest.mark.parametrize(
    ("learner", "target", "metric"),
    [
        ({}, "number", "rmse"),
        ({"algorithm": "forest", "trees": 3}, "three", "log_loss"),
        ({"algorithm": "boost", "trees": 3, "learning_rate": 0.5}, "number", "mae"),
    ],
)
def test_regression_and_ensembles_are_judged_and_scored(installed, learner, target, metric):
    pg = installed
    Sample().load(pg)
    train = {"schema": pg.schema, "table": "t", "target": target, "features": "a,b,c", **learner}
    into = {"into": f"{pg.schema}.scores", "keep": "w"}
    with pytest.raises(stardt.InputError, match="cannot judge"):
        create(pg, train, into, metric="auc" if target == "number" else "rmse")
    create(pg, train | {"max_depth": 1}, into, metric="mae" if metric == "mae" else None)
    run_in_python(pg)
    stardt.load("nightly", pg.source).predict(pg.star(), view="live", keep="a")
    create(pg, train | {"max_depth": 3}, into, metric="mae" if metric == "mae" else None)
    second, model = run_in_python(pg), stardt.load("nightly", pg.source)
    assert second.promoted
    assert f": {metric} " in second.message
    assert second.comparison["candidate"][metric] == pytest.approx(
        getattr(model.evaluation, metric)
    )
    for output in ("live", "scores"):
        said = pg.run(f"SELECT prediction FROM {output} ORDER BY id")
        assert [value for (value,) in said] == scores(pg, model)[0].tolist()
    assert pg.run("SELECT count(*) FROM stardt.nodes('nightly')") == [(len(model.nodes()),)]
    with pytest.raises(stardt.InputError, match="is worse"):
        stardt.promote_model(pg.source, "nightly@1", metric=metric)
    [stored] = stardt.list_models(pg.source)
    again = stardt.load_spec(stored.spec).fit(pg.source)
    assert again.fitted.trees == model.fitted.trees


def test_pg_cron_is_refused_a_job_that_sql_cannot_run(scheduled):
    create_other = partial(stardt.create_job, scheduled.source, "other", schedule="0 3 * * *")
    stardt.build_index(scheduled.star("orders", "late"), "kept", holdout=0.2)
    for change in ({"algorithm": "cart"}, {"min_gain": 0.1}, {"index": "kept"}):
        with pytest.raises(stardt.InputError, match="pg_cron cannot run this job"):
            create_other({"train": TRAIN | change})
    assert create_other({"train": TRAIN | change}, scheduler="cron").crontab


def test_pg_cron_needs_a_grant(scheduled, cluster):
    guest = Postgres(cluster.new_role(scheduled.source), "shop")
    with pytest.raises(stardt.InputError, match="GRANT USAGE ON SCHEMA cron"):
        create(guest, schedule="0 3 * * *", scheduler="pg_cron")


@pytest.mark.last  # so that the minute has turned while the others ran
def test_pg_cron_retrains_and_scores(scheduled):
    pg = scheduled
    entries = pg.run("SELECT schedule, command FROM cron.job")
    assert entries == [("* * * * *", "CALL stardt.run_job('nightly')")]
    ended = "SELECT DISTINCT status, return_message FROM cron.job_run_details"
    assert pg.wait_for(f"{ended} WHERE end_time IS NOT NULL", seconds=150) == [
        ("succeeded", "CALL")
    ]
    stardt.drop_job(pg.source, "nightly")
    assert pg.run("TABLE cron.job") == []
    assert pg.run(SCORES) == [(stardt.load("late", pg.source).version, 200, 40)]
