"""Cost-complexity pruning (Breiman, Friedman, Olshen and Stone).

At a price for each leaf, the best subtree is the smallest of those with the least risk plus price.
As the price rises the subtrees nest, so each split has one price at which it goes.
"""

from collections.abc import Callable, Iterator
from itertools import groupby, pairwise

import numpy as np
from msgspec import Struct

from stardt.counts import Floats
from stardt.learning.nodes import Node

_TIE = 1e-9  # of two prices, relative to the greater

Saving = Callable[[Node], float]  # by how much a node's split lowers the risk


def goes(goes_at: float, price: float) -> bool:
    return goes_at <= price * (1 + _TIE)


def impurity_saved(node: Node) -> float:
    assert node.split
    return max(node.split.gain, 0)


def errors_saved(node: Node) -> float:
    return node.errors - sum(child.errors for child in node.children)


class Subtree(Struct, frozen=True):
    price: float  # the least at which it is the best
    splits: int
    saved: float


class Path:
    """The nested subtrees of a grown tree.

    rpart takes a shortcut: splits that one node's price leaves out are not weighed again for the
    nodes above. `as_rpart` does likewise, which now and then sets a price a little low.
    """

    def __init__(self, root: Node, saving: Saving, as_rpart: bool = False) -> None:
        self._root = root
        self._saved = {node: saving(node) for node in root.walk() if node.split}
        self.prices: dict[Node, float] = {}  # at which each split goes
        # From the leaves up, a node takes with it the dearest groups below that would outlast it.
        groups: dict[Node, list[tuple[float, int, float, int]]] = {}
        for node in reversed(self._saved):
            below = [group for child in node.children for group in groups.pop(child, [])]
            below.sort(reverse=True)
            saved, added = self._saved[node], len(node.children) - 1
            taken = 0
            while taken < len(below) and below[taken][0] >= saved / added:
                saved, added = saved + below[taken][2], added + below[taken][3]
                taken += 1
            self.prices[node] = saved / added
            groups[node] = [
                (saved / added, node.id, saved, added),
                *([] if as_rpart else below[taken:]),
            ]
        for node in self._saved:
            for child in node.children:
                if child.split:
                    self.prices[child] = min(self.prices[child], self.prices[node])
        falling = sorted(self.prices, key=lambda node: -self.prices[node])
        for dearer, node in pairwise(falling):
            if self.prices[node] >= self.prices[dearer] * (1 - _TIE):
                self.prices[node] = self.prices[dearer]
        self._falling = falling

    def subtrees(self) -> Iterator[Subtree]:
        """From the root alone, to the smallest that saves as much as the whole tree."""
        splits, saved = 0, 0.0
        for price, nodes in groupby(self._falling, self.prices.__getitem__):
            if price <= 0:
                break
            yield Subtree(price, splits, saved)
            for node in nodes:
                splits, saved = splits + 1, saved + self._saved[node]
        yield Subtree(0, splits, saved)

    def risks(self, risk: Callable[[Node], float], prices: Floats) -> Floats:
        """The sum of some other risk over the leaves that each of the prices leaves."""
        changes = (sum(map(risk, node.children)) - risk(node) for node in self._falling)
        totals = np.cumsum([risk(self._root), *changes])
        falling = np.array([-self.prices[node] for node in self._falling])
        return np.asarray(totals[np.searchsorted(falling, -prices * (1 + _TIE))])

    def prune(self, price: float) -> None:
        for node, goes_at in self.prices.items():
            if goes(goes_at, price):
                node.make_leaf()
