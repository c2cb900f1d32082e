"""Growing trees, one level at a time.

In each round the database counts the rows of the level's nodes, for every feature at once, and
Python picks each node's split from those counts. Of each family of siblings the largest is not
counted, but found by subtraction from its parent. The splits then go back to the database, which
sends the rows on to the children. Nearly all the time goes to the counting, so the trees of a
forest, of cross-validation or of a boosting round grow side by side, and share it.
"""

import heapq
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stardt import log
from stardt.counts import MASS, Counter, Histogram, Split, Units
from stardt.errors import InputError
from stardt.learning.criteria import TERMS, ClassJudge, Judge
from stardt.learning.nodes import Node, splits_of
from stardt.learning.search import Rules, best_splits
from stardt.learning.settings import Settings
lazy from stardt.learning.variance import VarianceJudge

# Budgets, in statistics held, that keep the client's memory the same for any number of rows.
BATCH_CELLS = 1_200_000
KEPT_CELLS = 4_000_000
FOREST_SHARE = 0.3  # of a batch's budget, since its finished trees take room too
MOST_NODES = 200_000


class _Family(Struct, eq=False):
    """Siblings to search, and how their histograms are come by."""

    searched: list[Node]
    counted: list[Node]
    derived: Node | None = None
    parent: Histogram | None = None


class FeatureDraw(Protocol):
    """Picks the few features that a forest tries at each node."""

    @property
    def size(self) -> int: ...

    def count(self, nodes: Sequence[Node], attempt: int) -> list[Histogram]:
        """The histograms of the nodes' next features; none once all have been tried."""


