"""Making every statement of a training see the same rows, which no transaction does on Spark.

A table of plain files is read through the list of files that it had at the start: later ones are
not seen, and one that has gone is an error. Anything else is copied once.
"""

import re
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import Any

import sqlglot
from sqlglot import TokenType

from stardt import log, sql
from stardt.engines.catalog import TableName
from stardt.engines.spark.catalog import SparkCatalog, columns_of
from stardt.engines.spark.runner import Runner
from stardt.engines.spark.scratch import Scratch
from stardt.engines.spark.statements import all_rows, render
from stardt.errors import DatabaseError

_FILE_FORMATS = ("parquet", "orc", "avro", "csv", "json")
_NOT_STORABLE = re.compile(r"[<:,]void[,>]|(^|[<:,])interval([,>]|$)|struct<>")
_CLOCKS = {
    **dict.fromkeys(["now", "current_timestamp"], "{}"),
    **dict.fromkeys(["curdate", "current_date"], "CAST({} AS date)"),
    "localtimestamp": "CAST({} AS timestamp_ntz)",
    "unix_timestamp": "unix_seconds({})",
}
_BARE_CLOCKS = ("current_timestamp", "current_date")  # which need no brackets


def _is_cached(frame: Any) -> bool:
    return bool((level := frame.storageLevel).useMemory or level.useDisk)


def _storable(columns: list[tuple[str, str]]) -> dict[str, sql.Expr]:
    """A data frame may have two columns of one name, and types that Parquet lacks."""
    uses = Counter(name.casefold() for name, _ in columns)
    return {
        name: sql.cast(sql.column(name), "text") if declared == "void" else sql.column(name)
        for name, declared in columns
        if uses[name.casefold()] == 1 and not _NOT_STORABLE.search(declared)
    }


class Snapshot:
    def __init__(self, runner: Runner, catalog: SparkCatalog, scratch: Scratch) -> None:
        self._runner, self._catalog, self._scratch = runner, catalog, scratch
        # The catalog may add partitions to a list of files, so those are looked at again.
        self._partitioned: dict[TableName, tuple[TableName, set[str]]] = {}

    def hold(self, table: TableName) -> TableName:
        """What to read in the table's place."""
        details = self._catalog.details(table)
        plain = details.get("Provider", "").lower() in _FILE_FORMATS
        # A write fills the table's cache again, and Spark would read that in place of the files.
        if not plain or self._runner.run(all_rows(table), _is_cached):
            log.progress(f"Copying {table}")
            kept = _storable(self._runner.run(all_rows(table), columns_of))
            copy = self._scratch.reserve("copy")
            self._scratch.fill(copy, render(sql.select(kept, table.sql())))
            return copy
        view = self._scratch.view("files", all_rows(table))
        if "Partition Provider" in details:
            self._partitioned[table] = view, self._files(view)
        return view

    def check(self, statements: Collection[str]) -> None:
        """Call it once the statements have run."""
        for table, (view, files) in self._partitioned.items():
            if any(view.name in text for text in statements) and self._files(view) != files:
                raise DatabaseError(f"the partitions of {table} changed during training; try again")

    def _files(self, view: TableName) -> set[str]:
        return set(self._runner.run(all_rows(view), lambda frame: frame.inputFiles()))

    @cached_property
    def _moment(self) -> str:
        [(micros,)] = self._runner.rows("SELECT unix_micros(now())")
        return f"timestamp_micros({micros})"

    def with_clock_stopped(self, statement: str) -> str:
        """Users' expressions are sent as text, so that is where the clock is found."""
        if not re.search("|".join(_CLOCKS), statement, re.IGNORECASE):
            return statement
        tokens = sqlglot.tokenize(statement, "spark")
        for i, token in reversed(list(enumerate(tokens))):
            word = statement[token.start : token.end + 1].lower()  # with its quotes, if any
            brackets = tokens[i + 1 : i + 3]
            called = [t.token_type for t in brackets] == [TokenType.L_PAREN, TokenType.R_PAREN]
            if word in (_CLOCKS if called else _BARE_CLOCKS):
                end = (brackets[1] if called else token).end + 1
                fixed = _CLOCKS[word].format(self._moment)
                statement = statement[: token.start] + fixed + statement[end:]
        return statement
