"""Columns of files, whose types come from their values and so may change from file to file."""

from collections.abc import Collection, Iterable, Mapping

from stardt.engines.catalog import Catalog, Table, TableName
from stardt.errors import InputError
from stardt.star.roles import Roles
from stardt.values import FLOATS, NUMBERS, ColumnType, Kind

Place = tuple[int, str]  # a role and a column

_FAMILIES = (NUMBERS, (Kind.TIMESTAMP, Kind.TIMESTAMP_NS))


def check_clear(catalog: Catalog, roles: Roles, places: Iterable[Place]) -> None:
    for role, column in places:
        if doubt := catalog.doubt(roles[role].table, column):
            raise InputError(doubt)


def read_as_text(
    catalog: Catalog, roles: Roles, tables: Mapping[int, Table], categorical: Collection[Place] = ()
) -> bool:
    """Have the catalog read as text each key whose other side is text, as when only that has
    leading zeros, and each unclear column that is `categorical`. Return whether there were any."""
    places = [(role, c) for role, c in categorical if catalog.doubt(roles[role].table, c)]
    for role in tables:
        for foreign, own in roles[role].keys:
            sides = [(roles.parent(role), foreign), (role, own)]
            types = [
                tables[r].columns[c].type
                for r, c in sides
                if r in tables and c in tables[r].columns
            ]
            read = {t.kind is Kind.TEXT for t in types if t and t.from_file}
            places += sides * (len(read) == 2)
    wanted: dict[TableName, dict[str, Kind]] = {}
    for role, column in places:
        wanted.setdefault(roles[role].table, {})[column] = Kind.TEXT
    for table, kinds in wanted.items():
        catalog.expect(table, kinds)
    return bool(wanted)


def may_stand_for(found: ColumnType, trained: ColumnType) -> bool:
    """Whether a column can be scored. A file's 3 may be an integer, a decimal or a float."""
    related = any({found.kind, trained.kind} <= {*family} for family in _FAMILIES)
    return found.kind is trained.kind or (related and (found.from_file or trained.from_file))


def compared_as(found: ColumnType | None, trained: ColumnType) -> ColumnType:
    """A float column keeps its own type, so that its NaN is missing and its 0.1 is 0.1."""
    differs = found and found.kind is not trained.kind and may_stand_for(found, trained)
    return found if found and differs and found.kind in FLOATS else trained
