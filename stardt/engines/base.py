"""One open session with a database: the interface that every engine implements."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import Any

from msgspec import Struct
from sqlglot import exp
lazy from numpy.typing import NDArray

from stardt import sql
from stardt.engines.catalog import Catalog, TableName
from stardt.engines.dialect import Dialect
from stardt.sql import Expr
from stardt.values import ColumnType

Row = tuple[Any, ...]
Tracer = Callable[[str, float], None]  # a statement and the seconds that it took
Share = Callable[[Sequence[Expr]], Expr]  # given a key's columns, the test for some of its values


class Access(Enum):
    READ = auto()
    WORK = auto()  # may make working tables; nothing outlives the session
    WRITE = auto()  # what it makes is kept, once `commit` is called
    PUBLISH = auto()  # as WRITE, with no one snapshot, so that it sees the writers it waited for
    BUILD = auto()  # as WRITE, and it may make working tables
    CREATE = auto()  # as WRITE, and a database file that is missing is made

    @property
    def works(self) -> bool:
        return self in (Access.WORK, Access.BUILD)


class WorkTable(Struct, frozen=True):
    name: str
    schema: str
    columns: tuple[str, ...]
    rows: int  # on the connection that holds the most

    @property
    def table_name(self) -> TableName:
        return TableName(self.schema, self.name)

    def sql(self, alias: str | None = None) -> exp.Table:
        return self.table_name.sql(alias)


class Engine(ABC):
    """An engine may spread work over several connections that share one snapshot.

    Each then has its own copy of every working table, made from its own shard of the root.
    """

    dialect: Dialect
    catalog: Catalog
    holds_snapshot = True  # not so in a caller's transaction that sees others' commits

    def __init__(self, access: Access, tracer: Tracer | None) -> None:
        self.access = access
        self.statements = 0
        self._tracer = tracer

    @contextmanager
    def traced(self, statement: str) -> Iterator[None]:
        self.statements += 1
        start = time.perf_counter()
        try:
            yield
        finally:
            if self._tracer:
                self._tracer(statement, time.perf_counter() - start)

    @abstractmethod
    def begin(self, tables: Sequence[TableName], claim: TableName | None = None) -> None:
        """Fix the snapshot in which the tables are read. The first is the root.

        Sessions that `claim` the same table take turns.
        """

    @abstractmethod
    def spread(self, jobs: int | None, size: int | None = None) -> None:
        """Use so many connections or threads; None leaves it to the engine, which goes by the
        root's `size` in bytes, or its own measure of that. Call it before any `store`."""

    def estimate_rows(self, table: TableName) -> int:
        return int(self.rows(sql.select([sql.count()], table.sql()))[0][0])

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Undo all that was not committed, and leave a borrowed connection as it was."""

    @abstractmethod
    def rows_of_each(self, queries: Sequence[Expr]) -> list[list[Row]]:
        """Run independent queries over the sources, side by side where that helps."""

    def rows(self, query: Expr) -> list[Row]:
        return self.rows_of_each([query])[0]

    @abstractmethod
    def type_of(self, query: Expr) -> tuple[str, ColumnType | None]:
        """The type of a query's one column, and the engine's name for it."""

    def expect_long_joins(self) -> None:  # noqa: B027 (most engines need not be told)
        """After `begin`: no join is to read one side again for each row of the other."""

    def expect_key(self, declared: str) -> None:  # noqa: B027 (likewise)
        """A link will compare values of this type."""

    def shards(self, alias: str, varied: Sequence[Expr] = ()) -> list[Expr | None]:
        """For each connection, the test for its part of the root's rows.

        Rows that cannot be parted by their place are parted by their `varied` values.
        """
        return [None]

    def sample(self, table: TableName, alias: str, share: float) -> tuple[Expr, Expr | None]:
        """A source and a filter that give about that share of the table's rows."""
        return table.sql(alias), sql.less(sql.call("random"), self.dialect.double(share))

    @abstractmethod
    def store(
        self, label: str, *queries: Expr, key: Sequence[str] = (), bits: Sequence[str] = ()
    ) -> WorkTable:
        """Fill a working table: from one query on all connections, or one for each shard.

        `key` names the columns on which it will be joined, and `bits` those that hold bitmaps
        or other long values that are not worth compressing.
        """

    def store_by_key(
        self,
        label: str,
        query: Callable[[Share | None], Expr],
        sources: Sequence[TableName],
        key: Sequence[str],
        jobs: int | None,
    ) -> WorkTable:
        """As `store`, for a query over `sources` that can take a share of its keys at a time."""
        return self.store(label, query(None), key=key)

    def store_few(self, label: str, query: Expr) -> WorkTable:
        """The session's first `store`, of so few rows that the sources' indexes should serve."""
        return self.store(label, query)

    @abstractmethod
    def release(self, table: WorkTable) -> None:
        """Free a working table's space."""

    @abstractmethod
    def gather(self, query: Expr, types: Sequence[type]) -> list[NDArray[Any]]:
        """The numeric columns of a query over working tables, all shards end to end."""

    @abstractmethod
    def execute(self, statement: Expr) -> None: ...

    @abstractmethod
    def publish(self, name: TableName, query: Expr, mode: str, key: Sequence[str] = ()) -> int:
        """Write a lasting table, and count the rows written. Others see all of them at `commit`.

        `mode` is replace, append, or new: append the rows whose `key` is not there. Or it is view,
        for a view that runs with its reader's rights.
        """

    @abstractmethod
    def create_private(self, name: TableName, query: Expr, bits: Sequence[str] = ()) -> None:
        """Make a lasting table that only its owner may read."""

    @abstractmethod
    def write_csv(self, query: Expr, path: Path) -> int:
        """Stream a query's rows to a file, and count them."""

    @abstractmethod
    def arrow(self, query: Expr) -> Any:
        """A query's rows as a pyarrow Table."""

    @abstractmethod
    def read_csv(self, table: TableName, path: Path) -> None:
        """Fill a table from a CSV file that has no header, and an empty field for NULL."""
