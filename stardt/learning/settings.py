"""The options by which a tree is grown and pruned, checked."""

import math
from numbers import Real

from msgspec import Struct

from stardt.arguments import check_choice, check_number, check_whole
from stardt.errors import InputError

DEFAULT_DEPTH = 10
MOST_DEPTH = 200
ENSEMBLE_BINS = 255
MOST_BINS = 4096
DEFAULT_FOLDS, MOST_FOLDS = 10, 100
SQUARED_ERROR, COST_COMPLEXITY = "squared_error", "cost-complexity"
BOTH = "both"  # cuts only what `pessimistic` and `mdl` would both cut
MOST_BRANCHES = 255  # of a multiway split, besides the one for missing values

# What each category adds by chance to the best subset's gain, in units of noise: the share of a
# normal variable's variance that its sign explains. Twice that suited forests and single trees.
LUCK = 2 / math.pi


class Algorithm(Struct, frozen=True):
    """What sets an algorithm apart, and its defaults."""

    criterion: str
    prune: str
    max_bins: int | None = None
    depth: int = DEFAULT_DEPTH
    category_cost: float = 0
    multiway_categories: bool = False
    multiway_ranges: bool = False
    needs_gain: bool = False  # scikit-learn's CART also takes a split that gains nothing
    c45: bool = False  # its rules on the size of branches, and its collapsing of useless subtrees


ALGORITHMS = {
    "cart": Algorithm("gini", "mdl"),
    "id3": Algorithm(
        "entropy", "none", 10, multiway_categories=True, multiway_ranges=True, needs_gain=True
    ),
    "c45": Algorithm("gain_ratio", BOTH, multiway_categories=True, needs_gain=True, c45=True),
    "forest": Algorithm("gini", "none", ENSEMBLE_BINS, category_cost=2 * LUCK),
    "boost": Algorithm(SQUARED_ERROR, "none", ENSEMBLE_BINS, depth=6, category_cost=LUCK),
}


class Settings(Struct, frozen=True):
    algorithm: str = "cart"
    criterion: str = "gini"
    max_depth: int | None = None
    max_leaves: int | None = None
    min_samples_leaf: float = 1
    min_samples_split: float = 2
    min_gain: float = 0.0
    prune: str = "mdl"
    max_bins: int | None = None
    ccp_alpha: float | None = None
    cp: float | None = None
    cv: int | None = None

    def __post_init__(self) -> None:
        check_choice("criterion", self.criterion, ["gini", "entropy", "gain_ratio", SQUARED_ERROR])
        check_choice("prune", self.prune, ["mdl", "pessimistic", BOTH, COST_COMPLEXITY, "none"])
        if self.prune == BOTH and not self.traits.c45:
            raise InputError(f"--prune {BOTH} goes with --algorithm c45, not {self.algorithm}")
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
        check_number("min-gain", self.min_gain)
        check_whole("cv", self.cv, 2, MOST_FOLDS)
        prices = {"ccp-alpha": self.ccp_alpha, "cp": self.cp}
        for option, price in (given := {o: p for o, p in prices.items() if p is not None}).items():
            check_number(option, price)
            if self.prune != COST_COMPLEXITY:
                raise InputError(f"--{option} goes with --prune cost-complexity, not {self.prune}")
        if len(rivals := [*given, *["cv"] * bool(self.cv)]) > 1:
            raise InputError(f"--{rivals[0]} and --{rivals[1]} each choose the pruning; give one")

    @property
    def traits(self) -> Algorithm:
        return ALGORITHMS[self.algorithm]

    @property
    def category_cost(self) -> float:
        """MDL would cut off a subset that is mostly luck, and all below it, so it avoids one."""
        return 2 * LUCK if self.prune == "mdl" else self.traits.category_cost

    @property
    def depth_limit(self) -> int:
        """A limit on leaves stands in for the default limit on depth."""
        return self.max_depth or (MOST_DEPTH if self.max_leaves else self.traits.depth)

    def leaf_rows(self, rows: int) -> int:
        return _rows(self.min_samples_leaf, rows)

    def split_rows(self, rows: int) -> int:
        return max(_rows(self.min_samples_split, rows), 2 * self.leaf_rows(rows))


def _rows(size: float, rows: int) -> int:
    return math.ceil(size * rows) if size < 1 else int(size)
