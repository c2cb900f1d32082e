"""The catalog of a file or a folder. A file is read when its table is first described."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from logging import LogRecord
from pathlib import Path
from threading import get_ident

from msgspec.structs import replace

from stardt import files, log, names
from stardt.engines.base import Row
from stardt.engines.catalog import Table, TableColumn, TableName
from stardt.engines.duckdb.catalog import DuckDBCatalog
from stardt.engines.duckdb.engine import DuckDBEngine
from stardt.engines.duckdb.files.columns import Reading
from stardt.engines.duckdb.files.loading import (
    ROW_NUMBER,
    WRITTEN,
    first_name,
    load_csv,
    load_parquet,
)
from stardt.errors import InputError
from stardt.values import Kind
lazy from stardt.engines.duckdb.files import codes

SCHEMA = "main"


class FileCatalog(DuckDBCatalog):
    row_number = ROW_NUMBER
    infers_types = True

    def __init__(self, run: Callable[[str], list[Row]], engine: DuckDBEngine, source: Path) -> None:
        super().__init__(run, engine.columns_of)
        self._engine = engine
        self._paths = {TableName(SCHEMA, n): paths for n, paths in files.tables_in(source).items()}
        if not self._paths:
            raise InputError(f"there is no CSV or Parquet file at {source}")
        self._loaded: dict[TableName, Table] = {}
        self._expected: dict[TableName, dict[str, Kind]] = {}
        self._copied: set[TableName] = set()
        self._coded: dict[TableName, set[str]] = defaultdict(set)
        # For a column: a model's codes, or the column that it is linked to.
        self._known: dict[TableName, dict[str, frozenset[str] | TableColumn]] = defaultdict(dict)
        self._readings: dict[TableName, dict[str, Reading]] = defaultdict(dict)
        self._said: set[str] = set()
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
        for name in sorted(tables):
            if name not in self._loaded:
                with self._saying_once():
                    self._loaded[name] = self._load(name)
                for column in self._known[name]:
                    self._restore(name, column)
        return {name: self._loaded[name] for name in tables}

    @contextmanager
    def _saying_once(self) -> Iterator[None]:
        """A file may be read again, for other types."""
        thread = get_ident()

        def is_news(record: LogRecord) -> bool:
            if record.thread != thread:
                return True
            said = record.msg in self._said
            self._said.add(record.msg)
            return not said

        log.logger.addFilter(is_news)
        try:
            yield
        finally:
            log.logger.removeFilter(is_news)

    def _load(self, name: TableName) -> Table:
        path, *others = self._paths[name]
        if others:
            raise InputError(f"{path} and {others[0].name} would be the same table; move one away")
        expected, copied = self._expected.get(name, {}), name in self._copied
        if files.is_parquet(path):
            self._viewed[path] = _version(path)
            load_parquet(self._engine, name, path, expected, copied)
        else:
            coded = self._coded[name]
            self._readings[name] = load_csv(self._engine, name, path, expected, coded, copied)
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
        if not kinds.items() <= (expected := self._expected.setdefault(table, {})).items():
            expected.update(kinds)
            self._loaded.pop(table, None)

    def expect_codes(self, table: TableName, column: str, known: Collection[str] = ()) -> None:
        if known:
            self._compare((table, column), frozenset(known))
            return
        own = names.lookup(column, self.describe([table])[table].columns)
        if own is None or (reading := self._readings[table].get(own)) is None:
            return
        if reading.doubt and own not in self._expected.get(table, {}):
            self.expect(table, {own: Kind.TEXT})
        elif reading.may_merge and own not in self._coded[table]:
            self._coded[table].add(own)
            del self._loaded[table]

    def expect_link(self, foreign: TableColumn, own: TableColumn) -> None:
        for side in (foreign, own):
            self.expect_codes(*side)
        texts = [side for side in (foreign, own) if self._is_text(side)]
        if len(texts) == 1:
            for table, column in {foreign, own} - {*texts}:
                self.expect(table, {column: Kind.TEXT})
        if texts and foreign != own:
            self._compare(foreign, own)

    def _is_text(self, place: TableColumn) -> bool:
        table, column = place
        found = self.describe([table])[table].columns.get(column)
        return bool(found and found.type and found.type.kind is Kind.TEXT)

    def _compare(self, place: TableColumn, known: frozenset[str] | TableColumn) -> None:
        table, column = place
        if column not in self._known[table]:
            self._known[table][column] = known
            if table in self._loaded:
                self._restore(table, column)

    def _restore(self, table: TableName, typed: str) -> None:
        column, known = names.lookup(typed, self._loaded[table].columns), self._known[table][typed]
        if column is None or not self._is_text((table, column)):
            return
        if isinstance(known, frozenset):
            query, whose = codes.listed(known), "the model"
        else:
            query = codes.codes_in(*known) if self._is_text(known) else None
            whose = self._paths[known[0]][0].name
        path = self._paths[table][0]
        held = query and codes.Codes(self._engine, table, column, query, whose)
        with self._saying_once():
            if doubt := held and held.restore(path.name, writable=not files.is_parquet(path)):
                self._readings[table][column] = Reading(doubt=doubt)
            elif isinstance(known, frozenset):
                codes.remark_if_all_new(self._engine, table, column, known, path.name)
        if held and held.changed:  # keys that matched the old spelling must follow it
            for other in list(self._loaded):
                for key in [k for k, to in self._known[other].items() if to == (table, column)]:
                    self._restore(other, key)

    def as_stored(self, typed: str) -> str:
        """A CSV file's accents are composed as it is read, and a Parquet file's are not."""
        if any(files.is_parquet(paths[0]) for paths in self._paths.values()):
            return typed
        return unicodedata.normalize("NFC", typed)

    def will_copy(self, tables: Collection[TableName]) -> None:
        self._copied.update(tables)

    def load(self, tables: Collection[TableName]) -> None:
        self.describe([name for table in tables if (name := self.lookup(table.name, SCHEMA))])

    def doubt(self, table: TableName, column: str) -> str | None:
        if reason := self._readings[table].get(column, Reading()).doubt:
            return f'the column "{column}" of {self._paths[table][0].name} {reason}'
        return None

    def check_unchanged(self) -> None:
        """A Parquet file is read again by each statement, and has no snapshot."""
        for path, version in self._viewed.items():
            if _version(path) != version:
                raise InputError(f"{path} changed while it was being read")


def _version(path: Path) -> tuple[int, int]:
    return (status := path.stat()).st_mtime_ns, status.st_size
