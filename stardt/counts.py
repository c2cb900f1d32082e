"""What the database's counting and the learner say to each other.

Statistics are 64-bit integers of shape (measure, class, ...). The first measure counts rows, and
the last is what splits are judged by: the rows again, or their weights. They add and subtract
exactly, in any order.

A numeric target has one class. Between its rows and its mass come the sum of its values and, but
for boosting, the sum of their squares.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

ROWS, SUM, SQUARE, MASS = 0, 1, 2, -1
MISSING = 0  # the code of a missing value; bins and categories are numbered from 1


class Units(Struct, frozen=True):
    """What the integer statistics of a numeric target stand for."""

    centre: float  # the value that counts as zero
    step: float  # the value of one unit of SUM for each unit of MASS
    square: float = 0  # one unit of SQUARE, in those of SUM**2 / MASS; 0 if there is no SQUARE

    @property
    def resolution(self) -> float:
        """The most by which rounding puts out `error`, for each row."""
        return 4 * self.square

    def mean(self, stats: Integers, l2: float = 0) -> float:
        return self.centre + self.step * float(stats[SUM, 0] / (stats[MASS, 0] + l2))

    def error(self, stats: Integers) -> Floats:
        """The sum of squares about the mean, in the units of gains."""
        total = stats[SUM, 0].astype(np.float64)
        about_centre = stats[SQUARE, 0] * float(self.square)
        return np.asarray(np.maximum(about_centre - total * total / stats[MASS, 0], 0))


class Bins(Struct, frozen=True, eq=False, dict=True):
    """The least and greatest position that each bin of a feature can hold."""

    low: Floats
    high: Floats
    categorical: bool
    open: Flags  # whether a split may fall inside each bin

    @staticmethod
    def of_categories(count: int) -> Bins:
        places = np.arange(count, dtype=np.float64)
        return Bins(places, places, True, np.zeros(count, bool))

    @cached_property
    def coarse(self) -> bool:
        return bool(self.open.any())

    @property
    def codes(self) -> int:
        return len(self.low) + 1

    def divided(self, parts: int) -> Bins:
        """Each open bin in equal parts, where a double can tell them apart."""
        with np.errstate(over="ignore", invalid="ignore"):
            cuts = self.low[:, None] + np.outer(self.high - self.low, np.arange(parts) / parts)
            low = np.union1d(self.low, cuts[self.open[:, None] & (cuts <= self.high[:, None])])
            below_next = np.append(np.nextafter(low[1:], -np.inf), np.inf)
        whole = np.searchsorted(self.low, low, "right") - 1
        high = np.minimum(self.high[whole], below_next)
        return Bins(low, high, self.categorical, self.open[whole] & (low < high))

    def merged(self, parts: int) -> Bins:
        """Open bins so many at a time. A single value stays apart, since it may be a heavy one."""
        joins = self.open & np.roll(self.open, 1) & (np.arange(len(self.low)) % parts > 0)
        first, last = ~joins, ~np.roll(joins, -1)
        return Bins(self.low[first], self.high[last], self.categorical, self.open[first])

    def codes_in(self, coarser: Bins) -> Integers:
        """What each code becomes when the bins are merged."""
        return np.append(MISSING, np.searchsorted(coarser.low, self.low, "right"))


class Grid:
    """The codes of all features, laid end to end as numbered cells."""

    def __init__(self, features: Sequence[Bins]) -> None:
        self.features = features
        self._cells_in: dict[Grid, Integers] = {}
        self.codes = np.array([bins.codes for bins in features], np.int64)
        self.first = np.cumsum(self.codes) - self.codes
        self.size = int(self.codes.sum())
        self.feature = np.repeat(np.arange(len(features)), self.codes)
        self.code = np.arange(self.size) - self.first[self.feature]
        self.low = np.concatenate([np.append(np.nan, bins.low) for bins in features])
        self.high = np.concatenate([np.append(np.nan, bins.high) for bins in features])
        self.categorical = np.array([bins.categorical for bins in features], bool)[self.feature]
        self.open = np.concatenate([np.append(False, bins.open) for bins in features])

    def cells_in(self, coarser: Grid) -> Integers:
        if coarser not in self._cells_in:
            codes = map(Bins.codes_in, self.features, coarser.features, strict=True)
            self._cells_in[coarser] = np.concatenate(list(codes)) + coarser.first[self.feature]
        return self._cells_in[coarser]


class Histogram(Struct, frozen=True, eq=False):
    """The AVC sets of one node: statistics for each cell that holds a row, in cell order."""

    grid: Grid
    cells: Integers
    stats: Integers

    @property
    def any_open(self) -> bool:
        return bool(self.grid.open[self.cells].any())

    def by_feature(self) -> list[Histogram]:
        ends = np.searchsorted(self.cells, [*self.grid.first, self.grid.size])
        return [
            Histogram(self.grid, self.cells[a:b], self.stats[..., a:b]) for a, b in pairwise(ends)
        ]

    def minus(self, parts: Sequence[Histogram]) -> Histogram:
        """The parts may have been counted in coarser bins."""
        grid = parts[0].grid
        if grid is self.grid:
            cells, stats = self.cells, self.stats.copy()
        else:
            cells, starts = np.unique(self.grid.cells_in(grid)[self.cells], return_index=True)
            stats = np.add.reduceat(self.stats, starts, axis=-1)
        for part in parts:
            places = np.searchsorted(cells, part.cells)
            stats[..., places] = stats.take(places, axis=-1) - part.stats
        kept = np.flatnonzero(stats[ROWS].any(axis=0))
        return Histogram(grid, cells[kept], stats.take(kept, axis=-1))


class Split(Struct, frozen=True, eq=False):
    """How a node's rows divide among its branches, by one feature."""

    feature: int
    gain: float  # the fall in impurity, times the node's mass
    stats: Integers  # (measure, class, branch)
    missing: int  # the branch of missing values
    saw_missing: bool
    cuts: tuple[tuple[float, float], ...] = ()  # positions just below and above each threshold
    groups: tuple[Integers, ...] = ()  # for categories, the codes seen in each branch

    @property
    def unseen(self) -> int:
        return larger_branch(self.stats)


