"""The child tables that `inspect` offers."""

import shlex
from collections.abc import Collection, Iterator

from msgspec import Struct
from msgspec.structs import replace

from stardt import log, names
from stardt.engines.catalog import Catalog, Table, TableName
from stardt.errors import StardtError
from stardt.star import naming
from stardt.star.derived.instants import DATES
from stardt.star.links import join_text
from stardt.star.roles import ROOT, Roles
from stardt.star.suggestions import MOST_TABLES


class Offer(Struct, frozen=True):
    table: str  # as --children takes it
    references: list[str]
    times: list[str]  # the columns that might date its rows
    join: str | None = None  # as --join takes it, where only names suggest the link

    @staticmethod
    def of(table: Table, typed: str, references: list[str]) -> Offer:
        times = [c.name for c in table.columns.values() if c.type and c.type.kind in DATES]
        return Offer(typed, references, list(map(names.quoted_if_needed, times)))

    @property
    def choices(self) -> str:
        return " or ".join(f"{self.table}={time}" for time in [*self.times, "none"])

    def __str__(self) -> str:
        link = f"references {', '.join(self.references)}"
        if self.join:
            link = f"by its names, with --join {shlex.quote(self.join)}"
        return f"--children {self.choices} ({link})"


def offers(catalog: Catalog, roles: Roles, kept: set[int], dialect: str) -> list[Offer]:
    """Tables outside the star that reference one of the `kept` roles' tables, or seem to."""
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
    near = catalog.first_columns(roles[ROOT].table.schema)
    if len(near) <= MOST_TABLES:
        plain = catalog.describe({roles[role].table for role in kept if not roles[role].computed})
        targets = [plain[name] for name in dict.fromkeys(r.table for r in roles) if name in plain]
        found += _by_names(catalog, sorted(near.keys() - inside - tables.keys()), targets, dialect)
    return found


def _by_names(
    catalog: Catalog, others: Collection[TableName], targets: Collection[Table], dialect: str
) -> Iterator[Offer]:
    """Each with its link to the first of the `targets` that one of its columns is named for."""
    keys = [(t, c) for t in targets for c in naming.may_be_keys(t) if naming.is_own_key(t, c)]
    for name in others if keys else ():
        try:
            table = catalog.describe([name])[name]
        except StardtError as error:
            log.remark(f"Not offered as a child: {name.name}, since {error}")
            continue
        links = (
            (target, column, key)
            for target, key in keys
            for column in naming.may_be_keys(table)
            if naming.likeness(name, column, target.name, key)
            if not naming.is_own_key(table, column) and not {*target.columns} <= {*table.columns}
        )
        link = next(links, None)
        if link and not (naming.holds_scores(table) or catalog.is_ours(name)):
            target, column, key = link
            offer = Offer.of(table, names.quoted_if_needed(name.name), [target.name.name])
            join = join_text(name, target.name, [(column, key)], name.schema, dialect)
            yield replace(offer, join=join)
