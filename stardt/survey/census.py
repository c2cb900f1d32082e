"""Counting the training rows: by class, and by how far down each link they get."""

import math
from collections.abc import Sequence

from msgspec import Struct
from sqlglot import exp

from stardt import sql
from stardt.engines.base import Engine, Row
from stardt.engines.dialect import Dialect
from stardt.errors import InputError
from stardt.sql import Expr
from stardt.star.checks import Gaps, has_key, is_orphan, lacks_key
from stardt.star.definition import Definition
from stardt.star.lookups import has_whole_key
from stardt.star.resolve import ResolvedStar
from stardt.star.roles import ROOT
from stardt.survey.classes import MOST_CLASSES, Classes, class_text, too_many_classes
from stardt.survey.scale import Scale, measure_scale
from stardt.survey.weights import Weights


class Census(Struct, frozen=True):
    classes: Classes
    unlabelled: int
    weightless: int
    weights: Weights | None
    table_rows: dict[int, int]  # of each dimension
    key_ranges: dict[int, range]  # of those that are linked by one whole number
    gaps: dict[int, Gaps]
    reached: dict[int, int]  # training rows that have a row of each role
    scale: Scale | None = None  # of a numeric target

    @property
    def rows(self) -> int:
        return self.reached[ROOT]

    @property
    def weight_bits(self) -> int:
        return self.weights.bits if self.weights else 0

    @property
    def mass_of_one(self) -> float:
        """What a weight of 1 counts for."""
        return self.weights.scale if self.weights else 1


def take_census(
    engine: Engine, star: ResolvedStar, definition: Definition, dimensions: Sequence[int]
) -> Census:
    """`definition` is the star's own, or its condensed equal."""
    roles, dialect = definition.roles, engine.dialect
    table_rows, key_ranges, may_lack_key = _measure_dimensions(engine, star, dimensions)
    may_be_orphan = [role for role in dimensions if role not in star.found.enforced]
    weight = definition.row_weight(dialect)
    weight_checks = [] if weight is None else _weight_checks(weight, dialect)

    query = definition.rows(
        dialect,
        [
            definition.row_class(dialect),
            sql.all_of([]) if weight is None else sql.greater(weight, 0),
            definition.count(),
            *(definition.count(lacks_key(roles, role)) for role in may_lack_key),
            *(definition.count(is_orphan(roles, role)) for role in may_be_orphan),
            *weight_checks,
        ],
        roles=[*may_be_orphan, *map(roles.parent, may_lack_key)],
        group=[1] if weight is None else [1, 2],
    )
    most_groups = 3 * (MOST_CLASSES + 1)
    groups = engine.rows(query.limit(most_groups + 1, copy=False))
    if len(groups) > most_groups:
        raise too_many_classes(star.definition)
    if weight is not None and (bad := sum(g[-3] for g in groups if g[0] is not None)):
        raise InputError(f"--weight is missing, negative or infinite in {bad:,} of the rows")
    counted = [group for group in groups if group[0] is not None and group[1]]
    unlabelled = sum(group[2] for group in groups if group[0] is None)
    weightless = sum(group[2] for group in groups if group[0] is not None and not group[1])
    if not counted:
        raise InputError(_why_no_rows(star.definition, unlabelled, weightless))

    rows, *missed = (
        sum(g[i] for g in counted) for i in range(2, len(groups[0]) - len(weight_checks))
    )
    null_keys = dict(zip(may_lack_key, missed, strict=False))
    orphans = dict(zip(may_be_orphan, missed[len(may_lack_key) :], strict=True))
    gaps = {role: Gaps(null_keys.get(role, 0), orphans.get(role, 0)) for role in dimensions}
    reached = {ROOT: rows}
    for role in dimensions:
        reached[role] = reached[roles.parent(role)] - gaps[role].null_keys - gaps[role].orphans
    classes = Classes.of(definition, {class_text(definition, g[0]): g[2] for g in counted})
    weights = None if weight is None else _weights(counted, rows)
    scale = measure_scale(engine, definition, rows) if definition.is_regression else None
    return Census(
        classes, unlabelled, weightless, weights, table_rows, key_ranges, gaps, reached, scale
    )


def _measure_dimensions(
    engine: Engine, star: ResolvedStar, dimensions: Sequence[int]
) -> tuple[dict[int, int], dict[int, range], list[int]]:
    """Each dimension's length and range of keys, and the roles whose key may be NULL.

    A look at a dimension's own keys is cheap, and usually spares the root a join to it.
    """
    roles = star.found.roles
    children = {role: [c for c in dimensions if roles.parent(c) == role] for role in dimensions}

    def query(role: int) -> Expr:
        whole = has_whole_key(roles, star.found.tables, role)
        key = roles.own_key(role)[0] if whole else sql.cast(exp.Null(), "int")
        keyed = (sql.count(has_key(roles, child)) for child in children[role])
        ends = (sql.call(end, key) for end in ("min", "max"))
        return sql.select([sql.count(), *ends, *keyed], roles.table(role))

    table_rows, key_ranges = {}, {}
    may_lack_key = [role for role in dimensions if roles.parent(role) == ROOT]
    results = engine.rows_of_each(list(map(query, dimensions)))
    for role, [(rows, least, most, *keyed)] in zip(dimensions, results, strict=True):
        table_rows[role] = rows
        if least is not None:
            key_ranges[role] = range(least, most + 1)
        may_lack_key += [c for c, count in zip(children[role], keyed, strict=True) if count < rows]
    return table_rows, key_ranges, may_lack_key


def _weight_checks(weight: Expr, dialect: Dialect) -> list[Expr]:
    """The count of bad weights, the count of fractions, and the greatest weight."""
    usable = sql.all_of([sql.at_least(weight, 0), sql.less(weight, dialect.double(math.inf))])
    return [
        sql.subtract(sql.count(), sql.count(usable)),
        sql.count(sql.less(sql.call("floor", weight), weight)),
        sql.call("max", weight),
    ]


def _weights(groups: Sequence[Row], rows: int) -> Weights:
    whole = not any(group[-2] for group in groups)
    return Weights.of(max(group[-1] for group in groups), whole, rows)


def _why_no_rows(definition: Definition, unlabelled: int, weightless: int) -> str:
    table = definition.roles[ROOT].table
    if weightless:
        return f"--weight is zero in every labelled row of {table}"
    if unlabelled:
        return f"the target is NULL in all {unlabelled:,} rows of {table}"
    if definition.holdout and definition.holdout.where:
        return f"no row of {table} is left to train on, beside those of --holdout-where"
    return f"no row of {table} passes --where" if definition.where else f"{table} has no rows"
