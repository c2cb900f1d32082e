"""Choosing how to count: from bitmaps, or from rows, and then for each dimension and level whether
to propagate counts to it or fold it in.

Folded, a dimension's features are counted once for each row of its fact table. Propagated, the
fact table is grouped by one key, and the features are counted in the shorter table that results.
That table lengthens as nodes multiply, so a dimension may be folded part of the way down.
"""

import math
from collections.abc import Collection, Sequence

from msgspec import Struct

from stardt.counting.layout import Layout
from stardt.engines.base import Engine
from stardt.engines.dialect import Costs
from stardt.star.definition import Definition
from stardt.star.roles import ROOT, Roles
from stardt.survey.census import Census
from stardt.survey.features import COARSE_BINS, BitmapChoice, Feature, Glimpse
lazy from stardt.survey.clarity import clarity

STRATEGIES = ["auto", "propagate", "fold", "bitmap"]

COUNTED_SHARE = 0.45  # of a level's rows; the rest is found by subtraction
GROWTH_A_LEVEL = 1.6  # of a dimension's table, as its rows come to be shared by more nodes
LEVELS_AHEAD = 3  # folding later costs a rewrite, so to start propagating must pay for this long
WORTH_COLLAPSING = 4  # rows for each possible combination
_STATEMENTS_TO_PROPAGATE = 6
_MORE_STATEMENTS_FOR_BITMAPS = 150
_PASSES = 3.5  # over the rows, to count a tree of usual depth
_MOST_CLASSES_FOR_BITMAPS = 16  # with more, the bound on a bin rules out too little
_MOST_CLASSES_FOR_DEEP_BITMAPS = 4
_USUAL_DEPTH, _SAVING_A_LEVEL, _FEWEST_ROWS_FOR_A_BITMAP = 6, 0.75, 400
_JOIN_COST = 3  # further ranks, for a value that no array has room for
_CLEAR = 0.003
_NOISE_COST = 1.5  # further slices, for each bit that is refined, where the label is mostly noise
BINS_A_ROOT = 4.5
_USUAL_FEATURES = 40
_USUAL_BITS = 16  # of a column that counts in steps


def bitmap_choice(
    strategy: str, engine: Engine, depth: int, rows: Definition, census: Census
) -> BitmapChoice | None:
    """What decides for or against bitmaps once the features are known; None if it is against."""
    if strategy != "auto":
        return (lambda *_: True) if strategy == "bitmap" else None
    costs = engine.dialect.costs
    by_rows = _PASSES * costs.count + costs.carry

    def saving(feature: Feature) -> float:
        """For each row of the root."""
        bins = feature.bins
        if bins.categorical:
            return by_rows - bins.codes.bit_length() * costs.slice - bins.codes * costs.category
        if not bins.coarse:
            return by_rows - bins.codes.bit_length() * costs.slice
        return 1.5 * by_rows - ranked(feature).bit_length() * costs.slice

    def ranked(feature: Feature) -> int:
        return census.table_rows.get(feature.role, census.rows) * feature.bins.coarse

    def pays(features: Sequence[Feature], stepped: int, glimpse: Glimpse) -> bool:
        saved = sum(map(saving, features)) + stepped * (1.5 * by_rows - _USUAL_BITS * costs.slice)
        ranks, room = sum(map(ranked, features)), engine.dialect.most_rows_in_an_array
        by_role = (sum(ranked(f) for f in features if f.role == r) for r in census.reached)
        joined = sum(max(0, own - room) for own in by_role)
        spent = costs.rank * (ranks + _JOIN_COST * joined) + costs.store * census.rows
        needed = (spent + _MORE_STATEMENTS_FOR_BITMAPS * costs.statement) / census.rows
        refined = stepped * _USUAL_BITS + sum(ranked(f).bit_length() for f in features)
        if saved - refined * _NOISE_COST * costs.slice > needed:
            return True
        return _times_the_saving(depth, census) * saved > needed and (
            clarity(engine, rows, features) > _CLEAR or clarity(engine, rows, glimpse()) > _CLEAR
        )

    hopeless = census.weights or census.scale or rows.multiplicity or costs.slice > by_rows
    return None if hopeless or len(census.classes.rows) > _MOST_CLASSES_FOR_BITMAPS else pays


