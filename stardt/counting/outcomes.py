"""What a training row adds to the statistics: its class or its value, and its weight."""

from collections.abc import Iterable

import numpy as np

from stardt import sql
from stardt.counting import layout as columns
from stardt.counting.layout import LABEL, ROWS, SQUARE, VALUE, WEIGHT
from stardt.counts import Integers
from stardt.engines.base import Engine
from stardt.engines.dialect import DOUBLE, Dialect
from stardt.sql import Expr
from stardt.star.definition import Definition
from stardt.survey.census import Census
from stardt.survey.classes import class_code
from stardt.survey.scale import rounded


def outcome_columns(definition: Definition, census: Census, dialect: Dialect) -> dict[str, Expr]:
    """The label and the measures of a working table, from the users' tables."""
    own = {LABEL: sql.cast(class_code(definition, census.classes.labels, dialect), "smallint")}
    if definition.multiplicity:
        own[ROWS] = definition.multiplicity
    weight = census.weights.as_integer(definition, dialect) if census.weights else None
    if scale := census.scale:
        steps = scale.steps(definition.quantity(dialect), dialect)
        weighed = steps if weight is None else sql.multiply(steps, sql.cast(weight, DOUBLE))
        own[VALUE] = sql.cast(rounded(weighed, -census.weight_bits, dialect), "bigint")
        square = rounded(sql.multiply(weighed, steps), -census.weight_bits - scale.bits, dialect)
        own[SQUARE] = sql.cast(square, "bigint")
        weight = weight or sql.cast(1, "smallint")
    return own if weight is None else own | {WEIGHT: weight}


def root_stats(engine: Engine, definition: Definition, census: Census) -> Integers:
    if not census.weights and not census.scale:
        return np.array([census.classes.rows], np.int64)
    dialect = engine.dialect
    own = outcome_columns(definition, census, dialect)
    rows = definition.rows(dialect, own, where=[definition.trains(dialect)])
    query = sql.select({LABEL: sql.column(LABEL), **columns.summed(own)}, rows, group=[1])
    return np.array(sorted(engine.rows(query)), np.int64).T[1:]


def times(names: Iterable[str], repeats: Expr) -> dict[str, Expr]:
    """The measures of a row that counts several times, in a table with these columns."""
    own = {name: sql.multiply(sql.column(name), repeats) for name in columns.measures(names)}
    return own | {WEIGHT: own.get(WEIGHT, repeats)}
