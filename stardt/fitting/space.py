"""About how many bytes a training's working tables take at their peak.

It follows the columns in `counting/layout.py`, and supposes a tree that grows to its full depth.
"""

import math

from stardt.counting.bitmaps.index import last_code
from stardt.counting.planner import Plan
from stardt.engines.dialect import Dialect
from stardt.learning.settings import Settings
from stardt.star.definition import Definition
from stardt.star.roles import ROOT
from stardt.survey.features import Feature
from stardt.survey.positions import Ranked, RankedInArray
from stardt.survey.survey import Survey

NUMBER = 8  # bytes of a position, a measure, a margin or a packed word
ROW_HEADER = 32  # where a table is stored by rows: its header, its pointer and its padding
KEY_COLUMNS = 3  # beside the features, in a copy of one of the user's tables
REFINED_SHARE = 0.5  # of the rows, which are copied to find exact thresholds


class Space:
    def __init__(self, dialect: Dialect, seen: Survey, settings: Settings, plan: Plan) -> None:
        self._dialect, self._seen, self._settings, self._plan = dialect, seen, settings, plan
        self._census, self._features = seen.census, seen.features.kept
        self._header = 0 if dialect.columnar else ROW_HEADER
        # A table is written again beside its old self, or else only once half of it is dead.
        self._copies = 1.5 if dialect.updates_in_place else 2

    def total(self, rows: int, connections: int, draws_rows: bool) -> int:
        """The root's working table has so many `rows`, and is shared among the connections."""
        each = sum(map(self._dimension, self._plan.dimensions)) + self._ranks()
        if self._seen.features.for_bitmaps:
            return int(connections * each + rows * self._bitmap_row())
        row = self._copies * (self._counted_row(ROOT) + draws_rows * self._ensemble_columns())
        if any(feature.bins.coarse for feature in self._features):
            row += REFINED_SHARE * (self._header + 3 * NUMBER + self._measures())
        counts = sum(self._propagated(role, rows, connections) for role in self._plan.propagated)
        return int(connections * each + rows * row + counts)

    def stored(self, star: Definition) -> int:
        """What the survey stores: derived roles, and a root that needs them or has no key."""
        stored = [role for role in self._plan.dimensions if star.roles[role].needs_query]
        stored += [ROOT] * bool(stored or (star.identity and star.identity.numbered))
        return sum(
            self._census.table_rows.get(role, self._census.rows)
            * (self._header + NUMBER * (KEY_COLUMNS + sum(f.role == role for f in self._features)))
            for role in stored
        )

    def _measures(self) -> int:
        return NUMBER * (1 + 3 * bool(self._census.scale) + bool(self._census.weights))

    def _feature(self, feature: Feature) -> float:
        if self._seen.features.for_bitmaps:
            grows = feature.role == ROOT and isinstance(feature.positions, Ranked)
            return math.log2(1 + last_code(feature.bins) / (self._seen.share if grows else 1)) / 8
        codes = self._dialect.whole_types[self._dialect.whole_type(feature.bins.codes)]
        return math.ceil(math.log2(codes) / 8) + NUMBER * feature.bins.coarse

    def _payload(self, role: int) -> float:
        """With every dimension behind it folded in, as each may be further down the tree."""
        behind = (c for c in self._seen.rows.roles.children(role) if c in self._plan.dimensions)
        own = sum(self._feature(feature) for feature in self._features if feature.role == role)
        return own + sum(map(self._payload, behind))

    def _counted_row(self, role: int) -> float:
        return self._header + self._measures() + self._payload(role)

    def _dimension(self, role: int) -> float:
        rows = min(self._census.table_rows[role], 2 * self._census.reached[role])
        return rows * (self._header + NUMBER + self._payload(role))

    def _propagated(self, role: int, rows: int, connections: int) -> float:
        groups = len(self._census.classes.labels) * 2 ** (self._settings.depth_limit - 1)
        most = connections * self._census.table_rows[role] * groups
        return min(rows, most) * (self._counted_row(role) + NUMBER)

    def _ranks(self) -> float:
        return sum(
            f.positions.ranks.rows
            / (self._seen.share if f.role == ROOT else 1)
            * (NUMBER if isinstance(f.positions, RankedInArray) else self._header + 2 * NUMBER)
            for f in self._features
            if isinstance(f.positions, Ranked)
        )

    def _bitmap_row(self) -> float:
        """A packed row, and its bits in the slices and in the nodes' bitmaps."""
        packed = NUMBER * math.ceil(self._payload(ROOT) / NUMBER)
        return self._header + NUMBER + packed + 2 * self._payload(ROOT)

    def _ensemble_columns(self) -> int:
        """A row's hash, its target, its draws, and a sum and a gradient for each class."""
        classes = len(self._census.classes.labels)
        return NUMBER * (2 + 2 * (classes if classes > 2 else 1))
