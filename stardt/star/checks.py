"""Checks on the keys of a star: that they are unique, and how many find no row."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

from msgspec import Struct
from sqlglot import exp

from stardt import sql
from stardt.engines.base import Engine
from stardt.engines.catalog import Catalog, Column, Table
from stardt.engines.dialect import Dialect
from stardt.errors import InputError
from stardt.log import counted
from stardt.sql import Expr
from stardt.star.inferred import check_clear, may_stand_for
from stardt.star.roles import ROOT, Field, Roles
from stardt.values import Kind
lazy from stardt.star.derived.checks import check_derived


class Gaps(Struct, frozen=True):
    """Of the root's rows that get as far as a link, those that it takes no further."""

    null_keys: int = 0
    orphans: int = 0

    def __str__(self) -> str:
        causes = {"an orphan key": self.orphans, "a NULL key": self.null_keys}
        return " and ".join(f"{counted(n, 'row')} with {key}" for key, n in causes.items() if n)


def check_links(
    engine: Engine, roles: Roles, tables: Mapping[int, Table], dimensions: Iterable[int]
) -> None:
    """Refuse a referenced key that is not unique, as it would multiply the root's rows."""
    dimensions = list(dimensions)
    for role in dimensions:
        for name in roles[role].foreign_key:
            engine.expect_key(tables[roles.parent(role)].columns[name].declared)
        if not roles[role].computed:
            check_clear(
                engine.catalog, roles, ((roles.parent(role), c) for c in roles[role].foreign_key)
            )
            check_key_types(roles, tables, role)
        if roles[role].needs_query:
            check_derived(engine, roles, role)
    unproven = {}
    for role in (role for role in dimensions if not roles[role].derived):
        own, converted = roles[role], _converts_key(engine.catalog, roles, tables, role)
        if converted:
            _check_comparable(engine, roles, role)
        if converted or not tables[role].is_unique(own.own_key):
            check = role if converted else (own.table, tuple(own.own_key), own.tests)
            unproven[check] = role, _repeated_key(roles, role, converted)
    results = engine.rows_of_each([query for _, query in unproven.values()])
    for (role, _), found in zip(unproven.values(), results, strict=True):
        if found:
            raise InputError(
                f"{roles[role].table} has {describe_key(roles[role].own_key, found[0])}, "
                f"so the link {roles.describe_link(role)} would multiply rows; if they are "
                f"versions of one row, give --valid {roles[role].table.name}=FROM,TO and --as-of"
            )


def _linked(roles: Roles, tables: Mapping[int, Table], role: int) -> list[tuple[Column, Column]]:
    theirs, own = tables[roles.parent(role)].columns, tables[role].columns
    return [(theirs[a], own[b]) for a, b in roles[role].keys]


def _converts_key(catalog: Catalog, roles: Roles, tables: Mapping[int, Table], role: int) -> bool:
    """Under the other side's type or collation, keys such as 'a' and 'A' may be equal."""
    for a, b in _linked(roles, tables, role):
        kinds = {column.type and column.type.kind for column in (a, b)}
        if Kind.TEXT in kinds and not catalog.declares_collations:
            return True
        if a.declared != b.declared and kinds != {Kind.INTEGER}:
            return True
    return False


def _check_comparable(engine: Engine, roles: Roles, role: int) -> None:
    link = sql.join(roles.table(role), roles.link(role))
    try:
        engine.type_of(sql.select([1], roles.table(roles.parent(role)), joins=[link], limit=0))
    except InputError as error:
        raise InputError(f"the link {roles.describe_link(role)}: {error}") from error


def _repeated_key(roles: Roles, role: int, converted: bool) -> Expr:
    key, table = roles.own_key(role), roles.table(role)
    present = sql.all_of([*map(sql.not_null, key), *roles.tests(role)])
    if not converted:
        return first_repeated(table, key, present)
    named = {f"key_{i}": column for i, column in enumerate(key)}
    compared = as_linked(roles, role, sql.select(named, table, where=present))
    return first_repeated(compared, list(sql.columns(named).values()), None)