def _times_the_saving(depth: int, census: Census) -> float:
    """Past the usual depth each level copies the rows, and bitmaps save ever more. That holds while
    nodes fill long bitmaps, and few counts rule out a bin: with few classes, and a clear label."""
    if len(census.classes.rows) > _MOST_CLASSES_FOR_DEEP_BITMAPS:
        return 1
    full = min(depth, (census.rows // _FEWEST_ROWS_FOR_A_BITMAP).bit_length())
    return 1 + _SAVING_A_LEVEL * max(0, (full - _USUAL_DEPTH) - (depth - full))


def parts_of_a_bin(costs: Costs, features: int, nodes: Collection[int]) -> float:
    """How finely to count nodes of these sizes: a power of two, in parts of the survey's bins.

    Where the label is mostly noise, a bin is ruled out only if it holds fewer rows than about the
    square root of its node's. Among many features the best gains more, and rules out wider bins.
    """
    usual_rows = sum(rows * rows for rows in nodes) / sum(nodes)
    parts = BINS_A_ROOT * math.sqrt(usual_rows) / COARSE_BINS
    parts /= min(max(1, features / _USUAL_FEATURES), 4)
    return min(2.0 ** round(math.log2(parts)), costs.most_parts)


class Plan(Struct, frozen=True):
    dimensions: list[int]  # parents first
    propagated: set[int]
    collapse: bool  # merge the root's equal rows into a contingency table


class Planner:
    def __init__(
        self, strategy: str, costs: Costs, roles: Roles, layout: Layout, census: Census
    ) -> None:
        self._strategy, self._costs = strategy, costs
        self._roles, self._layout, self._census = roles, layout, census
        self._dimensions = roles.on_the_way(feature.role for feature in layout.features)

    def plan(self, condensed: bool) -> Plan:
        """A `condensed` root is a contingency table already."""
        rows = self._census.rows
        combinations = self._layout.classes * self._combinations(ROOT)
        collapse = condensed or combinations * WORTH_COLLAPSING <= rows
        if self._strategy != "auto":
            forced = self._dimensions if self._strategy == "propagate" else []
            return Plan(self._dimensions, set(forced), collapse and not forced)
        propagated = set()
        counted_in: dict[int, float] = {ROOT: rows}
        for role in [] if collapse else self._dimensions:
            fact_rows = counted_in[role] = counted_in[self._roles.parent(role)]
            keys = (self._census.table_rows[role] + 1) * self._layout.classes
            own_rows = min(fact_rows, keys * GROWTH_A_LEVEL**LEVELS_AHEAD)
            if self._propagation_pays(self._features_behind(role), fact_rows, own_rows):
                propagated.add(role)
                counted_in[role] = own_rows
        return Plan(self._dimensions, propagated, collapse)

    def should_fold(self, features: Sequence[int], fact_rows: int, own_rows: int) -> bool:
        """Whether to fold in now a dimension that was propagated until this level."""
        next_rows = min(fact_rows, own_rows * GROWTH_A_LEVEL)
        return self._strategy == "auto" and not self._propagation_pays(
            features, fact_rows, next_rows
        )

    def _propagation_pays(self, features: Sequence[int], fact_rows: float, own_rows: float) -> bool:
        costs = self._costs
        columns = sum(1 + self._layout.features[f].bins.coarse for f in features)
        counting = COUNTED_SHARE * costs.count * len(features)
        folded = fact_rows * (counting + costs.carry * columns / LEVELS_AHEAD)
        # F2D at every level; D2F and its rewrite of the fact table at about half of them.
        moving = fact_rows * (costs.regroup + (costs.regroup + costs.store) / 2)
        own = own_rows * (costs.regroup + costs.store + costs.carry * columns + counting)
        return moving + own + _STATEMENTS_TO_PROPAGATE * costs.statement < folded

    def _children(self, role: int) -> list[int]:
        return [child for child in self._roles.children(role) if child in self._dimensions]

    def _features_behind(self, role: int) -> list[int]:
        return self._layout.of_role(role) + [
            f for c in self._children(role) for f in self._features_behind(c)
        ]

    def _combinations(self, role: int) -> int:
        """An upper bound on the distinct rows that a role and those behind it can give."""
        bins = [self._layout.features[f].bins for f in self._layout.of_role(role)]
        rows = self._census.rows if role == ROOT else self._census.table_rows[role] + 1
        own = math.prod(rows if b.coarse else b.codes for b in bins)
        return min(rows, own * math.prod(map(self._combinations, self._children(role))))
