"""Matching the names and patterns of --features and its kin to roles and columns."""

import re
from collections.abc import Collection, Iterable, Mapping

from stardt import names
from stardt.errors import InputError
from stardt.star import Place
from stardt.star.discovery import Discovery
from stardt.star.roles import ROOT, Roles


def patterns_of(found: Discovery) -> Patterns:
    return Patterns(found.roles, {role: table.columns for role, table in found.tables.items()})


class Patterns:
    """`table.column`, `role.column`, a bare table or role, or a bare column; `*` is any text."""

    def __init__(self, roles: Roles, columns: Mapping[int, Collection[str]]) -> None:
        self._columns, self._root = columns, roles[ROOT].name
        self._roles_of: dict[str, set[int]] = {}
        for index, role in enumerate(roles):
            for name in (role.name, role.table.name):
                self._roles_of.setdefault(name, set()).add(index)

    def roles(self, text: str) -> set[int]:
        """The roles that a pattern names whole."""
        name = names.lookup(names.unquoted(text), self._roles_of)
        if name is None:
            return set()
        # The root may share its name with a column, as a table `class` with a column `class`.
        shadowed = ROOT in self._roles_of[name] and name in self._columns[ROOT]
        return set() if shadowed else self._roles_of[name]

    def excluded_roles(self, texts: Iterable[str]) -> set[int]:
        excluded = {role for text in texts for role in self.roles(text)}
        if ROOT in excluded:
            raise InputError(
                f"--exclude cannot drop the root; to drop its columns write {self._root}.*"
            )
        return excluded

    def places(self, option: str, texts: Iterable[str]) -> set[Place]:
        return {place for text in texts for place in self._places(option, text)}

    def matches(self, texts: Iterable[str]) -> set[Place]:
        """As `places`, where a text may be meant for a child table that is not here yet."""
        return {place for text in texts for place in self._places(None, text)}

    def named(self, texts: Iterable[str]) -> set[Place]:
        """The columns that are named one by one, and not by a pattern or by their table."""
        return self.places("", [text for text in texts if "*" not in text and not self.roles(text)])

    def _places(self, option: str | None, text: str) -> set[Place]:
        if roles := self.roles(text):
            return {(role, column) for role in roles for column in self._columns[role]}
        known: dict[str, set[Place]] = {}
        bare: dict[str, set[Place]] = {}
        for name, roles in self._roles_of.items():
            for role in roles:
                for column in self._columns[role]:
                    known.setdefault(f"{name}.{column}", set()).add((role, column))
                    bare.setdefault(column, set()).add((role, column))
        parts = names.dotted_parts(text)
        for spellings in (known, bare) if len(parts) > 1 else (bare,):
            if matched := matching(".".join(parts), spellings):
                return {place for name in matched for place in spellings[name]}
        if option is None:
            return set()
        nearest = known if len(parts) > 1 else [*bare, *self._roles_of]
        raise InputError(f"{option}: {names.unknown(text, nearest, 'column or table', 'the star')}")


def matching(pattern: str, known: Iterable[str]) -> list[str]:
    known = list(known)
    if (found := names.lookup(pattern, known)) is not None:
        return [found]
    if "*" not in pattern:
        return []
    wild = ".*".join(map(re.escape, pattern.split("*")))
    return [name for name in known if re.fullmatch(wild, name, re.DOTALL)] or [
        name for name in known if re.fullmatch(wild, name, re.DOTALL | re.IGNORECASE)
    ]
