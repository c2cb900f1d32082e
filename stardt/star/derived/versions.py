"""Reading what --valid names: a dimension's two columns, and how its versions follow each other."""

from collections.abc import Mapping

from msgspec.structs import replace

from stardt import log, names, sql
from stardt.engines.base import Engine
from stardt.engines.catalog import TableName
from stardt.errors import InputError
from stardt.star.derived.instants import DAY, SECOND, period
from stardt.star.derived.options import date_field
from stardt.star.discovery import Discovery
from stardt.star.roles import ROOT, Roles, Versions

_UNITS = {DAY: "day", SECOND: "second"}


def with_versions(engine: Engine, found: Discovery, valid: Mapping[TableName, str]) -> Discovery:
    """Mark the dimensions that --valid names."""
    catalog, roles, tables = engine.catalog, list(found.roles), dict(found.tables)
    for role, own in enumerate(roles):
        if role == ROOT or own.table not in valid:
            continue
        ends = names.split_outside_quotes(valid[own.table], ",")
        if len(ends) != 2:
            raise InputError(
                f"write --valid {own.table.name}=FROM,TO, with the names of two columns"
            )
        start = date_field("--valid", role, tables[role], ends[0])
        last = tables[role].column(names.unquoted(ends[1]))
        if not (last.type and last.type.ordered):  # as in a file where no version has ended yet
            catalog.expect(own.table, {last.name: start.type.kind})
            tables[role] = catalog.describe([own.table])[own.table]
        end = date_field("--valid", role, tables[role], ends[1])
        roles[role] = replace(
            own, derived=Versions((start.column, start.type), (end.column, end.type))
        )
        if role not in found.unreadable:
            settled = _with_last_unit(engine, Roles(tuple(roles)), role)
            roles[role] = replace(own, derived=settled)
    enforced = {role for role in found.enforced if not roles[role].derived}
    marked = replace(found.roles, all=tuple(roles))
    return replace(found, roles=marked, tables=tables, enforced=enforced)


def _with_last_unit(engine: Engine, roles: Roles, role: int) -> Versions:
    """Where most versions end a day or a second before the next starts, TO is the last one in
    force. One that ends any later is then refused as an overlap."""
    versions, own = roles[role].derived, roles[role]
    assert isinstance(versions, Versions)
    start, end = period(roles, role, engine.dialect)
    following = sql.window(sql.call("lead", start), roles.own_key(role), start, end)
    keyed = sql.all_of([*map(sql.not_null, roles.own_key(role)), *roles.tests(role)])
    gaps = sql.select({"gap": sql.subtract(following, end)}, roles.table(role), where=keyed)
    gap = sql.column("gap")
    exactly = (sql.count(sql.equal(gap, engine.dialect.double(unit))) for unit in _UNITS)
    measures = [sql.count(sql.not_null(gap)), *exactly]
    [(pairs, *counts)] = engine.rows(sql.select(measures, gaps))
    for (unit, word), count in zip(_UNITS.items(), counts, strict=True):
        if 2 * count > pairs:
            log.remark(
                f"Versions of {own.table.name} end a {word} before the next starts, so "
                f"{versions.end[0]} is taken as the last {word} in force."
            )
            return replace(versions, overhang=unit)
    return versions
