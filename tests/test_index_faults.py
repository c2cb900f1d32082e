"""Stored indexes under interruption, concurrency and missing rights."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy

import stardt
from tests.support.checks import grow, is_pure
from tests.support.shop import load_shop

MORE = "INSERT INTO orders SELECT id + 200, customer_id, courier_id, kilos, late FROM orders"
WRITERS = {
    "build": lambda db, tracer: stardt.build_index(db.star("orders", "late", show_sql=tracer), "i"),
    "rebuild": lambda db, tracer: stardt.refresh_index(db.source, "i", full=True, show_sql=tracer),
    "append": lambda db, tracer: stardt.refresh_index(db.source, "i", show_sql=tracer),
}


def stale_shop(db):
    """An index of 200 rows, on a table of 400."""
    stardt.build_index(load_shop(db), "i", append_key="id")
    db.run(MORE)


def indexed_rows(db, tracer=False):
    """As the bits count them, which must be as the info does."""
    model = grow(db.star(show_sql=tracer), index="i")
    tree = model.fitted.tree
    assert is_pure(model)
    assert [tree.nodes[leaf].rows * 10 / tree.nodes[0].rows for leaf in tree.leaves] == [6, 2, 2]
    return tree.nodes[0].rows


def after(words, action):
    """A tracer that acts once, after the first statement that holds all the words."""
    waiting = [action]

    def tracer(statement, _):
        if waiting and all(word in statement for word in words):
            waiting.pop()()

    return tracer


def interrupt():
    raise KeyboardInterrupt


class Rival:
    """Work that is started in the middle of other work, and runs until it ends or has to wait."""

    def __init__(self, db, work):
        self.db, self.work = db, work

    def start(self):
        threads = ThreadPoolExecutor(1)
        self.result = (future := threads.submit(self.work)).result
        threads.shutdown(wait=False)
        while not future.done() and not self.is_waiting():
            time.sleep(0.01)

    def is_waiting(self):
        waiting = """SELECT pid FROM pg_stat_activity
                     WHERE datname = current_database() AND wait_event_type = 'Lock'"""
        return self.db.name == "postgres" and self.db.run(waiting)


@pytest.mark.parametrize("writer", WRITERS)
def test_an_interruption_leaves_the_old_index(db, writer):
    stale_shop(db)
    relations = db.relations()
    for table in ("stardt_bits_i", "stardt_index_i"):
        with pytest.raises(KeyboardInterrupt):
            WRITERS[writer](db, after(["INSERT", table], interrupt))
        assert (indexed_rows(db), db.relations()) == (200, relations)
    WRITERS[writer](db, False)
    assert indexed_rows(db) == 400


def test_an_index_without_its_bits_is_refused_until_a_refresh(db):
    stale_shop(db)
    db.run("DROP TABLE stardt_bits_i")
    with pytest.raises(stardt.InputError, match="stardt_bits_i is gone"):
        indexed_rows(db)
    stardt.refresh_index(db.source, "i")
    assert indexed_rows(db) == 400


def test_an_interrupted_first_build_leaves_nothing(db):
    load_shop(db)
    relations = db.relations()
    with pytest.raises(KeyboardInterrupt):
        WRITERS["build"](db, after(["COMMENT ON", "stardt_index_i"], interrupt))
    assert db.relations() == relations


@pytest.mark.parametrize(("writer", "rows"), [("rebuild", 400), ("append", 200)])
def test_a_training_that_starts_during_a_refresh_sees_one_whole_index(postgres, writer, rows):
    stale_shop(postgres)
    training = Rival(postgres, lambda: indexed_rows(postgres))
    WRITERS[writer](postgres, after(["INSERT", "stardt_bits_i"], training.start))
    assert training.result() == rows


@pytest.mark.parametrize("writer", ["rebuild", "append"])
def test_a_training_that_is_under_way_keeps_the_old_index(db, writer):
    stale_shop(db)
    refresh = Rival(db, lambda: WRITERS[writer](db, False))
    with db.connect():  # DuckDB shares a file among threads only if it was opened for writing
        assert indexed_rows(db, after(['SELECT "info"'], refresh.start)) == 200
        assert refresh.result().rows == indexed_rows(db) == 400


@pytest.mark.parametrize("writer", WRITERS)
def test_two_writers_take_turns(postgres, writer):
    stale_shop(postgres)
    second = Rival(postgres, lambda: WRITERS["append"](postgres, False))
    WRITERS[writer](postgres, after(["INSERT", "stardt_bits_i"], second.start))
    assert second.result().rows == indexed_rows(postgres) == 400


@pytest.mark.parametrize("writer", ["rebuild", "append"])
def test_of_two_writers_on_duckdb_the_later_fails_and_harms_nothing(duck, writer):
    stale_shop(duck)
    rival = after(["CREATE TEMPORARY"], lambda: WRITERS["append"](duck, False))
    with pytest.raises(stardt.DatabaseError, match="onflict"):
        WRITERS[writer](duck, rival)
    assert indexed_rows(duck) == 400


def test_two_first_builds_both_succeed(postgres):
    load_shop(postgres)
    second = Rival(postgres, lambda: WRITERS["build"](postgres, False))
    WRITERS["build"](postgres, after(["CREATE", "stardt_bits_i"], second.start))
    assert second.result().rows == indexed_rows(postgres) == 200


def test_an_append_reads_only_the_new_rows(postgres):
    postgres.run("""
        CREATE TABLE d AS SELECT i AS id, i % 7 AS x FROM generate_series(0, 19999) AS i;
        CREATE TABLE t AS SELECT id, id AS d_id, x > 3 AS y FROM d;
        ALTER TABLE d ADD PRIMARY KEY (id);
        ALTER TABLE t ADD PRIMARY KEY (id), ADD FOREIGN KEY (d_id) REFERENCES d; ANALYZE t, d""")
    stardt.build_index(postgres.star("t", "y"), "i", append_key="id")
    postgres.run("INSERT INTO t SELECT id + 20000, d_id, y FROM t WHERE id < 10")
    read = sqlalchemy.text("""SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables
                              WHERE relid IN ('t'::regclass, 'd'::regclass)""")
    with postgres.engine() as engine, engine.begin() as connection:
        assert connection.scalar(read) == 0
        assert stardt.refresh_index(connection, "i").appended == 10
        assert connection.scalar(read) < 100


def test_a_large_index_is_shared_among_connections(postgres, monkeypatch):
    stale_shop(postgres)

    def connections():
        statements = []
        assert indexed_rows(postgres, lambda statement, _: statements.append(statement)) == 200
        return sum(statement.startswith("BEGIN") for statement in statements)

    assert connections() == 1
    monkeypatch.setattr("stardt.engines.postgres.engine._PAGE_BYTES", 0.1)
    assert connections() > 1


def test_only_the_owner_may_read_an_index_and_no_password_is_in_it(postgres):
    db, star = postgres, load_shop(postgres)
    db.run(f"ALTER DEFAULT PRIVILEGES IN SCHEMA {db.schema} GRANT SELECT ON TABLES TO PUBLIC")
    for _ in range(2):
        stardt.build_index(star, "i")
        for table in ("stardt_bits_i", "stardt_index_i"):
            assert db.run(f"SELECT has_table_privilege('public', '{table}', 'SELECT')") == [
                (False,)
            ]
    [(info,)] = db.run("SELECT info FROM stardt_index_i")
    assert (sqlalchemy.make_url(db.source).password or "://") not in info

    db.run("REVOKE SELECT ON orders, customers, regions, couriers FROM CURRENT_USER")
    assert indexed_rows(db) == 200
    assert "may not read" in stardt.list_indexes(db.source, check=True)[0].reason
    db.run("REVOKE SELECT ON stardt_index_i FROM CURRENT_USER")
    assert stardt.list_indexes(db.source) == []


def test_an_index_goes_where_the_role_may_create(postgres):
    db = postgres
    load_shop(db)
    db.run(f"CREATE SCHEMA {db.schema}_own; REVOKE CREATE ON SCHEMA {db.schema} FROM CURRENT_USER")
    for path in (db.schema, "nowhere"):
        with (
            db.engine(f"-c search_path={path}") as engine,
            pytest.raises(stardt.InputError, match=r"write SCHEMA\.i"),
        ):
            stardt.build_index(stardt.Star(engine, f"{db.schema}.orders", "late"), "i")
    with db.engine(f"-c search_path={db.schema}_own") as engine:
        star = stardt.Star(engine, "orders", "late", schema=db.schema)
        assert stardt.build_index(star, "i").name == f"{db.schema}_own.i"
