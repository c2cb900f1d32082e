"""A real database with a schema of its own, for one test."""

import time
from contextlib import closing, contextmanager, nullcontext
from functools import cache

import duckdb
import psycopg2
import sqlalchemy

import stardt


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def literal(value):
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


class Database:
    has_bitmaps = True

    def __init__(self, source, schema, kept_open=False):
        self.source, self.schema = source, schema
        self._kept_open, self._kept = kept_open, None

    def __enter__(self):
        self.run(f"CREATE SCHEMA {self.schema}")
        return self

    def table(self, name, columns, rows):
        """Make a table. Values go in as text, which the columns' types then read."""
        self.run(f"DROP TABLE IF EXISTS {quoted(name)}; CREATE TABLE {quoted(name)} ({columns})")
        if values := ", ".join(f"({', '.join(map(literal, row))})" for row in rows):
            self.run(f"INSERT INTO {quoted(name)} VALUES {values}")

    def star(self, table=None, target=None, **options):
        return stardt.Star(self.source, table, target, schema=self.schema, **options)

    def columns(self, table):
        found = self.run(
            "SELECT column_name FROM information_schema.columns WHERE table_schema = "
            f"'{self.schema}' AND table_name = '{table}' ORDER BY ordinal_position"
        )
        return [name for (name,) in found]

    def relations(self):
        return sorted(
            self.run(
                "SELECT table_schema, table_name FROM information_schema.tables "
                f"WHERE table_schema LIKE '{self.schema}%' OR table_name LIKE 'stardt%'"
            )
        )


class Postgres(Database):
    name = "postgres"

    def __enter__(self):
        self._kept = self._open() if self._kept_open else None
        return super().__enter__()

    def _open(self):
        return psycopg2.connect(self.source, options=f"-c search_path={self.schema}")

    def connect(self):
        return closing(self._open())

    @contextmanager
    def engine(self, options="", **pooling):
        """A SQLAlchemy Engine, whose connections start with these libpq options."""
        options = f"-c search_path={self.schema} {options}"
        engine = sqlalchemy.create_engine(
            "postgresql+psycopg2://",
            creator=lambda: psycopg2.connect(self.source, options=options),
            **pooling,
        )
        try:
            yield engine
        finally:
            engine.dispose()

    def run(self, statement):
        opened = nullcontext(self._kept) if self._kept else self.connect()
        with opened as connection, connection.cursor() as cursor:
            connection.autocommit = True  # so that a procedure may commit
            if self._kept:
                cursor.execute("DISCARD ALL")
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def wait_for(self, query, seconds=30):
        """The query's rows, once it has any."""
        deadline = time.monotonic() + seconds
        while not (rows := self.run(query)):
            assert time.monotonic() < deadline, query
            time.sleep(0.05)
        return rows

    def __exit__(self, *_):
        for (schema,) in self.run(
            f"SELECT nspname FROM pg_namespace WHERE nspname ~ '^{self.schema}'"
        ):
            self.run(f"DROP SCHEMA {quoted(schema)} CASCADE")
        if self._kept:
            self._kept.close()


@cache
def _host():
    return duckdb.connect()


class DuckDB(Database):
    name = "duckdb"

    def __enter__(self):
        self._kept = duckdb.connect(self.source) if self._kept_open else None
        with self._attached() as connection:
            connection.execute(f"CREATE SCHEMA {self.schema}")
        return self

    def connect(self):
        return duckdb.connect(self.source).execute(f"USE {self.schema}")

    def run(self, statement):
        with self._attached() as connection:
            return connection.execute(f"USE {self.schema}").execute(statement).fetchall()

    @contextmanager
    def _attached(self):
        """Attaching the file is much quicker than starting a DuckDB for it."""
        name = quoted(self.source.stem)
        try:
            _host().execute(f"ATTACH {literal(self.source)} AS {name}")
        except duckdb.ResourceInUseException:  # the test has it open
            with duckdb.connect(self.source) as connection:
                yield connection
            return
        try:
            with _host().cursor() as connection:
                yield connection.execute(f"USE {name}")
        finally:
            _host().execute(f"DETACH {name}")

    def __exit__(self, *_):
        if self._kept:
            self._kept.close()
        self.source.unlink()
