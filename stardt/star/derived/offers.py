"""The child tables that `inspect` offers."""

from msgspec import Struct

from stardt import names
from stardt.engines.catalog import Catalog, Table
from stardt.star.derived.instants import DATES
from stardt.star.roles import ROOT, Roles


class Offer(Struct, frozen=True):
    table: str  # as --children takes it
    references: list[str]
    times: list[str]  # the columns that might date its rows

    @staticmethod
    def of(table: Table, typed: str, references: list[str]) -> Offer:
        times = [c.name for c in table.columns.values() if c.type and c.type.kind in DATES]
        return Offer(typed, references, list(map(names.quoted_if_needed, times)))

    @property
    def choices(self) -> str:
        return " or ".join(f"{self.table}={time}" for time in [*self.times, "none"])

    def __str__(self) -> str:
        return f"--children {self.choices} (references {', '.join(self.references)})"


def offers(catalog: Catalog, roles: Roles, kept: set[int]) -> list[Offer]:
    """Tables outside the star that declare a key to one of the `kept` roles' tables."""
    parents, inside = {roles[role].table for role in kept}, {role.table for role in roles}
    keys = [k for k in catalog.foreign_keys() if k.target in parents]
    found = []
    tables = catalog.describe({key.source for key in keys})
    for name, table in sorted(tables.items()):
        is_partition = any(
            name.name.startswith(f"{other.name}_") and its.columns == table.columns
            for other, its in tables.items()
        )
        if not (is_partition or name in inside) and any(c.readable for c in table.columns.values()):
            parts = [name.schema] * (name.schema != roles[ROOT].table.schema) + [name.name]
            references = sorted({key.target.name for key in keys if key.source == name})
            found.append(Offer.of(table, ".".join(map(names.quoted_if_needed, parts)), references))
    return found
