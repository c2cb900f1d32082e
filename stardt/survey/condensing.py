"""Collapsing a root whose rows mostly repeat into its contingency table, before all else.

Such a root is then read once, where a survey and an encoding would read it several times.
"""

from stardt import log, sql
from stardt.engines.base import Engine
from stardt.sql import Expr
from stardt.star.definition import Definition, Target
from stardt.star.expressions import Expression
from stardt.star.resolve import ResolvedStar
from stardt.star.roles import ROOT

FEWEST_ROWS = 50_000
SAMPLE_ROWS = 10_000
REPEATS = 5  # sampled rows for each distinct one
_LABEL, _ROWS = "stardt_label", "stardt_rows"


class Condensed(Definition, frozen=True):
    @property
    def multiplicity(self) -> Expr:
        return self.roles.column(ROOT, _ROWS)


def condense(engine: Engine, star: ResolvedStar, dimensions: list[int]) -> Condensed | None:
    """The same training table over the collapsed root; None where that would not pay."""
    definition, roles, dialect = star.definition, star.definition.roles, engine.dialect
    if definition.weight or not definition.target or definition.is_regression:
        return None
    if (estimate := engine.estimate_rows(roles[ROOT].table)) < FEWEST_ROWS:
        return None
    links = [roles[role] for role in dimensions if roles.parent(role) == ROOT]
    keys = [
        name
        for link in links
        for name in (*link.foreign_key, *(t.column for t in link.parent_tests))
    ]
    columns = {name: roles.column(ROOT, name) for name in keys}
    for candidate in (c for c in star.selection.candidates if c.role == ROOT):
        column = roles.column(ROOT, candidate.column)
        if not candidate.type.ordered and candidate.column in keys:
            return None  # it would have to compare by its collation and by its bytes at once
        columns[candidate.column] = dialect.comparable(column, candidate.type)
    if columns.keys() & {_LABEL, _ROWS}:
        return None
    columns[_LABEL] = definition.label(dialect)

    def grouped(root: Expr | None = None, where: Expr | None = None) -> Expr:
        group = range(1, len(columns) + 1)
        return definition.rows(
            dialect, {**columns, _ROWS: sql.count()}, root=root, where=[where], group=group
        )

    sampled = grouped(
        *engine.sample(roles[ROOT].table, roles.aliases[ROOT], SAMPLE_ROWS / estimate)
    )
    [(distinct, rows)] = engine.rows(
        sql.select([sql.count(), sql.total(sql.column(_ROWS))], sampled)
    )
    if not distinct or distinct * REPEATS > rows:
        return None
    log.progress("Collapsing equal rows")
    table = engine.store("collapsed", grouped())
    roles = roles.with_root(table.table_name)
    label = Expression.of_column(_LABEL, dialect.name)
    return Condensed(roles, target=Target(label, definition.target.type))
