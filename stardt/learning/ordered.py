"""The best threshold of each ordered feature, found exactly without seeing every value.

A feature's rows at a node lie in spans of positions, at first its bins. Every cut between spans
is scored. A span stays open while a cut inside it could still beat or tie the node's best, and
open spans are cut finer until none is left. Spans that no longer matter are merged, so memory
follows the number of open ones.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stardt.counts import MISSING, ROWS, Flags, Floats, Grid, Integers, Pieces, Split, larger_branch
from stardt.learning.criteria import Judge
from stardt.learning.segments import Segments


class Spans(Struct, frozen=True, eq=False):
    """In order of node, feature and position. A feature's missing rows come first, as one span."""

    node: Integers
    cell: Integers
    low: Floats
    high: Floats
    open: Flags
    promise: Floats  # for an open span, by how much a cut inside it might beat the best
    stats: Integers

    @staticmethod
    def of_bins(grid: Grid, node: Integers, cell: Integers, stats: Integers) -> Spans:
        low, high = grid.low[cell], grid.high[cell]
        return Spans(node, cell, low, high, grid.open[cell], np.zeros(len(cell)), stats)

    @staticmethod
    def joined(parts: Sequence[Spans]) -> Spans:
        columns = ([getattr(part, name) for part in parts] for name in Spans.__struct_fields__)
        return Spans(*(np.concatenate(column, axis=-1) for column in columns))

    def take(self, index: Integers) -> Spans:
        return Spans(*(getattr(self, name).take(index, axis=-1) for name in self.__struct_fields__))

    def with_pieces(self, asked: Integers, pieces: Pieces) -> Spans:
        """Put finer pieces in the place of the spans that were asked about."""
        copies = np.ones(len(self.node), np.int64)
        copies[asked] = np.bincount(pieces.range, minlength=len(asked))
        was_asked = np.zeros(len(self.node), bool)
        was_asked[asked] = True
        spans = self.take(np.repeat(np.arange(len(self.node)), copies))
        new = np.repeat(was_asked, copies)
        spans.low[new], spans.high[new] = pieces.low, pieces.high
        spans.open[new] = pieces.open
        spans.stats[..., new] = pieces.stats
        return spans


class CutSearch:
    """For each node and feature, the best cut between the spans as they now are."""

    def __init__(self, grid: Grid, judge: Judge, totals: Integers, spans: Spans) -> None:
        self._judge, self._totals, self._spans = judge, totals, spans
        self._segments = segments = Segments(spans.node * grid.size + grid.feature[spans.cell])
        self.node = spans.node[segments.start]
        self.feature = grid.feature[spans.cell[segments.start]]
        self._is_missing = grid.code[spans.cell] == MISSING
        self._has_missing = self._is_missing[segments.start]
        self._missing = spans.stats.take(segments.start, axis=-1) * self._has_missing
        self._tolerance = judge.tolerance(totals)

        # The cut after each span: first with missing rows on the left, then on the right.
        node_totals = totals.take(spans.node, axis=-1)
        self._with_missing = segments.running_sum(spans.stats)
        self._gain_left = judge.gain(self._with_missing, node_totals)
        self._gain_right = self._gain_left.copy()
        if len(some := np.flatnonzero(self._has_missing[segments.of])):
            self._gain_right[some] = judge.gain(
                self._without_missing(some), node_totals.take(some, axis=-1)
            )
        self._gain_left[self._is_missing] = -np.inf  # the cut after the last span is this split
        gains = np.maximum(self._gain_left, self._gain_right)
        self.gain, self._cut = segments.best(gains, self._tolerance[self.node])

    def _without_missing(self, spans: Integers) -> Integers:
        missing = self._missing.take(self._segments.of[spans], axis=-1)
        return np.asarray(self._with_missing.take(spans, axis=-1) - missing)

    def narrowed(self, to_beat: Floats) -> Spans:
        """The spans that still matter, given the gain that each feature at each node is up against.

        The two spans beside the best cut have it as a corner, so they stay open until they are
        single values. That is how a threshold comes to lie between true neighbours.
        """
        spans, segments = self._spans, self._segments
        floor = to_beat - 2 * self._tolerance[self.node]
        tested = np.flatnonzero(spans.open)
        stats, totals = (
            spans.stats.take(tested, axis=-1),
            self._totals.take(spans.node[tested], axis=-1),
        )
        after = self._with_missing.take(tested, axis=-1)
        bound = self._judge.bound(after - stats, after, totals)
        if len(some := np.flatnonzero(self._has_missing[segments.of[tested]])):
            after = self._without_missing(tested[some])
            other = self._judge.bound(after - stats[..., some], after, totals[..., some])
            bound[some] = np.maximum(bound[some], other)
        promising = (bound >= floor[segments.of[tested]]) & (bound > -np.inf)
        still_open = np.zeros(len(spans.node), bool)
        still_open[tested[promising]] = True
        promise = np.zeros(len(spans.node))
        promise[tested] = bound / self._tolerance[spans.node[tested]]

        leading = (self.gain >= floor) & (self.gain > -np.inf)
        ends_block = still_open | self._is_missing
        ends_block[self._cut[leading]] = True
        starts = np.flatnonzero(segments.is_start | still_open | np.roll(ends_block, 1))
        merged = replace(
            spans.take(starts),
            high=spans.high[np.append(starts[1:], len(spans.node)) - 1],
            open=still_open[starts],
            promise=promise[starts],
            stats=np.add.reduceat(spans.stats, starts, axis=-1),
        )
        alive = leading | np.logical_or.reduceat(still_open, segments.start)
        return merged.take(np.flatnonzero(alive[segments.of[starts]]))

    def split(self, segment: int) -> Split:
        cut, node = int(self._cut[segment]), self.node[segment]
        missing_right = self._gain_right[cut] >= self.gain[segment] - self._tolerance[node]
        left = self._with_missing[..., cut] - self._missing[..., segment] * missing_right
        stats = np.stack([left, self._totals[..., node] - left], axis=-1)
        missing = int(missing_right) if self._has_missing[segment] else larger_branch(stats)
        is_last = cut + 1 == self._segments.start[segment] + self._segments.length[segment]
        cuts = () if is_last else ((float(self._spans.high[cut]), float(self._spans.low[cut + 1])),)
        return Split(
            int(self.feature[segment]),
            float(self.gain[segment]),
            stats,
            missing,
            bool(self._has_missing[segment]),
            cuts,
        )


def rows_of(spans: Spans) -> Integers:
    return np.asarray(spans.stats[ROWS].sum(axis=0))
