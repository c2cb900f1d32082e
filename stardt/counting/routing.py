"""Sending rows down one level of a wide tree, by looking up each node's test in arrays.

A CASE with a branch for each node costs more to write, parse and run as the nodes multiply. This
one has a branch for each feature.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stardt import sql
from stardt.counting.layout import NODE, Layout, code_name
from stardt.counts import MISSING, Bins, Flags, Split
from stardt.engines.dialect import Dialect
from stardt.sql import Expr

Splits = Mapping[int, tuple[Split, Sequence[int]]]  # a node's split, and its children

_NO_TAG = -1


def tag_by_lookup(
    dialect: Dialect, layout: Layout, nodes: Sequence[int], splits: Splits, tags: Mapping[int, int]
) -> Expr:
    """The tag of a row's node or else, if that has one of the binary splits, of its child."""
    first, size = min(nodes), max(nodes) - min(nodes) + 1
    index, place = (sql.subtract(sql.column(NODE), first - i) for i in (0, 1))
    splits = {node: step for node, step in splits.items() if node not in tags}
    ends = np.full((2, size), _NO_TAG)
    for node in nodes:
        ends[:, node - first] = [tags.get(n, _NO_TAG) for n in splits.get(node, (0, [node]))[1]]

    def by_node(values: Mapping[int, float], whole: bool = True) -> NDArray[Any]:
        array = np.zeros(size, np.int64 if whole else np.float64)
        array[[node - first for node in values]] = list(values.values())
        return array

    def of_node(values: Mapping[int, float], whole: bool = True) -> Expr:
        return sql.item(dialect.numbers(by_node(values, whole), "integer"), place)

    def value(feature: int) -> Expr:
        if layout.features[feature].bins.coarse:
            return layout.position(feature)
        return sql.call("nullif", sql.column(code_name(feature)), MISSING)

    def of_feature(own: Mapping[int, Split], read: Callable[[int], Expr]) -> Expr:
        chosen = {node: split.feature for node, split in own.items()}
        return dialect.switch(
            index, by_node(chosen), {f: read(f) for f in sorted({*chosen.values()})}
        )

    ordered = {node: split for node, (split, _) in splits.items() if not split.groups}
    subsets = {node: split for node, (split, _) in splits.items() if split.groups}
    goes_right = []
    if ordered:
        values = of_feature(ordered, value)
        limits = {n: _limit(s, layout.features[s.feature].bins) for n, s in ordered.items()}
        is_above = sql.cast(sql.greater(values, of_node(limits, whole=False)), "integer")
        goes_right.append(
            sql.coalesce(is_above, of_node({n: s.missing for n, s in ordered.items()}))
        )
    if subsets:
        taken = [codes_taken(s, 1, layout.features[s.feature].bins) for s in subsets.values()]
        starts = dict(zip(subsets, np.cumsum([0, *map(len, taken[:-1])]).tolist(), strict=True))
        bit = sql.add(of_node(starts), of_feature(subsets, lambda f: sql.column(code_name(f))))
        goes_right.append(sql.cast(dialect.member(bit, np.concatenate(taken)), "integer"))
    if goes_right:
        kinds = by_node(dict.fromkeys(ordered, 1) | dict.fromkeys(subsets, len(goes_right)))
        side = dialect.switch(index, kinds, {**dict(enumerate(goes_right, 1)), 0: sql.value(0)})
        place = sql.add(place, sql.multiply(side, size))
    tagged = dialect.numbers(ends.ravel() if splits else ends[0], "integer")
    return sql.call("nullif", sql.item(tagged, place), _NO_TAG)


def codes_taken(split: Split, branch: int, bins: Bins) -> Flags:
    """Which codes go down a branch of a split by category."""
    taken = np.zeros(bins.codes, bool)
    taken[split.groups[branch]] = True
    taken[MISSING] = branch == split.missing
    return taken


def last_below(position: float, bins: Bins) -> float:
    """What a stored row is compared with at a threshold: a position, or else a code."""
    return position if bins.coarse else int(np.searchsorted(bins.high, position)) + 1


def _limit(split: Split, bins: Bins) -> float:
    return last_below(split.cuts[0][0], bins) if split.cuts else np.inf
