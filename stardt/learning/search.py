"""The best split of each node in a batch.

Ties go to the first feature, then to the lowest threshold, then to missing values on the right.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from stardt.counts import MASS, ROWS, Counter, Floats, Histogram, Integers, Ranges, Split
from stardt.errors import StardtError
from stardt.learning.categorical import SubsetSearch
from stardt.learning.criteria import Judge
from stardt.learning.multiway import BranchSearch
from stardt.learning.ordered import CutSearch, Spans, rows_of
from stardt.learning.settings import Algorithm

CELLS_AT_ONCE = 100_000  # times classes; small enough for numpy's temporaries to stay in cache
RANGES_AT_ONCE = 20_000  # likewise times classes
_RATIO_TIE = 1e-10
_C45_SLACK = 1e-3  # bits a row by which a gain may fall short of the average and still compete

Search = SubsetSearch | BranchSearch | CutSearch


class Rules(Struct, frozen=True):
    judge: Judge
    algorithm: Algorithm
    by_ratio: bool
    features: int  # that are counted at each node
    room: int  # times the budgets for a batch


def best_splits(
    counter: Counter,
    rules: Rules,
    nodes: Sequence[int],
    totals: Integers,
    histograms: Sequence[Histogram],
) -> list[Split | None]:
    """`totals` holds the statistics of the nodes along its last axis."""
    grid, judge, algorithm = counter.grid, rules.judge, rules.algorithm
    contest = _Contest(rules, totals, len(grid.features))
    multiway = np.where(grid.categorical, algorithm.multiway_categories, algorithm.multiway_ranges)
    remaining = []
    for node, cell, stats in _slices(histograms):
        rows = totals[ROWS, :, node[0] : node[-1] + 1].sum()
        check_rows(stats[ROWS].sum(), rows * rules.features)
        searches: list[Search] = []
        for kind, cells in ((BranchSearch, multiway), (SubsetSearch, grid.categorical & ~multiway)):
            if len(some := np.flatnonzero(cells[cell])):
                searches.append(
                    kind(grid, judge, totals, node[some], cell[some], stats.take(some, axis=-1))
                )
                contest.enter(searches[-1])
        if len(some := np.flatnonzero(~(grid.categorical | multiway)[cell])):
            spans = Spans.of_bins(grid, node[some], cell[some], stats.take(some, axis=-1))
            cuts = CutSearch(grid, judge, totals, spans)
            remaining.append(cuts.narrowed(contest.enter(cuts)))
        for search in searches:
            contest.keep_leaders(search)

    if any(len(part.node) for part in remaining):
        spans, ids = Spans.joined(remaining), np.array(nodes)
        if spans.open.any():
            with counter.focus(_ranges(spans, np.flatnonzero(spans.open), ids)) as refiner:
                while len(asked := _most_promising(spans, rules.room)):
                    pieces = refiner.refine(ranges := _ranges(spans, asked, ids))
                    check_rows(pieces.stats[ROWS].sum(), ranges.rows.sum())
                    cuts = CutSearch(grid, judge, totals, spans.with_pieces(asked, pieces))
                    spans = cuts.narrowed(contest.enter(cuts))
        if len(spans.node):
            contest.keep_leaders(CutSearch(grid, judge, totals, spans))
    return contest.winners()


class _Contest:
    """The best gains so far: one for each node or, for gain ratio, each feature at each node."""

    def __init__(self, rules: Rules, totals: Integers, features: int) -> None:
        self._rules = rules
        self._tolerance = rules.judge.tolerance(totals)
        self._lanes = features if rules.by_ratio else 1
        self._best = np.full(len(self._tolerance) * self._lanes, -np.inf)
        self._leaders: list[list[Split]] = [[] for _ in self._tolerance]

    def _lane(self, search: Search) -> Integers:
        return search.node * self._lanes + search.feature % self._lanes

    def enter(self, search: Search) -> Floats:
        """Take in a search's gains, and return what each of them is now up against."""
        np.maximum.at(self._best, lane := self._lane(search), search.gain)
        rivals: Floats = self._best[lane]
        return rivals

    def keep_leaders(self, search: Search) -> None:
        lane = self._lane(search)
        floor = self._best[lane] - self._tolerance[search.node]
        leaders = np.flatnonzero((search.gain >= floor) & (search.gain > -np.inf))
        for segment in leaders[np.unique(lane[leaders], return_index=True)[1]].tolist():
            self._leaders[search.node[segment]].append(search.split(segment))

    def winners(self) -> list[Split | None]:
        return list(map(self._winner, self._leaders, self._tolerance, strict=True))

    def _winner(self, splits: list[Split], tie: float) -> Split | None:
        splits = sorted(splits, key=lambda split: split.feature)
        if not splits or (self._rules.algorithm.needs_gain and max(s.gain for s in splits) <= tie):
            return None
        scores = [split.gain for split in splits]
        if self._rules.by_ratio:
            # Only gains of at least the average compete, or a split that shaves off a few rows
            # would win on its tiny denominator.
            counted = [s.gain for s in splits if s.groups or s.gain > tie] or [0]
            floor = sum(counted) / len(counted) - _C45_SLACK * splits[0].stats[MASS].sum()
            scores = [s.gain / _split_bits(s) if s.gain >= floor else -np.inf for s in splits]
            tie = _RATIO_TIE
        return next(
            s for s, score in zip(splits, scores, strict=True) if score >= max(scores) - tie
        )


def _split_bits(split: Split) -> float:
    """The entropy of the branches' sizes, times the node's mass."""
    sizes = split.stats[MASS].sum(axis=0)
    return float((sizes * np.log2(sizes.sum() / sizes)).sum())


def check_rows(counted: int | np.int64, expected: int | np.int64) -> None:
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
        some = [histograms[node] for node in nodes.tolist()]
        yield (
            np.repeat(nodes, [len(histogram.cells) for histogram in some]),
            np.concatenate([histogram.cells for histogram in some]),
            np.concatenate([histogram.stats for histogram in some], axis=-1),
        )


def _ranges(spans: Spans, index: Integers, ids: Integers) -> Ranges:
    some = spans.take(index)
    return Ranges(ids[some.node], some.cell, some.low, some.high, rows_of(some))


def _most_promising(spans: Spans, room: int) -> Integers:
    open_ = np.flatnonzero(spans.open)
    most = max(1, room * RANGES_AT_ONCE // spans.stats.shape[1])
    return np.sort(open_[np.argsort(-spans.promise[open_], kind="stable")[:most]])
