"""Callers' own connections, few rights, and interruptions."""

import signal
import time

import duckdb
import pytest

import stardt
from stardt.engines.postgres.crew import Crew
from tests.support.checks import grow
from tests.support.faults import SLEEPING, training
from tests.support.shop import load_shop

SESSION = """
    SELECT (SELECT array_agg(setting ORDER BY name) FROM pg_settings WHERE name !~ '^plpgsql'),
           (SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema())
"""
DUCKDB_SESSION = """
    SELECT (SELECT list(value ORDER BY name) FROM duckdb_settings()),
           (SELECT count(*) FROM duckdb_tables() WHERE temporary)
"""


def use_in_every_way(source):
    """Train, fail, evaluate and predict. Returns the rows that were learned from."""
    star = stardt.Star(source, "orders", "late")
    model = grow(star, jobs=1)
    with pytest.raises(stardt.InputError):
        grow(star.where("kilos < 0"))
    assert model.evaluate(star).accuracy == 1
    return model.predict(star, into="scores")


def test_a_sqlalchemy_engine_is_left_as_found(postgres):
    load_shop(postgres)
    with postgres.engine(pool_size=1, max_overflow=0, pool_timeout=1) as engine:
        with engine.connect() as connection:
            before = connection.exec_driver_sql(SESSION).all()
        assert use_in_every_way(engine) == 200
        assert len(grow(stardt.Star(engine, "orders", "late"), jobs=3).nodes()) == 5
        with engine.connect() as connection:
            assert connection.exec_driver_sql(SESSION).all() == before
            assert not connection.connection.driver_connection.autocommit
    assert postgres.run("SELECT count(*) FROM scores") == [(200,)]


def test_a_sqlalchemy_connection_keeps_its_open_transaction(postgres):
    load_shop(postgres)
    with postgres.engine() as engine, engine.connect() as connection:
        connection.exec_driver_sql("DELETE FROM orders WHERE id >= 100; SET LOCAL work_mem = 999")
        before = connection.exec_driver_sql(SESSION).all()
        with pytest.raises(stardt.InputError):  # which must not abort the transaction
            grow(stardt.Star(connection, "orders", "no_such_function(kilos)"))
        assert use_in_every_way(connection) == 100
        assert connection.exec_driver_sql(SESSION).all() == before
        connection.rollback()
    assert postgres.run("SELECT count(*), to_regclass('scores') FROM orders") == [(200, None)]


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_duckdb_connection_is_left_as_found(duck, in_transaction):
    load_shop(duck)
    with duck.connect() as connection:
        connection.execute("BEGIN;" * in_transaction + "DELETE FROM orders WHERE id >= 100")
        before = connection.execute(DUCKDB_SESSION).fetchall()
        assert use_in_every_way(connection) == 100
        assert connection.execute(DUCKDB_SESSION).fetchall() == before
        connection.execute("ROLLBACK" if in_transaction else "BEGIN; ROLLBACK")
    assert duck.run("SELECT count(*) FROM orders") == [(200 if in_transaction else 100,)]
    assert ((duck.schema, "scores") in duck.relations()) is not in_transaction


def test_a_read_only_duckdb_file(duck, tmp_path):
    star, before = load_shop(duck), duck.source.read_bytes()
    duck.source.chmod(0o444)
    # An open reader forbids writing even to root, whom the file's mode does not stop.
    with duckdb.connect(duck.source, read_only=True) as reader:
        model = grow(star)
        assert (
            grow(stardt.Star(reader, "orders", "late", schema=duck.schema)).nodes() == model.nodes()
        )
        assert model.predict(star, out=tmp_path / "scores.csv") == 200
        with pytest.raises(stardt.StardtError):
            model.predict(star, into="scores")
    assert duck.source.read_bytes() == before


def test_a_role_with_only_select_and_temp(postgres, tmp_path):
    star = load_shop(postgres)
    tables = f"ALL TABLES IN SCHEMA {postgres.schema}"
    postgres.run(f"""
        REVOKE ALL ON {tables} FROM CURRENT_USER; GRANT SELECT ON {tables} TO CURRENT_USER;
        REVOKE CREATE ON SCHEMA {postgres.schema} FROM CURRENT_USER
    """)
    for strategy in ("fold", "propagate"):
        model = grow(star, strategy=strategy, jobs=2)
        assert model.evaluate(star).accuracy == 1
    assert model.predict(star, out=tmp_path / "scores.csv") == 200
    with pytest.raises(stardt.InputError, match="permission denied"):
        model.predict(star, into="scores")


def test_a_read_only_connection_scores_but_cannot_train(postgres, tmp_path):
    model = grow(load_shop(postgres))
    with postgres.engine("-c default_transaction_read_only=on") as engine:
        star = stardt.Star(engine, "orders", "late")
        with pytest.raises(stardt.InputError, match="needs temporary tables"):
            grow(star)
        assert model.evaluate(star).accuracy == 1
        assert model.predict(star, out=tmp_path / "scores.csv") == 200


