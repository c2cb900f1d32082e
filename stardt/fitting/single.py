"""One tree: grown, pruned and frozen."""

from collections.abc import Callable, Sequence

from stardt.counting.outcomes import root_stats
from stardt.counts import MASS, ROWS, Counter
from stardt.fitting.freezing import freeze
from stardt.fitting.problem import Fit, Problem, Table
from stardt.learning import leaks, pruning
from stardt.learning.grower import Grower
from stardt.learning.nodes import Node
from stardt.learning.settings import COST_COMPLEXITY
from stardt.model.tree import Tree
lazy from stardt.fitting.complexity import prune_at_price

_NO_EVIDENCE = (
    "Pruning found too little evidence for any split, so the tree is one leaf; see --prune."
)
_NO_SPLIT = "No split meets the limits on size and gain, so the tree is one leaf."


def fit_tree(problem: Problem, counter: Callable[[], Counter]) -> Fit:
    """Nothing is counted where no split is possible."""
    root = Node(0, 0, root_stats(problem.engine, problem.rows, problem.census))
    if not problem.can_split:
        return Fit((freeze(problem, root),))
    grow(problem, counter(), [root])
    grown = root.split is not None
    table: Table = ()
    if problem.settings.prune == COST_COMPLEXITY:
        table = prune_at_price(problem, root)
    else:
        prune(problem, root)
    return Fit((finish(problem, root, grown),), complexity=table)


def grow(problem: Problem, counter: Counter, roots: Sequence[Node]) -> None:
    """The first root has all the rows."""
    room = problem.engine.dialect.costs.room
    grower = Grower(counter, roots, problem.settings, problem.units(), room=room)
    grower.grow()
    if grower.first_histogram:
        problem.warn_of(leaks.find(grower.first_histogram, problem.units(), roots[0]))


def prune(problem: Problem, root: Node) -> None:
    """By any method but cost-complexity."""
    weights, units, features = problem.census.weights, problem.units(), len(problem.features)
    repeats = weights is None or weights.are_repeats
    per_mass = 1 if repeats else root.stats[ROWS].sum() / root.stats[MASS].sum()
    if units is None:
        pruning.prune(root, problem.settings, features, per_mass)
    elif problem.settings.prune == "mdl":
        pruning.prune_regression(root, units, features, per_mass)


def finish(problem: Problem, root: Node, grown: bool) -> Tree:
    """`grown` says whether the pruned tree ever had a split."""
    if root.split is None:
        problem.remark(_NO_EVIDENCE if grown else _NO_SPLIT)
    return freeze(problem, root)
