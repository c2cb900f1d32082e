"""The training table, defined but never built: the root's rows, joined down each link."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from msgspec import Struct
from sqlglot import exp

from stardt import sql
from stardt.engines.dialect import DOUBLE, Dialect
from stardt.sql import Expr, Operand
from stardt.star.expressions import Expression
from stardt.star.identity import Identity
from stardt.star.roles import ROOT, Roles
from stardt.values import ColumnType
lazy from stardt.star.derived.joining import Joiner


class Target(Struct, frozen=True):
    expression: Expression
    type: ColumnType
    regression: bool = False


class Holdout(Struct, frozen=True):
    """Held out are the rows that pass `where` or, without it, whose hash is less than `below`."""

    where: Expression | None = None
    by: Identity | None = None  # what is hashed, if not the row's own identity
    seed: int = 0
    below: int = 0


class Definition(Struct, frozen=True):
    roles: Roles
    key: tuple[str, ...] = ()
    target: Target | None = None
    where: tuple[Expression, ...] = ()
    weight: Expression | None = None
    holdout: Holdout | None = None
    identity: Identity | None = None  # of the root's rows, where `row_hash` is needed

    @property
    def expressions(self) -> list[Expression]:
        optional = [self.target.expression if self.target else None, self.weight]
        hashed = [self.identity]
        if self.holdout:
            optional.append(self.holdout.where)
            hashed.append(self.holdout.by)
        parts = (part.expression for identity in hashed if identity for part in identity.parts)
        return [*self.where, *filter(None, optional), *parts]

    @property
    def expression_roles(self) -> set[int]:
        return {role for expression in self.expressions for role in expression.roles}

    @property
    def multiplicity(self) -> Expr | None:
        """How many rows each row of the root stands for, if not just itself."""
        return None

    @property
    def matched(self) -> frozenset[int]:
        """Roles in which every row of the parent is known to find a row."""
        return frozenset()

    def count(self, where: Expr | None = None) -> Expr:
        if self.multiplicity is None:
            return sql.count(where)
        return sql.total(sql.case([(sql.all_of([where]), self.multiplicity)], 0))

    def label(self, dialect: Dialect) -> Expr:
        """Each row's class or number. With no target, as in `inspect`, all are of one class."""
        if self.target is None:
            return sql.cast(sql.string(""), "text")
        return dialect.comparable(self.target.expression.sql(self.roles, dialect), self.target.type)

    @property
    def is_regression(self) -> bool:
        return bool(self.target and self.target.regression)

    def quantity(self, dialect: Dialect) -> Expr:
        return sql.cast(self.label(dialect), DOUBLE)

    def row_class(self, dialect: Dialect) -> Expr:
        """As `label`, but the numbers of a regression are all of one class."""
        label = self.label(dialect)
        return sql.case([(sql.not_null(label), 0)]) if self.is_regression else label

    def row_weight(self, dialect: Dialect) -> Expr | None:
        return sql.cast(self.weight.sql(self.roles, dialect), DOUBLE) if self.weight else None

    def trains(self, dialect: Dialect) -> Expr:
        """Whether a row counts: it has a label, and a weight that is not zero."""
        weight = self.row_weight(dialect)
        return sql.all_of([sql.not_null(self.label(dialect)), weight and sql.greater(weight, 0)])

    def row_hash(self, dialect: Dialect, seed: int) -> Expr:
        """A whole number below HASH_RANGE for each root row. Other seeds give unrelated ones."""
        assert self.identity
        return self.identity.hash(self.roles, dialect, seed)

    def lot(self, dialect: Dialect) -> Expr:
        """The hash by which a row is held out: its group's, or else its own."""
        assert self.holdout
        by, seed = self.holdout.by, self.holdout.seed
        return by.hash(self.roles, dialect, seed) if by else self.row_hash(dialect, seed)

    def held(self, dialect: Dialect) -> Expr:
        """Whether a row is held out. Never NULL."""
        if self.holdout is None:
            return sql.any_of([])
        if self.holdout.where:
            return sql.coalesce(self.holdout.where.sql(self.roles, dialect), sql.any_of([]))
        return sql.less(self.lot(dialect), self.holdout.below)

    def filters(self, dialect: Dialect) -> list[Expr]:
        return [expression.sql(self.roles, dialect) for expression in self.where]

    def may_have_trained(self, dialect: Dialect) -> Expr:
        """Asked later, of a row. A filter that drifts may have let any row through."""
        steady = (e.sql(self.roles, dialect) for e in self.where if not e.drifts)
        return sql.all_of([*steady, sql.negate(self.held(dialect))])

    def joins(self, dialect: Dialect, roles: Collection[int]) -> list[exp.Join]:
        if self.roles.plain(roles):
            return self.roles.joins(roles, self.matched)
        return Joiner(self.roles, self.where, dialect).joins(roles, self.matched)

    def rows(
        self,
        dialect: Dialect,
        columns: Mapping[str, Operand] | Iterable[Operand],
        *,
        where: Iterable[Expr | None] = (),
        **clauses: Any,
    ) -> exp.Select:
        """As `all_rows`, less those that are held out."""
        kept = sql.negate(self.held(dialect)) if self.holdout else None
        return self.all_rows(dialect, columns, where=[*where, kept], **clauses)

    def all_rows(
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
        if root is None and self.identity and self.identity.numbered:
            numbered = self.identity.numbered_root(self.roles, dialect, self.expressions)
            root = sql.subquery(numbered, self.roles.aliases[ROOT])
        passes = sql.all_of([*self.filters(dialect), *where])
        if any(role.needs_query for role in self.roles) and passes != exp.true():
            passes = dialect.unestimated(passes)
        return sql.select(
            columns,
            root or self.roles.table(ROOT),
            joins=[*self.joins(dialect, {*roles, *self.expression_roles}), *joins],
            where=passes,
            group=list(group),
        )
