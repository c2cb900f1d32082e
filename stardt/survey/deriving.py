"""Putting derived roles in working tables, so that training sees only plain dimensions."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from stardt import log, sql
from stardt.engines.base import Engine, WorkTable
from stardt.engines.catalog import Column
from stardt.star.checks import has_key
from stardt.star.derived.aggregating import MOMENT
from stardt.star.derived.joining import LINKED_MOMENT, Joiner, with_moments_counted
from stardt.star.resolve import ResolvedStar
from stardt.star.roles import ROOT, Role, Roles, Stored


def store_derived(
    engine: Engine, star: ResolvedStar, dimensions: Sequence[int], jobs: int | None = None
) -> ResolvedStar:
    """The same training table. A copy of the root holds each derived role's key and the moment,
    and links to that role directly."""
    definition, tables = star.definition, dict(star.found.tables)
    joiner = Joiner(definition.roles, definition.where, engine.dialect)
    joiner = replace(joiner, roles=with_moments_counted(engine, joiner, dimensions))
    logical, roles = joiner.roles, list(joiner.roles)
    columns = sql.columns(_read(star, ROOT), logical.aliases[ROOT])
    holders: set[int] = set()
    for role in (role for role in dimensions if logical[role].needs_query):
        own = logical[role]
        log.progress(f"Deriving {own.name}")
        asked, needed = joiner.asked_by(role)
        holders |= needed
        links = {f"stardt_key_{role}_{i}": name for i, name in enumerate(own.own_key)}
        for link, key in zip(links, joiner.keys(role), strict=True):
            columns[link] = sql.case([(has_key(logical, role), asked[key])])
        if own.timed:
            columns[LINKED_MOMENT], links[LINKED_MOMENT] = asked[MOMENT], LINKED_MOMENT
        query = partial(joiner.query, role, () if own.computed else _read(star, role))
        linked = [logical.column(role, name).name for name in links.values()]
        parent = tables[logical.parent(role)]
        # A key of a type that we do not know may have no hash.
        if joiner.joins_events(role) and all(parent.columns[c].type for c in own.foreign_key):
            sources = logical.sources([role])
            table = engine.store_by_key(f"derived{role}", query, sources, linked, jobs)
        else:
            table = engine.store(f"derived{role}", query(), key=linked)
        kind = Stored() if own.computed else None
        roles[role] = Role(own.name, table.table_name, ROOT, tuple(links.items()), derived=kind)
        for side, added in ((ROOT, links), (role, links.values())):
            typeless = {name: Column(name, "", None) for name in added}
            tables[side] = replace(tables[side], columns=typeless | tables[side].columns)

    root = engine.store("dated", joiner.rows(columns, holders), key=[*columns][-1:])
    roles[ROOT] = replace(roles[ROOT], table=root.table_name)
    if LINKED_MOMENT in columns:
        _remark_on_moments(engine, root)
    stored = Roles(tuple(roles))
    found = replace(star.found, roles=stored, tables=tables)
    return replace(star, definition=replace(definition, roles=stored), found=found)


def _read(star: ResolvedStar, role: int) -> list[str]:
    """The columns that training reads from a role."""
    definition, roles = star.definition, star.definition.roles
    names = [c.column for c in star.selection.candidates if c.role == role]
    names += [r.column for e in definition.expressions for r in e.references if r.role == role]
    for child in (roles[c] for c in roles.children(role) if c not in star.found.unreadable):
        names += [*child.foreign_key, *(test.column for test in child.parent_tests)]
    return list(dict.fromkeys(names))


def _remark_on_moments(engine: Engine, root: WorkTable) -> None:
    lacking = sql.count(sql.is_null(sql.column(LINKED_MOMENT)))
    if rows := engine.rows(sql.select([lacking], root.sql()))[0][0]:
        log.remark(f"--as-of is NULL in {log.counted(rows, 'row')}; all that needs it is missing.")
