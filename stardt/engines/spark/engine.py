"""Running statements on Spark SQL, which spreads each over its cluster by itself."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stardt import sql
from stardt.engines.appending import rows_to_append
from stardt.engines.base import Access, Engine, Row, Tracer, WorkTable
from stardt.engines.catalog import TableName
from stardt.engines.spark import statements
from stardt.engines.spark.catalog import SparkCatalog, column_type, columns_of
from stardt.engines.spark.dialect import SparkDialect
from stardt.engines.spark.failures import translated
from stardt.engines.spark.packing import FEWEST_COLUMNS, Words
from stardt.engines.spark.padding import padded_in
from stardt.engines.spark.publishing import Draft, put_in_place
from stardt.engines.spark.runner import Runner, rows_of
from stardt.engines.spark.scratch import Scratch
from stardt.engines.spark.snapshot import Snapshot
from stardt.errors import InputError
from stardt.sql import Expr
from stardt.values import ColumnType

_REFUSED = {
    Access.BUILD: "a stored index needs PostgreSQL or DuckDB, since Spark has no bit strings",
    Access.CREATE: "a demo needs PostgreSQL or DuckDB, since Spark has no foreign keys",
}
_CSV = {"escape": '"', "ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false"}


def _csv_line(values: Iterable[Expr]) -> Expr:
    # As text, since `to_csv` would cut a timestamp to milliseconds.
    fields = sql.call("struct", *(sql.cast(value, "text") for value in values))
    options = (sql.string(text) for pair in _CSV.items() for text in pair)
    return sql.call("to_csv", fields, sql.call("map", *options))


class SparkEngine(Engine):
    catalog: SparkCatalog

    def __init__(self, source: Any, access: Access, tracer: Tracer | None) -> None:
        super().__init__(access, tracer)
        if access in _REFUSED:
            raise InputError(_REFUSED[access])
        self._source = source
        self._stand_ins: dict[TableName, TableName] = {}
        self._drafts: list[Draft] = []
        with ExitStack() as undo:
            self._runner = Runner(source, self.traced, undo)
            self.catalog = SparkCatalog(self._runner)
            self.dialect = SparkDialect(self._stand_ins, self.catalog.padded)
            self._scratch = Scratch(self._runner, self.catalog)
            undo.callback(self._scratch.release_all)
            self._snapshot = Snapshot(self._runner, self.catalog, self._scratch)
            self._undo = undo.pop_all()

    def begin(self, tables: Sequence[TableName], claim: TableName | None = None) -> None:
        if self.access.works:  # scoring reads its rows in one statement
            self._stand_ins |= {table: self._snapshot.hold(table) for table in tables}

    def spread(self, jobs: int | None, size: int | None = None) -> None:
        if jobs:
            self._runner.execute(f"SET spark.sql.shuffle.partitions = {int(jobs)}")

    def commit(self) -> None:
        drafts, self._drafts = self._drafts, []
        self._runner.to_the_end(partial(put_in_place, self._runner, self.catalog, drafts))
        for draft in drafts if not isinstance(self._source, str) else ():
            with translated("refresh"):  # or the caller's session would look for the old files
                self._source.catalog.refreshTable(statements.render(draft.name.sql()))

    def close(self) -> None:
        self._undo.close()

    def rows_of_each(self, queries: Sequence[Expr]) -> list[list[Row]]:
        return self._fetch_each(queries, rows_of)

    def type_of(self, query: Expr) -> tuple[str, ColumnType | None]:
        [(_, declared)] = self._fetch(query, columns_of)
        return declared, column_type(declared)

    def store(
        self, label: str, *queries: Expr, key: Sequence[str] = (), bits: Sequence[str] = ()
    ) -> WorkTable:
        [query] = queries
        names = tuple(query.named_selects)  # type: ignore[attr-defined]
        table, statement = self._scratch.reserve(label), self._render(query)
        words = self._runner.run(statement, Words) if len(names) > FEWEST_COLUMNS else None
        if words and len(words.fields) >= FEWEST_COLUMNS:
            rows = self._scratch.fill(table, self._render(words.packed(query)))
            unpacked = statements.render(words.unpacked(table))
            self._stand_ins[table] = self._scratch.view("words", unpacked)
        else:
            rows = self._scratch.fill(table, statement)
        self._snapshot.check([statement])
        if self.catalog.padded:
            self.catalog.padded[table] = padded_in(query, self.catalog.padded)
        return WorkTable(table.name, table.schema, names, rows)

    def release(self, table: WorkTable) -> None:
        self._scratch.release(table.table_name)

    def gather(self, query: Expr, types: Sequence[type]) -> list[NDArray[Any]]:
        columns = self.arrow(query).columns
        return [np.array(c.to_numpy(), kind) for c, kind in zip(columns, types, strict=True)]

    def execute(self, statement: Expr) -> None:
        self._runner.execute(self._render(statement))

    def publish(self, name: TableName, query: Expr, mode: str, key: Sequence[str] = ()) -> int:
        appends = mode in ("append", "new") and self.catalog.has(name)
        if appends:
            described = partial(self._fetch, read=columns_of)
            query = rows_to_append(self.catalog, described, name, query, mode, key)
        kind = "VIEW" if mode == "view" else "TABLE"
        draft = Draft(self._scratch.reserve("draft", name.schema, kind), kind, name, appends)
        self._drafts.append(draft)
        if kind == "VIEW":
            self._runner.execute(statements.create_view(draft.table, self._render(query)))
            return 0
        rows = self._scratch.fill(draft.table, self._render(query))
        self._runner.execute(statements.mark(draft.table))
        self._stand_ins[name] = draft.table
        return rows

    def arrow(self, query: Expr) -> Any:
        return self._fetch(query, lambda frame: frame.toArrow())

    def write_csv(self, query: Expr, path: Path) -> int:
        names: list[str] = query.named_selects  # type: ignore[attr-defined]
        [(header,)] = self.rows(sql.select([_csv_line(map(sql.string, names))]))

        def write(frame: Any) -> int:
            with path.open("w", encoding="utf-8", newline="") as file:
                file.write(f"{header}\n")
                return sum(bool(file.write(f"{line}\n")) for (line,) in frame.toLocalIterator())

        return self._fetch(sql.select([_csv_line(map(sql.column, names))], query), write)

    def create_private(self, name: TableName, query: Expr, bits: Sequence[str] = ()) -> None:
        raise InputError(_REFUSED[Access.BUILD])

    def read_csv(self, table: TableName, path: Path) -> None:
        raise InputError(_REFUSED[Access.CREATE])

    def _render(self, tree: Expr) -> str:
        statement = self.dialect.render(tree)
        return self._snapshot.with_clock_stopped(statement) if self.access.works else statement

    def _fetch[T](self, query: Expr, read: Callable[[Any], T]) -> T:
        return self._fetch_each([query], read)[0]

    def _fetch_each[T](self, queries: Sequence[Expr], read: Callable[[Any], T]) -> list[T]:
        texts = list(map(self._render, queries))
        results = self._runner.run_each(texts, read)
        self._snapshot.check(texts)
        return results
