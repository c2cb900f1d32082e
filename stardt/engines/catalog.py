"""What an engine's catalog says about tables, in terms that every engine shares."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from functools import cached_property

from msgspec import Struct
from sqlglot import exp

from stardt import names, sql
from stardt.errors import InputError
from stardt.values import ColumnType, Kind

MARK = "Made by stardt"  # the comment on what `publish` makes


class TableName(Struct, frozen=True, order=True):
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    def sql(self, alias: str | None = None) -> exp.Table:
        return sql.table(self.name, self.schema, alias)


type TableColumn = tuple[TableName, str]


class Column(Struct, frozen=True):
    name: str
    declared: str  # the type as the engine spells it
    type: ColumnType | None  # None if a tree cannot split on it
    nullable: bool = True
    readable: bool = True
    written: str | None = None  # a hidden column that holds its cells as its file spells them


class Table(Struct, frozen=True):
    name: TableName
    columns: dict[str, Column]
    primary_key: tuple[str, ...] = ()
    unique_keys: tuple[frozenset[str], ...] = ()  # only those that hold over every visible row
    filtered: bool = False  # row-level security may hide rows that a foreign key points to

    def column(self, typed: str) -> Column:
        return self.columns[names.find(typed, self.columns, "column", self.name.name)]

    def of_kinds(self, kinds: Collection[Kind]) -> list[Column]:
        return [c for c in self.columns.values() if c.readable and c.type and c.type.kind in kinds]

    def is_unique(self, columns: Collection[str]) -> bool:
        return any(key <= set(columns) for key in self.unique_keys)


class ForeignKey(Struct, frozen=True):
    source: TableName
    target: TableName
    keys: tuple[tuple[str, str], ...]  # (referencing column, referenced column)
    enforced: bool


class Catalog(ABC):
    row_number: str | None = None  # a hidden column in the order of a file's rows; see `will_copy`
    infers_types = False  # from values, so that the `expect` methods change what is described
    declares_collations = True  # a column's declared type names one that makes unlike texts equal

    @abstractmethod
    def list_tables(self) -> list[TableName]:
        """Every table and view of the database."""

    @abstractmethod
    def list_schemas(self) -> list[str]: ...

    @abstractmethod
    def search_path(self) -> list[str]:
        """The schemas in which an unqualified name is looked for."""

    @abstractmethod
    def default_schema(self) -> str | None:
        """Where a table with an unqualified name is made."""

    @abstractmethod
    def foreign_keys(self) -> list[ForeignKey]: ...

    @abstractmethod
    def describe(self, tables: Collection[TableName]) -> dict[TableName, Table]: ...

    @abstractmethod
    def comment(self, table: TableName) -> tuple[bool, str | None]:
        """Whether the relation is a view, and its comment."""

    @abstractmethod
    def marked(self, comment: str) -> list[TableName]:
        """The tables that have this comment, and that we may read."""

    def is_ours(self, table: TableName) -> bool:
        return (self.comment(table)[1] or "").startswith(MARK)

    def may_create_in(self, schema: str) -> bool:
        return schema in self.schemas

    @abstractmethod
    def volatile(self, functions: Collection[str]) -> list[str]:
        """Those of the functions that have side effects, or change from call to call."""

    def first_columns(self, schema: str) -> dict[TableName, str]:
        """Each table's first column, most often its key, or "" if that is slow to learn."""
        return dict.fromkeys(self.tables_in(schema), "")

    def sole_table(self) -> TableName | None:
        """The table that needs no naming, since the source is one file."""
        return None

    def expect(self, table: TableName, kinds: Mapping[str, Kind]) -> None:
        """Where values decide types, describe these columns as such from now on."""
        return

    def expect_codes(self, table: TableName, column: str, known: Collection[str] = ()) -> None:
        """Where values decide types, keep apart the codes of a category, a class or a key, such as
        1.1 and 1.10. Those that were saved as numbers get back the spelling that is `known`."""
        return

    def expect_link(self, foreign: TableColumn, own: TableColumn) -> None:
        """Likewise for the two sides of a link, which are both text if either is."""
        return

    def as_stored(self, typed: str) -> str:
        """SQL that a user typed, with its accents in the form that values have here."""
        return typed

    def will_copy(self, tables: Collection[TableName]) -> None:
        """Where tables are files, have these keep the order and the spelling of their rows."""
        return

    def load(self, tables: Collection[TableName]) -> None:
        """Have these ready for a subquery to read: made on demand, or locked with the star's."""
        return

    def doubt(self, table: TableName, column: str) -> str | None:
        """Why a column must not be used as it was read, if so."""
        return None

    @cached_property
    def tables(self) -> list[TableName]:
        return self.list_tables()

    @cached_property
    def schemas(self) -> set[str]:
        return {*self.list_schemas(), *(table.schema for table in self.tables)}

    def tables_in(self, schema: str) -> list[TableName]:
        return [table for table in self.tables if table.schema == schema]

    def has(self, table: TableName) -> bool:
        return table in self.tables_in(table.schema)

    def lookup(self, name: str, schema: str | None) -> TableName | None:
        if schema is None:
            path = self.search_path()
        else:
            path = [names.find(schema, self.schemas, "schema")]
        visible = {t.name: t for place in reversed(path) for t in self.tables_in(place)}
        return visible.get(names.lookup(name, visible) or "")

    def find(self, typed: str, schema: str | None) -> TableName:
        """Resolve `table` or `schema.table` as a user typed it."""
        if found := self.lookup(typed, schema):  # a dot or a quote may be part of the name
            return found
        qualifier, name = names.schema_and_name(typed)
        return self.find_in(name, qualifier or schema)

    def find_in(self, name: str, schema: str | None) -> TableName:
        if found := self.lookup(name, schema):
            return found
        if elsewhere := [t for t in self.tables if t.name.casefold() == name.casefold()]:
            raise InputError(
                f'there is no table "{name}" in {schema or "the default schema"}; '
                f"did you mean {' or '.join(map(str, elsewhere[:3]))}?"
            )
        raise names.unknown(name, (t.name for t in self.tables), "table", schema or "")
