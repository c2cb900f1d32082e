"""How much a split lowers impurity, and how much any split inside a bin could.

Gains are in units of mass: the fall in impurity times the node's rows or weight. Each is a sum
over classes and branches of a convex term, which is zero when the class divides as the node does.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stardt.counts import MASS, ROWS, Flags, Floats, Integers

# Gains this close, relative to the node's mass, are tied. It is far above rounding error, so
# the order of a sum never decides a tie.
TIE = 1e-12

# C4.5 wants two branches of this many rows, and a threshold's sides to grow with the node.
_C45_LEAST_ROWS, _C45_MOST_ROWS, _C45_SHARE = 2, 25, 0.1

# Of a class's mass in a branch, the branch's whole mass, and the class's share of the node.
Term = Callable[[Floats, Floats, Floats], Floats]


def _gini(part: Floats, branch: Floats, share: Floats) -> Floats:
    surplus = part - branch * share
    return surplus * surplus / np.maximum(branch, 1)


def _entropy(part: Floats, branch: Floats, share: Floats) -> Floats:
    expected = branch * share
    return part * np.log2(np.divide(part, expected, out=np.ones_like(expected), where=part > 0))


TERMS: dict[str, Term] = {"gini": _gini, "entropy": _entropy, "gain_ratio": _entropy}


def impurity(stats: Integers, term: Term = _gini) -> Floats:
    """Of a node's classes, times its mass: what it would gain by parting each from the rest."""
    mass = stats[MASS].astype(np.float64)
    whole = mass.sum(axis=0)
    own, others = term(mass, mass, mass / whole), term(0 * mass, whole - mass, mass / whole)
    return np.asarray((own + others).sum(axis=0))


@dataclass(frozen=True, kw_only=True)
class Judge(ABC):
    """Scores splits. Its methods take statistics, of shape (measure, class, ...)."""

    leaf_rows: int
    c45_sizes: bool = False
    category_cost: float = 0  # in `noise`, that a subset pays for each category past the first few

    @property
    def gain_unit(self) -> float:
        """The impurity that one unit of gain for each unit of mass stands for."""
        return 1

    @abstractmethod
    def gain(self, left: Integers, node: Integers) -> Floats:
        """The gain of sending `left` one way; minus infinity if a side has too few rows."""

    @abstractmethod
    def bound(self, before: Integers, after: Integers, node: Integers) -> Floats:
        """The most that any left side between `before` and `after` can gain."""

    @abstractmethod
    def tolerance(self, node: Integers) -> Floats:
        """Gains at the node that are this close are tied."""

    @abstractmethod
    def noise(self, node: Integers) -> Floats:
        """About what a split gains at the node by chance, if it was not chosen for its gain."""

    @abstractmethod
    def is_pure(self, node: Integers) -> bool: ...

    @abstractmethod
    def order(self, stats: Integers, label: Integers) -> Floats:
        """What to sort categories by, so that good subsets are prefixes. Each has its `label`."""

    def _fits(self, smallest: Integers, largest: Integers, node: Integers) -> Flags:
        """Whether some left side between the two leaves enough rows on both sides."""
        rows, least = node[ROWS].sum(axis=0), self.leaf_rows
        if self.c45_sizes:
            scaled = np.clip(_C45_SHARE * rows / node.shape[1], _C45_LEAST_ROWS, _C45_MOST_ROWS)
            least = np.maximum(least, scaled)
        return np.asarray(
            (largest[ROWS].sum(axis=0) >= least) & (rows - smallest[ROWS].sum(axis=0) >= least)
        )


@dataclass(frozen=True, kw_only=True)
class ClassJudge(Judge):
    term: Term

    def tolerance(self, node: Integers) -> Floats:
        return np.asarray(TIE * node[MASS].sum(axis=0))

    def noise(self, node: Integers) -> Floats:
        return np.asarray(impurity(node, self.term) / node[ROWS].sum(axis=0))

    def is_pure(self, node: Integers) -> bool:
        return int(np.count_nonzero(node[ROWS])) <= 1

    def order(self, stats: Integers, label: Integers) -> Floats:
        return np.asarray(stats[MASS][label, np.arange(len(label))] / stats[MASS].sum(axis=0))

    def gain(self, left: Integers, node: Integers) -> Floats:
        part, whole = left[MASS].astype(np.float64), node[MASS].astype(np.float64)
        gain = self._both_sides(part, part.sum(axis=0), whole).sum(axis=0)
        return np.where(self._fits(left, left, node), gain, -np.inf)

    def bound(self, before: Integers, after: Integers, node: Integers) -> Floats:
        """A class's term depends on two sums, its own and that of the others, so it is greatest at
        one of four corners. That takes 4k evaluations, where the whole box has 2**k corners."""
        ends = [before[MASS].astype(np.float64), after[MASS].astype(np.float64)]
        others = [end.sum(axis=0) - end for end in ends]
        whole = node[MASS].astype(np.float64)
        corners = [self._both_sides(own, own + other, whole) for own in ends for other in others]
        return np.where(
            self._fits(before, after, node), np.maximum.reduce(corners).sum(axis=0), -np.inf
        )

    def multiway_gain(self, branches: Integers, node: Integers, start: Integers) -> Floats:
        """The gain of each split whose branches are the run that begins at `start`."""
        part, whole = branches[MASS].astype(np.float64), node[MASS].astype(np.float64)
        terms = self.term(part, part.sum(axis=0), whole / whole.sum(axis=0)).sum(axis=0)
        rows = branches[ROWS].sum(axis=0)
        sizeable = rows >= (_C45_LEAST_ROWS if self.c45_sizes else 1)
        allowed = np.add.reduceat(sizeable, start, dtype=np.int64) >= 2
        allowed &= np.minimum.reduceat(rows, start) >= self.leaf_rows
        return np.where(allowed, np.add.reduceat(terms, start), -np.inf)

    def _both_sides(self, part: Floats, left: Floats, whole: Floats) -> Floats:
        total = whole.sum(axis=0)
        if self.term is not _gini:
            share = whole / total
            return self.term(part, left, share) + self.term(whole - part, total - left, share)
        # One side's surplus is the other's deficit. Two classes have equal terms, so one will do.
        own = slice(1 if (twice := len(whole) == 2) else None)
        left = left[own] if left.shape == part.shape else left
        surplus = part[own] - left * (whole[own] / total)
        sides = (1 + twice) / np.maximum(left, 1) + (1 + twice) / np.maximum(total - left, 1)
        return np.asarray(surplus * surplus * sides)
