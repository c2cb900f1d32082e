"""The features that a forest tries at each node."""

import hashlib
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from stardt.counts import Histogram, Sampler
from stardt.learning.nodes import Node


class SeededDraw(Struct, frozen=True):
    """A node's features depend on the seed and its place in the forest, and on nothing else."""

    sampler: Sampler
    features: int
    size: int
    seed: int
    first_tree: int

    def count(self, nodes: Sequence[Node], attempt: int) -> list[Histogram]:
        if attempt * self.size >= self.features:
            return []
        start = min(attempt * self.size, self.features - self.size)
        drawn = {node.id: sorted(self._shuffled(node)[start : start + self.size]) for node in nodes}
        return self.sampler.count_some(drawn)

    def _shuffled(self, node: Node) -> list[int]:
        tree, *branches = node.path
        place = f"{self.seed} {self.first_tree + tree} {branches}".encode()
        lots = np.frombuffer(hashlib.shake_128(place).digest(4 * self.features), "<u4")
        return list(np.argsort(lots, kind="stable").tolist())