class Grower:
    """A numeric target has `units`. `l2` and `noise` are those of `VarianceJudge`."""

    def __init__(
        self,
        counter: Counter,
        roots: Sequence[Node],
        settings: Settings,
        units: Units | None = None,
        l2: float = 0,
        noise: float = 0,
        draw: FeatureDraw | None = None,
        room: int = 1,
    ) -> None:
        self._counter, self._settings = counter, settings
        self._roots, self._draw = roots, draw
        self._made = len(roots)
        self.first_histogram: Histogram | None = None  # the first root's, once that is counted
        rows, traits = roots[0].rows, settings.traits
        leaf_rows, self._split_rows = settings.leaf_rows(rows), settings.split_rows(rows)
        cost = settings.category_cost
        self._judge: Judge
        if units:
            self._judge = VarianceJudge(
                leaf_rows=leaf_rows, category_cost=cost, units=units, l2=l2, usual_noise=noise
            )
            traits = replace(traits, needs_gain=True)  # which is how a pure node is told
        else:
            term = TERMS[settings.criterion]
            self._judge = ClassJudge(
                leaf_rows=leaf_rows, category_cost=cost, c45_sizes=traits.c45, term=term
            )
        tried = draw.size if draw else len(self._counter.grid.features)
        self._rules = Rules(self._judge, traits, settings.criterion == "gain_ratio", tried, room)
        self._ties = [float(self._judge.tolerance(root.stats)) for root in roots]
        self._least_gains = [
            settings.min_gain / self._judge.gain_unit * float(root.stats[MASS].sum()) - tie
            for root, tie in zip(roots, self._ties, strict=True)
        ]

    def grow(self, title: str = "Depth") -> None:
        undone: dict[Node, float] = {}
        families = [_Family([root], [root]) for root in self._roots if self._may_split(root)]
        while families:
            level = [node for family in families for node in family.searched]
            rows = log.counted(sum(node.rows for node in level), "row")
            log.progress(f"{title} {level[0].depth}: {log.counted(len(level), 'node')}, {rows}")
            histograms = self._search(families)
            if self._settings.max_leaves:
                for root, tie in zip(self._roots, self._ties, strict=True):
                    _keep_best_first(root, self._settings.max_leaves, tie, undone)
            parents = [node for node in level if node.split]
            families = [f for n in parents if (f := self._family(n, histograms.pop(n.id, None)))]
            if families:
                live = {n.id: n.rows for f in families for n in (*f.searched, *f.counted)}
                self._counter.advance(splits_of(parents), live)

    def _may_split(self, node: Node) -> bool:
        return (
            node.depth < self._settings.depth_limit
            and node.rows >= self._split_rows
            and not self._judge.is_pure(node.stats)
        )

    def _family(self, parent: Node, histogram: Histogram | None) -> _Family | None:
        # With a cell for each child and one for each other feature, nothing varies in any child.
        fewest_cells = len(parent.children) + len(self._counter.grid.features) - 1
        if histogram and len(histogram.cells) == fewest_cells and not histogram.any_open:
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
        # A tree's largest nodes come first, since subtraction saves the most for them.
        families.sort(key=lambda f: (f.searched[0].path[0], -sum(n.rows for n in f.searched)))
        for batch in self._batches(families):
            nodes = [node for family in batch for node in family.searched]
            if self._draw:
                self._search_drawn(nodes, self._draw)
                continue
            counted = {node.id: node.rows for family in batch for node in family.counted}
            histograms = dict(zip(counted, self._counter.count(counted), strict=True))
            self.first_histogram = histograms.get(0, self.first_histogram)
            for family in batch:
                if family.derived and family.parent:
                    parts = [histograms[node.id] for node in family.counted]
                    histograms[family.derived.id], family.parent = family.parent.minus(parts), None
            self._split(nodes, [histograms[node.id] for node in nodes])
            for node in nodes:
                size = histograms[node.id].stats.size + len(histograms[node.id].cells)
                if size <= room and any(map(self._may_split, node.children)):
                    kept[node.id] = histograms[node.id]
                    room -= size
        return kept

    def _search_drawn(self, nodes: list[Node], draw: FeatureDraw) -> None:
        """A node whose features allow no split tries others, as in scikit-learn."""
        attempt = 0
        while nodes and (histograms := draw.count(nodes, attempt)):
            nodes = self._split(nodes, histograms)
            attempt += 1

    def _split(self, nodes: Sequence[Node], histograms: Sequence[Histogram]) -> list[Node]:
        """Divide the nodes that gain enough, and return those that have no split at all."""
        totals = np.stack([node.stats for node in nodes], axis=-1)
        ids = [node.id for node in nodes]
        found = best_splits(self._counter, self._rules, ids, totals, histograms)
        for node, split in zip(nodes, found, strict=True):
            if split and split.gain >= self._least_gains[node.path[0]]:
                self._divide(node, split)
        return [node for node, split in zip(nodes, found, strict=True) if split is None]

    def _batches(self, families: Sequence[_Family]) -> Iterator[list[_Family]]:
        batch: list[_Family] = []
        held = 0
        codes = self._counter.grid.codes
        share = self._rules.features / len(codes)
        most = BATCH_CELLS * self._rules.room * (FOREST_SHARE if self._draw else 1)
        for family in families:
            nodes = {*family.searched, *family.counted}
            cells = (int(np.minimum(codes, n.rows).sum()) * n.stats.size for n in nodes)
            size = int(share * sum(cells))
            if batch and held + size > most:
                yield batch
                batch, held = [], 0
            batch.append(family)
            held += size
        yield batch

    def _divide(self, node: Node, split: Split) -> None:
        node.split = split
        for branch in range(split.stats.shape[-1]):
            stats, path = split.stats[..., branch], (*node.path, branch)
            node.children.append(Node(self._made, node.depth + 1, stats, path=path))
            self._made += 1
        if self._made > MOST_NODES:
            subject = "the tree has" if len(self._roots) == 1 else "the growing trees have"
            raise InputError(
                f"{subject} passed {MOST_NODES:,} nodes, which is the limit; "
                "lower --max-depth or raise --min-samples-leaf"
            )


def _keep_best_first(root: Node, most_leaves: int, tie: float, undone: dict[Node, float]) -> None:
    """Undo the splits that growth by greatest gain first would not have come to.

    Deeper splits can only push others further back, so what is undone now would never return.
    Equal gains go to the leftmost node. Growth ends at the first split with too many branches to
    fit, so `undone` keeps the gains of such splits, to end it there at later levels too.
    """
    waiting: list[tuple[int, tuple[int, ...], Node]] = []

    def offer(node: Node) -> None:
        if (gain := node.split.gain if node.split else undone.get(node)) is not None:
            heapq.heappush(waiting, (-round(gain / tie), node.path, node))

    offer(root)
    leaves = 1
    while waiting and 0 < len(waiting[0][2].children) <= most_leaves - leaves + 1:
        *_, node = heapq.heappop(waiting)
        leaves += len(node.children) - 1
        for child in node.children:
            offer(child)
    for *_, node in waiting:
        if node.split:
            undone[node] = node.split.gain
            node.make_leaf()
