"""The SQL that compares estimates with the truth, and returns a bounded number of sums."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace
from sqlglot import exp

from stardt import sql
from stardt.counts import Floats
from stardt.engines.dialect import DOUBLE, Dialect
from stardt.errors import InputError
from stardt.model import metrics
from stardt.model.estimates import ESTIMATE, PREDICTED, chance_names
from stardt.model.metrics import Evaluation, Tallies
from stardt.sql import Expr
from stardt.star.definition import Definition
from stardt.survey.classes import class_code

ACTUAL = "actual"  # the number, or the place of the class; NULL if the row has none
GRADES = 4096  # for each unit of log odds; to AUC, chances in one grade are tied
_NO_CLASS = -1

Fetch = Callable[[Expr], Floats]  # the columns of a query


def actual_value(rows: Definition, classes: Sequence[str], dialect: Dialect) -> Expr:
    """What goes in ACTUAL. A class that is not among these comes after the last."""
    if rows.is_regression:
        return rows.quantity(dialect)
    known = sql.coalesce(class_code(rows, classes, dialect), len(classes))
    return sql.case([(sql.not_null(rows.label(dialect)), known)])


def measure(
    fetch: Fetch,
    dialect: Dialect,
    estimated: exp.Select,
    classes: Sequence[str],
    centre: float = 0,
    seen: Expr | None = None,
) -> Evaluation | None:
    """`estimated` has ACTUAL and the columns of `estimates`. None if no row has a target.

    `centre` is near a numeric target's mean, and `seen` tests for a possible training row.
    """
    actual = sql.column(ACTUAL)
    counts = [sql.count(sql.any_of([seen])), sql.count()]
    if classes:
        keys, sums = _class_sums(len(classes), dialect)
    else:
        keys, sums = [sql.case([(sql.is_null(actual), _NO_CLASS)], 0)], _error_sums(centre, dialect)
    totals = [sql.coalesce(sql.call("sum", term), 0) for term in sums]
    sql.walled(estimated)  # or DuckDB would copy every tree into each aggregate, to plan them
    found = fetch(sql.select([*keys, *counts, *totals], estimated, group=range(1, len(keys) + 1)))
    if not found.size or not (labelled := found[0] != _NO_CLASS).any():
        return None
    unlabelled = int(found[len(keys) + 1, ~labelled].sum())
    *grouped, trained = found[: len(keys) + 1, labelled]
    rows, *added = found[len(keys) + 1 :, labelled]
    result: Evaluation
    if classes:
        truth, said, many = (x.astype(np.int64) for x in (grouped[0], grouped[1], rows))
        result = metrics.of_classes(classes, Tallies(truth, said, grouped[2], many, *added))
    elif np.isfinite(added).all():
        result = metrics.of_errors(*(float(column.sum()) for column in (rows, *added)))
    else:
        raise InputError("the target is infinite in some of these rows; leave them out")
    return replace(result, unlabelled=unlabelled, may_include_training_rows=bool(trained.any()))


def log_loss(classes: int, dialect: Dialect) -> Expr:
    chances = sql.columns(chance_names(classes)).values()
    return _surprise(sql.case(enumerate(chances), 0, subject=sql.column(ACTUAL)), dialect)


def squared_error(classes: int, dialect: Dialect) -> Expr:
    """Of the estimate, or summed over the classes' chances: the Brier score."""
    actual = sql.column(ACTUAL)
    errors = [
        sql.subtract(chance, sql.case([(sql.equal(actual, k), 1)], 0))
        for k, chance in enumerate(sql.columns(chance_names(classes)).values())
    ] or [sql.subtract(sql.column(ESTIMATE), actual)]
    return sql.added([squared(error, dialect) for error in errors])


def _class_sums(classes: int, dialect: Dialect) -> tuple[list[Expr], list[Expr]]:
    chances = list(sql.columns(chance_names(classes)).values())
    if classes == 2:
        chance = chances[1]
        log_odds = sql.subtract(*(_surprise(each, dialect) for each in chances))
        grade = sql.multiply(log_odds, GRADES)
    else:
        chance = sql.call("greatest", *chances)
        grade = sql.multiply(chance, metrics.CALIBRATION_BINS)
    keys = [sql.coalesce(sql.column(ACTUAL), _NO_CLASS), sql.column(PREDICTED)]
    return [*keys, sql.call("floor", grade)], [chance, log_loss(classes, dialect)]


def _error_sums(centre: float, dialect: Dialect) -> list[Expr]:
    actual = sql.cast(sql.column(ACTUAL), DOUBLE)
    error = sql.subtract(sql.column(ESTIMATE), actual)
    offset = sql.subtract(actual, dialect.double(centre))
    return [squared(error, dialect), sql.call("abs", error), offset, squared(offset, dialect)]


def _surprise(chance: Expr, dialect: Dialect) -> Expr:
    floor = dialect.double(metrics.LEAST_PROBABILITY)
    return sql.subtract(0, sql.call("ln", sql.call("greatest", chance, floor)))


def squared(number: Expr, dialect: Dialect) -> Expr:
    """PostgreSQL fails on a product that underflows."""
    tiny = sql.less(sql.call("abs", number), dialect.double(1e-160))
    return sql.case([(tiny, 0)], sql.multiply(number, number))
