"""The tables of a star, each in its role, and the joins between them."""

import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import starmap

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from stardt import names, sql
from stardt.engines.catalog import TableName
from stardt.sql import Expr
from stardt.star import ROOT as ROOT
from stardt.star.expressions import Expression
from stardt.values import ColumnType


class Constant(Struct, frozen=True):
    """A test such as `disp.type = 'OWNER'` that is part of a link."""

    column: str
    value: str

    def sql(self, alias: str) -> Expr:
        # A bare string takes the type of the column that it is compared with.
        return sql.equal(sql.column(self.column, alias), sql.string(self.value))


class Field(Struct, frozen=True):
    """A role's column, with the type that it had in training."""

    role: int
    column: str
    type: ColumnType


class Summary(Struct, frozen=True):
    name: str
    function: str
    of: Field | None = None
    category: str | None = None  # of a share
    window: int | None = None  # seconds


class Children(Struct, frozen=True, tag="children"):
    """Summaries of a one-to-many table. Its own `roles` start at the table that holds the key."""

    roles: Roles
    path: tuple[int, ...]  # the one-to-many steps below that table; the last is summarised
    times: tuple[Field, ...]  # a row is dated by the latest of these
    timed: bool  # whether the moment matters
    summaries: tuple[Summary, ...] = ()


class Versions(Struct, frozen=True, tag="versions"):
    """The version of a dimension's row that is in force at the moment."""

    start: tuple[str, ColumnType]
    end: tuple[str, ColumnType]
    overhang: int = 0  # microseconds for which it is still in force, if `end` is its last day


class Age(Struct, frozen=True, tag="age"):
    """The days from a date to the moment."""

    name: str
    of: Field


class Stored(Struct, frozen=True, tag="stored"):
    """Summaries or an age that training has put in a working table."""


class Moment(Struct, frozen=True):
    expression: Expression
    type: ColumnType
    few: tuple[int, ...] = ()  # roles whose keys come with few moments each; only speed rests on it

    @property
    def is_fixed(self) -> bool:
        return not self.expression.references and not self.expression.drifts


class Role(Struct, frozen=True):
    name: str
    table: TableName
    parent: int | None = None
    keys: tuple[tuple[str, str], ...] = ()  # (the parent's column, this table's column)
    tests: tuple[Constant, ...] = ()
    parent_tests: tuple[Constant, ...] = ()
    derived: Children | Versions | Age | Stored | None = None

    @property
    def computed(self) -> bool:
        """Whether its columns are stardt's own, and not its table's."""
        return isinstance(self.derived, Children | Age | Stored)

    @property
    def needs_query(self) -> bool:
        return isinstance(self.derived, Children | Versions | Age)

    @property
    def timed(self) -> bool:
        return self.derived.timed if isinstance(self.derived, Children) else self.needs_query

    @property
    def foreign_key(self) -> list[str]:
        return [column for column, _ in self.keys]

    @property
    def own_key(self) -> list[str]:
        return [column for _, column in self.keys]


