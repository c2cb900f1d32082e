"""Reading PostgreSQL's catalog."""

import json
from collections.abc import Callable, Collection
from typing import Any

from msgspec import Struct

from stardt.engines.base import Row
from stardt.engines.catalog import Catalog, Column, ForeignKey, Table, TableName
from stardt.engines.queries import named_queries
from stardt.values import ColumnType, Kind

QUERIES = named_queries(__package__)

_TYPES = {
    "int2": ColumnType(Kind.INTEGER, 5, native="smallint"),
    "int4": ColumnType(Kind.INTEGER, 10, native="integer"),
    "int8": ColumnType(Kind.INTEGER, 19, native="bigint"),
    "float4": ColumnType(Kind.FLOAT32),
    "float8": ColumnType(Kind.FLOAT64),
    "date": ColumnType(Kind.DATE, 10),
    "time": ColumnType(Kind.TIME, 11, 6),
    "timestamp": ColumnType(Kind.TIMESTAMP, scale=6),
    "timestamptz": ColumnType(Kind.TIMESTAMPTZ, scale=6),
    "interval": ColumnType(Kind.INTERVAL, scale=6),
    "bool": ColumnType(Kind.BOOLEAN),
    "uuid": ColumnType(Kind.TEXT, native="uuid"),
}


def column_type(name: str, category: str, qualified: str, modifier: int) -> ColumnType | None:
    if category == "E":
        return ColumnType(Kind.TEXT, native=qualified)
    if category == "S":
        return ColumnType(Kind.TEXT)
    if name != "numeric":
        return _TYPES.get(name)
    if modifier < 0:
        return ColumnType(Kind.DECIMAL, scale=None)
    # The modifier packs the precision above an 11-bit signed scale, after a 4-byte header.
    digits, scale = (modifier - 4) >> 16, (((modifier - 4) & 0x7FF) ^ 0x400) - 0x400
    return ColumnType(Kind.DECIMAL, digits - min(scale, 0), max(scale, 0))


class Storage(Struct, frozen=True):
    lockable: bool  # LOCK TABLE takes it
    pages: int | None  # of its largest part; None where rows have no ctid that we may read


class PostgresCatalog(Catalog):
    def __init__(self, run: Callable[[str, dict[str, Any]], list[Row]]) -> None:
        self._run = run
        self.in_subqueries: set[TableName] = set()

    def _about(self, query: str, tables: Collection[TableName]) -> list[Row]:
        wanted = [{"nspname": table.schema, "relname": table.name} for table in tables]
        return self._run(QUERIES["wanted"] + QUERIES[query], {"tables": json.dumps(wanted)})

    def list_tables(self) -> list[TableName]:
        return [TableName(*row) for row in self._run(QUERIES["tables"], {})]

    def list_schemas(self) -> list[str]:
        return [schema for (schema,) in self._run(QUERIES["schemas"], {})]

    def search_path(self) -> list[str]:
        return [schema for (schema,) in self._run(QUERIES["search_path"], {"implicit": True})]

    def default_schema(self) -> str | None:
        listed = self._run(QUERIES["search_path"], {"implicit": False})
        return next((schema for (schema,) in listed), None)

    def foreign_keys(self) -> list[ForeignKey]:
        return [
            ForeignKey(TableName(*source), TableName(*target), tuple(map(tuple, keys)), valid)
            for source, target, keys, valid in self._run(QUERIES["foreign_keys"], {})
        ]

    def describe(self, tables: Collection[TableName]) -> dict[TableName, Table]:
        columns: dict[TableName, dict[str, Column]] = {table: {} for table in tables}
        for schema, table, name, declared, nullable, readable, *base in self._about(
            "columns", tables
        ):
            column = Column(name, declared, column_type(*base), nullable, readable)
            columns[TableName(schema, table)][name] = column
        described = {}
        for schema, table, primary, unique, filtered in self._about("keys", tables):
            name = TableName(schema, table)
            keys = tuple(map(frozenset, unique or ()))
            described[name] = Table(name, columns[name], tuple(primary or ()), keys, filtered)
        return described

    def comment(self, table: TableName) -> tuple[bool, str | None]:
        [(view, comment)] = self._about("comment", [table])
        return view, comment

    def marked(self, comment: str) -> list[TableName]:
        return [TableName(*row) for row in self._run(QUERIES["marked"], {"comment": comment})]

    def first_columns(self, schema: str) -> dict[TableName, str]:
        rows = self._run(QUERIES["first_columns"], {"schema": schema})
        return {TableName(schema, table): column or "" for table, column in rows}

    def may_create_in(self, schema: str) -> bool:
        return bool(self._run(QUERIES["may_create_in"], {"schema": schema}))

    def volatile(self, functions: Collection[str]) -> list[str]:
        return [name for (name,) in self._run(QUERIES["volatile"], {"names": list(functions)})]

    def load(self, tables: Collection[TableName]) -> None:
        self.in_subqueries.update(tables)

    def storage(self, tables: Collection[TableName]) -> dict[TableName, Storage]:
        return {TableName(*row[:2]): Storage(*row[2:]) for row in self._about("storage", tables)}
