"""The tables of a star, each in its role, and the joins between them."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from msgspec import Struct
from sqlglot import exp

from stardt import names, sql
from stardt.engines.catalog import TableName
from stardt.sql import Expr

ROOT = 0


class Constant(Struct, frozen=True):
    """A test such as `disp.type = 'OWNER'` that is part of a link."""

    column: str
    value: str

    def sql(self, alias: str) -> Expr:
        # A bare string takes the type of the column that it is compared with.
        return sql.equal(sql.column(self.column, alias), sql.string(self.value))


class Role(Struct, frozen=True):
    name: str
    table: TableName
    parent: int | None = None
    keys: tuple[tuple[str, str], ...] = ()  # (the parent's column, this table's column)
    tests: tuple[Constant, ...] = ()
    parent_tests: tuple[Constant, ...] = ()

    @property
    def foreign_key(self) -> list[str]:
        return [column for column, _ in self.keys]

    @property
    def own_key(self) -> list[str]:
        return [column for _, column in self.keys]


class Roles(Struct, frozen=True, dict=True):
    """The root comes first, and every parent before its dimensions."""

    all: tuple[Role, ...]

    def __getitem__(self, role: int) -> Role:
        return self.all[role]

    def __iter__(self) -> Iterator[Role]:
        return iter(self.all)

    @cached_property
    def aliases(self) -> list[str]:
        return names.distinct_names(role.name for role in self.all)

    def parent(self, role: int) -> int:
        return self[role].parent or ROOT

    def children(self, role: int) -> list[int]:
        return [i for i, other in enumerate(self.all) if other.parent == role]

    def on_the_way(self, roles: Iterable[int]) -> list[int]:
        """The given dimensions and those that lead to them, parents first."""
        found: set[int] = set()
        for role in roles:
            while role != ROOT and role not in found:
                found.add(role)
                role = self.parent(role)
        return sorted(found)

    def table(self, role: int) -> exp.Table:
        return self[role].table.sql(self.aliases[role])

    def column(self, role: int, name: str) -> Expr:
        return sql.column(name, self.aliases[role])

    def foreign_key(self, role: int) -> list[Expr]:
        return [self.column(self.parent(role), name) for name in self[role].foreign_key]

    def own_key(self, role: int) -> list[Expr]:
        return [self.column(role, name) for name in self[role].own_key]

    def tests(self, role: int) -> list[Expr]:
        return [test.sql(self.aliases[role]) for test in self[role].tests]

    def parent_tests(self, role: int) -> list[Expr]:
        return [test.sql(self.aliases[self.parent(role)]) for test in self[role].parent_tests]

    def link(self, role: int) -> Expr:
        pairs = map(sql.equal, self.foreign_key(role), self.own_key(role))
        return sql.all_of([*pairs, *self.tests(role), *self.parent_tests(role)])

    def joins(self, roles: Iterable[int], inner: Collection[int] = ()) -> list[exp.Join]:
        """The joins that bring the given roles to the root's rows: LEFT JOINs, unless `inner`."""
        return [
            (sql.join if role in inner else sql.left_join)(self.table(role), self.link(role))
            for role in self.on_the_way(roles)
        ]

    def describe_link(self, role: int) -> str:
        own, parent = self[role], self[self.parent(role)]
        parts = [f"{parent.name}.{a} = {own.table.name}.{b}" for a, b in own.keys]
        parts += [f"{own.table.name}.{test.column} = '{test.value}'" for test in own.tests]
        parts += [f"{parent.name}.{test.column} = '{test.value}'" for test in own.parent_tests]
        return " AND ".join(parts)