class Roles(Struct, frozen=True, dict=True):
    """The root comes first, and every parent before its dimensions."""

    all: tuple[Role, ...]
    moment: Moment | None = None  # only what was known before it may be used

    def __getitem__(self, role: int) -> Role:
        return self.all[role]

    def __iter__(self) -> Iterator[Role]:
        return iter(self.all)

    @cached_property
    def aliases(self) -> list[str]:
        # Our own aliases, in the same queries, start with stardt_.
        return names.distinct_names(re.sub("(?i)^stardt_", "_stardt_", r.name) for r in self.all)

    def parent(self, role: int) -> int:
        return self[role].parent or ROOT

    def children(self, role: int) -> list[int]:
        return [i for i, other in enumerate(self.all) if other.parent == role]

    def on_the_way(self, roles: Iterable[int]) -> list[int]:
        """The given dimensions and those that lead to them or to their moment, parents first."""
        found: set[int] = set()
        for role in roles:
            while role != ROOT and role not in found:
                found.add(role)
                role = self.parent(role)
        if self.moment and any(self[role].timed for role in found):
            found.update(self.on_the_way(self.moment.expression.roles))
        return sorted(found)

    def plain(self, roles: Iterable[int]) -> bool:
        """Whether joins to tables are all that it takes to reach these roles."""
        return not any(self[role].needs_query for role in self.on_the_way(roles))

    def sources(self, roles: Iterable[int]) -> list[TableName]:
        """The tables that are read for these roles."""
        found = []
        for own in map(self.all.__getitem__, roles):
            if isinstance(children := own.derived, Children):
                found += children.roles.sources([ROOT, *joined_for(children)])
            elif not own.computed:
                found.append(own.table)
        return list(dict.fromkeys(found))

    def summarised(self, roles: Iterable[int]) -> list[TableName]:
        """The tables that are read for the summaries among these roles."""
        return self.sources(role for role in roles if self[role].computed)

    def moved(self, find: Callable[[TableName], TableName | None]) -> Roles:
        """The same roles, each played by the table that is found for it, if any."""

        def moved(own: Role) -> Role:
            if isinstance(children := own.derived, Children):
                own = replace(own, derived=replace(children, roles=children.roles.moved(find)))
            return replace(own, table=find(own.table) or own.table)

        return replace(self, all=tuple(map(moved, self.all)))

    def keeping(self, places: Collection[tuple[int, str]]) -> Roles:
        """The same roles, with only these of their summaries."""

        def kept(role: int, own: Role) -> Role:
            if not isinstance(children := own.derived, Children):
                return own
            some = tuple(s for s in children.summaries if (role, s.name) in places)
            return replace(own, derived=replace(children, summaries=some))

        return replace(self, all=tuple(starmap(kept, enumerate(self.all))))

    def with_root(self, table: TableName) -> Roles:
        return replace(self, all=(replace(self[ROOT], table=table), *self.all[1:]))

    def feature_name(self, role: int, column: str) -> str:
        return column if self[role].computed else f"{self[role].name}.{column}"

    def table(self, role: int) -> exp.Table:
        return self[role].table.sql(self.aliases[role])

    def column(self, role: int, name: str) -> Expr:
        if self[role].computed:  # a summary's name may be too long, or differ only in letter case
            words = "_".join(re.findall("[a-zA-Z0-9]+", name))
            name = f"{words[:48]}_{zlib.crc32(name.encode()):08x}"
        return sql.column(name, self.aliases[role])

    def foreign_key(self, role: int) -> list[Expr]:
        return [self.column(self.parent(role), name) for name in self[role].foreign_key]

    def own_key(self, role: int) -> list[Expr]:
        return [self.column(role, name) for name in self[role].own_key]

    def tests(self, role: int) -> list[Expr]:
        return [test.sql(self.aliases[role]) for test in self[role].tests]

    def parent_tests(self, role: int) -> list[Expr]:
        return [test.sql(self.aliases[self.parent(role)]) for test in self[role].parent_tests]

    def link_columns(self, role: int) -> list[tuple[int, str]]:
        """Those of users' tables that a link reads, on either side."""
        own = self[role]
        mine = [] if own.computed else [*own.own_key, *(test.column for test in own.tests)]
        parents = [*own.foreign_key, *(test.column for test in own.parent_tests)]
        return [*((role, name) for name in mine), *((self.parent(role), name) for name in parents)]

    def link(self, role: int) -> Expr:
        pairs = map(sql.equal, self.foreign_key(role), self.own_key(role), strict=True)
        return sql.all_of([*pairs, *self.tests(role), *self.parent_tests(role)])

    def joins(self, roles: Iterable[int], inner: Collection[int] = ()) -> list[exp.Join]:
        """The joins that bring the given roles to the root's rows: LEFT JOINs, unless `inner`."""
        return [
            (sql.join if role in inner else sql.left_join)(self.table(role), self.link(role))
            for role in self.on_the_way(roles)
        ]

    def describe_link(self, role: int) -> str:
        own, parent = self[role], self[self.parent(role)]
        if isinstance(own.derived, Children):
            own = replace(own.derived.roles[ROOT], keys=own.keys, parent_tests=own.parent_tests)
        parts = [f"{parent.name}.{a} = {own.table.name}.{b}" for a, b in own.keys]
        parts += [f"{own.table.name}.{test.column} = '{test.value}'" for test in own.tests]
        parts += [f"{parent.name}.{test.column} = '{test.value}'" for test in own.parent_tests]
        return " AND ".join(parts)


def joined_for(children: Children) -> list[int]:
    """Those of a child's own roles that its summaries need."""
    read = (summary.of.role for summary in children.summaries if summary.of)
    return children.roles.on_the_way([*children.path, *read, *(t.role for t in children.times)])
