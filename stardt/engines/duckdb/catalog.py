"""Reading DuckDB's catalog."""

import re
from collections.abc import Callable, Collection
from functools import cached_property

from stardt import names, sql
from stardt.engines.base import Row
from stardt.engines.catalog import Catalog, Column, ForeignKey, Table, TableName
from stardt.engines.queries import named_queries
from stardt.sql import Expr
from stardt.values import ColumnType, Kind

QUERIES = named_queries(__package__)

_INTEGER_DIGITS = {"TINYINT": 3, "SMALLINT": 5, "INTEGER": 10, "BIGINT": 20, "HUGEINT": 39}
_TIMESTAMP = ColumnType(Kind.TIMESTAMP, scale=6)
_TYPES = {
    **{
        name: ColumnType(Kind.INTEGER, digits, native=name)
        for signed, digits in _INTEGER_DIGITS.items()
        for name in (signed, f"U{signed}")
    },
    "FLOAT": ColumnType(Kind.FLOAT32),
    "DOUBLE": ColumnType(Kind.FLOAT64),
    "DATE": ColumnType(Kind.DATE, 10),
    "TIME": ColumnType(Kind.TIME, 11, 6),
    "TIMESTAMP": _TIMESTAMP,
    "TIMESTAMP_S": _TIMESTAMP,
    "TIMESTAMP_MS": _TIMESTAMP,
    "TIMESTAMP_NS": ColumnType(Kind.TIMESTAMP_NS, scale=9),
    "TIMESTAMP WITH TIME ZONE": ColumnType(Kind.TIMESTAMPTZ, scale=6),
    "INTERVAL": ColumnType(Kind.INTERVAL, scale=6),
    "BOOLEAN": ColumnType(Kind.BOOLEAN),
    "UUID": ColumnType(Kind.TEXT, native="UUID"),
}


def column_type(declared: str) -> ColumnType | None:
    if decimal := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", declared):
        return ColumnType(Kind.DECIMAL, int(decimal[1]), int(decimal[2]))
    if declared.startswith("ENUM(") and declared.endswith(")"):
        return ColumnType(Kind.TEXT, native=declared)
    if re.fullmatch(r"VARCHAR( COLLATE [^\[]+)?", declared):
        return ColumnType(Kind.TEXT)
    return _TYPES.get(declared)


class DuckDBCatalog(Catalog):
    declares_collations = False

    def __init__(
        self, run: Callable[[str], list[Row]], columns_of: Callable[[Expr], list[Row]]
    ) -> None:
        self._run = run
        self._columns_of = columns_of
        [(self.database, self._schema, self._path)] = run(QUERIES["session"])

    @cached_property
    def _relations(self) -> dict[TableName, tuple[bool, str | None]]:
        return {TableName(*row[:2]): (row[2], row[3]) for row in self._run(QUERIES["tables"])}

    @cached_property
    def _constraints(self) -> list[Row]:
        return self._run(QUERIES["constraints"])

    def list_tables(self) -> list[TableName]:
        return list(self._relations)

    def list_schemas(self) -> list[str]:
        return [schema for (schema,) in self._run(QUERIES["schemas"])]

    def search_path(self) -> list[str]:
        return ["temp", self._schema, *self._path]

    def default_schema(self) -> str | None:
        return str(self._schema)

    def foreign_keys(self) -> list[ForeignKey]:
        # A key stays within its schema, and holds its names in the letter case they were typed in.
        keys = []
        for schema, table, kind, own, referenced, other in self._constraints:
            if kind == "FOREIGN KEY":
                target = self.find_in(referenced, schema)
                declared = [c for row in self._of(target) for c in row[3]]
                other = [names.lookup(column, declared) or column for column in other]
                pairs = tuple(zip(own, other, strict=True))
                keys.append(ForeignKey(TableName(schema, table), target, pairs, enforced=True))
        return keys

    def _of(self, table: TableName, *kinds: str) -> list[Row]:
        kinds = kinds or ("PRIMARY KEY", "UNIQUE")
        return [r for r in self._constraints if TableName(*r[:2]) == table and r[2] in kinds]

    def describe(self, tables: Collection[TableName]) -> dict[TableName, Table]:
        return {name: self._describe(name) for name in tables}

    def _describe(self, table: TableName) -> Table:
        required = {row[3][0] for row in self._of(table, "NOT NULL")}
        columns = {
            name: Column(name, declared, column_type(declared), nullable=name not in required)
            for name, declared in self._columns_of(sql.select([sql.everything()], table.sql()))
        }
        primary = next((tuple(row[3]) for row in self._of(table, "PRIMARY KEY")), ())
        return Table(table, columns, primary, tuple(frozenset(row[3]) for row in self._of(table)))

    def comment(self, table: TableName) -> tuple[bool, str | None]:
        return self._relations[table]

    def first_columns(self, schema: str) -> dict[TableName, str]:
        firsts = {TableName(*row[:2]): row[2] for row in self._run(QUERIES["first_columns"])}
        return {table: first for table, first in firsts.items() if table.schema == schema}

    def marked(self, comment: str) -> list[TableName]:
        return [table for table, about in self._relations.items() if about == (False, comment)]

    def check_unchanged(self) -> None:
        """Called before each statement, for sources that a transaction does not hold still."""

    def volatile(self, functions: Collection[str]) -> list[str]:
        return [name for (name,) in self._run(QUERIES["volatile"]) if name in functions]
