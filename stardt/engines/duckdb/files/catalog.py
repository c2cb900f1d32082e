"""The catalog of a file or a folder. A file is read when its table is first described."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from msgspec.structs import replace

from stardt import files
from stardt.engines.base import Row
from stardt.engines.catalog import Table, TableName
from stardt.engines.duckdb.catalog import DuckDBCatalog
from stardt.engines.duckdb.engine import DuckDBEngine
from stardt.engines.duckdb.files.loading import (
    ROW_NUMBER,
    WRITTEN,
    first_name,
    load_csv,
    load_parquet,
)
from stardt.errors import InputError
from stardt.values import Kind

SCHEMA = "main"


class FileCatalog(DuckDBCatalog):
    row_number = ROW_NUMBER

    def __init__(self, run: Callable[[str], list[Row]], engine: DuckDBEngine, source: Path) -> None:
        super().__init__(run, engine.columns_of)
        self._engine = engine
        self._paths = {TableName(SCHEMA, n): paths for n, paths in files.tables_in(source).items()}
        if not self._paths:
            raise InputError(f"there is no CSV or Parquet file at {source}")
        self._loaded: dict[TableName, Table] = {}
        self._expected: dict[TableName, dict[str, Kind]] = {}
        self._copied: set[TableName] = set()
        self._doubts: dict[TableName, dict[str, str]] = {}
        self._viewed: dict[Path, tuple[int, int]] = {}

    def list_tables(self) -> list[TableName]:
        return list(self._paths)

    def first_columns(self, schema: str) -> dict[TableName, str]:
        return {name: first_name(self._engine, paths[0]) for name, paths in self._paths.items()}

    def comment(self, table: TableName) -> tuple[bool, str | None]:
        return False, None

    def sole_table(self) -> TableName | None:
        return self.tables[0] if len(self.tables) == 1 else None

    def describe(self, tables: Collection[TableName]) -> dict[TableName, Table]:
        for name in sorted({*tables} - {*self._loaded}):
            self._loaded[name] = self._load(name)
        return {name: self._loaded[name] for name in tables}

    def _load(self, name: TableName) -> Table:
        path, *others = self._paths[name]
        if others:
            raise InputError(f"{path} and {others[0].name} would be the same table; move one away")
        expected, copied = self._expected.get(name, {}), name in self._copied
        if files.is_parquet(path):
            self._viewed[path] = _version(path)
            load_parquet(self._engine, name, path, expected, copied)
        else:
            self._doubts[name] = load_csv(self._engine, name, path, expected, copied)
        stored = self._describe(name).columns
        columns = {
            own: replace(
                column,
                type=column.type and replace(column.type, from_file=True),
                written=WRITTEN + own if WRITTEN + own in stored else None,
            )
            for own, column in stored.items()
            if own != ROW_NUMBER and not own.startswith(WRITTEN)
        }
        return Table(name, columns)

    def expect(self, table: TableName, kinds: Mapping[str, Kind]) -> None:
        self._expected.setdefault(table, {}).update(kinds)
        self._loaded.pop(table, None)

    def will_copy(self, tables: Collection[TableName]) -> None:
        self._copied.update(tables)

    def load(self, tables: Collection[TableName]) -> None:
        self.describe([name for table in tables if (name := self.lookup(table.name, SCHEMA))])

    def doubt(self, table: TableName, column: str) -> str | None:
        if reason := self._doubts.get(table, {}).get(column):
            return f'the column "{column}" of {self._paths[table][0].name} {reason}'
        return None

    def check_unchanged(self) -> None:
        """A Parquet file is read again by each statement, and has no snapshot."""
        for path, version in self._viewed.items():
            if _version(path) != version:
                raise InputError(f"{path} changed while it was being read")


def _version(path: Path) -> tuple[int, int]:
    return (status := path.stat()).st_mtime_ns, status.st_size
