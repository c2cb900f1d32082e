"""How much a split lowers impurity, and how much any split inside a bin could.

Gains are in units of mass: the fall in impurity times the node's rows or weight. Each is a sum
over the classes of a term that is zero when the class divides as the node does, and convex.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stardt.counts import MASS, ROWS, Floats, Integers

# Gains this close, relative to the node's mass, are tied. It is far above rounding error, so
# the order of a sum never decides a tie.
TIE = 1e-12

Terms = Callable[[Floats, Floats, Floats, Floats], Floats]


def _gini(part: Floats, left: Floats, whole: Floats, total: Floats) -> Floats:
    surplus = part - left * (whole / total)
    return surplus * surplus * (total / np.maximum(left * (total - left), 1))


def _entropy(part: Floats, left: Floats, whole: Floats, total: Floats) -> Floats:
    def divergence(seen: Floats, expected: Floats) -> Floats:
        ratio = np.divide(seen, expected, out=np.ones_like(expected), where=seen > 0)
        return seen * np.log2(ratio)

    share = whole / total
    return divergence(part, left * share) + divergence(whole - part, (total - left) * share)


TERMS: dict[str, Terms] = {"gini": _gini, "entropy": _entropy}


@dataclass(frozen=True)
class Judge:
    """Scores two-way splits. Each argument is statistics, of shape (measure, class, ...)."""

    terms: Terms
    leaf_rows: int

    def gain(self, left: Integers, node: Integers) -> Floats:
        """The gain of sending `left` one way; minus infinity if a side has too few rows."""
        part, whole = left[MASS].astype(np.float64), node[MASS].astype(np.float64)
        gain = self.terms(part, part.sum(axis=0), whole, whole.sum(axis=0)).sum(axis=0)
        rows = left[ROWS].sum(axis=0)
        allowed = (rows >= self.leaf_rows) & (node[ROWS].sum(axis=0) - rows >= self.leaf_rows)
        return np.where(allowed, gain, -np.inf)

    def bound(self, before: Integers, after: Integers, node: Integers) -> Floats:
        """The most that any left side between `before` and `after` can gain.

        A class's term depends on two sums, its own and that of the others, so it is greatest at
        one of four corners. That takes 4k evaluations, where the whole box has 2**k corners.
        """
        ends = [before[MASS].astype(np.float64), after[MASS].astype(np.float64)]
        others = [end.sum(axis=0) - end for end in ends]
        whole = node[MASS].astype(np.float64)
        total = whole.sum(axis=0)
        corners = [self.terms(own, own + other, whole, total) for own in ends for other in others]
        allowed = (after[ROWS].sum(axis=0) >= self.leaf_rows) & (
            (node[ROWS] - before[ROWS]).sum(axis=0) >= self.leaf_rows
        )
        return np.where(allowed, np.maximum.reduce(corners).sum(axis=0), -np.inf)


def tolerance(node: Integers) -> Floats:
    return np.asarray(TIE * node[MASS].sum(axis=0))


def larger_branch(stats: Integers) -> int:
    """Where values go that training never saw at a node. The first branch wins a tie."""
    return int(stats[MASS].sum(axis=0).argmax())
