"""From a star and the options about time to the same star with its derived roles."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from stardt.engines.base import Engine
from stardt.engines.catalog import TableName
from stardt.errors import InputError
from stardt.star.binding import Binder
from stardt.star.definition import Definition
from stardt.star.derived import options
from stardt.star.derived.choosing import Chooser
from stardt.star.derived.family import Family
from stardt.star.derived.versions import with_versions
from stardt.star.discovery import Discovery, check_joins_used
from stardt.star.links import Link
from stardt.star.resolve import StarSpec
from stardt.star.roles import ROOT
from stardt.star.selection import Selection, roles_left_out


def with_time(engine: Engine, spec: StarSpec, found: Discovery) -> Discovery:
    """The star's own roles, with their versions and the moment."""
    if spec.valid and spec.as_of is None:
        raise InputError("--valid joins the version in force at a moment, so it needs --as-of")
    found = with_versions(engine, found, _given(engine, spec, found, "--valid", spec.valid))
    if spec.as_of is None:
        return found
    binder = Binder(found.roles, found.tables, engine)
    moment = options.bind_moment(engine, found.roles, binder, spec.as_of)
    return replace(found, roles=replace(found.roles, moment=moment))


def _given(
    engine: Engine, spec: StarSpec, found: Discovery, option: str, texts: Iterable[str]
) -> dict[TableName, str]:
    return options.tables_given(option, texts, engine.catalog, found.roles[ROOT].table, spec.schema)


def with_derived_roles(
    engine: Engine, spec: StarSpec, found: Discovery, star: Definition, links: Sequence[Link]
) -> tuple[Definition, Discovery, Selection]:
    valid = _given(engine, spec, found, "--valid", spec.valid)
    label = star.target and star.target.expression.bare_column
    holders = {found.roles[role].table for role in (ROOT, label.role if label else ROOT)}
    copied = replace(found, tables=dict(found.tables), unreadable=set(found.unreadable))
    family = Family(engine, links, spec.dead_ends, valid, copied)
    avoided = roles_left_out(found, star, spec.lists)
    family.adopt(_given(engine, spec, found, "--children", spec.children), holders, avoided)
    check_joins_used(family.found, links, spec.dead_ends)
    for table in valid.keys() - {role.table for role in family.found.roles if role.derived}:
        raise InputError(
            f"--valid: {table.name} is not a dimension of the root or of a dated child; "
            "give the link to it with --join"
        )
    dated = [family.found.roles[child].name for child, time in family.times.items() if time]
    if dated and spec.as_of is None:
        raise InputError(
            f"the rows of {dated[0]} are dated, so give --as-of: the moment at which each "
            "prediction would be made"
        )
    if spec.windows and not dated:
        raise InputError("--windows needs a table whose rows are dated: --children TABLE=TIME")
    windows = options.parse_windows(spec.windows)
    return Chooser(engine, family, found, star, spec.lists).choose(windows)