def larger_branch(stats: Integers) -> int:
    """Where values go that training never saw at a node. The first branch wins a tie."""
    return int(stats[MASS].sum(axis=0).argmax())


class Ranges(Struct, frozen=True, eq=False):
    """Closed ranges of positions, each inside one coarse cell of one node."""

    node: Integers
    cell: Integers
    low: Floats
    high: Floats
    rows: Integers


class Pieces(Struct, frozen=True, eq=False):
    """The ranges that were asked about, cut finer, in order. Empty pieces are left out."""

    range: Integers
    low: Floats
    high: Floats
    open: Flags
    stats: Integers


class Refiner(Protocol):
    def refine(self, ranges: Ranges) -> Pieces: ...


class Counter(Protocol):
    """Counts the rows of the nodes of growing trees. The roots are numbered from 0."""

    grid: Grid  # open bins may be merged when it advances

    def count(self, nodes: Mapping[int, int]) -> list[Histogram]:
        """A histogram for each node, given with its number of rows."""

    def focus(self, ranges: Ranges) -> AbstractContextManager[Refiner]:
        """Set aside the rows in these cells, so that they can be cut finer again and again."""

    def advance(
        self, splits: Mapping[int, tuple[Split, Sequence[int]]], live: Mapping[int, int]
    ) -> None:
        """Send nodes' rows to their children. Only the `live` nodes will be asked about again."""


class Sampler(Protocol):
    """Counts only a few features at each node, and the same number at each."""

    def count_some(self, features: Mapping[int, Sequence[int]]) -> list[Histogram]: ...


class Tally:
    """Adds up (key, class, measures) records into statistics for each distinct key."""

    def __init__(self, keys: Integers) -> None:
        if len(keys) and (span := keys.max() + 1) <= 2 * len(keys):  # then a sort is not needed
            present = np.zeros(span, bool)
            present[keys] = True
            self.keys, self.place = np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
        else:
            self.keys, self.place = np.unique(keys, return_inverse=True)

    def stats(self, label: Integers, measures: Sequence[Integers], classes: int) -> Integers:
        stats = np.zeros((len(measures), classes * len(self.keys)), np.int64)
        index = label * len(self.keys) + self.place
        for total, measure in zip(stats, measures, strict=True):
            np.add.at(total, index, measure)
        return stats.reshape(len(measures), classes, len(self.keys))
