"""Finding a value's bin on an engine whose `width_bucket` takes no array.

A deep CASE is slow to run on vectors, and slow to compile. So an even grid gives the first bin that
a value can be in, and a search without branches goes on from there.
"""

import math
from collections.abc import Callable

from sqlglot import exp
lazy import numpy as np
lazy from numpy.typing import NDArray

from stardt import sql
from stardt.engines.dialect import Dialect
from stardt.sql import Expr, Operand

MOST_BINS_BY_CASE = 4
CELLS_FOR_A_BIN = 8
ROWS_FOR_A_CELL = 8  # for fewer, a cell takes longer to compile than it saves
MOST_STEPS = 2048  # DuckDB copies a constant array for each batch of this many rows

Reduce = Callable[[Expr, Expr, exp.Lambda], Expr]  # of an array, from a start, by a step


def value_code(position: Expr, values: NDArray[np.float64], dialect: Dialect) -> Expr | None:
    """With no search, for values that each have a step of an even grid; None for others."""
    least, most = float(values[0]), float(values[-1])
    if len(values) <= MOST_BINS_BY_CASE or not math.isfinite(most - least):
        return None
    scale = 1 / float(np.diff(values).min())
    if not (most - least) * scale < MOST_STEPS:
        return None
    steps = np.floor((values - least) * scale + 1.5).astype(np.int64)
    if not np.diff(steps).all():
        return None
    scaled = sql.multiply(sql.subtract(position, dialect.double(least)), dialect.double(scale))
    code = sql.cast(sql.call("floor", sql.add(scaled, dialect.double(1.5))), "bigint")
    if steps[-1] > len(values):
        code = sql.item(
            dialect.numbers(np.searchsorted(steps, np.arange(steps[-1]), "right") + 1), code
        )
    return sql.case([(sql.between(position, dialect.double(least), dialect.double(most)), code)])


def bin_code(
    position: Expr, edges: NDArray[np.float64], rows: int, dialect: Dialect, reduce: Reduce
) -> Expr:
    if len(edges) <= MOST_BINS_BY_CASE:
        codes = range(1, len(edges) + 1)
        code = sql.bisect(codes, lambda i: sql.less(position, dialect.double(edges[i])))
        return sql.case([(sql.not_null(position), code)])

    low, high = float(edges[2]), float(edges[-2])  # the outer edges may be infinite, or far out
    margin = 2 * (high - low) / len(edges)
    if math.isfinite(low - margin) and math.isfinite(high + margin):
        low, high = low - margin, high + margin
    scale = min(CELLS_FOR_A_BIN * len(edges), rows / ROWS_FOR_A_CELL) / (high - low)
    if not 0 < scale < math.inf:
        high, scale = low, 1.0
    # The database rounds as numpy does, so a value's cell and an edge's are in the same order.
    cells = np.floor((np.clip(edges, low, high) - low) * scale).astype(np.int64)
    in_cell = np.bincount(cells, minlength=int((high - low) * scale) + 1)
    clipped = sql.call(
        "least", sql.call("greatest", position, dialect.double(low)), dialect.double(high)
    )
    scaled = sql.multiply(sql.subtract(clipped, dialect.double(low)), dialect.double(scale))
    cell = sql.add(sql.cast(sql.call("floor", scaled), "bigint"), 1)
    before = np.cumsum(in_cell) - in_cell
    before[0] = 1  # no value is below the first edge
    start = sql.item(dialect.numbers(before), cell)

    most_to_pass = int(np.diff(before, append=len(edges)).max())
    steps = 2 ** np.arange(most_to_pass.bit_length())[::-1]
    padded = np.append(edges, np.full(2 * steps[0], np.nan))  # NaN is above even infinity

    def stepped(code: Expr, step: Operand) -> Expr:
        passed = sql.at_least(position, sql.item(dialect.numbers(padded), sql.add(code, step)))
        return sql.add(code, sql.multiply(step, sql.cast(passed, "bigint")))

    if len(steps) == 1:
        return stepped(start, 1)
    code, step = sql.column("stardt_code"), sql.column("stardt_step")
    search = exp.Lambda(this=stepped(code, step), expressions=[code.this, step.this])
    return reduce(dialect.numbers(steps), start, search)
