"""The steps that forests and boosting share."""

from collections.abc import Mapping, Sequence

from stardt.counting.grove import GroveCounter, View, centred, encode_folded
from stardt.engines.base import WorkTable
from stardt.errors import InputError
from stardt.fitting.ordering import ordered
from stardt.fitting.problem import Problem
from stardt.learning import leaks
from stardt.learning.nodes import Node
from stardt.model.tree import Tree
from stardt.sql import Expr

MOST_NODES = 2_000_000
MOST_LISTED = 20_000_000  # categories, in all the splits


def encoded(problem: Problem, more: Mapping[str, Expr]) -> WorkTable:
    """The one encoding of the star, which serves every tree. A leak is looked for on the way."""
    more = {**more, **problem.actual()}
    table = encode_folded(problem.engine, problem.rows, problem.layout, problem.census, more)
    counter = GroveCounter(problem.engine, problem.layout, table, [View.of(table)])
    [histogram] = counter.count({0: problem.census.rows})
    problem.warn_of(leaks.find(histogram, problem.units()))
    return ordered(problem, counter, table, histogram)


def centre_cuts(problem: Problem, root: Node) -> None:
    """Put thresholds on edges of bins, so that the model sends a row where its codes do."""
    for node in root.walk():
        if node.split:
            node.split = centred(node.split, problem.features[node.split.feature].bins)


def check_size(trees: Sequence[Tree]) -> None:
    if sum(len(tree.nodes) for tree in trees) > MOST_NODES:
        raise InputError(
            f"the model has passed {MOST_NODES:,} nodes, which is the limit; "
            "lower --trees or --max-depth, or raise --min-samples-leaf"
        )
    if sum(tree.listed for tree in trees) > MOST_LISTED:
        raise InputError(
            f"the model's splits list more than {MOST_LISTED:,} categories, which is the limit; "
            "lower --trees or --max-depth, or --exclude the feature with the most"
        )


def check_split(problem: Problem, trees: Sequence[Tree]) -> None:
    if all(len(tree.nodes) == 1 for tree in trees):
        problem.remark(
            "No split meets the limits on size and gain, so every row gets one prediction; "
            "see --min-samples-leaf."
        )
