"""The options that forests and boosting add to those of their trees, checked."""

import math
from numbers import Real

from msgspec import Struct

from stardt.arguments import check_number, check_whole
from stardt.errors import InputError

MOST_TREES = 1000  # scoring takes a column for each, and PostgreSQL allows 1,664
MOST_ROUNDS = 5000
MOST_LEARNING_RATE = 10
_FEATURE_COUNTS = {"sqrt": math.sqrt, "log2": math.log2, "all": float}


class Forest(Struct, frozen=True):
    trees: int
    max_features: int | float | str | None

    def __post_init__(self) -> None:
        check_whole("trees", self.trees, 1, MOST_TREES)
        size = self.max_features
        is_number = isinstance(size, Real) and (0 < size < 1 or (size >= 1 and size % 1 == 0))
        if not is_number and size not in (None, *_FEATURE_COUNTS):
            raise InputError(
                "--max-features must be sqrt, log2, all, a whole number from 1 up, or a share of "
                f"the features, not {size!r}"
            )

    def features_tried(self, features: int, regression: bool) -> int:
        """As in scikit-learn, 1 is one feature and 1.0 is all. The defaults are Breiman's."""
        size = self.max_features or (1 / 3 if regression else "sqrt")
        if isinstance(size, str):
            size = _FEATURE_COUNTS[size](features)
        elif size <= 1 and isinstance(size, float):
            size *= features
        return min(max(int(size), 1), features)


class Boosting(Struct, frozen=True):
    trees: int  # rounds, each of which has a tree for each class if there are more than two
    learning_rate: float
    l2: float
    subsample: float
    early_stopping: int | None

    def __post_init__(self) -> None:
        check_whole("trees", self.trees, 1, MOST_ROUNDS)
        check_number("learning-rate", self.learning_rate, MOST_LEARNING_RATE, zero=False)
        check_number("l2", self.l2)
        check_number("subsample", self.subsample, 1, zero=False)
        check_whole("early-stopping", self.early_stopping, 1)
