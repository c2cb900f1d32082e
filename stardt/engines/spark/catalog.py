"""Reading Spark's catalog, one schema at a time, since it may hold thousands. It has no keys."""

import re
from collections.abc import Collection
from functools import cached_property
from itertools import dropwhile
from typing import Any

from stardt.engines.catalog import Catalog, Column, ForeignKey, Table, TableName
from stardt.engines.spark import statements
from stardt.engines.spark.padding import is_char
from stardt.engines.spark.runner import Runner
from stardt.values import ColumnType, Kind

TEMPORARY = "session"  # what qualifies the name of a temporary view

_INTEGER_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 19}
_TYPES = {
    **{name: ColumnType(Kind.INTEGER, n, native=name) for name, n in _INTEGER_DIGITS.items()},
    "float": ColumnType(Kind.FLOAT32),
    "double": ColumnType(Kind.FLOAT64),
    "date": ColumnType(Kind.DATE, 10),
    "timestamp_ntz": ColumnType(Kind.TIMESTAMP, scale=6),
    "timestamp": ColumnType(Kind.TIMESTAMPTZ, scale=6),
    "boolean": ColumnType(Kind.BOOLEAN),
}
_VOLATILE = {
    *("rand", "randn", "random", "randstr", "uniform", "uuid", "shuffle"),
    *("monotonically_increasing_id", "spark_partition_id"),
    *("input_file_name", "input_file_block_start", "input_file_block_length"),
    *("reflect", "try_reflect", "java_method"),
}


def column_type(declared: str) -> ColumnType | None:
    if decimal := re.fullmatch(r"decimal\((\d+),(\d+)\)", declared):
        return ColumnType(Kind.DECIMAL, int(decimal[1]), int(decimal[2]))
    if re.match(r"(string|(var)?char)\b", declared):
        return ColumnType(Kind.TEXT, native=declared if is_char(declared) else "")
    if re.match(r"interval (day|hour|minute|second)", declared):
        return ColumnType(Kind.INTERVAL, scale=6)
    return _TYPES.get(declared)


def columns_of(frame: Any) -> list[tuple[str, str]]:
    """Each column's name and type."""
    return [(field.name, _declared(field)) for field in frame.schema]


def _declared(field: Any) -> str:
    """A data frame shows CHAR(n) as a string, with a note."""
    noted = str((field.metadata or {}).get("__CHAR_VARCHAR_TYPE_STRING"))
    return noted if is_char(noted) else str(field.dataType.simpleString())


class SparkCatalog(Catalog):
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._listed: dict[str, list[TableName]] = {}
        self.padded: dict[TableName, set[str]] = {}

    @cached_property
    def current_schema(self) -> str:
        return str(self._runner.rows("SELECT current_schema()")[0][0])

    @cached_property
    def global_views(self) -> str:
        """What qualifies the temporary views that all sessions share."""
        return str(self._runner.session.conf.get("spark.sql.globalTempDatabase")).lower()

    @cached_property
    def schemas(self) -> set[str]:
        return set(self.list_schemas())

    def list_schemas(self) -> list[str]:
        lasting = (name.strip("`") for (name,) in self._runner.rows("SHOW SCHEMAS"))
        return [TEMPORARY, self.global_views, *lasting]

    def list_tables(self) -> list[TableName]:
        return [table for schema in sorted(self.schemas) for table in self.tables_in(schema)]

    def tables_in(self, schema: str) -> list[TableName]:
        if schema in self.schemas and schema not in self._listed:
            self._list(schema)
        return self._listed.get(schema, [])

    def has_now(self, table: TableName) -> bool:
        self._list(table.schema)
        return table.name.casefold() in (t.name.casefold() for t in self._listed[table.schema])

    def _list(self, schema: str) -> None:
        # Every schema's list has the temporary views too.
        asked = self.current_schema if schema == TEMPORARY else schema
        found = self._runner.rows(statements.list_tables(asked))
        local = [row for row in found if row[2] and row[0] != self.global_views]
        self._listed[asked] = [TableName(asked, row[1]) for row in found if row not in local]
        self._listed[TEMPORARY] = [TableName(TEMPORARY, name) for _, name, _ in local]

    def search_path(self) -> list[str]:
        return [TEMPORARY, self.current_schema]

    def default_schema(self) -> str | None:
        return self.current_schema

    def foreign_keys(self) -> list[ForeignKey]:
        return []

    def describe(self, tables: Collection[TableName]) -> dict[TableName, Table]:
        found = self._runner.run_each(list(map(statements.all_rows, tables)), columns_of)
        for table, own in zip(tables, found, strict=True):
            if chars := {name for name, declared in own if is_char(declared)}:
                self.padded[table] = chars
        return {
            table: Table(table, {name: Column(name, its, column_type(its)) for name, its in own})
            for table, own in zip(tables, found, strict=True)
        }

    def details(self, table: TableName) -> dict[str, str]:
        """Such as Type, Provider and Comment. A temporary view has none."""
        rows = self._runner.rows(statements.describe(table))
        return {row[0]: row[1] for row in dropwhile(lambda r: r[1] or "Detailed" not in r[0], rows)}

    def comment(self, table: TableName) -> tuple[bool, str | None]:
        details = self.details(table)
        return details.get("Type", "VIEW") == "VIEW", details.get("Comment")

    def marked(self, comment: str) -> list[TableName]:
        return [table for table in self.tables if self.comment(table) == (False, comment)]

    def volatile(self, functions: Collection[str]) -> list[str]:
        return sorted(_VOLATILE.intersection(functions))
