"""Columns of files, whose types come from their values and so may change from file to file."""

from collections.abc import Iterable

from stardt import names
from stardt.engines.catalog import Catalog, TableName
from stardt.errors import InputError
from stardt.star import Place
from stardt.star.roles import ROOT, Children, Roles
from stardt.values import FLOATS, NUMBERS, ColumnType, Kind

_FAMILIES = (NUMBERS, (Kind.TIMESTAMP, Kind.TIMESTAMP_NS))


def check_clear(catalog: Catalog, roles: Roles, places: Iterable[Place]) -> None:
    for role, column in places:
        if doubt := catalog.doubt(roles[role].table, column):
            raise InputError(doubt)


def expect_links(catalog: Catalog, roles: Roles) -> None:
    """Those of the roles, and those within their summaries."""
    for role, own in enumerate(roles):
        table, parent = own.table, roles[roles.parent(role)].table
        if isinstance(own.derived, Children):
            expect_links(catalog, own.derived.roles)
            expect_link(catalog, own.derived.roles[ROOT].table, parent, map(_reversed, own.keys))
        elif not own.computed:
            expect_link(catalog, parent, table, own.keys)


def _reversed(pair: tuple[str, str]) -> tuple[str, str]:
    return pair[1], pair[0]


def expect_link(
    catalog: Catalog, source: TableName, target: TableName, keys: Iterable[tuple[str, str]]
) -> None:
    """A table or a column that is not here is left for whatever needs it to report."""
    for pair in keys if catalog.has(source) and catalog.has(target) else ():
        foreign, own = (
            names.lookup(typed, catalog.describe([table])[table].columns)
            for table, typed in zip((source, target), pair, strict=True)
        )
        if foreign and own:
            catalog.expect_link((source, foreign), (target, own))


def may_stand_for(found: ColumnType, trained: ColumnType) -> bool:
    """Whether a column can be scored. A file's 3 may be an integer, a decimal or a float."""
    related = any({found.kind, trained.kind} <= {*family} for family in _FAMILIES)
    return found.kind is trained.kind or (related and (found.from_file or trained.from_file))


def compared_as(found: ColumnType | None, trained: ColumnType) -> ColumnType:
    """A float column keeps its own type, so that its NaN is missing and its 0.1 is 0.1."""
    differs = found and found.kind is not trained.kind and may_stand_for(found, trained)
    return found if found and differs and found.kind in FLOATS else trained
