"""The nodes of a tree that is being grown or pruned, which speak of codes and statistics."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct, field

from stardt.counts import MASS, ROWS, Integers, Split


class Node(Struct, eq=False, dict=True):
    id: int
    depth: int
    stats: Integers  # (measure, class)
    split: Split | None = None
    children: list[Node] = field(default_factory=list)
    path: tuple[int, ...] = (0,)  # its tree, then the branches that lead to it

    @staticmethod
    def roots(stats: Sequence[Integers]) -> list[Node]:
        return [Node(tree, 0, its, path=(tree,)) for tree, its in enumerate(stats)]

    @cached_property
    def rows(self) -> int:
        return int(self.stats[ROWS].sum())

    @property
    def errors(self) -> float:
        """The mass outside its heaviest class."""
        return float(self.stats[MASS].sum() - self.stats[MASS].max())

    def walk(self) -> Iterator[Node]:
        """Each node before its children, and those in order."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack.extend(reversed(node.children))

    def leaves(self) -> list[Node]:
        return [node for node in self.walk() if not node.split]

    def splits(self) -> dict[int, tuple[Split, list[int]]]:
        return splits_of(self.walk())

    def make_leaf(self) -> None:
        self.split, self.children = None, []


def summed_up(roots: Sequence[Node], leaves: Mapping[Node, Integers]) -> dict[Node, Integers]:
    """Other statistics for every node, given those of the leaves."""
    sums = dict(leaves)
    for node in reversed([node for root in roots for node in root.walk() if node.split]):
        sums[node] = np.sum([sums[child] for child in node.children], axis=0)
    return sums


def splits_of(nodes: Iterable[Node]) -> dict[int, tuple[Split, list[int]]]:
    return {n.id: (n.split, [child.id for child in n.children]) for n in nodes if n.split}
