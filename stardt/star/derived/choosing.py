"""Choosing the derived features: ages, and the summaries of each child's usable columns."""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from stardt import log, names
from stardt.engines.base import Engine
from stardt.engines.catalog import Column, Table
from stardt.errors import InputError
from stardt.star import Place
from stardt.star.definition import Definition
from stardt.star.derived.categories import find_categories, reading
from stardt.star.derived.checks import check_derived, check_types
from stardt.star.derived.family import Family
from stardt.star.derived.formulas import type_of
from stardt.star.derived.instants import DATES
from stardt.star.derived.leaks import find_late, find_leaks
from stardt.star.derived.naming import Inputs, summaries_of
from stardt.star.discovery import Discovery
from stardt.star.patterns import matching
from stardt.star.roles import ROOT, Age, Children, Field, Role, Versions
from stardt.star.selection import (
    EXCLUDED,
    KEYS,
    NOT_LISTED,
    SUMMARY,
    Candidate,
    Lists,
    Selection,
    roles_left_out,
    select_features,
    unlike_categories,
)
from stardt.values import ColumnType, Kind

MOST_SUMMARIES = 800  # of one child; a row of PostgreSQL's holds about 1,000 numbers
_LATE = "a date as a number or text, which may be after --as-of"
_IS_CURRENT = re.compile(r"(?i)_?(is_?)?(current|latest)(_?(flag|ind|record|row|version))?")


