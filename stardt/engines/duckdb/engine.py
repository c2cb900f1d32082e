"""Running statements on DuckDB: one connection, which uses every core by itself."""

import os
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from sqlglot import exp
lazy import numpy as np
lazy from numpy.typing import NDArray

from stardt import files, sql
from stardt.engines.appending import rows_to_append
from stardt.engines.base import Access, Engine, Row, Tracer, WorkTable
from stardt.engines.catalog import MARK, TableName
from stardt.engines.duckdb.catalog import DuckDBCatalog, column_type
from stardt.engines.duckdb.dialect import DuckDBDialect
from stardt.engines.threads import side_by_side
from stardt.errors import DatabaseError, InputError
from stardt.sql import Expr
from stardt.values import ColumnType
lazy from stardt.engines.duckdb.files.catalog import FileCatalog

SUBSCRIPT_BITS = 17  # a key of 16 bits or NULL is grouped without hashing
MOST_REORDERED_JOINS = 50  # in one SELECT; the time to order them grows with their cube
SLOW_TO_TRY = "rle,alp,zstd"  # ways to compress: each is tried on every column, and seldom wins
_BAD_INPUT = (duckdb.ProgrammingError, duckdb.DataError, duckdb.DependencyException)


class DuckDBEngine(Engine):
    dialect = DuckDBDialect()
    catalog: DuckDBCatalog

    def __init__(self, source: Any, access: Access, tracer: Tracer | None) -> None:
        super().__init__(access, tracer)
        self._prefix = f"stardt_{secrets.token_hex(4)}"
        self._made = 0
        self._working: set[str] = set()
        self._own_transaction = False
        self._reorders_joins = True
        with ExitStack() as undo:
            self._thread = undo.enter_context(ThreadPoolExecutor(max_workers=1))
            self._borrowed = borrowed = isinstance(source, duckdb.DuckDBPyConnection)
            if not borrowed and files.holds_tables(Path(source)):
                self._open_files(Path(source), undo)
            else:
                self._connection = source if borrowed else self._open(Path(source), undo)
                self.catalog = DuckDBCatalog(self._run, self.columns_of)
            self._undo = undo.pop_all()

    def _open_files(self, source: Path, undo: ExitStack) -> None:
        if self.access not in (Access.READ, Access.WORK):
            raise InputError(
                f"this command writes to a database, and stardt only reads files such as {source}; "
                "`predict --out FILE.csv` works on them"
            )
        spill = undo.enter_context(TemporaryDirectory(prefix="stardt-"))
        self._connection = undo.enter_context(duckdb.connect(config={"temp_directory": spill}))
        self.catalog = FileCatalog(self._run, self, source)

    def _open(self, path: Path, undo: ExitStack) -> duckdb.DuckDBPyConnection:
        if self.access is not Access.CREATE or path.exists() or path.suffix != ".duckdb":
            _check_database(path)
        spill = undo.enter_context(TemporaryDirectory(prefix="stardt-"))
        with _translated(f"open {path}"):
            try:
                connection = duckdb.connect(
                    path, read_only=self.access in (Access.READ, Access.WORK)
                )
            except duckdb.ConnectionException:  # this process already has it open for writing
                connection = duckdb.connect(path)
            undo.enter_context(connection)
            if not os.access(path.parent, os.W_OK):  # DuckDB spills beside the file
                connection.execute("SET temp_directory = $1", [spill])
        return connection

    def begin(self, tables: Sequence[TableName], claim: TableName | None = None) -> None:
        # A second BEGIN would abort the caller's transaction. Outside one, each statement has
        # an id of its own.
        if self._run("SELECT txid_current()") != self._run("SELECT txid_current()"):
            self._run("BEGIN")
            self._own_transaction = True
            if self.access.works:  # in a caller's transaction, an error would bar setting it back
                self._set(self._connection, "perfect_ht_threshold", SUBSCRIPT_BITS)

    def spread(self, jobs: int | None, size: int | None = None) -> None:
        if jobs:
            self._set_for_all("threads", jobs)

    def _set_for_all(self, setting: str, value: int | str) -> None:
        """The setting is the database's, so a second connection can put it back after an error."""
        self._set(self._undo.enter_context(self._connection.cursor()), setting, value)

    def _set(self, restorer: duckdb.DuckDBPyConnection, setting: str, value: int | str) -> None:
        def assignment(to: object) -> str:
            return f"SET {setting} = {self.dialect.render(sql.string(str(to)))}"

        [(before,)] = self._run(f"SELECT current_setting('{setting}')")
        self._run(assignment(value))
        self._undo.callback(restorer.execute, assignment(before))

    def _keep_order_of_many_joins(self, tree: Expr, text: str) -> None:
        """So many are lookups from one table, which are in the right order as they stand."""
        if self._reorders_joins and text.count(" JOIN ") > MOST_REORDERED_JOINS:
            joins = (len(select.args.get("joins") or ()) for select in tree.find_all(exp.Select))
            if max(joins, default=0) > MOST_REORDERED_JOINS:
                self._reorders_joins = False
                self._set_for_all("disabled_optimizers", "join_order")

    def commit(self) -> None:
        if self._own_transaction:
            self._own_transaction = False
            self._run("COMMIT")

    def close(self) -> None:
        with self._undo:
            if self._own_transaction:
                self._run("ROLLBACK")
                return
            # If our error aborted the caller's transaction, its rollback takes the tables away.
            with suppress(duckdb.TransactionException):
                for name in self._working:
                    self._connection.execute(f"DROP TABLE temp.{name}")

    def rows_of_each(self, queries: Sequence[Expr]) -> list[list[Row]]:
        return [self._run(self._render(query)) for query in queries]

    def columns_of(self, query: Expr) -> list[Row]:
        return [row[:2] for row in self._run(f"DESCRIBE {self._render(query)}")]

    def type_of(self, query: Expr) -> tuple[str, ColumnType | None]:
        [(_, declared)] = self.columns_of(query)
        return declared, column_type(declared)

    def store(
        self, label: str, *queries: Expr, key: Sequence[str] = (), bits: Sequence[str] = ()
    ) -> WorkTable:
        [query] = queries
        self._made += 1
        name = f"{self._prefix}_{label}_{self._made}"
        [(rows,)] = self._run(f"CREATE TEMPORARY TABLE {name} AS {self._render(query)}")
        self._working.add(name)
        return WorkTable(name, "temp", tuple(query.named_selects), rows)  # type: ignore[attr-defined]

    def release(self, table: WorkTable) -> None:
        self._run(f"DROP TABLE temp.{table.name}")
        self._working.remove(table.name)

    def gather(self, query: Expr, types: Sequence[type]) -> list[NDArray[Any]]:
        columns = self._fetch(self._render(query), lambda result: result.fetchnumpy()).values()
        return [np.asarray(c, kind) for c, kind in zip(columns, types, strict=True)]

    def execute(self, statement: Expr) -> None:
        self._run(self._render(statement))

    def publish(self, name: TableName, query: Expr, mode: str, key: Sequence[str] = ()) -> int:
        kind = "VIEW" if mode == "view" else "TABLE"
        # The setting is the database's, so it would also reach what other connections write.
        may_set = kind == "TABLE" and not self._borrowed
        if may_set and self._run("FROM duckdb_connection_count()") == [(1,)]:
            self._set_for_all("disabled_compression_methods", SLOW_TO_TRY)
        if name in self.catalog.tables:
            if mode in ("append", "new"):
                rows = rows_to_append(self.catalog, self.columns_of, name, query, mode, key)
                insert = exp.Insert(this=name.sql(), expression=rows, by_name=True)
                return int(self._run(self._render(insert))[0][0])
            old = "VIEW" if self.catalog.comment(name)[0] else "TABLE"
            self.execute(exp.Drop(tables=[name.sql()], kind=old))  # views on it bind when read
        made = self._run(self._render(exp.Create(this=name.sql(), kind=kind, expression=query)))
        self.execute(exp.Comment(this=name.sql(), kind=kind, expression=sql.string(MARK)))
        return int(made[0][0]) if made else 0

    def create_private(self, name: TableName, query: Expr, bits: Sequence[str] = ()) -> None:
        # DuckDB has no users: the file's permissions decide.
        self.execute(exp.Create(this=name.sql(), kind="TABLE", expression=query))

    def arrow(self, query: Expr) -> Any:
        statement = self._render(query)
        return self._watched(statement, lambda: self._connection.sql(statement).to_arrow_table())

    def write_csv(self, query: Expr, path: Path) -> int:
        file = self._render(sql.string(str(path)))
        options = "FORMAT csv, HEADER, COMPRESSION none, USE_TMP_FILE false"
        return int(self._run(f"COPY ({self._render(query)}) TO {file} ({options})")[0][0])

    def read_csv(self, table: TableName, path: Path) -> None:
        file = self._render(sql.string(str(path)))
        self._run(f"COPY {self._render(table.sql())} FROM {file} (HEADER false, AUTO_DETECT false)")

    def _render(self, tree: Expr) -> str:
        # In sales.duckdb, "sales.orders" is ambiguous if there is also a schema named sales.
        database = self.catalog.database
        self.catalog.check_unchanged()
        text = self.dialect.render(tree)
        self._keep_order_of_many_joins(tree, text)
        if f"{self.dialect.render(sql.name(database))}.".casefold() not in text.casefold():
            return text
        for table in tree.find_all(exp.Table):
            if table.name and table.db.casefold() == database.casefold() != "temp":
                table.set("catalog", sql.name(database))
        return self.dialect.render(tree)

    def _run(self, statement: str) -> list[Row]:
        return self._fetch(statement, lambda result: result.fetchall())

    def _fetch[T](self, statement: str, read: Callable[[duckdb.DuckDBPyConnection], T]) -> T:
        return self._watched(statement, lambda: read(self._connection.execute(statement)))

    def _watched[T](self, statement: str, run: Callable[[], T]) -> T:
        with self.traced(statement), _translated(statement):
            return side_by_side(self._thread, [run], self._connection.interrupt)[0]


def _check_database(path: Path) -> None:
    if not path.is_file():
        # A mistyped URL lands here, so what may be its password is not repeated.
        shown = re.sub(r":.*@", ":***@", str(path), flags=re.DOTALL)
        raise InputError(
            f"{shown} is neither a DuckDB file, CSV, Parquet, a folder, nor a database's URL"
        )
    try:
        with path.open("rb") as file:
            magic = file.read(12)[8:]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if magic != b"DUCK":
        raise InputError(f"{path} is not a DuckDB database, nor named like a .csv or .parquet file")


@contextmanager
def _translated(statement: str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        kind = InputError if isinstance(error, _BAD_INPUT) else DatabaseError
        failure = kind(f"DuckDB: {str(error).strip().splitlines()[0]}")
        failure.add_note(statement)
        raise failure from error
