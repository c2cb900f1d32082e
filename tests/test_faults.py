"""A real server that others use too: what goes wrong there, and what stardt leaves behind."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg2.errors
import pytest

import stardt
from tests.support.checks import grow
from tests.support.database import Postgres
from tests.support.faults import SLEEPING, WAITING, stalled, training
from tests.support.pooler import pgbouncer
from tests.support.shop import load_shop

LEARNERS = [
    *(stardt.DecisionTree(strategy=s, jobs=2) for s in ("fold", "propagate", "bitmap")),
    stardt.RandomForest(trees=2, max_depth=2, jobs=2),
    stardt.GradientBoosting(trees=2, max_depth=2, jobs=2),
]
OURS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'stardt'"
LEFTOVERS = """
    SELECT (SELECT count(*) FROM pg_class WHERE relpersistence = 't'),
           (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
           (SELECT count(*) FROM pg_cursors),
           -- PgBouncer itself sets each client's application_name.
           ARRAY(SELECT name FROM pg_settings
                 WHERE setting <> reset_val AND source = 'session' AND name <> 'application_name')
"""


@pytest.fixture
def shop(installed):
    load_shop(installed)
    return installed


def use_everything(db, folder, tracer=False):
    """Each command that reads users' tables. Returns the nodes of each learner's model."""
    star = db.star("orders", "late", show_sql=tracer)
    models = [learner.fit(star) for learner in LEARNERS]
    assert star.inspect().root.rows == 200
    stardt.build_index(star, "late")
    stardt.refresh_index(db.source, f"{db.schema}.late", show_sql=tracer)
    model = stardt.DecisionTree(index="late", jobs=2).fit(star, name="late")
    assert model.evaluate(star).accuracy == 1
    assert model.predict(star, into="scores") == model.predict(star, out=folder / "s.csv") == 200
    assert len(model.predict(star, frame="arrow")) == 200
    model.predict(star, view="live")
    model.extract(star, 1, into=f"{db.schema}_part")
    return [model.nodes() for model in models]


def wait_until_gone(db):
    db.wait_for(f"SELECT 1 {OURS} HAVING count(*) = 0")


@pytest.mark.parametrize("size", [1, 2])
def test_all_works_through_pgbouncer_and_leaves_its_connections_clean(
    shop, tmp_path, monkeypatch, caplog, size
):
    expected = [learner.fit(shop.star("orders", "late")).nodes() for learner in LEARNERS]
    if size == 1:
        monkeypatch.setattr("stardt.engines.postgres.crew.SECONDS_TO_JOIN", 0.05)
    with pgbouncer(shop.source, size) as url:
        pooled = Postgres(url, shop.schema)
        stardt.install(url)
        assert use_everything(pooled, tmp_path) == expected
        session_of(url, "CALL stardt.id3_bitmap('in_sql', 'shop.orders', 'late', ARRAY['kilos'])")
        train = {"table": "shop.orders", "target": "late", "algorithm": "id3", "holdout": 0.2}
        stardt.create_job(url, "nightly", {"train": train})
        session_of(url, "CALL stardt.run_job('nightly')")
        if size > 1:  # one connection holds the job's turn, and another trains
            assert stardt.run_job(url, "nightly").status == "succeeded"
        with pytest.raises(stardt.InputError):
            grow(pooled.star("orders", "late", where="kilos < 0"))
        assert session_of(url) == [(0, 0, 0, [])]
    assert ("Working with 1 connection: no other came free" in caplog.text) == (size == 1)


def session_of(url, statement=LEFTOVERS):
    connection = psycopg2.connect(url)  # PgBouncer takes no options
    try:
        connection.autocommit = True
        (cursor := connection.cursor()).execute(statement)
        return cursor.description and cursor.fetchall()
    finally:
        connection.close()


def test_a_client_that_goes_away_behind_pgbouncer_stops_the_servers_work(shop, tmp_path):
    shop.run(f"CREATE VIEW slow AS {SLEEPING}")
    asleep = f"SELECT 1 {OURS} AND wait_event = 'PgSleep'"
    with pgbouncer(shop.source, 1) as url:
        pooled = Postgres(url, shop.schema)
        # A hold-out reads rows before the training's own transaction.
        for sent, options in [(signal.SIGINT, []), (signal.SIGKILL, ["--holdout", "0.5"])]:
            with training(pooled, tmp_path / "m", tmp_path / "log", *options) as process:
                shop.wait_for(asleep)
                process.send_signal(sent)
                process.wait(30)
            shop.wait_for(f"{asleep} HAVING count(*) = 0")


def test_no_lock_blocks_a_users_write_and_each_connection_has_our_name(shop, tmp_path):
    seen = set()
    with shop.connect() as watcher:
        watcher.autocommit = True

        def look(*_):
            with watcher.cursor() as cursor:
                cursor.execute("""
                    SELECT DISTINCT application_name, mode
                    FROM pg_locks JOIN pg_stat_activity USING (pid)
                    WHERE datname = current_database() AND usename = current_user
                    AND relation = ANY(
                        '{orders, customers, regions, couriers}'::regclass[])""")
                seen.update(cursor.fetchall())

        use_everything(shop, tmp_path, look)
    assert seen == {("stardt", "AccessShareLock")}


def test_a_borrowed_connection_has_our_name_unless_it_has_its_own(shop):
    for own, shown in [("", "stardt"), ("reports", "reports")]:
        names = []

        def look(statement, _, names=names):
            if statement.startswith("CREATE TABLE"):
                names += shop.run("""SELECT application_name FROM pg_stat_activity
                                     WHERE datname = current_database() AND xact_start < now()
                                     AND backend_type = 'client backend'""")

        with shop.engine(f"-c application_name={own}") as engine:
            grow(stardt.Star(engine, "orders", "late", show_sql=look))
        assert set(names) == {(shown,)}


@pytest.mark.parametrize(
    ("making", "reload"),
    [
        ("CREATE TABLE d AS TABLE customers", "TRUNCATE d; INSERT INTO d TABLE customers"),
        (
            "CREATE TABLE d AS TABLE customers; REVOKE SELECT ON d FROM CURRENT_USER;"
            "GRANT SELECT (id, region_id, age) ON d TO CURRENT_USER",
            "TRUNCATE d; INSERT INTO d TABLE customers",
        ),
        ("CREATE MATERIALIZED VIEW d AS TABLE customers", "REFRESH MATERIALIZED VIEW d"),
    ],
    ids=["table", "column grants", "materialised"],
)
def test_writes_and_reloads_at_any_moment_leave_the_tree_of_one_snapshot(shop, making, reload):
    shop.run(making)
    options = {"join": "orders.customer_id = d.id", "features": "kilos,d.region_id"}
    learners = LEARNERS[1:4:2]
    expected = [each.fit(shop.star("orders", "late", **options)).nodes() for each in learners]
    with shop.connect() as other:
        other.autocommit, writes = True, []

        def meddle(statement, _):
            """Until the snapshot is fixed, a reload changes no row. After it, all is changed."""
            with other.cursor() as cursor, suppress(psycopg2.errors.LockNotAvailable):
                if "LOCK TABLE" in statement and not writes:
                    writes.append(statement)
                    cursor.execute("UPDATE orders SET kilos = -kilos, late = NOT late")
                    cursor.execute("UPDATE customers SET region_id = 1 - region_id")
                cursor.execute(f"SET LOCAL lock_timeout = 1; {reload}")

        for learner, nodes in zip(learners, expected, strict=True):
            star = shop.star("orders", "late", **options, show_sql=meddle)
            assert learner.fit(star).nodes() == nodes
            writes.pop()
            meddle("LOCK TABLE", 0)  # which puts the rows back
            writes.pop()


IN_SUBQUERY = "customer_id IN (WITH few AS (SELECT id FROM D) SELECT id FROM few)"


@pytest.mark.parametrize(
    "options",
    [{"where": IN_SUBQUERY}, {"join": "orders.customer_id = d.id", "features": "d.region_id"}],
    ids=["subquery", "column grants"],
)
@pytest.mark.parametrize(
    "reload",
    [
        "TRUNCATE d; INSERT INTO d TABLE customers",
        "DROP TABLE d; CREATE TABLE d AS TABLE customers",
    ],
    ids=["truncated", "replaced"],
)
def test_a_reload_under_way_when_the_snapshot_is_taken_is_seen_whole(shop, options, reload):
    shop.run("""
        CREATE TABLE d AS TABLE customers; REVOKE SELECT ON d FROM CURRENT_USER;
        GRANT SELECT (id, region_id, age) ON d TO CURRENT_USER""")
    with shop.engine() as engine, shop.connect() as other, ThreadPoolExecutor() as threads:
        expected, commits = grow(stardt.Star(engine, "orders", "late", **options)).nodes(), []

        def meddle(statement, _):
            if statement.startswith("BEGIN") and not commits:
                other.cursor().execute(reload)
                commits.append(threads.submit(lambda: (shop.wait_for(WAITING), other.commit())))

        star = stardt.Star(engine, "orders", "late", **options, show_sql=meddle)
        assert grow(star).nodes() == expected
        commits[0].result()


def test_a_reload_that_a_callers_snapshot_cannot_see_is_refused(shop):
    shop.run("CREATE TABLE d AS TABLE customers")
    with shop.engine(isolation_level="REPEATABLE READ") as engine, engine.connect() as connection:
        connection.exec_driver_sql("SELECT 1")
        shop.run("TRUNCATE d; INSERT INTO d TABLE customers")
        with pytest.raises(stardt.DatabaseError, match="d was truncated or replaced after"):
            grow(stardt.Star(connection, "orders", "late", join="orders.customer_id = d.id"))


def test_a_reload_that_queues_between_our_connections_stalls_neither(shop, monkeypatch, caplog):
    monkeypatch.setattr("stardt.engines.postgres.crew.SECONDS_TO_JOIN", 0.2)
    shop.run("CREATE MATERIALIZED VIEW t AS TABLE orders")
    with ThreadPoolExecutor() as threads:
        reloads = []

        def queue(statement, _):
            if "pg_export_snapshot" in statement:
                reloads.append(threads.submit(shop.run, "REFRESH MATERIALIZED VIEW t"))
                shop.wait_for(WAITING)

        assert grow(shop.star("t", "late", show_sql=queue), jobs=2).nodes()[0]["rows"] == 200
        reloads[0].result(30)
    assert "Working with 1 connection" in caplog.text


def test_too_few_free_connections(shop, cluster, caplog):
    expected = grow(shop.star("orders", "late"), jobs=1).nodes()
    [(role,)] = shop.run("SELECT current_user")
    cluster.as_superuser(f"ALTER ROLE {role} CONNECTION LIMIT 3")
    assert grow(shop.star("orders", "late"), jobs=8).nodes() == expected
    assert "too many connections" in caplog.text


@pytest.mark.parametrize(
    ("settings", "connections"),
    [
        ("-c max_parallel_workers_per_gather=64", 4),
        ("-c max_parallel_workers_per_gather=0", 1),
        ("-c max_parallel_workers_per_gather=2 -c idle_in_transaction_session_timeout=5min", 1),
    ],
)
def test_the_bound_on_connections(postgres, monkeypatch, settings, connections):
    load_shop(postgres)
    monkeypatch.setattr("stardt.engines.postgres.engine.PAGES_WORTH_SHARDING", 1)
    statements = []
    with postgres.engine(settings, pool_size=10) as engine:
        grow(stardt.Star(engine, "orders", "late", show_sql=lambda s, _: statements.append(s)))
    assert sum(statement.startswith("BEGIN") for statement in statements) == connections


@pytest.mark.parametrize("learner", LEARNERS[1:4], ids=["propagate", "bitmap", "forest"])
def test_a_further_backend_that_is_terminated_leaves_nothing(shop, tmp_path, learner):
    (out := tmp_path / "model.json").write_text("earlier")
    ended = []

    def terminate(statement, _):
        if "stardt_root" in statement and not ended:
            newest = f"SELECT pid {OURS} ORDER BY backend_start DESC LIMIT 1"
            ended.append(shop.run(f"SELECT pg_terminate_backend(({newest}), 30000)"))

    with pytest.raises(stardt.DatabaseError):
        learner.fit(shop.star("orders", "late", show_sql=terminate), out, name="late")
    wait_until_gone(shop)
    assert (shop.run(LEFTOVERS)[0][0], out.read_text()) == (0, "earlier")
    assert stardt.list_models(shop.source) == []


def test_a_full_temp_space_is_reported_and_freed(shop, cluster):
    [(role,)] = shop.run("SELECT current_user")
    cluster.as_superuser(f"ALTER ROLE {role} SET temp_file_limit = 0")
    shop.run("CREATE TABLE t AS SELECT sin(i) AS x, i % 3 = 0 AS y FROM generate_series(1, 9999) i")
    with shop.engine() as engine, engine.connect() as connection:

        def starve(statement, _):  # so that a small table spills to disk
            if statement.startswith("CREATE TABLE"):
                connection.connection.cursor().execute("SET LOCAL work_mem = 64")

        with pytest.raises(stardt.DatabaseError, match="temp_file_limit"):
            grow(stardt.Star(connection, "t", "y", show_sql=starve))
        assert connection.exec_driver_sql(LEFTOVERS).one()[0] == 0
    assert cluster.as_superuser("SELECT * FROM pg_ls_tmpdir()") == []


def test_trainings_at_once_all_succeed(shop):
    star = shop.star("orders", "late")
    tasks = [lambda each=each: each.fit(star, name="late").version for each in LEARNERS[:3]]
    with stalled(shop, "LOCK TABLE orders", *tasks) as futures:
        pass
    assert sorted(future.result() for future in futures) == ["late@1", "late@2", "late@3"]


def test_a_role_without_temp_is_told_the_grant_and_can_still_score(shop, tmp_path):
    star = shop.star("orders", "late")
    models = [learner.fit(star) for learner in LEARNERS[2:]]
    [(role,)] = shop.run("SELECT current_user")
    shop.run(f"REVOKE TEMPORARY ON DATABASE {role} FROM PUBLIC, {role}")
    for learner, model in zip(LEARNERS[2:], models, strict=True):
        with pytest.raises(
            stardt.InputError, match=f"GRANT TEMPORARY ON DATABASE {role} TO {role}"
        ):
            learner.fit(star)
        assert model.evaluate(star).rows == model.predict(star, out=tmp_path / "s.csv") == 200


def test_a_callers_transaction_with_no_one_snapshot_is_refused_if_the_rows_change(shop):
    expected = grow(shop.star("orders", "late")).nodes()

    def write(statement, _):
        if statement.startswith("CREATE TABLE"):
            shop.run("UPDATE orders SET kilos = kilos + 1 WHERE id = 0")

    with shop.engine() as engine, engine.connect() as connection:
        star = stardt.Star(connection, "orders", "late", show_sql=write)
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        assert grow(star).nodes() == expected
        connection.rollback()
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        assert grow(star.where("orders.id > 0")).fitted.rows == 199
        with pytest.raises(stardt.DatabaseError, match="rows changed during training"):
            grow(star)
