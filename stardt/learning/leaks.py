"""Finding a feature that all but gives the target away by itself."""

import numpy as np

from stardt.counts import MASS, ROWS, SUM, Histogram, Integers, Units
from stardt.learning.criteria import impurity
from stardt.learning.nodes import Node

SUSPICIOUS = 0.95  # of the Gini impurity or the squared error
FEWEST_ROWS = 50  # with fewer, a perfect split can be luck

Leak = tuple[int, float]  # a feature, and the share that it explains


def find(histogram: Histogram, units: Units | None, root: Node | None = None) -> Leak | None:
    """Judged by each feature's bins among all the rows and, as those may be too coarse, by the
    splits of a tree from its `root` down that use no other feature."""
    parts = [(feature, own.stats) for feature, own in enumerate(histogram.by_feature())]
    if root and root.split:
        parts.append((root.split.feature, _parts_by(root, root.split.feature)))
    feature, share = max(((f, _explained(p, units)) for f, p in parts), key=lambda leak: leak[1])
    return (feature, share) if share >= SUSPICIOUS else None


def _parts_by(root: Node, feature: int) -> Integers:
    parts, waiting = [], [root]
    while waiting:
        node = waiting.pop()
        if node.split and node.split.feature == feature:
            waiting += node.children
        else:
            parts.append(node.stats)
    return np.stack(parts, axis=-1)


def _explained(parts: Integers, units: Units | None) -> float:
    """An adjusted R², so that many small parts earn nothing. Nor does one outlier alone."""
    whole = parts.sum(axis=-1)
    rows, count = int(whole[ROWS].sum()), parts.shape[-1]
    total = float(units.error(whole) if units else impurity(whole))
    if rows < max(FEWEST_ROWS, 2 * count) or not total:
        return 0
    sums, mass = parts[SUM if units else MASS], parts[MASS].sum(axis=0)
    apart = sums / mass - sums.sum(axis=-1, keepdims=True) / mass.sum()
    left = 1 - float((apart * apart * mass * (parts[ROWS].sum(axis=0) > 1)).sum()) / total
    return min(1 - left * (rows - 1) / (rows - count), 1)
