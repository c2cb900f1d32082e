"""A sample of the root in its place, for a quick look at a long table."""

from msgspec.structs import replace

from stardt import sql
from stardt.engines.base import Engine
from stardt.sql import Expr
from stardt.star.resolve import ResolvedStar
from stardt.star.roles import ROOT, Roles
from stardt.survey.census import Census


def sampled(engine: Engine, star: ResolvedStar, rows: int) -> tuple[ResolvedStar, float]:
    """The star over about so many of the rows that pass its filters, and their share of those."""
    roles, dialect = star.found.roles, engine.dialect
    table, alias = roles[ROOT].table, roles.aliases[ROOT]
    filtered = replace(star.definition, holdout=None)

    def select(columns: dict[str, Expr], share: float) -> Expr:
        source, chosen = engine.sample(table, alias, share)
        return filtered.rows(dialect, columns, root=source, where=[chosen])

    if (share := rows / max(engine.estimate_rows(table), 1)) >= 1:
        return star, 1
    [(passing,)] = engine.rows(select({"rows": sql.count()}, share))
    if (share := share * rows / max(passing, 1)) >= 1 or not passing:
        return star, 1
    names = [column.name for column in star.found.tables[ROOT].columns.values() if column.readable]
    stored = engine.store("sample", select(sql.columns(names, alias), share))
    if stored.rows < rows / 2:  # those that pass lie in few pages, and the draw missed them
        engine.release(stored)
        return star, 1
    roles = roles.with_root(stored.table_name)
    definition, found = replace(star.definition, roles=roles), replace(star.found, roles=roles)
    return replace(star, definition=definition, found=found), share


def scaled_up(census: Census, roles: Roles, share: float) -> Census:
    """From that share of the root. A derived role has rows only for those that ask for them."""
    reached = {role: round(rows / share) for role, rows in census.reached.items()}
    table_rows = {
        role: round(rows / share) if roles[role].needs_query else rows
        for role, rows in census.table_rows.items()
    }
    return replace(census, reached=reached, table_rows=table_rows)
