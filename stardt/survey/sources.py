"""The rows of one role, for a look at its columns: all of them, a sample, or those in training."""

from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from stardt import sql
from stardt.engines.base import Engine
from stardt.sql import Expr, Operand
from stardt.star.definition import Definition
from stardt.star.roles import ROOT

_COUNTS = "stardt_counts"


class RoleRows(Struct, frozen=True):
    engine: Engine
    definition: Definition
    role: int
    reached: bool = False  # only the rows that training rows lead to, each as often as they do
    share: float = 1.0  # of the training rows if `reached`, and else of the role's own

    @property
    def multiplicity(self) -> Operand:
        """How many rows of the training table each row stands for."""
        if self.role == ROOT:
            return self.definition.multiplicity or 1
        return sql.column("rows", _COUNTS) if self.reached else 1

    def select(
        self,
        columns: Mapping[str, Operand],
        joins: Iterable[exp.Join] = (),
        where: Iterable[Expr | None] = (),
        group: Iterable[Operand] = (),
    ) -> exp.Select:
        roles, dialect = self.definition.roles, self.engine.dialect
        table: Expr = roles.table(self.role)
        sampled = None
        if self.share < 1 and (self.role == ROOT or not self.reached):
            table, sampled = self.engine.sample(
                roles[self.role].table, roles.aliases[self.role], self.share
            )
        if self.role == ROOT:
            where = [sampled, self.definition.trains(dialect), *where]
            return self.definition.rows(
                dialect, columns, root=table, joins=joins, where=where, group=group
            )
        if self.reached:
            joins = [self._join_to_counts(), *joins]
        where = sql.all_of([sampled, *roles.tests(self.role), *where])
        return sql.select(columns, table, joins=joins, where=where, group=list(group))

    def _join_to_counts(self) -> exp.Join:
        roles = self.definition.roles
        parent = replace(self, role=roles.parent(self.role))
        key = {f"key_{i}": column for i, column in enumerate(roles.foreign_key(self.role))}
        counts = parent.select(
            {**key, "rows": sql.total(parent.multiplicity)},
            where=roles.parent_tests(self.role),
            group=key.values(),
        )
        on = map(
            sql.equal, sql.columns(key, _COUNTS).values(), roles.own_key(self.role), strict=True
        )
        return sql.join(sql.subquery(counts, _COUNTS), sql.all_of(on))
