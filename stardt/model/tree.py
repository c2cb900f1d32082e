"""The frozen model. Its fields are the model file's format, so a change needs a new version."""

from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stardt.errors import InputError
from stardt.star.definition import Definition, Target
from stardt.values import ColumnType


class Feature(Struct, frozen=True):
    role: int
    column: str
    type: ColumnType
    categorical: bool


class Split(Struct, frozen=True):
    """Ordered values go down the first branch whose threshold they do not exceed, or else the one
    after the last threshold. Categories go down the branch that lists them."""

    feature: int
    children: tuple[int, ...]
    gain: float  # the fall in the tree's impurity, as a mean over all training rows
    missing: int  # the branch of missing values
    saw_missing: bool  # if not, `missing` is the larger child
    unseen: int  # the branch of categories that no branch lists: the larger child
    thresholds: tuple[str, ...] = ()
    categories: tuple[tuple[str, ...], ...] = ()


class Node(Struct, frozen=True):
    counts: tuple[int, ...]  # training rows of each class; in regression, of all
    weights: tuple[float, ...] | None = None  # likewise, where rows have weights
    split: Split | None = None
    value: float | None = None  # the mean of a numeric target, or what boosting adds to a margin
    deviation: float | None = None  # the standard deviation about that mean

    @property
    def rows(self) -> int:
        return sum(self.counts)

    @property
    def probabilities(self) -> list[float]:
        mass = self.weights or self.counts
        total = sum(mass)
        return [part / total for part in mass]

    @property
    def outputs(self) -> list[float]:
        """What a leaf adds to an ensemble's sums. Of two classes, only the second has a sum."""
        if self.value is not None:
            return [self.value]
        return self.probabilities[len(self.counts) == 2 :]

    @property
    def prediction(self) -> int:
        """The heaviest class. The first of them wins a tie."""
        mass = self.weights or self.counts
        return mass.index(max(mass))


class Step(Struct, frozen=True):
    """How a node is reached from its parent."""

    parent: int
    split: Split
    branch: int


class Tree(Struct, frozen=True, dict=True):
    nodes: tuple[Node, ...]  # each before its children; the root is 0

    @cached_property
    def steps(self) -> dict[int, Step]:
        return {
            child: Step(parent, node.split, branch)
            for parent, node in enumerate(self.nodes)
            if node.split
            for branch, child in enumerate(node.split.children)
        }

    @cached_property
    def depths(self) -> list[int]:
        depths = [0] * len(self.nodes)
        for node in range(1, len(self.nodes)):
            depths[node] = depths[self.steps[node].parent] + 1
        return depths

    @cached_property
    def listed(self) -> int:
        """How many categories its splits name."""
        return sum(len(group) for split in self.splits for group in split.categories)

    @property
    def splits(self) -> list[Split]:
        return [node.split for node in self.nodes if node.split]

    @property
    def leaves(self) -> list[int]:
        return [i for i, node in enumerate(self.nodes) if not node.split]

    def path(self, node: int) -> list[Step]:
        if not 0 <= node < len(self.nodes):
            raise InputError(f"there is no node {node}; the nodes are 0 to {len(self.nodes) - 1}")
        steps = []
        while node:
            steps.append(self.steps[node])
            node = steps[-1].parent
        return steps[::-1]

    def subtree(self, top: int) -> list[int]:
        self.path(top)
        found, stack = [], [top]
        while stack:
            found.append(node := stack.pop())
            if split := self.nodes[node].split:
                stack.extend(reversed(split.children))
        return found


class Fitted(Struct, frozen=True, dict=True):
    dialect: str  # of the engine that it was trained on
    star: Definition
    orphans: tuple[int, ...]  # for each role, the training rows whose key to it found no row
    classes: tuple[str, ...]  # none in regression
    features: tuple[Feature, ...]
    learner: dict[str, str | int | float | None]
    trees: tuple[Tree, ...]
    evaluation: dict[str, Any] | None = None  # the fields of an Evaluation, on the held-out rows
    validation: dict[str, Any] | None = None  # likewise: out of bag, across folds, or to stop early
    complexity: tuple[dict[str, float], ...] = ()  # the table of cost-complexity pruning
    start: tuple[float, ...] = ()  # the margins to which boosted trees add, in turn
    counts: tuple[int, ...] = ()  # as a node's, of all training rows; only an ensemble needs it

    @property
    def is_ensemble(self) -> bool:
        return bool(self.counts)

    @property
    def is_boosted(self) -> bool:
        return bool(self.start)

    @property
    def mean(self) -> float:
        """About that of a numeric target in training."""
        return self.start[0] if self.start else self.tree.nodes[0].value or 0

    @property
    def rows(self) -> int:
        return sum(self.counts or self.tree.nodes[0].counts)

    @property
    def tree(self) -> Tree:
        return self.trees[0]

    def member(self, tree: int) -> Fitted:
        """The model with only that tree, to be shown."""
        if not 0 <= tree < len(self.trees):
            raise InputError(f"there is no tree {tree}; the trees are 0 to {len(self.trees) - 1}")
        return replace(self, trees=(self.trees[tree],))

    def class_of(self, tree: int) -> int | None:
        """The class whose margin a tree adds to, where each has its own."""
        return tree % len(self.start) if len(self.start) > 1 else None

    @property
    def target(self) -> Target:
        assert self.star.target
        return self.star.target

    @cached_property
    def used(self) -> list[int]:
        return sorted({split.feature for tree in self.trees for split in tree.splits})

    @property
    def used_features(self) -> list[Feature]:
        return [self.features[feature] for feature in self.used]

    def by_table(self) -> dict[str, list[int]]:
        """The used features of each role that has any."""
        roles = sorted({feature.role for feature in self.used_features})
        return {
            self.star.roles[role].name: [f for f in self.used if self.features[f].role == role]
            for role in roles
        }

    def feature_name(self, feature: int) -> str:
        its = self.features[feature]
        return self.star.roles.feature_name(its.role, its.column)

    def importances(self) -> dict[str, float]:
        """Each used feature's share of all the gain, the greatest first."""
        gains: dict[int, float] = {}
        for split in (split for tree in self.trees for split in tree.splits):
            gains[split.feature] = gains.get(split.feature, 0) + split.gain
        total = sum(gains.values()) or 1
        ranked = sorted(gains, key=lambda feature: (-gains[feature], feature))
        return {self.feature_name(feature): gains[feature] / total for feature in ranked}

    def table_importances(self) -> dict[str, float]:
        shares = self.importances()
        sums = {
            table: sum(shares[self.feature_name(f)] for f in own)
            for table, own in self.by_table().items()
        }
        return dict(sorted(sums.items(), key=lambda entry: -entry[1]))
