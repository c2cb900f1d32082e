"""Arithmetic on runs of an array, so that all nodes and features are searched at once."""

import numpy as np

from stardt.counts import Floats, Integers


class Segments:
    """The runs of equal keys: here, the entries of one feature at one node."""

    def __init__(self, keys: Integers) -> None:
        self.is_start = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
        self.start = np.flatnonzero(self.is_start)
        self.length = np.diff(self.start, append=len(keys))
        self.of = np.repeat(np.arange(len(self.start)), self.length)

    def running_sum(self, stats: Integers) -> Integers:
        # The sum over all segments may wrap around, but the differences are still exact.
        sums = np.cumsum(stats, axis=-1)
        before = sums.take(self.start, axis=-1) - stats.take(self.start, axis=-1)
        return sums - np.repeat(before, self.length, axis=-1)

    def best(self, gains: Floats, tolerance: Floats) -> tuple[Floats, Integers]:
        """Each segment's greatest gain, and the first entry that ties with it."""
        best = np.maximum.reduceat(gains, self.start)
        tied = np.flatnonzero(gains >= (best - tolerance)[self.of])
        return best, tied[np.searchsorted(tied, self.start)]
