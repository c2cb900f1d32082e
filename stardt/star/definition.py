"""The training table, defined but never built: the root's rows, joined down each link."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sqlglot import exp

from stardt import sql
from stardt.engines.dialect import DOUBLE, Dialect
from stardt.sql import Expr, Operand
from stardt.star.expressions import Expression
from stardt.star.roles import ROOT, Roles
from stardt.values import ColumnType


@dataclass(frozen=True)
class Target:
    expression: Expression
    type: ColumnType


@dataclass(frozen=True)
class Definition:
    roles: Roles
    key: tuple[str, ...] = ()
    target: Target | None = None
    where: tuple[Expression, ...] = ()
    weight: Expression | None = None

    @property
    def expressions(self) -> list[Expression]:
        optional = [self.target.expression if self.target else None, self.weight]
        return [*self.where, *filter(None, optional)]

    @property
    def expression_roles(self) -> set[int]:
        return {role for expression in self.expressions for role in expression.roles}

    @property
    def multiplicity(self) -> Expr | None:
        """How many rows each row of the root stands for, if not just itself."""
        return None

    def count(self, where: Expr | None = None) -> Expr:
        if self.multiplicity is None:
            return sql.count(where)
        return sql.total(sql.case([(sql.all_of([where]), self.multiplicity)], 0))

    def label(self, dialect: Dialect) -> Expr:
        """Each row's class. With no target, as when a star is inspected, all are of one class."""
        if self.target is None:
            return sql.cast(sql.string(""), "text")
        return dialect.comparable(self.target.expression.sql(self.roles, dialect), self.target.type)

    def row_weight(self, dialect: Dialect) -> Expr | None:
        return sql.cast(self.weight.sql(self.roles, dialect), DOUBLE) if self.weight else None

    def trains(self, dialect: Dialect) -> Expr:
        """Whether a row counts: it has a label, and a weight that is not zero."""
        weight = self.row_weight(dialect)
        return sql.all_of([sql.not_null(self.label(dialect)), weight and sql.greater(weight, 0)])

    def rows(
        self,
        dialect: Dialect,
        columns: Mapping[str, Operand] | Iterable[Operand],
        *,
        roles: Iterable[int] = (),
        where: Iterable[Expr | None] = (),
        root: Expr | None = None,
        joins: Iterable[exp.Join] = (),
        group: Iterable[Operand] = (),
    ) -> exp.Select:
        """Select from the rows that pass the filters, joining only the roles that are needed."""
        filters = [expression.sql(self.roles, dialect) for expression in self.where]
        return sql.select(
            columns,
            root or self.roles.table(ROOT),
            joins=[*self.roles.joins({*roles, *self.expression_roles}), *joins],
            where=sql.all_of([*filters, *where]),
            group=list(group),
        )
