"""The best split of each node in a batch.

Ties go to the first feature, then to the lowest threshold, then to missing values on the right.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from stardt.counts import ROWS, Counter, Floats, Grid, Histogram, Integers, Ranges, Split
from stardt.errors import StardtError
from stardt.learning.categorical import SubsetSearch
from stardt.learning.criteria import Judge, tolerance
from stardt.learning.ordered import CutSearch, Spans, rows_of

CELLS_AT_ONCE = 100_000  # times classes; small enough for numpy's temporaries to stay in cache
RANGES_AT_ONCE = 20_000  # likewise times classes


def best_splits(
    counter: Counter,
    grid: Grid,
    judge: Judge,
    nodes: Sequence[int],
    totals: Integers,
    histograms: Sequence[Histogram],
) -> list[Split | None]:
    """`totals` holds the statistics of the nodes along its last axis."""
    best = np.full(len(nodes), -np.inf)
    rivals: list[list[Split]] = [[] for _ in nodes]
    remaining = []

    def raise_best(search: SubsetSearch | CutSearch) -> None:
        np.maximum.at(best, search.node, search.gain)

    def keep_leaders(search: SubsetSearch | CutSearch) -> None:
        floor = (best - tolerance(totals))[search.node]
        leaders = np.flatnonzero((search.gain >= floor) & (search.gain > -np.inf))
        for segment in leaders[np.unique(search.node[leaders], return_index=True)[1]].tolist():
            rivals[search.node[segment]].append(search.split(segment))

    for node, cell, stats in _slices(histograms):
        check_rows(
            stats[ROWS].sum(), totals[ROWS, :, node[0] : node[-1] + 1].sum() * len(grid.features)
        )
        categorical = grid.categorical[cell]
        subsets = None
        if len(some := np.flatnonzero(categorical)):
            subsets = SubsetSearch(
                grid, judge, totals, node[some], cell[some], stats.take(some, axis=-1)
            )
            raise_best(subsets)
        if len(some := np.flatnonzero(~categorical)):
            spans = Spans.of_bins(grid, node[some], cell[some], stats.take(some, axis=-1))
            raise_best(cuts := CutSearch(grid, judge, totals, spans))
            remaining.append(cuts.narrowed(best))
        if subsets:
            keep_leaders(subsets)

    if any(len(part.node) for part in remaining):
        spans = Spans.joined(remaining)
        if spans.open.any():
            ids = np.array(nodes)
            with counter.focus(_ranges(spans, np.flatnonzero(spans.open), ids)) as refiner:
                while len(asked := _most_promising(spans)):
                    ranges = _ranges(spans, asked, ids)
                    pieces = refiner.refine(ranges)
                    check_rows(pieces.stats[ROWS].sum(), ranges.rows.sum())
                    raise_best(
                        cuts := CutSearch(grid, judge, totals, spans.with_pieces(asked, pieces))
                    )
                    spans = cuts.narrowed(best)
        if len(spans.node):
            keep_leaders(CutSearch(grid, judge, totals, spans))
    return list(map(_winner, rivals, best - tolerance(totals)))


def check_rows(counted: int, expected: int) -> None:
    if counted != expected:
        raise StardtError(
            "the rows changed from one reading to the next: is a view volatile, or is the "
            "connection in a READ COMMITTED transaction while others write?"
        )


def _slices(histograms: Sequence[Histogram]) -> Iterator[tuple[Integers, Integers, Integers]]:
    """(node, cell, statistics) for a few whole nodes at a time."""
    sizes = np.cumsum([histogram.stats[ROWS].size for histogram in histograms])
    breaks = np.flatnonzero(np.diff(sizes // CELLS_AT_ONCE)) + 1
    for nodes in np.split(np.arange(len(histograms)), breaks):
        some = [histograms[node] for node in nodes]
        yield (
            np.repeat(nodes, [len(histogram.cells) for histogram in some]),
            np.concatenate([histogram.cells for histogram in some]),
            np.concatenate([histogram.stats for histogram in some], axis=-1),
        )


def _ranges(spans: Spans, index: Integers, ids: Integers) -> Ranges:
    some = spans.take(index)
    return Ranges(ids[some.node], some.cell, some.low, some.high, rows_of(some))


def _most_promising(spans: Spans) -> Integers:
    open_ = np.flatnonzero(spans.open)
    most = max(1, RANGES_AT_ONCE // spans.stats.shape[1])
    return np.sort(open_[np.argsort(-spans.promise[open_], kind="stable")[:most]])


def _winner(rivals: list[Split], floor: Floats) -> Split | None:
    return min((s for s in rivals if s.gain >= floor), key=lambda s: s.feature, default=None)
