"""The options of a tree learner, checked."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from stardt import names
from stardt.errors import InputError

DEFAULT_DEPTH = 10
MOST_DEPTH = 200
MOST_BINS = 4096
MOST_BRANCHES = 255  # of a multiway split, besides the one for missing values


@dataclass(frozen=True)
class Algorithm:
    """What sets an algorithm apart, and its defaults."""

    criterion: str
    prune: str
    max_bins: int | None = None
    multiway_categories: bool = False
    multiway_ranges: bool = False
    needs_gain: bool = False  # scikit-learn's CART also takes a split that gains nothing
    c45: bool = False  # its rules on the size of branches, and its collapsing of useless subtrees


ALGORITHMS = {
    "cart": Algorithm("gini", "mdl"),
    "id3": Algorithm(
        "entropy", "none", 10, multiway_categories=True, multiway_ranges=True, needs_gain=True
    ),
    "c45": Algorithm(
        "gain_ratio", "pessimistic", multiway_categories=True, needs_gain=True, c45=True
    ),
}


@dataclass(frozen=True)
class Settings:
    algorithm: str = "cart"
    criterion: str = "gini"
    max_depth: int | None = None
    max_leaves: int | None = None
    min_samples_leaf: float = 1
    min_samples_split: float = 2
    min_gain: float = 0.0
    prune: str = "mdl"
    max_bins: int | None = None

    def __post_init__(self) -> None:
        check_choice("criterion", self.criterion, ["gini", "entropy", "gain_ratio"])
        check_choice("prune", self.prune, ["mdl", "pessimistic", "none"])
        check_whole("max-depth", self.max_depth, 1, MOST_DEPTH)
        check_whole("max-leaves", self.max_leaves, 2)
        check_whole(
            "max-bins",
            self.max_bins,
            2,
            MOST_BRANCHES if self.traits.multiway_ranges else MOST_BINS,
        )
        for option, size, least in (
            ("min-samples-leaf", self.min_samples_leaf, 1),
            ("min-samples-split", self.min_samples_split, 2),
        ):
            if not isinstance(size, Real) or not (
                0 < size < 1 or (size >= least and size % 1 == 0)
            ):
                raise InputError(
                    f"--{option} must be a whole number from {least} up, or a share of the rows "
                    f"between 0 and 1, not {size!r}"
                )
        if not isinstance(self.min_gain, Real) or not 0 <= self.min_gain < math.inf:
            raise InputError(f"--min-gain must be a number from 0 up, not {self.min_gain!r}")

    @property
    def traits(self) -> Algorithm:
        return ALGORITHMS[self.algorithm]

    @property
    def depth_limit(self) -> int:
        """A limit on leaves stands in for the default limit on depth."""
        return self.max_depth or (MOST_DEPTH if self.max_leaves else DEFAULT_DEPTH)

    def leaf_rows(self, rows: int) -> int:
        return _rows(self.min_samples_leaf, rows)

    def split_rows(self, rows: int) -> int:
        return max(_rows(self.min_samples_split, rows), 2 * self.leaf_rows(rows))


def _rows(size: float, rows: int) -> int:
    return math.ceil(size * rows) if size < 1 else int(size)


def check_choice(option: str, value: str, choices: list[str]) -> None:
    if value not in choices:
        raise names.unknown(str(value), choices, f"--{option}")


def check_whole(option: str, value: int | None, least: int, most: float = math.inf) -> None:
    if value is not None and not (isinstance(value, Integral) and least <= value <= most):
        span = f"{least} up" if most == math.inf else f"{least} to {most:,}"
        raise InputError(f"--{option} must be a whole number from {span}, not {value!r}")
