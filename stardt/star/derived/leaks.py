"""How a child table could bring the target back as a feature, or a link the future."""

import re

from msgspec import Struct, field
from sqlglot import exp

from stardt.engines.base import Engine
from stardt.engines.catalog import Column
from stardt.star.definition import Definition
from stardt.star.derived.family import Family
from stardt.star.derived.instants import DATES
from stardt.star.expressions import Binder, parse
from stardt.star.naming import words
from stardt.star.roles import ROOT
from stardt.star.selection import KEY_IN_TARGET, Lists, Place, patterns_of, roles_left_out
from stardt.values import Kind

_DATE_KEY = re.compile(r"\b(date|day|time|month|dt)( (key|sk|id|fk))?$|datekey$")


class Leaks(Struct, frozen=True):
    columns: set[Place] = field(default_factory=set)  # that the target reads, in every role
    named: set[Place] = field(default_factory=set)  # those that it reads outside any subquery
    roles: dict[int, str] = field(default_factory=dict)  # why each is left out; "" if it is safe


def find_leaks(engine: Engine, family: Family, star: Definition) -> Leaks:
    if star.target is None:
        return Leaks()
    target, roles, tables = star.target.expression, family.found.roles, family.found.tables
    columns = Binder(roles, tables, engine).columns_used(target)
    outer = {(roles[reference.role].table, reference.column) for reference in target.references}
    named = {(role, name) for role, name in columns if (roles[role].table, name) in outer}
    read: set[str] = set()
    if not (label := target.bare_column):
        read = {t.name.casefold() for t in parse(target.text, target.dialect).find_all(exp.Table)}
    elif label.role != ROOT:
        for link in (link for link in family.links if link.target == roles[label.role].table):
            for role in (role for role in family.owners if roles[role].table == link.source):
                columns |= {(role, tables[role].column(name).name) for name, _ in link.keys}

    hidden, reasons = roles_left_out(family.found, star, Lists()), {}
    for role, child in family.owners.items():
        own = roles[role]
        if role != child:
            if all((own.parent, name) in columns for name in own.foreign_key):
                reasons[role] = KEY_IN_TARGET
        elif own.table.name.casefold() in read and not columns & _dating(family, child):
            reasons[role] = "the target reads it with no regard to time"
        elif own.parent not in family.owners:
            # A target such as "no order follows" names a key only to look up other rows.
            way = (r for r in family.way(roles.parent(role)) if r in hidden)
            looks_up = read and not read & {roles[r].table.name.casefold() for r in way}
            if looks_up or (own.parent == ROOT and set(own.foreign_key) == set(star.key)):
                reasons[role] = ""
    return Leaks(columns, named, reasons)


def _dating(family: Family, child: int) -> set[Place]:
    """The columns by which a target could keep to what a child does after the moment."""
    below = (other for other in family.times if child in family.way(other))
    return {(time.role, time.column) for other in below for time in family.times_of(other)}


def _is_date(key: Column) -> bool:
    """Warehouses often write a date as a number, in a column such as ship_date_key."""
    kind = key.type and key.type.kind
    return kind in DATES or (kind is Kind.INTEGER and bool(_DATE_KEY.search(words(key.name))))


def late_roles(family: Family, lists: Lists) -> dict[int, str]:
    """Those behind a key that is a date: a calendar would tell of a return that is yet to come."""
    found = family.found
    if (moment := found.roles.moment) is None:
        return {}
    times = [time for time in (moment.expression.bare_column, *family.times.values()) if time]
    past = {(time.role, time.column) for time in times}
    safe = {*family.times}.union(*map(patterns_of(found).roles, lists.include))
    safe |= {role for time in times for role in family.way(time.role)}
    late = {
        role: f"its key {column.name} may be after --as-of"
        for role, own in enumerate(found.roles)
        for column in (found.tables[own.parent or ROOT].columns[name] for name in own.foreign_key)
        if _is_date(column)
        if role not in safe and (own.parent, column.name) not in past
    }
    return {role: late[on] for role in found.tables for on in family.way(role) if on in late}
