"""Growing a tree, one level at a time.

In each round the database counts the rows of the level's nodes, for every feature at once, and
Python picks each node's split from those counts. Of each family of siblings the largest is not
counted, but found by subtraction from its parent. The splits then go back to the database, which
sends the rows on to the children. Nearly all the time goes to the counting.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from stardt import log
from stardt.counts import MASS, ROWS, Counter, Histogram, Integers, Split
from stardt.errors import InputError
from stardt.learning.criteria import TERMS, TIE, Judge
from stardt.learning.search import Rules, best_splits
from stardt.learning.settings import Settings

# Budgets, in statistics held, that keep the client's memory the same for any number of rows.
BATCH_CELLS = 1_500_000
KEPT_CELLS = 4_000_000
MOST_NODES = 200_000


@dataclass(eq=False)
class Node:
    id: int
    depth: int
    stats: Integers  # (measure, class)
    split: Split | None = None
    children: list["Node"] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return int(self.stats[ROWS].sum())

    def walk(self) -> Iterator["Node"]:
        """Each node before its children, and those in order."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack.extend(reversed(node.children))

    def make_leaf(self) -> None:
        self.split, self.children = None, []


@dataclass(eq=False)
class _Family:
    """Siblings to search, and how their histograms are come by."""

    searched: list[Node]
    counted: list[Node]
    derived: Node | None = None
    parent: Histogram | None = None


class Grower:
    def __init__(self, counter: Counter, root: Node, settings: Settings) -> None:
        self._counter, self._grid, self._settings = counter, counter.grid, settings
        self._root = root
        self._made = 1
        judge = Judge(TERMS[settings.criterion], settings.leaf_rows(root.rows), settings.traits.c45)
        self._rules = Rules(judge, settings.traits, by_ratio=settings.criterion == "gain_ratio")
        self._split_rows = settings.split_rows(self._root.rows)
        self._mass = float(root.stats[MASS].sum())

    def grow(self) -> None:
        root = self._root
        undone: dict[Node, float] = {}
        families = [_Family([root], [root])] if self._may_split(root) else []
        while families:
            level = [node for family in families for node in family.searched]
            rows = log.counted(sum(node.rows for node in level), "row")
            log.progress(f"Depth {level[0].depth}: {log.counted(len(level), 'node')}, {rows}")
            histograms = self._search(families)
            if self._settings.max_leaves:
                _keep_best_first(root, self._settings.max_leaves, undone)
            parents = [node for node in level if node.split]
            families = [f for n in parents if (f := self._family(n, histograms.pop(n.id, None)))]
            if families:
                splits = {n.id: (n.split, [c.id for c in n.children]) for n in parents if n.split}
                live = {n.id: n.rows for f in families for n in (*f.searched, *f.counted)}
                self._counter.advance(splits, live)

    def _may_split(self, node: Node) -> bool:
        return (
            node.depth < self._settings.depth_limit
            and node.rows >= self._split_rows
            and int(np.count_nonzero(node.stats[ROWS])) > 1
        )

    def _family(self, parent: Node, histogram: Histogram | None) -> _Family | None:
        # With a cell for each child and one for each other feature, nothing varies in any child.
        fewest_cells = len(parent.children) + len(self._grid.features) - 1
        cells = histogram.cells if histogram else None
        if cells is not None and len(cells) == fewest_cells and not self._grid.open[cells].any():
            return None
        searched = [child for child in parent.children if self._may_split(child)]
        largest = max(parent.children, key=lambda child: child.rows)
        others = [child for child in parent.children if child is not largest]
        if histogram and largest in searched:
            return _Family(searched, others, largest, histogram)
        return _Family(searched, searched) if searched else None

    def _search(self, families: list[_Family]) -> dict[int, Histogram]:
        """Split the level's nodes, and return the histograms that there is room to keep."""
        kept: dict[int, Histogram] = {}
        room = KEPT_CELLS
        # The largest nodes come first, since subtraction saves the most for them.
        families.sort(key=lambda family: -sum(node.rows for node in family.searched))
        for batch in self._batches(families):
            counted = {node.id: node.rows for family in batch for node in family.counted}
            histograms = dict(zip(counted, self._counter.count(counted), strict=True))
            for family in batch:
                if family.derived and family.parent:
                    parts = [histograms[node.id] for node in family.counted]
                    histograms[family.derived.id], family.parent = family.parent.minus(parts), None
            nodes = [node for family in batch for node in family.searched]
            ids = [node.id for node in nodes]
            totals = np.stack([node.stats for node in nodes], axis=-1)
            found = best_splits(
                self._counter, self._rules, ids, totals, [histograms[i] for i in ids]
            )
            for node, split in zip(nodes, found, strict=True):
                if split and split.gain / self._mass + TIE >= self._settings.min_gain:
                    self._divide(node, split)
                    size = histograms[node.id].stats.size + len(histograms[node.id].cells)
                    if size <= room and any(map(self._may_split, node.children)):
                        kept[node.id] = histograms[node.id]
                        room -= size
        return kept

    def _batches(self, families: Sequence[_Family]) -> Iterator[list[_Family]]:
        batch: list[_Family] = []
        held = 0
        for family in families:
            nodes = {*family.searched, *family.counted}
            size = sum(
                int(np.minimum(self._grid.codes, n.rows).sum()) * n.stats.size for n in nodes
            )
            if batch and held + size > BATCH_CELLS:
                yield batch
                batch, held = [], 0
            batch.append(family)
            held += size
        yield batch

    def _divide(self, node: Node, split: Split) -> None:
        node.split = split
        for stats in np.moveaxis(split.stats, -1, 0):
            node.children.append(Node(self._made, node.depth + 1, stats))
            self._made += 1
        if self._made > MOST_NODES:
            raise InputError(
                f"the tree has passed {MOST_NODES:,} nodes, which is the limit; "
                "lower --max-depth or raise --min-samples-leaf"
            )


def _keep_best_first(root: Node, most_leaves: int, undone: dict[Node, float]) -> None:
    """Undo the splits that growth by greatest gain first would not have come to.

    Deeper splits can only push others further back, so what is undone now would never return.
    Equal gains go to the leftmost node. Growth ends at the first split with too many branches to
    fit, so `undone` keeps the gains of such splits, to end it there at later levels too.
    """
    step = TIE * root.stats[MASS].sum()
    waiting: list[tuple[int, tuple[int, ...], Node]] = []

    def offer(node: Node, path: tuple[int, ...]) -> None:
        if (gain := node.split.gain if node.split else undone.get(node)) is not None:
            heapq.heappush(waiting, (-round(gain / step), path, node))

    offer(root, ())
    leaves = 1
    while waiting and 0 < len(waiting[0][2].children) <= most_leaves - leaves + 1:
        _, path, node = heapq.heappop(waiting)
        leaves += len(node.children) - 1
        for branch, child in enumerate(node.children):
            offer(child, (*path, branch))
    for *_, node in waiting:
        if node.split:
            undone[node] = node.split.gain
            node.make_leaf()
