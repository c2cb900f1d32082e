"""Running statements on PostgreSQL: one transaction, on one or several connections.

Queries over temp tables never run in parallel on the server. So each connection takes a range of
the root's pages and keeps temp tables of its own, all under one exported snapshot.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from sqlglot import exp

from stardt import log, sql
from stardt.engines.base import Access, Engine, Row, Share, Tracer, WorkTable
from stardt.engines.catalog import MARK, TableName
from stardt.engines.postgres import compiling, sharding
from stardt.engines.postgres.catalog import QUERIES, PostgresCatalog, Storage, column_type
from stardt.engines.postgres.connection import Server
from stardt.engines.postgres.crew import Crew
from stardt.engines.postgres.dialect import PostgresDialect
from stardt.errors import DatabaseError, InputError, StardtError
from stardt.sql import Expr
from stardt.values import ColumnType
lazy from stardt.engines.postgres import publishing
lazy from stardt.engines.postgres.frames import fetch_table

PAGES_WORTH_SHARDING = 1000
MOST_AUTOMATIC_JOBS = 4
_BINARY: dict[type, tuple[str, str]] = {
    np.int32: ("int4", ">i4"),
    np.int64: ("int8", ">i8"),
    np.float64: ("float8", ">f8"),
}
_PAGE_BYTES, _ROWS_A_PAGE = 8192, 100
# With no scan shared, a worker can take a whole branch of a union, with its sort and its groups.
_UNSHARED_SCANS = frozendict(
    dict.fromkeys(["min_parallel_table_scan_size", "min_parallel_index_scan_size"], "4TB")
)
_UNHASHED = ("money", "bit(", "bit varying", "tsvector", "tsquery")  # types that can only be sorted
_BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ"
_BEGIN_LATEST = "BEGIN ISOLATION LEVEL READ COMMITTED"


class PostgresEngine(Engine):
    dialect = PostgresDialect()
    catalog: PostgresCatalog

    def __init__(self, source: object, access: Access, tracer: Tracer | None) -> None:
        super().__init__(access, tracer)
        self._server = Server(source)
        self._main = self._server.connect()
        self._crew = Crew(self._main, self.traced)
        self._in_transaction = self._main.nested
        self._storage: dict[TableName, Storage] = {}
        self._root: TableName | None = None
        self._root_pages = 0
        self._server_jobs = 1
        self._keys_hash = True
        self._callers_settings: list[Row] = []
        self._made: list[WorkTable] = []
        self._lengths: dict[TableName, int] = {}  # of working tables
        self._emptied: list[WorkTable] = []
        self.catalog = PostgresCatalog(self._crew.execute)
        if self._main.nested:  # from the start, so that no error of ours aborts the caller's work
            self._ask("SAVEPOINT stardt")
            [(isolation,)] = self._ask("SHOW transaction_isolation")
            self.holds_snapshot = not isolation.endswith("committed")

    def begin(self, tables: Sequence[TableName], claim: TableName | None = None) -> None:
        [(may_temp, read_only, grant, self._server_jobs)] = self._ask(QUERIES["rights"])
        if self.access.works and read_only:
            raise InputError(
                "this needs temporary tables, and the connection is read-only: "
                "use the primary server, with default_transaction_read_only off"
            )
        if self.access.works and not may_temp:
            raise InputError(f"this needs temporary tables; ask for: {grant}")
        self._storage = self.catalog.storage(tables)
        if tables:
            self._root, self._root_pages = tables[0], self._storage[tables[0]].pages or 0
        if self._main.nested:
            self._callers_settings = self._ask(QUERIES["current_settings"])
        # A table that is reloaded between the snapshot and its lock would read as empty.
        while reloaded := self._start(claim):
            if self._main.nested:
                raise DatabaseError(
                    f"{reloaded[0][0]} was truncated or replaced after your transaction began, "
                    "which cannot see its rows; commit first"
                )
            self._ask("ROLLBACK")

    def _start(self, claim: TableName | None) -> list[Row]:
        """Take the snapshot and the locks, and name the tables that were reloaded in between."""
        if not self._main.nested:
            self._in_transaction = True
            self._ask(_BEGIN_LATEST if self.access is Access.PUBLISH else _BEGIN)
        if claim:
            self._crew.execute(f"LOCK TABLE {self._name(claim)} IN SHARE ROW EXCLUSIVE MODE")
        return self._crew.execute(f"{self._preparation('')};\n{QUERIES['reloaded']}")

    def _preparation(self, waiting: str) -> str:
        # A query locks what LOCK TABLE cannot, such as materialised views, but fixes the snapshot.
        read = [*self._storage, *sorted(self.catalog.in_subqueries)]
        touched = (f"SELECT FROM {self._name(table)} LIMIT 0" for table in read)
        statements = [QUERIES["settings"], *touched]
        if locked := [self._name(table) for table, its in self._storage.items() if its.lockable]:
            statements.insert(0, f"LOCK TABLE {', '.join(locked)} IN ACCESS SHARE MODE {waiting}")
        statements.append(QUERIES["work_settings" if self.access.works else "scoring_settings"])
        if not self._keys_hash:
            statements.append(QUERIES["merge_joins_only"])
        if self.access is Access.READ:
            statements.append("SET LOCAL transaction_read_only = on")
        return ";\n".join(statements)

    def spread(self, jobs: int | None, size: int | None = None) -> None:
        if self.access is Access.BUILD:  # what is kept is made from one connection's tables
            return
        root_pages = self._root_pages or self._view_pages()
        if jobs is None:
            pages = root_pages if size is None else size // _PAGE_BYTES
            worthwhile = pages >= PAGES_WORTH_SHARDING
            jobs = min(self._server_jobs, MOST_AUTOMATIC_JOBS) if worthwhile else 1
        # Other connections would not see the uncommitted rows of a caller's transaction.
        if jobs > 1 and root_pages and not self._main.nested:
            self._add_connections(jobs)

    def _view_pages(self) -> int:
        """Roughly, for a root that is a view; 0 if two connections might see other rows in it."""
        if self._root is None or not self._storage[self._root].lockable:
            return 0
        plan = self._plan(query := f"SELECT * FROM {self._name(self._root)}")
        text = "\n".join(line for (line,) in self._ask(f"EXPLAIN VERBOSE {query}"))
        if not sharding.is_steady(plan, text) or self._ask(
            QUERIES["changing_functions"], {"text": text}
        ):
            return 0
        return int(plan["Plan Rows"]) // _ROWS_A_PAGE + 1

    def estimate_rows(self, table: TableName) -> int:
        return int(self._plan(f"SELECT FROM {self._name(table)}")["Plan Rows"])

    def _plan(self, query: str) -> Any:
        [([explained],)] = self._crew.execute(f"EXPLAIN (VERBOSE, FORMAT JSON) {query}")
        return explained["Plan"]

    def _add_connections(self, jobs: int) -> None:
        [(snapshot,)] = self._ask("SELECT pg_export_snapshot()")
        adopt = f"{_BEGIN}; SET TRANSACTION SNAPSHOT {self.dialect.render(sql.string(snapshot))}"
        # Behind a queued ALTER, which waits for our first connection, another would wait for ever.
        adopt += f";\n{self._preparation('NOWAIT')}"
        try:
            while len(self._crew.connections) < jobs and self._server.has_spare():
                self._crew.connections.append(extra := self._server.connect())
                try:
                    self._crew.run_soon(extra, adopt)
                except StardtError:
                    self._crew.dismiss(extra, in_transaction=True)
                    raise
        except StardtError as error:
            log.remark(
                f"Working with {log.counted(len(self._crew.connections), 'connection')}: {error}"
            )

    def commit(self) -> None:
        if self._made:
            self._crew.execute(f"DROP TABLE {', '.join(map(self._name, self._made))}")
        if self._callers_settings:  # a released savepoint hands ours on to the caller
            self._set(dict(self._callers_settings))
        self._ask("RELEASE stardt" if self._main.nested else "COMMIT")
        self._in_transaction = False

    def _set(self, settings: Mapping[str, str]) -> None:
        self._ask(QUERIES["restore"], {"settings": json.dumps(dict(settings))})

    def close(self) -> None:
        self._crew.close(self._in_transaction)

    def rows_of_each(self, queries: Sequence[Expr]) -> list[list[Row]]:
        with self._with_our_settings():
            return self._crew.in_turn(list(map(self.dialect.render, queries)))

    @contextmanager
    def _with_our_settings(self) -> Iterator[None]:
        """A training reads some rows before it begins, which must stop too if the client dies."""
        if self._in_transaction or not self.access.works:
            yield
            return
        try:
            self._ask(f"START TRANSACTION;\n{QUERIES['settings']}")
            yield
        finally:
            if self._main.alive:
                self._ask("COMMIT")  # which rolls back after an error

    def type_of(self, query: Expr) -> tuple[str, ColumnType | None]:
        # COALESCE with NULL turns a domain into its base type.
        typed = sql.call("pg_typeof", sql.coalesce(sql.subquery(query), exp.Null()))
        [(oid,)] = self.rows(sql.select([sql.cast(typed, "oid")]))
        [(declared, *base)] = self._ask(QUERIES["type"], {"type": oid})
        return declared, column_type(*base)

    def expect_long_joins(self) -> None:
        self._crew.everywhere(QUERIES["hash_joins_only" if self._keys_hash else "merge_joins_only"])

    def expect_key(self, declared: str) -> None:
        if declared.startswith(_UNHASHED):
            self._keys_hash = False
            if self._storage:  # it has begun
                self.expect_long_joins()

    def shards(self, alias: str, varied: Sequence[Expr] = ()) -> list[Expr | None]:
        count = len(self._crew.connections)
        if count > 1 and not self._root_pages:  # a view has no pages, so each reads all of it
            return [sharding.hashes_to(shard, count, varied) for shard in range(count)]
        return [sharding.in_pages(shard, count, self._root_pages, alias) for shard in range(count)]

    def sample(self, table: TableName, alias: str, share: float) -> tuple[Expr, Expr | None]:
        if table not in self._storage or self._storage[table].pages is None:
            return super().sample(table, alias, share)
        source = table.sql(alias)
        percent = exp.Literal.number(min(100 * share, 100))
        source.set("sample", exp.TableSample(method=exp.Var(this="SYSTEM"), percent=percent))
        return source, None

    def store(
        self, label: str, *queries: Expr, key: Sequence[str] = (), bits: Sequence[str] = ()
    ) -> WorkTable:
        if not self._made:
            self.expect_long_joins()
        return self._fill(label, queries, key, bits)

    def store_by_key(
        self,
        label: str,
        query: Callable[[Share | None], Expr],
        sources: Sequence[TableName],
        key: Sequence[str],
        jobs: int | None,
    ) -> WorkTable:
        count = min(self._server_jobs, jobs or MOST_AUTOMATIC_JOBS)
        pages = max(self._storage[table].pages or 0 for table in sources)
        if count > 1 and pages >= PAGES_WORTH_SHARDING:

            def share(shard: int, values: Sequence[Expr]) -> Expr:
                return self.dialect.unestimated(sharding.hashes_to(shard, count, values))

            parts = sql.union_all([query(partial(share, shard)) for shard in range(count)])
            for offset in parts.find_all(exp.Offset):  # a bare 0 would keep workers from a fence
                offset.set("expression", sql.cast(sql.string("0"), "bigint"))
            self.expect_long_joins()
            with self._with_settings(_UNSHARED_SCANS):
                # No worker can read a temp table or call an unsafe function.
                if self._plan(self.dialect.render(parts))["Node Type"] == "Gather":
                    return self.store(label, parts, key=key)
        return super().store_by_key(label, query, sources, key, jobs)

    @contextmanager
    def _with_settings(self, settings: Mapping[str, str]) -> Iterator[None]:
        before = {name: self._ask(f"SHOW {name}")[0][0] for name in settings}
        self._set(settings)
        yield  # after an error, the rollback restores them
        self._set(before)

    def store_few(self, label: str, query: Expr) -> WorkTable:
        table = self._fill(label, [query], (), ())
        self.expect_long_joins()
        return table

    def _fill(
        self, label: str, queries: Sequence[Expr], key: Sequence[str], bits: Sequence[str]
    ) -> WorkTable:
        # In one transaction DROP frees no space and every new table holds a lock, so tables
        # are emptied and filled again.
        columns = tuple(queries[0].named_selects)  # type: ignore[attr-defined]
        prefix = f"stardt_{label}_"
        selects = [self.dialect.render(query) for query in queries]
        table = next(
            (t for t in self._emptied if t.name.startswith(prefix) and t.columns == columns), None
        )
        if table:
            self._emptied.remove(table)
            statements = [f"INSERT INTO {self._name(table)} {select}" for select in selects]
        else:
            table = WorkTable(f"{prefix}{len(self._made)}", "pg_temp", columns, 0)
            self._made.append(table)
            statements = [self._creation(self._name(table), select, bits) for select in selects]
        with self._compiled(not bits and compiling.pays(queries[0], selects[0], self._length)):
            self._lengths[table.table_name] = rows = max(self._crew.write(statements))
        if key:
            listed = ", ".join(self.dialect.render(sql.name(column)) for column in key)
            self._crew.everywhere(f"ANALYZE {self._name(table)} ({listed})")
        return replace(table, rows=rows)

    def _length(self, table: TableName) -> int:
        if table not in self._storage:
            return self._lengths.get(table, 0)
        sharers = len(self._crew.connections) if table == self._root else 1
        return (self._storage[table].pages or 0) * _ROWS_A_PAGE // sharers

    @contextmanager
    def _compiled(self, pays: bool) -> Iterator[None]:
        if pays:
            self._crew.everywhere("SET LOCAL jit TO DEFAULT")  # which a server may have turned off
        yield  # after an error, the rollback restores it
        if pays:
            self._crew.everywhere("SET LOCAL jit = off")

    def _creation(self, name: str, select: str, bits: Sequence[str]) -> str:
        if not bits:
            return f"CREATE TABLE {name} AS {select}"
        # Left to itself, PostgreSQL would spend most of its time compressing bitmaps.
        plain = (f"ALTER {self.dialect.render(sql.name(c))} SET STORAGE EXTERNAL" for c in bits)
        return (
            f"CREATE TABLE {name} AS {select} WITH NO DATA;\n"
            f"ALTER TABLE {name} {', '.join(plain)};\nINSERT INTO {name} {select}"
        )

    def release(self, table: WorkTable) -> None:
        self._crew.everywhere(f"TRUNCATE {self._name(table)}")
        self._emptied.append(table)

    def gather(self, query: Expr, types: Sequence[type]) -> list[NDArray[Any]]:
        # A column comes as one string of bytes, which takes less time and memory than its rows.
        names = [f"column_{i}" for i in range(len(types))]
        forms = [_BINARY[kind] for kind in types]
        strings = (
            sql.call("string_agg", sql.call(f"{name}send", sql.cast(column, name)), sql.string(""))
            for column, (name, _) in zip(sql.columns(names).values(), forms, strict=True)
        )
        alias = exp.TableAlias(this=sql.name("t"), columns=list(map(sql.name, names)))
        packed = sql.select(strings, exp.Subquery(this=query, alias=alias))
        text = self.dialect.render(packed)
        with self._compiled(compiling.pays(query, text, self._length)):
            shards = [row for [row] in self._crew.everywhere(text)]
        return [
            np.concatenate([np.frombuffer(row[i] or b"", form) for row in shards], dtype=types[i])
            for i, (_, form) in enumerate(forms)
        ]

    def execute(self, statement: Expr) -> None:
        self._crew.execute(self.dialect.render(statement))

    def publish(self, name: TableName, query: Expr, mode: str, key: Sequence[str] = ()) -> int:
        texts = {"schema_name": name.schema, "table_name": name.name, "mode": mode, "mark": MARK}
        values = {k: sql.string(v) for k, v in texts.items()}
        values["query"] = sql.string(self.dialect.render(query))
        values["key"] = self.dialect.texts(key)
        self._crew.execute(
            publishing.as_statement({k: self.dialect.render(v) for k, v in values.items()})
        )
        return int(self._ask(f"SHOW {publishing.WRITTEN}")[0][0])

    def create_private(self, name: TableName, query: Expr, bits: Sequence[str] = ()) -> None:
        target = self._name(name)
        self._crew.execute(self._creation(target, self.dialect.render(query), bits))
        for (grantee,) in self._ask(QUERIES["grantees"], {"table": target}):
            self._crew.execute(
                f"REVOKE ALL ON {target} FROM {grantee}"
            )  # given by default privileges
        self._crew.execute(f"ANALYZE {target}")

    def write_csv(self, query: Expr, path: Path) -> int:
        statement = f"COPY ({self.dialect.render(query)}) TO STDOUT (FORMAT csv, HEADER)"
        with self.traced(statement), path.open("wb") as file:
            return self._crew.watched(partial(self._main.copy_out, statement, file))

    def arrow(self, query: Expr) -> Any:
        statement = self.dialect.render(query)
        with self.traced(statement), self._main.cursor(statement) as cursor:
            return self._crew.watched(partial(fetch_table, cursor, statement))

    def read_csv(self, table: TableName, path: Path) -> None:
        target = self._name(table)
        statement = f"COPY {target} FROM STDIN (FORMAT csv)"
        with self.traced(statement), path.open("rb") as file:
            self._main.copy_in(statement, file)
        self._ask(f"ANALYZE {target}")

    def _name(self, table: TableName | WorkTable) -> str:
        return self.dialect.render(table.sql())

    def _ask(self, statement: str, parameters: dict[str, Any] | None = None) -> list[Row]:
        return self._crew.run(self._main, statement, parameters)
