"""The best way to part each categorical feature's values in two. Missing is one more value."""

from functools import cache

import numpy as np

from stardt.counts import MASS, MISSING, Floats, Grid, Integers, Split, larger_branch
from stardt.learning.criteria import Judge
from stardt.learning.segments import Segments

MOST_EXHAUSTIVE = 12
MOST_ORDERINGS = 8
FREE_CATEGORIES = 12
_CELLS_AT_ONCE = 100_000


class SubsetSearch:
    """For each node and feature, the best gain, and the entries that go left to get it."""

    def __init__(
        self,
        grid: Grid,
        judge: Judge,
        totals: Integers,
        node: Integers,
        cell: Integers,
        stats: Integers,
    ) -> None:
        self._judge, self._totals, self._stats = judge, totals, stats
        self._code = grid.code[cell]
        self._segments = segments = Segments(node * grid.size + grid.feature[cell])
        self.node, self.feature = node[segments.start], grid.feature[cell[segments.start]]
        self.gain = np.full(len(segments.start), -np.inf)
        self._left = np.zeros(len(cell), bool)
        self._tolerance = judge.tolerance(totals)[self.node]

        has_missing = self._code[segments.start] == MISSING
        classes = totals.shape[1]
        few = (classes > 2) & (segments.length - has_missing <= MOST_EXHAUSTIVE)
        for length in np.unique(segments.length[few & (segments.length > 1)]).tolist():
            self._try_all_subsets(np.flatnonzero(few & (segments.length == length)), length)
        if not few.all():
            entries = np.flatnonzero(~few[segments.of])
            # With two classes the best subset is a prefix of the order by share (Breiman), and
            # with numbers, by mean. With more, each heavy class is set against the rest.
            heaviest = np.argsort(-totals[MASS], axis=0, kind="stable")
            for label in heaviest[: 1 if classes <= 2 else MOST_ORDERINGS]:
                self._try_prefixes(entries, label)
            self._try_missing_alone(np.flatnonzero(~few & has_missing))
        if judge.category_cost:
            many = np.flatnonzero(segments.length - has_missing > FREE_CATEGORIES)
            excess = (segments.length - has_missing)[many] - FREE_CATEGORIES
            gain = (
                self.gain[many]
                - judge.category_cost * excess * judge.noise(totals)[self.node[many]]
            )
            self.gain[many] = np.where(gain > 0, gain, -np.inf)

    def _try_all_subsets(self, chosen: Integers, length: int) -> None:
        subsets = _subsets(length)
        step = max(1, _CELLS_AT_ONCE // (len(subsets) * self._totals.shape[1]))
        for some in np.split(chosen, range(step, len(chosen), step)):
            entries = self._segments.start[some, None] + np.arange(length)
            # Doubles hold these sums exactly, and multiply much faster than integers.
            left = (self._stats[..., entries].astype(np.float64) @ subsets.T).astype(np.int64)
            gains = self._judge.gain(left, self._totals[..., self.node[some], None])
            self.gain[some] = gains.max(axis=1)
            first = (gains >= (self.gain[some] - self._tolerance[some])[:, None]).argmax(axis=1)
            self._left[entries] = subsets[first] > 0

    def _try_prefixes(self, entries: Integers, label: Integers) -> None:
        owner = self._segments.of[entries]
        segments = Segments(owner)
        chosen = owner[segments.start]
        share = self._judge.order(self._stats.take(entries, axis=-1), label[self.node[owner]])
        ordered = entries[np.lexsort((share, owner))]
        left = segments.running_sum(self._stats.take(ordered, axis=-1))
        gains = self._judge.gain(left, self._totals.take(self.node[owner], axis=-1))
        best, last = segments.best(gains, self._tolerance[chosen])
        better = best > self.gain[chosen] + self._tolerance[chosen]
        self.gain[chosen[better]] = best[better]
        changed = better[segments.of]
        self._left[ordered[changed]] = (np.arange(len(entries)) <= last[segments.of])[changed]

    def _try_missing_alone(self, chosen: Integers) -> None:
        start = self._segments.start[chosen]
        gains = self._judge.gain(self._stats[..., start], self._totals[..., self.node[chosen]])
        better = gains > self.gain[chosen] + self._tolerance[chosen]
        self.gain[chosen[better]] = gains[better]
        changed = np.isin(self._segments.of, chosen[better])
        self._left[changed] = self._code[changed] == MISSING

    def split(self, segment: int) -> Split:
        start = self._segments.start[segment]
        entries = slice(start, start + self._segments.length[segment])
        code, left = self._code[entries], self._left[entries]
        present = code != MISSING
        first = left == left[present.argmax()]  # the first category names the first branch
        stats = np.stack(
            [self._stats[..., entries][..., side].sum(-1) for side in (first, ~first)], -1
        )
        missing = larger_branch(stats) if present.all() else int(not first[0])
        groups = (code[first & present], code[~first & present])
        return Split(
            int(self.feature[segment]),
            float(self.gain[segment]),
            stats,
            missing,
            not present.all(),
            groups=groups,
        )


@cache
def _subsets(length: int) -> Floats:
    """Every subset that leaves out the last entry, as rows of zeros and ones, in binary order."""
    return ((np.arange(1, 2 ** (length - 1))[:, None] >> np.arange(length)) & 1).astype(np.float64)
