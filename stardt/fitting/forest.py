"""A random forest (Breiman), grown some trees at a time over one working table."""

from msgspec import to_builtins
from msgspec.structs import replace

from stardt import log
from stardt.counting.grove import GroveCounter
from stardt.counting.sampling import GroveSampler
from stardt.fitting import bags, ensemble
from stardt.fitting.freezing import freeze
from stardt.fitting.problem import LOT, Fit, Problem
from stardt.learning.drawing import SeededDraw
from stardt.learning.ensembles import Forest
from stardt.learning.grower import Grower
from stardt.learning.nodes import Node
from stardt.model.tree import Tree

NODES_AT_ONCE = 50_000  # that the trees which grow together could come to


def fit_forest(problem: Problem, forest: Forest) -> Fit:
    engine, rows, features = problem.engine, problem.census.rows, len(problem.features)
    # Limits that are shares count against all the rows, and not those that a tree drew.
    settings = replace(
        problem.settings,
        min_samples_leaf=problem.settings.leaf_rows(rows),
        min_samples_split=problem.settings.split_rows(rows),
    )
    leaves = min(
        2**settings.depth_limit, settings.max_leaves or rows, rows // settings.leaf_rows(rows)
    )
    at_once = min(max(NODES_AT_ONCE // (2 * leaves + 1), 1), bags.MOST_TREES)
    tried = forest.features_tried(features, regression=not problem.classes)

    drawn = bags.Bags(problem, ensemble.encoded(problem, {LOT: problem.lot()}))
    trees: list[Tree] = []
    numbers = range(0)
    while len(trees) < forest.trees:
        numbers = range(numbers.stop, numbers.stop + min(at_once, forest.trees - len(trees)))
        views = drawn.draw(numbers)
        counter = GroveCounter(engine, problem.layout, drawn.table, views)
        roots = Node.roots(counter.totals())
        draw = SeededDraw(
            GroveSampler(engine, counter.grove), features, tried, problem.seed, numbers.start
        )
        units, title = problem.units(), f"Trees from {len(trees) + 1}, depth"
        Grower(counter, roots, settings, units, draw=draw if tried < features else None).grow(title)
        if roots := [root for root in roots if root.rows]:  # a tree may draw none of a few rows
            for root in roots:
                ensemble.centre_cuts(problem, root)
            trees += (new := [freeze(problem, root) for root in roots])
            ensemble.check_size(trees)
            drawn.vote(counter.grove, roots, new)

    ensemble.check_split(problem, trees)
    log.progress("Testing out of bag")
    result = drawn.out_of_bag()
    return Fit(tuple(trees), validation=to_builtins(result) if result else None)
