"""Checks that no derived role would count a row twice, or take quadratic time."""

from collections.abc import Iterator

from msgspec.structs import replace

from stardt import sql
from stardt.engines.base import Engine
from stardt.engines.catalog import Table
from stardt.engines.dialect import Dialect
from stardt.errors import InputError
from stardt.sql import Expr
from stardt.star.checks import (
    as_linked,
    check_columns,
    check_key_types,
    check_links,
    check_type,
    describe_key,
    first_repeated,
)
from stardt.star.derived.aggregating import AT
from stardt.star.derived.joining import Joiner
from stardt.star.inferred import check_clear
from stardt.star.roles import ROOT, Age, Children, Field, Role, Roles, Versions, joined_for
from stardt.values import Kind

MOST_LINKED = 1000  # rows that one row of a child's dimension may multiply the child's rows by


def check_derived(engine: Engine, roles: Roles, role: int) -> None:
    if isinstance(roles[role].derived, Versions):
        _check_versions(engine, roles, role)
    elif isinstance(children := roles[role].derived, Children):
        _check_children(engine, children)


def check_types(engine: Engine, roles: Roles, role: int) -> None:
    """Those of a child's keys and columns. It reads no rows."""
    children = roles[role].derived
    assert isinstance(children, Children)
    top = replace(roles[role], table=children.roles[ROOT].table, parent=ROOT, derived=None)
    for some, steps in (
        (Roles((roles[roles.parent(role)], top)), [1]),
        (children.roles, joined_for(children)),
    ):
        tables = _described(engine, some, [ROOT, *steps])
        for step in steps:
            check_key_types(some, tables, step)
    check_clear(engine.catalog, children.roles, ((f.role, f.column) for f in _fields(children)))


def _fields(children: Children) -> list[Field]:
    return [*children.times, *(summary.of for summary in children.summaries if summary.of)]


def check_present(engine: Engine, roles: Roles, role: int) -> None:
    """Before scoring: that all which a derived role reads is here, and of its type in training."""
    derived, needs = roles[role].derived, []
    fields: list[Field] = [derived.of] if isinstance(derived, Age) else []
    steps, shares = [role], []
    if isinstance(derived, Children):
        needs = [(ROOT, name) for name in roles[role].own_key]
        roles, steps = derived.roles, joined_for(derived)
        fields = _fields(derived)
        shares = [(s.of, s.category) for s in derived.summaries if s.of and s.category is not None]
        needs += [need for step in steps for need in roles.link_columns(step)]
    for step in steps:
        if isinstance(versions := roles[step].derived, Versions):
            fields += [Field(step, *end) for end in (versions.start, versions.end)]
    needs += [(field.role, field.column) for field in fields]
    for field in fields:
        engine.catalog.expect(roles[field.role].table, {field.column: field.type.kind})
    for field in {field for field, _ in shares if field.type.kind is Kind.TEXT}:
        codes = [code for other, code in shares if other == field]
        engine.catalog.expect_codes(roles[field.role].table, field.column, codes)
    here = sorted({step for step, _ in needs if engine.catalog.has(roles[step].table)})
    tables = _described(engine, roles, here)
    check_columns(roles, tables, needs)
    for field in fields:
        check_type(engine.catalog, roles, tables, field)


def _described(engine: Engine, roles: Roles, some: list[int]) -> dict[int, Table]:
    described = engine.catalog.describe(roles.sources(some))
    return {role: described[roles[role].table] for role in some}


def _check_children(engine: Engine, children: Children) -> None:
    for link in links_of(children):
        check_links(engine, link, _described(engine, link, [ROOT, 1]), [1])
    roles, path = children.roles, children.path
    for role in joined_for(children):
        if roles[role].derived or (role in path and roles.parent(role) not in (ROOT, *path)):
            _check_few(engine, roles, role)


def links_of(children: Children) -> Iterator[Roles]:
    """Each join within a child, as a star of two tables whose second must have a unique key."""
    for role in joined_for(children):
        own, parent = children.roles[role], children.roles[children.roles.parent(role)]
        if role in children.path:
            keys, tests = tuple((b, a) for a, b in own.keys), (*own.parent_tests, *parent.tests)
            own, parent = replace(parent, keys=keys, tests=tests, parent_tests=()), own
        yield Roles((Role(parent.name, parent.table), replace(own, parent=ROOT)))


def _check_few(engine: Engine, roles: Roles, role: int) -> None:
    key = roles.own_key(role)
    present = sql.all_of([*map(sql.not_null, key), *roles.tests(role)])
    if found := engine.rows(first_repeated(roles.table(role), key, present, MOST_LINKED)):
        raise InputError(
            f"{roles[role].table} has {describe_key(roles[role].own_key, found[0])}, and each row "
            f"of {roles[ROOT].name} would be joined to all of them; the limit is {MOST_LINKED:,}, "
            "so summarise it in a view and --join that"
        )


def first_overlap(roles: Roles, role: int, dialect: Dialect) -> Expr:
    """A key that has two versions in force at once, in the form of `first_repeated`."""
    joiner = Joiner(roles, (), dialect)
    keys, start, end = sql.columns(joiner.keys(role)), sql.column(AT), sql.column("end")
    following = sql.window(sql.call("lead", start), list(keys.values()), start)
    versions = as_linked(roles, role, joiner.versions(role))
    paired = sql.select({**keys, "end": end, "next": following}, versions)
    shown = [sql.value(2), *(sql.cast(key, "text") for key in keys.values())]
    overlap = sql.less(sql.column("next"), end)
    return sql.select(shown, paired, where=overlap, limit=1)


def _check_versions(engine: Engine, roles: Roles, role: int) -> None:
    if found := engine.rows(first_overlap(roles, role, engine.dialect)):
        raise InputError(
            f"{roles[role].table} has {describe_key(roles[role].own_key, found[0])} that are in "
            "force at the same time, so --valid cannot choose between them"
        )
