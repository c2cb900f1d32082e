"""Splits with a branch for each category or range at the node, and a last for missing values."""

from itertools import pairwise

import numpy as np

from stardt.counts import MISSING, Grid, Integers, Split, larger_branch
from stardt.learning.criteria import ClassJudge, Judge
from stardt.learning.segments import Segments


class BranchSearch:
    """For each node and feature, the gain of its one possible split."""

    def __init__(
        self,
        grid: Grid,
        judge: Judge,
        totals: Integers,
        node: Integers,
        cell: Integers,
        stats: Integers,
    ) -> None:
        assert isinstance(judge, ClassJudge)  # regression trees are binary
        self._grid, self._cell, self._stats = grid, cell, stats
        self._segments = segments = Segments(node * grid.size + grid.feature[cell])
        self.node, self.feature = node[segments.start], grid.feature[cell[segments.start]]
        self.gain = judge.multiway_gain(stats, totals.take(node, axis=-1), segments.start)

    def split(self, segment: int) -> Split:
        grid = self._grid
        entries = self._segments.start[segment] + np.arange(self._segments.length[segment])
        saw_missing = bool(grid.code[self._cell[entries[0]]] == MISSING)
        stats = self._stats[..., np.roll(entries, -saw_missing)]
        present = self._cell[entries[saw_missing:]]
        missing = len(present) if saw_missing else larger_branch(stats)
        common = (
            int(self.feature[segment]),
            float(self.gain[segment]),
            stats,
            missing,
            saw_missing,
        )
        if grid.categorical[present[0]]:
            groups = np.split(grid.code[present], np.arange(1, len(entries)))
            return Split(*common, groups=tuple(groups))
        cuts = ((float(grid.high[a]), float(grid.low[b])) for a, b in pairwise(present))
        return Split(*common, cuts=tuple(cuts))
