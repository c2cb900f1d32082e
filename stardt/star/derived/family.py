"""Finding where each child table hangs on a star, and the dimensions behind it.

A family is the star's roles, then each child and its own dimensions, numbered as one tree so that
the lists of features can name any of their columns.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from stardt import names
from stardt.engines.base import Engine
from stardt.engines.catalog import Table, TableName
from stardt.errors import InputError
from stardt.star.derived.options import time_field
from stardt.star.derived.versions import with_versions
from stardt.star.discovery import Discovery, discover, links_from, may_follow
from stardt.star.links import Link
from stardt.star.roles import ROOT, Children, Field, Role, Roles


class Family(Struct):
    engine: Engine
    links: Sequence[Link]
    dead_ends: Collection[str]
    valid: Mapping[TableName, str]
    found: Discovery
    times: dict[int, Field | None] = field(default_factory=dict)  # of each child
    owners: dict[int, int] = field(default_factory=dict)  # the child that each new role belongs to

    def adopt(
        self,
        given: Mapping[TableName, str],
        barred: Collection[TableName],
        avoided: Collection[int],
    ) -> None:
        """Hang each table on the nearest roles that it references, if it can on none `avoided`.

        No child's link is followed to a `barred` table, or to one that has a time of its own.
        """
        waiting = self.engine.catalog.describe(given)
        while waiting:
            spots = [
                ((role in avoided, len(self.way(role))), list(given).index(name), role, link)
                for name, table in waiting.items()
                for role, link in self._spots(table)
            ]
            if not spots:
                name, root = next(iter(waiting)).name, self.found.roles[ROOT].name
                raise InputError(
                    f"--children: {name} references neither {root}, its dimensions nor another "
                    f'child; give the link, as in --join "{name}.COLUMN = {root}.COLUMN"'
                )
            best = min(spot[:2] for spot in spots)
            table = waiting.pop(list(given)[best[1]])
            nearest = [spot[2:] for spot in spots if spot[:2] == best]
            for role, link in nearest:
                name = table.name.name
                if len(nearest) > 1:
                    twice = sum(other == link for _, other in nearest) > 1
                    key = "_".join(column for column, _ in link.keys)
                    name += f"_{self.found.roles[role].name if twice else key}"
                child, time = (
                    self._hang(table, role, link, link.role_name or name),
                    given[table.name],
                )
                # Only a row that has a time tells which version of a dimension is its own.
                is_dated = self.times_of(role) or names.lookup(names.unquoted(time), table.columns)
                self._extend(child, [*barred, *given, *(() if is_dated else self.valid)])
                self.times[child] = time_field(self.found, self.members(child), time)

    def way(self, role: int) -> list[int]:
        """From the root to a role."""
        return [*self.way(self.found.roles.parent(role)), role] if role != ROOT else [ROOT]

    def _spots(self, table: Table) -> Iterator[tuple[int, Link]]:
        own = [link for link in self.links if link.source == table.name]
        described = self.engine.catalog.describe({link.target for link in own})
        for link in links_from(Role("", table.name), table, own, described, set()):
            for role, other in enumerate(self.found.roles):
                if other.table == link.target:
                    yield role, link

    def _hang(self, table: Table, parent: int, link: Link, name: str) -> int:
        found, child = self.found, len(self.found.roles.all)
        keys = tuple((b, a) for a, b in link.keys)
        taken = {own.name for i, own in enumerate(found.roles) if self.owners.get(i, i) == i}
        while name in taken:
            name = f"{found.roles[parent].name}_{name}"
        role = Role(name, table.name, parent, keys, link.source_tests, link.tests)
        if not may_follow(role, found.tables[parent], table):
            raise InputError(f"you may not read {table.name}, or its key")
        found.used.add(link.typed)
        found.key_columns[parent].update(role.foreign_key)
        self._add(role, table, child)
        return child

    def _extend(self, child: int, barred: Collection[TableName]) -> None:
        """Add a child's dimensions, but for those that lead back to where it hangs."""
        roles = self.found.roles
        barred = {*barred, *(roles[role].table for role in self.way(child))}
        links = [link for link in self.links if link.target not in barred]
        behind = discover(self.engine.catalog, roles[child].table, links, self.dead_ends)
        behind = with_versions(self.engine, behind, self.valid)
        self.found.used.update(behind.used)
        self.found.unreadable.update(child + role for role in behind.unreadable)
        places = {role: child + role for role in behind.tables}
        for role in list(behind.tables)[1:]:
            self._add(_renumbered(behind.roles[role], places), behind.tables[role], child)

    def _add(self, role: Role, table: Table, owner: int) -> None:
        found, number = self.found, len(self.found.roles.all)
        own = [link for link in self.links if link.source in (table.name, role.name)]
        keys = (table.column(column).name for link in own for column, _ in link.keys)
        found.tables[number], found.key_columns[number] = table, {*role.own_key, *keys}
        found.used.update(link.typed for link in own)
        self.owners[number] = owner
        self.found = replace(found, roles=replace(found.roles, all=(*found.roles.all, role)))

    def times_of(self, child: int) -> list[Field]:
        return [time for role in self.way(child) if (time := self.times.get(role))]

    def members(self, child: int) -> list[int]:
        return [role for role, owner in self.owners.items() if owner == child]

    def derived_role(self, child: int) -> tuple[Role, Children, dict[int, int]]:
        """The role for a child's summaries, their source, and each role's number in that."""
        roles = self.found.roles
        way = [role for role in self.way(child) if role in self.owners]
        dating = (role for time in self.times_of(child) for role in self.way(time.role))
        needed = {*way, *self.members(child), *(role for role in dating if role in self.owners)}
        places = {role: i for i, role in enumerate(sorted(needed))}
        top, *rest = (roles[role] for role in places)
        own = (Role(top.name, top.table, tests=top.tests), *(_renumbered(r, places) for r in rest))
        times = tuple(replace(time, role=places[time.role]) for time in self.times_of(child))
        path = tuple(places[role] for role in way[1:] if role in self.times)
        children = Children(Roles(own), path, times, bool(times))
        name, table = roles[child].name, roles[child].table
        return replace(top, name=name, table=table, tests=()), children, places


def _renumbered(role: Role, places: Mapping[int, int]) -> Role:
    return replace(role, parent=places[role.parent or ROOT])