class Chooser:
    """The lists may name summaries as well as columns. So all that `--exclude` leaves is offered,
    and what `--features` does not list is taken back unless it is named."""

    def __init__(
        self, engine: Engine, family: Family, found: Discovery, star: Definition, lists: Lists
    ) -> None:
        self._engine, self._family, self._found, self._star = engine, family, found, star
        self._roles, self._tables = list(found.roles), dict(found.tables)
        self._kept_names = _summaries_in([*(lists.features or ()), *lists.include])
        self._excluded_names = _summaries_in(lists.exclude)
        features = None if lists.features is None else _columns_in(lists.features)
        self._lists = Lists(
            features, _columns_in(lists.include), _columns_in(lists.exclude), lists.categorical
        )
        self._offering = replace(self._lists, features=None) if self._kept_names else self._lists
        self._unlisted: set[Place] = set()
        leaks, coming = (
            find_leaks(engine, family, star),
            find_late(engine, family, star, self._lists),
        )
        late, self._late_columns = coming.roles, coming.columns
        self._leaks = replace(leaks, roles=leaks.roles | late)
        for role in sorted(late.keys() - roles_left_out(family.found, star, self._lists)):
            if (its := family.found.roles[role]).parent not in late:
                log.remark(f"{its.name} is left out: {late[role]}. --include {its.name} uses it.")
        listed, own = self._select(self._lists), found.tables
        for (role, name), why in listed.left_out.items():
            if why == _LATE and name not in family.found.key_columns[role]:
                name = family.found.roles.feature_name(role, name)
                log.remark(f"{name} is left out: it is {why}. --include {name} uses it.")
        self._selection = Selection(
            [c for c in listed.candidates if c.role in own],
            {place: why for place, why in listed.left_out.items() if place[0] in own},
            {role: why for role, why in listed.roles_left_out.items() if role in own},
        )

    def choose(self, windows: Sequence[int]) -> tuple[Definition, Discovery, Selection]:
        self._take_dates()
        for child in self._family.times:
            self._summarise(child, windows)
        self._choose_by_name()
        roles = self._definition().roles
        roles = roles.keeping({(c.role, c.column) for c in self._selection.candidates})
        if roles.moment:  # a root row's own key has one moment
            keyed = (
                r for r in roles.children(ROOT) if set(roles[r].foreign_key) == {*self._star.key}
            )
            roles = replace(roles, moment=replace(roles.moment, few=tuple(keyed)))
        for own in roles:
            if isinstance(own.derived, Children) and len(own.derived.summaries) > MOST_SUMMARIES:
                raise InputError(
                    f"{own.name} would have {len(own.derived.summaries):,} summaries, and the "
                    f"limit is {MOST_SUMMARIES}; give fewer --windows, or --exclude some columns"
                )
        found = replace(self._found, roles=roles, tables=self._tables)
        return replace(self._star, roles=roles), found, self._selection

    def _definition(self) -> Definition:
        return replace(self._star, roles=replace(self._star.roles, all=tuple(self._roles)))

    def _select(self, lists: Lists) -> Selection:
        found, leaks = self._family.found, self._leaks
        selection = select_features(found, self._star, lists, leaks.columns, leaks.roles)
        # When a version ends, and whether it still stands, are not known while it is in force.
        for c in list(selection.candidates):
            if isinstance(versions := found.roles[c.role].derived, Versions) and (
                c.column == versions.end[0] or (_IS_CURRENT.fullmatch(c.column) and not c.named)
            ):
                selection.candidates.remove(c)
                selection.left_out[c.role, c.column] = "tells of later versions"
            elif (c.role, c.column) in self._late_columns and c.type.kind not in DATES:
                selection.candidates.remove(c)
                selection.left_out[c.role, c.column] = _LATE
        return selection

    def _add(self, role: Role) -> int:
        self._tables[len(self._roles)] = Table(role.table, {})
        self._roles.append(role)
        return len(self._roles) - 1

    def _offer(self, role: int, name: str, kind: ColumnType, listed: bool) -> None:
        self._tables[role].columns[name] = Column(name, kind.kind, kind)
        self._selection.candidates.append(Candidate(role, name, kind, False, False))
        if not listed:
            self._unlisted.add((role, name))

    def _take_dates(self) -> None:
        """Dates become ages. One stays as it is only if --include names it."""
        if (moment := self._star.roles.moment) is None:
            return
        selection, at = self._selection, moment.expression.bare_column
        raw = [c for c in self._select(Lists((), self._lists.include)).candidates if c.named]
        listed = {(c.role, c.column): c for c in selection.candidates}
        for c in self._select(self._offering).candidates:
            if c.role not in self._found.tables or c.type.kind not in DATES or c.categorical:
                continue
            place = (c.role, c.column)
            is_moment = at and place == (at.role, at.column)
            if (own := listed.get(place)) and not (own.named if is_moment else own in raw):
                selection.candidates.remove(own)
                selection.left_out[place] = "the moment" if is_moment else "used as an age"
            if not is_moment:
                name, table = self._star.roles.feature_name(*place), self._roles[c.role].table
                age = Age(f"days_since({name})", Field(*place, c.type))
                role = self._add(Role(name, table, c.role, ((c.column, c.column),), derived=age))
                self._offer(role, age.name, ColumnType(Kind.FLOAT64), place in listed)

    def _summarise(self, child: int, windows: Sequence[int]) -> None:
        own, children, places = self._family.derived_role(child)
        role, usable = self._add(replace(own, derived=children)), self._select(self._offering)
        if reason := usable.roles_left_out.get(child):
            self._selection.roles_left_out[role] = reason
            log.remark(f"{own.name} is not summarised: {reason}.")
            return
        inputs = self._inputs(self._offering, child, places)
        if self._star.roles.moment and any(field.type.kind in DATES for field in inputs.ordered):
            children = replace(children, timed=True)
        self._roles[role] = replace(own, derived=children)

        star, engine = self._definition(), self._engine
        whole = reading(star.roles, role, [*inputs.ordered, *inputs.keys, *inputs.categorical])
        check_types(engine, whole, role)
        check_derived(engine, whole, role)
        log.progress(f"Looking for frequent categories in {own.name}")
        parent = self._tables[star.roles.parent(role)]
        found = find_categories(engine, star, role, parent, list(inputs.categorical))
        read = {(field.role, field.column) for field in [*inputs.keys, *children.times]}
        left_out = {
            (places[member], column): why
            for (member, column), why in usable.left_out.items()
            if self._family.owners.get(member) == child and (places[member], column) not in read
        }
        frequent = {}
        for field, its in found.items():
            why = unlike_categories(its.distinct, its.rows, its.characters)
            if why and not inputs.categorical[field]:
                left_out[field.role, field.column] = why
            else:
                frequent[field] = its.frequent

        offered, listed = (
            tuple(summaries_of(own.name, children, some, frequent, windows))
            for some in (inputs, self._inputs(self._lists, child, places))
        )
        self._roles[role] = replace(own, derived=replace(children, summaries=offered))
        for summary in offered:
            self._offer(role, summary.name, type_of(summary), summary in listed)
        for place, why in left_out.items():
            name = children.roles.feature_name(*place)
            self._tables[role].columns[name] = Column(name, "", None)
            self._selection.left_out[role, name] = why

    def _inputs(self, lists: Lists, child: int, places: dict[int, int]) -> Inputs:
        found, members = self._family.found, self._family.members(child)
        selection, time = self._select(lists), self._family.times[child]
        # What the target reads in a subquery still has rows to count, up to the moment.
        unlisted = select_features(found, self._star, lists, set(), self._leaks.roles).left_out
        dropped = (EXCLUDED, NOT_LISTED)
        listed = [c for c in found.tables[child].columns if unlisted.get((child, c)) not in dropped]
        dated = time and (time.role, time.column)
        spanned = bool(
            dated and unlisted.get(dated) not in dropped and dated not in self._leaks.named
        )
        inputs = Inputs(bool(listed), spanned, [], [], {})
        for c in selection.candidates:
            if c.role in members and (c.role, c.column) != dated:
                field = Field(places[c.role], c.column, c.type)
                if c.categorical and c.type.kind not in DATES:
                    inputs.categorical[field] = c.named
                else:
                    inputs.ordered.append(field)
        for (role, name), why in selection.left_out.items():
            if role in members and why in KEYS and name not in found.roles[role].own_key:
                table = found.tables[role]
                kind = table.columns[name].type
                refers = name in found.key_columns[role] or name not in table.primary_key
                is_date = (role, name) in self._late_columns or (kind and kind.kind in DATES)
                if refers and kind and not is_date and not table.is_unique([name]):
                    inputs.keys.append(Field(places[role], name, kind))
        return inputs

    def _choose_by_name(self) -> None:
        selection = self._selection
        offered = [(c.role, c.column) for c in selection.candidates if self._roles[c.role].computed]
        known = [name for _, name in offered]
        kept, excluded = _named(self._kept_names, known), _named(self._excluded_names, known)
        for place in offered:
            if place[1] in excluded:
                selection.left_out[place] = EXCLUDED
            elif place in self._unlisted and place[1] not in kept:
                selection.left_out[place] = NOT_LISTED
        selection.candidates = [
            c for c in selection.candidates if (c.role, c.column) not in selection.left_out
        ]


def _unquoted(text: str) -> str:
    return names.unquoted(text) if text.startswith('"') else text


def _summaries_in(texts: Iterable[str]) -> list[str]:
    return [name for name in map(_unquoted, texts) if SUMMARY.match(name)]


def _columns_in(texts: Iterable[str]) -> list[str]:
    return [text for text in texts if not SUMMARY.match(_unquoted(text))]


def _named(patterns: Iterable[str], known: Sequence[str]) -> set[str]:
    found = set()
    for pattern in patterns:
        if not (matched := matching(pattern, known)):
            raise names.unknown(pattern, known, "summary", "the star")
        found.update(matched)
    return found
