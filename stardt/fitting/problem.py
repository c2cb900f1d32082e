"""What every way of fitting starts from, and what it ends with."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct, field

from stardt import log, sql
from stardt.counting.layout import Layout
from stardt.counts import Floats, Units
from stardt.engines.base import Engine, WorkTable
from stardt.learning.leaks import Leak
from stardt.learning.settings import Settings
from stardt.model.tree import Tree
from stardt.sql import Expr
from stardt.star.definition import Definition
from stardt.star.holdout import FEW
from stardt.survey.census import Census
from stardt.survey.features import Feature
lazy from stardt.model.measuring import ACTUAL, actual_value

LOT, GROUP_LOT = "lot", "group_lot"  # columns: the hash of a row, and of its group
_SEEDS = 2**32

Table = tuple[dict[str, float], ...]


class Problem(Struct, frozen=True, dict=True):
    engine: Engine
    rows: Definition
    census: Census
    features: Sequence[Feature]
    settings: Settings
    seed: int = 0
    remarks: list[str] = field(default_factory=list)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.features, len(self.census.classes.labels))

    @property
    def classes(self) -> tuple[str, ...]:
        """Empty in regression."""
        return () if self.census.scale else self.census.classes.labels

    @property
    def centre(self) -> float:
        return self.census.scale.centre if self.census.scale else 0

    @property
    def can_split(self) -> bool:
        scale = self.census.scale
        varies = scale.least < scale.greatest if scale else len(self.classes) > 1
        return varies and bool(self.features)

    def units(self) -> Units | None:
        scale = self.census.scale
        return scale.units(self.census.weight_bits) if scale else None

    def remark(self, message: str) -> None:
        self.remarks.append(message)
        log.remark(message)

    def warn_of(self, leak: Leak | None) -> None:
        if leak:
            feature = self.features[leak[0]]
            self.remark(
                f"{self.rows.roles.feature_name(feature.role, feature.column)} alone explains "
                f"{leak[1]:.1%} of the target, which may be a leak; if it would not be known at "
                "prediction time, leave it out with --exclude."
            )

    def actual(self) -> dict[str, Expr]:
        """The column that metrics compare with."""
        return {ACTUAL: actual_value(self.rows, self.classes, self.engine.dialect)}

    def seed_of(self, use: int) -> int:
        """A seed unrelated to any that a user can give, and so to the hold-out's."""
        return self.seed + _SEEDS * (use + 1)

    def lot(self, grouped: bool = False) -> Expr:
        """A row's hash or, if `grouped` and rows are held out in groups, its group's."""
        rows, dialect, seed = self.rows, self.engine.dialect, self.seed_of(-2 - grouped)
        by = rows.holdout.by if grouped and rows.holdout else None
        lot = by.hash(rows.roles, dialect, seed) if by else rows.row_hash(dialect, seed)
        return sql.cast(lot, "integer")

    def group_lots(self, table: WorkTable) -> list[int]:
        """The rising values of a working table's GROUP_LOT: all, or more than FEW."""
        grouped = [1] if self.rows.holdout and self.rows.holdout.by else []
        lots = sql.select([sql.column(GROUP_LOT)], table.sql(), group=grouped, limit=2 * FEW)
        return list(np.unique(self.engine.gather(lots, [np.int64])[0]).tolist())

    def fetch(self, query: Expr) -> Floats:
        """The columns of a query over working tables."""
        return np.array(self.engine.gather(query, [np.float64] * len(query.expressions)))


class Fit(Struct, frozen=True):
    """The fields of the model that fitting decides."""

    trees: tuple[Tree, ...]
    start: tuple[float, ...] = ()
    validation: dict[str, Any] | None = None
    complexity: Table = ()
