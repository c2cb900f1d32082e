"""How much a split lowers squared error, and how much any split inside a bin could.

Boosting is judged the same way: its sums are negative gradients, and its masses are hessians.
"""

from dataclasses import dataclass

import numpy as np

from stardt.counts import MASS, ROWS, SQUARE, SUM, Floats, Integers, Units
from stardt.learning.criteria import TIE, Judge

_FLOAT_ERROR = 1e-15
_BOUND_SLACK = 1 + 1e-9  # a bound and the gain at its corner are rounded differently
_FEWEST_ROWS_KNOWN_PURE = 1000


@dataclass(frozen=True, kw_only=True)
class VarianceJudge(Judge):
    units: Units
    l2: float = 0  # in units of mass
    usual_noise: float = 0  # for statistics that have no squares

    @property
    def gain_unit(self) -> float:
        return self.units.step**2

    def gain(self, left: Integers, node: Integers) -> Floats:
        # From the difference of the means, in which nothing large cancels.
        right, whole = node - left, node[MASS, 0] + self.l2
        first, second = (np.maximum(side[MASS, 0] + self.l2, 1.0) for side in (left, right))
        apart = left[SUM, 0] / first - right[SUM, 0] / second
        gain: Floats = apart * apart * (first * second / (first + second))
        if self.l2:
            gain -= np.square(node[SUM, 0] / whole) * (whole * self.l2 / (whole + self.l2))
        return np.where(self._fits(left, left, node), gain, -np.inf)

    def bound(self, before: Integers, after: Integers, node: Integers) -> Floats:
        """The gain is convex in a side's mass and its surplus over the node's mean, so it is
        greatest at a corner. The bin's squares limit how far the surplus can swing inside it."""
        start, inside, whole = (s[:, 0].astype(np.float64) for s in (before, after - before, node))
        mean = whole[SUM] / whole[MASS]
        plain, crossed = inside[SQUARE] * self.units.square, 2 * mean * inside[SUM]
        squares = plain - crossed + mean * mean * inside[MASS]
        squares += (
            inside[ROWS] * self.units.resolution + _FLOAT_ERROR * (plain + np.abs(crossed)) * 4
        )
        swing = np.sqrt(inside[MASS] * np.maximum(squares, 0)) / 2
        middle = start[SUM] + inside[SUM] / 2 - mean * (start[MASS] + inside[MASS] / 2)
        surplus = np.abs(middle) + swing
        ends = (np.clip(end[MASS, 0], 1, node[MASS, 0] - 1) for end in (before, after))
        narrowest = np.minimum(*(end * (node[MASS, 0] - end).astype(np.float64) for end in ends))
        bound: Floats = surplus * surplus * whole[MASS] / np.maximum(narrowest, 1) * _BOUND_SLACK
        return np.where(self._fits(before, after, node), bound, -np.inf)

    def tolerance(self, node: Integers) -> Floats:
        rows, total, mass = (node[measure, 0].astype(np.float64) for measure in (ROWS, SUM, MASS))
        # The last two terms are the most that rounding can make a node of equal values gain.
        rounding = (rows * rows + np.square(_FLOAT_ERROR * total)) / mass
        return np.asarray(rounding + (TIE * self.units.error(node) if self.units.square else 0))

    def noise(self, node: Integers) -> Floats:
        if self.units.square:
            return np.asarray(self.units.error(node) / node[ROWS, 0])
        return np.full(node.shape[-1], self.usual_noise)

    def is_pure(self, node: Integers) -> bool:
        """A shortcut, since a pure node gains nothing anyway. Squares are too rough to prove it
        alone, so the mean must also be a whole number, which is rare by chance."""
        rows = int(node[ROWS, 0])
        return bool(
            self.units.square
            and rows >= _FEWEST_ROWS_KNOWN_PURE
            and node[SUM, 0] % rows == 0
            and self.units.error(node) <= rows * self.units.resolution
        )

    def order(self, stats: Integers, label: Integers) -> Floats:
        return np.asarray(stats[SUM, 0] / (stats[MASS, 0] + self.l2))