def as_linked(roles: Roles, role: int, rows: exp.Select) -> Expr:
    """Rows that start with a role's key, under the type and collation that its link uses.

    A union with none of the other side's keys has those.
    """
    theirs = zip_longest(rows.named_selects, roles.foreign_key(role))
    named = {name: exp.Null() if column is None else column for name, column in theirs}
    none = sql.select(named, roles.table(roles.parent(role)), where=sql.any_of([]))
    return sql.union_all([none, rows])


def check_key_types(roles: Roles, tables: Mapping[int, Table], role: int) -> None:
    """An engine that casts text to compare it would match both '1' and '01' to the number 1."""
    for a, b in _linked(roles, tables, role):
        if a.type and b.type and (a.type.kind is Kind.TEXT) != (b.type.kind is Kind.TEXT):
            raise InputError(
                f"the link {roles.describe_link(role)} compares {a.declared} with {b.declared}; "
                "cast one of them in a view"
            )


def check_root_key(engine: Engine, roles: Roles, root: Table, key: Sequence[str]) -> None:
    if key and not root.is_unique(key):
        columns = [roles.column(ROOT, name) for name in key]
        if found := engine.rows(first_repeated(roles.table(ROOT), columns, None)):
            raise InputError(
                f"--key does not identify a row: {root.name} has {describe_key(key, found[0])}"
            )


def first_repeated(table: Expr, key: list[Expr], where: Expr | None, most: int = 1) -> Expr:
    """A key that more than so many rows have, after their count."""
    shown = [sql.count(), *(sql.cast(column, "text") for column in key)]
    return sql.select(
        shown, table, where=where, group=key, having=sql.greater(sql.count(), most), limit=1
    )


def describe_key(key: Sequence[str], row: Sequence[object]) -> str:
    pairs = zip(key, row[1:], strict=True)
    return f"{row[0]:,} rows with " + " and ".join(
        f"{name} = {'NULL' if value is None else repr(value)}" for name, value in pairs
    )


def check_columns(
    roles: Roles, tables: Mapping[int, Table], places: Iterable[tuple[int, str]]
) -> None:
    """That the columns which a model needs are here."""
    for role, name in places:
        if role not in tables:
            raise InputError(f"the model needs the table {roles[role].table}, which is not here")
        if name not in tables[role].columns:
            raise InputError(f"the model needs the column {name}, which {tables[role].name} lacks")


def check_type(catalog: Catalog, roles: Roles, tables: Mapping[int, Table], trained: Field) -> None:
    column = tables[trained.role].columns[trained.column]
    check_clear(catalog, roles, [(trained.role, trained.column)])
    if column.type is None or not may_stand_for(column.type, trained.type):
        raise InputError(
            f"{roles[trained.role].table}.{trained.column} is of type {column.declared}, "
            f"and was {trained.type.kind} in training"
        )


def has_key(roles: Roles, role: int) -> Expr:
    """Whether a row of the role's parent has a key to it."""
    return sql.all_of([*map(sql.not_null, roles.foreign_key(role)), *roles.parent_tests(role)])


def lacks_key(roles: Roles, role: int) -> Expr:
    parent = roles.parent(role)
    arrived = None if parent == ROOT else sql.not_null(roles.own_key(parent)[0])
    return sql.all_of([arrived, sql.negate(sql.coalesce(has_key(roles, role), sql.any_of([])))])


def is_orphan(roles: Roles, role: int) -> Expr:
    return sql.all_of([has_key(roles, role), sql.is_null(roles.own_key(role)[0])])


def is_unmatched(roles: Roles, role: int, dialect: Dialect) -> Expr:
    """An orphan at scoring. A row with no moment has no version, however complete the table is."""
    at = roles.moment.expression if roles.moment and roles[role].timed else None
    dated = sql.not_null(at.sql(roles, dialect)) if at else None
    return sql.all_of([is_orphan(roles, role), dated])


def orphan_count(roles: Roles, role: int) -> Expr:
    return sql.count(is_orphan(roles, role))
