"""Finding a feature that all but gives the target away by itself."""

import numpy as np

from stardt.counts import MASS, ROWS, SUM, Histogram, Integers, Units
from stardt.learning.criteria import impurity
from stardt.learning.nodes import Node

SUSPICIOUS = 0.95  # of the Gini impurity or the squared error
FEWEST_ROWS = 50  # with fewer, a perfect split can be luck

Leak = tuple[int, float]  # a feature, and the share that it explains


def in_tree(root: Node, units: Units | None) -> Leak | None:
    """Judged by the splits from the root down that use no other feature."""
    if root.split is None:
        return None
    parts, waiting = [], [root]
    while waiting:
        node = waiting.pop()
        if node.split and node.split.feature == root.split.feature:
            waiting += node.children
        else:
            parts.append(node.stats)
    share = _explained(np.stack(parts, axis=-1), units)
    return (root.split.feature, share) if share >= SUSPICIOUS else None


def in_bins(histogram: Histogram, units: Units | None) -> Leak | None:
    """Judged by each feature's bins, for an ensemble's trees each see only some of the data."""
    shares = [_explained(own.stats, units) for own in histogram.by_feature()]
    return (shares.index(max(shares)), max(shares)) if max(shares) >= SUSPICIOUS else None


def _explained(parts: Integers, units: Units | None) -> float:
    """An adjusted R², so that many small parts earn nothing."""
    whole = parts.sum(axis=-1)
    rows, count = int(whole[ROWS].sum()), parts.shape[-1]
    total = float(units.error(whole) if units else impurity(whole))
    if rows < max(FEWEST_ROWS, 2 * count) or not total:
        return 0
    sums, mass = parts[SUM if units else MASS], parts[MASS].sum(axis=0)
    apart = sums / mass - sums.sum(axis=-1, keepdims=True) / mass.sum()
    left = 1 - float((apart * apart * mass).sum()) / total
    return min(1 - left * (rows - 1) / (rows - count), 1)