def test_rows_written_during_training_are_not_seen(postgres):
    expected = grow(load_shop(postgres)).nodes()
    writes = []

    def write_meanwhile(statement, _):
        if "GROUP BY" in statement and '"orders"' in statement:
            writes.append(postgres.run("UPDATE orders SET kilos = kilos + 1, late = NOT late"))

    assert grow(postgres.star("orders", "late", show_sql=write_meanwhile)).nodes() == expected
    assert writes


def test_a_statement_timeout_is_reported_and_the_connection_stays_usable(postgres):
    postgres.run(f"CREATE VIEW slow AS {SLEEPING}")
    with postgres.engine("-c statement_timeout=1000") as engine, engine.connect() as connection:
        with pytest.raises(stardt.DatabaseError, match="statement timeout"):
            grow(stardt.Star(connection, "slow", "y"))
        assert connection.exec_driver_sql(SESSION).one()[1] == 0


def wait_until(test):
    deadline = time.monotonic() + 60
    while not test():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(("event", "status"), [("Ctrl-C", 130), ("kill", -9), ("terminate", 1)])
def test_an_interruption_stops_the_servers_work(postgres, tmp_path, event, status):
    postgres.run(f"CREATE VIEW slow AS {SLEEPING}")
    ours = f"FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query ~ '{postgres.schema}'"
    (out := tmp_path / "model.json").write_text("earlier")
    with training(postgres, out, log := tmp_path / "log") as process:
        wait_until(lambda: postgres.run(f"SELECT pid {ours}"))
        if event == "terminate":
            postgres.run(f"SELECT pg_terminate_backend(pid) {ours}")
        else:
            process.send_signal(signal.SIGINT if event == "Ctrl-C" else signal.SIGKILL)
        assert process.wait(30) == status
    wait_until(lambda: not postgres.run(f"SELECT pid {ours}"))
    assert "Traceback" not in log.read_text()
    assert out.read_text() == "earlier"


def test_ctrl_c_stops_duckdb(duck, tmp_path):
    duck.run("CREATE VIEW slow AS SELECT i % 7 AS x, i % 3 = 0 AS y FROM range(1e13::bigint) s(i)")
    with training(duck, out := tmp_path / "model.json", log := tmp_path / "log") as process:
        wait_until(lambda: "BEGIN" in log.read_text())
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert "Traceback" not in log.read_text()
    assert not out.exists()


@pytest.mark.parametrize(
    ("query", "connections"),
    [
        ("* FROM orders", 3),
        ("* FROM orders WHERE current_date > '2020-01-01'", 1),
        ("* FROM orders WHERE hidden_clock() > '2020-01-01'", 1),
        ("*, row_number() OVER () FROM orders", 1),
    ],
)
def test_a_view_is_shared_among_connections_only_if_each_would_see_the_same(
    postgres, query, connections
):
    load_shop(postgres)
    postgres.run(f"""
        CREATE FUNCTION hidden_clock() RETURNS timestamptz STABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN now(); END';
        CREATE VIEW recent AS SELECT {query}""")
    statements = []
    options = {"features": "kilos", "show_sql": lambda statement, _: statements.append(statement)}
    shared = grow(postgres.star("recent", "late", **options), jobs=3)
    assert sum(s.startswith("BEGIN") for s in statements) == connections
    assert shared.show("rules").replace("recent", "orders") == grow(
        postgres.star("orders", "late", features="kilos"), jobs=1
    ).show("rules")


def test_what_comes_to_the_client_does_not_grow_with_the_rows(postgres, monkeypatch):
    received = []
    run = Crew.run

    def measured(*arguments):
        rows = run(*arguments)
        values = (value for row in rows for value in row)
        received.append(sum(len(v) if isinstance(v, memoryview | str) else 8 for v in values))
        return rows

    monkeypatch.setattr(Crew, "run", measured)
    sizes = []
    for rows in (70_000, 280_000):
        postgres.run(f"""
            CREATE TABLE t{rows} AS
            SELECT sin(i) AS a, cos(3.0 * i) AS b, sin(i) > sin(7.0 * i) AS y
            FROM generate_series(1, {rows}) AS s(i)""")
        received.clear()
        grow(postgres.star(f"t{rows}", "y"), max_depth=2, jobs=1, strategy="bitmap")
        sizes.append(sum(received))
    assert sizes[1] < 2 * sizes[0]
    assert sizes[1] < 280_000  # less than a byte for each row


def test_an_error_in_a_callers_duckdb_transaction_is_named_and_leaves_no_setting():
    with duckdb.connect(config={"threads": 2}) as connection:
        connection.execute("""
            CREATE VIEW v AS
            SELECT i % 3 = 0 AS y, if(i = 50, 'fifty', i::text)::int AS x FROM range(99) r(i)""")
        before = connection.execute(DUCKDB_SESSION).fetchall()
        connection.execute("BEGIN")
        with pytest.raises(stardt.InputError, match="fifty"):
            grow(stardt.Star(connection, "v", "y"), jobs=1)
        connection.execute("ROLLBACK")
        assert connection.execute(DUCKDB_SESSION).fetchall() == before
