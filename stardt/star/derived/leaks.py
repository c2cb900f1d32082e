"""How a child table could bring the target back as a feature, or a link the future."""

from msgspec import Struct, field
from sqlglot import exp

from stardt.engines.base import Engine
from stardt.star import Place
from stardt.star.binding import Binder
from stardt.star.definition import Definition
from stardt.star.derived.calendars import find_disguised, is_date_key
from stardt.star.derived.family import Family
from stardt.star.expressions import parse
from stardt.star.patterns import patterns_of
from stardt.star.roles import ROOT
from stardt.star.selection import KEY_IN_TARGET, Lists, roles_left_out


class Leaks(Struct, frozen=True):
    columns: set[Place] = field(default_factory=set)  # that the target reads, in every role
    named: set[Place] = field(default_factory=set)  # those that it reads outside any subquery
    roles: dict[int, str] = field(default_factory=dict)  # why each is left out; "" if it is safe


class Late(Struct, frozen=True):
    roles: dict[int, str] = field(default_factory=dict)  # behind a key that is a date, and why
    columns: set[Place] = field(default_factory=set)  # such keys, and others that spell a date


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


def find_late(engine: Engine, family: Family, star: Definition, lists: Lists) -> Late:
    """A calendar would tell of a return that is yet to come, and so would its key."""
    found = family.found
    if (moment := found.roles.moment) is None:
        return Late()
    # Of a table that is left out, only a child's key to it could become a feature.
    gone = roles_left_out(found, star, lists)
    read = [
        role
        for role, own in enumerate(found.roles)
        if role not in found.unreadable
        if role not in gone or (own.parent in family.owners and own.parent not in gone)
    ]
    disguised = find_disguised(engine, found, read, family.times)
    times = [time for time in (moment.expression.bare_column, *family.times.values()) if time]
    past = {(time.role, time.column) for time in times}
    patterns = patterns_of(found)
    included = {role for text in lists.include for role in patterns.roles(text)}
    on_the_way = {role for time in times for role in family.way(time.role)}
    late, columns = {}, set(disguised.columns)
    for role, own in enumerate(found.roles):
        parent = found.roles.parent(role)
        keys = [(parent, name) for name in own.foreign_key]
        dates = [
            key
            for key in keys
            if role in disguised.calendars
            or key in disguised.columns
            or is_date_key(found.tables[parent].columns[key[1]])
        ]
        if role in family.times or not dates:
            continue
        if role in included or past >= {*keys}:  # this date has come, however its row spells it
            columns -= {*dates, *((role, name) for name in found.tables[role].columns)}
        elif role in on_the_way or past & {*dates}:  # its row may hold later dates too
            columns -= {*dates}
        else:
            late[role] = f"its key {dates[0][1]} may be after --as-of"
            columns.update(dates)
    roles = {role: late[on] for role in found.tables for on in family.way(role) if on in late}
    return Late(roles, columns - patterns.named(lists.include))
