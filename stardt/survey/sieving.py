"""The quantile bins of `summaries.bins_query`, without grouping and sorting every value.

A first pass counts a column's rows in equal cells. A bin can only end in a cell that holds a
quantile, or in one next to that. So the query needs the values of those cells alone, and takes each
run of other cells as one made-up value with all their rows.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from sqlglot import exp

from stardt import sql
from stardt.counts import Flags, Integers
from stardt.engines.base import Row
from stardt.engines.dialect import Dialect
from stardt.sql import Expr
from stardt.survey.sources import RoleRows
from stardt.survey.summaries import Summary, heavy_rows

CELLS_FOR_A_BIN = 64
CELLS_IN_A_PASS = 140_000
_TAME = 1e100  # numbers within this factor of 1 survive the engines' arithmetic
_FINEST = 1e-12  # of a cell, next to its values: any finer, and its middle may round out of it


class Cells(Struct, frozen=True):
    """Numbered from 1. Lower values are in cell 0, and higher ones in the last."""

    start: float
    stop: float
    inner: int

    @staticmethod
    def over(sample: Summary, most_bins: int) -> Cells | None:
        """A sample's outer bins may hold values that lie far out."""
        (least, start), (stop, most) = sample.items[0], sample.items[-1]
        margin = (stop - start) / 8
        start, stop = max(least, start - margin), min(most, stop + margin)
        inner, size = CELLS_FOR_A_BIN * most_bins, max(abs(start), abs(stop))
        usable = 1 / _TAME < size < _TAME and stop - start > _FINEST * size * inner
        return Cells(start, stop, inner) if usable else None

    @property
    def missing(self) -> int:
        return self.inner + 2

    def of(self, value: Expr, dialect: Dialect) -> Expr:
        start, stop = map(dialect.double, (self.start, self.stop))
        cell = sql.cast(dialect.piece(value, start, stop, sql.value(self.inner)), "integer")
        return sql.case([(sql.is_null(value), self.missing)], cell)


class Sieve(Struct, frozen=True, eq=False):
    cells: Cells
    kept: Flags
    run_starts: Integers
    run_rows: Integers

    def passed(self, value: Expr, dialect: Dialect) -> Expr:
        """NULL outside the cells that are kept."""
        return sql.case([(dialect.member(self.cells.of(value, dialect), self.kept), value)])

    def runs(self, feature: int, dialect: Dialect) -> Expr:
        """What stands for the other values, as `summaries.value_counts` would give it."""
        cells = self.cells
        middles = cells.start + (self.run_starts - 0.5) * (cells.stop - cells.start) / cells.inner
        listed = dialect.zipped({"value": middles, "rows": self.run_rows})
        return sql.select({"feature": sql.value(feature), **sql.columns(["value", "rows"])}, listed)


def cells_query(
    source: RoleRows,
    values: Sequence[Expr],
    joins: Sequence[exp.Join],
    cells: Sequence[Cells],
    length: int,
) -> Expr:
    dialect = source.engine.dialect
    named = {f"v{i}": value for i, value in enumerate(values)}
    rows = dialect.fence(source.select({**named, "rows": source.multiplicity}, joins))
    keys = {
        i: (own.of(value, dialect), own.missing + 1)
        for i, (own, value) in enumerate(zip(cells, sql.columns(named).values(), strict=True))
    }
    total = {"rows": sql.total(sql.column("rows"))}
    return dialect.group_by_each(rows, keys, len(keys), total, length)


def read_sieves(
    rows: Sequence[Row], cells: Sequence[Cells], most_bins: int, training_rows: int
) -> list[Sieve | None]:
    """None for a column that may have a heavy value, or no more values than bins."""
    counts = np.zeros((cells[0].missing + 1, len(cells)), np.int64)
    keys, found = np.array(rows, np.int64).reshape(-1, 2).T
    counts.flat[keys] = found
    heavy = heavy_rows(most_bins, training_rows)
    return [
        _sieve(own, column, most_bins) if column.max() < heavy else None
        for own, column in zip(cells, counts[:-1].T, strict=True)
    ]


def _sieve(cells: Cells, counts: Integers, most_bins: int) -> Sieve | None:
    filled = np.flatnonzero(counts)
    if len(filled) <= most_bins:
        return None
    through = np.cumsum(counts[filled])
    holders = np.searchsorted(through * most_bins, np.arange(most_bins + 1) * through[-1], "right")
    near = np.zeros(len(filled), bool)
    near[np.clip(holders[:, None] + [-1, 0, 1], 0, len(filled) - 1)] = True
    starts = np.flatnonzero(~near & np.roll(near, 1))
    if near.sum() <= most_bins or not len(starts):
        return None
    kept = np.zeros(cells.missing + 1, bool)
    kept[filled[near]] = True
    return Sieve(cells, kept, filled[starts], np.add.reduceat(counts[filled] * ~near, starts))
