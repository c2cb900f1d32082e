"""Cross-validation. The tree of all rows and that of each fold grow side by side."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import to_builtins
from msgspec.structs import replace

from stardt import log, sql
from stardt.counting.grove import Grove, GroveCounter, View, encode_folded
from stardt.counts import MASS, ROWS, SUM, Integers
from stardt.errors import InputError
from stardt.fitting import single
from stardt.fitting.complexity import Pricing
from stardt.fitting.problem import GROUP_LOT, Fit, Problem, Table
from stardt.learning.nodes import Node, summed_up
from stardt.learning.settings import COST_COMPLEXITY
from stardt.model import metrics
from stardt.model.estimates import ESTIMATE
from stardt.model.measuring import ACTUAL, measure
from stardt.sql import Expr
from stardt.star.holdout import limit_of
from stardt.star.identity import HASH_RANGE

_TIE = 1e-9  # of relative errors


def fit_with_folds(problem: Problem, folds: int) -> Fit:
    engine = problem.engine
    more = {GROUP_LOT: problem.lot(grouped=True), **problem.actual()}
    table = encode_folded(engine, problem.rows, problem.layout, problem.census, more)
    if len(lots := problem.group_lots(table)) < folds:
        raise InputError(f"--cv {folds} has too few rows or groups to go on: {len(lots)}")
    starts = [0, *(limit_of(k / folds, lots) for k in range(1, folds))]
    lot = sql.column(GROUP_LOT)
    fold = sql.bisect(range(1, folds + 1), lambda k: sql.less(lot, starts[k]))  # its tree's number
    within = (sql.between(lot, a, b - 1) for a, b in pairwise([*starts, HASH_RANGE]))
    views = [View.of(table), *(View.of(table, sql.negate(test)) for test in within)]
    counter = GroveCounter(engine, problem.layout, table, views)
    root, *others = Node.roots(counter.totals())
    single.grow(problem, counter, [root, *others])

    log.progress("Testing the folds")
    grown = root.split is not None
    held = _held_stats(counter, fold, others)
    complexity: Table = ()
    if problem.settings.prune == COST_COMPLEXITY:
        complexity = _prune_to_best(problem, root, others, held)
    else:
        for each in (root, *others):
            single.prune(problem, each)
    validation = to_builtins(_validation(problem, counter.grove, fold, others, held))
    return Fit((single.finish(problem, root, grown),), (), validation, complexity)


def _held_stats(counter: GroveCounter, fold: Expr, roots: Sequence[Node]) -> dict[Node, Integers]:
    """For each node of the folds' trees, the statistics of the rows that its tree never saw."""
    leaves = [leaf for root in roots for leaf in root.leaves()]
    places = {leaf.id: place for place, leaf in enumerate(leaves)}
    routes = ((r.id, counter.grove.outcome(r.id, r.splits(), places)) for r in roots)
    stats = counter.tally([sql.case(routes, subject=fold)], len(leaves))
    return summed_up(roots, dict(zip(leaves, stats, strict=True)))


def _prune_to_best(
    problem: Problem, root: Node, others: Sequence[Node], held: dict[Node, Integers]
) -> Table:
    """Each subtree is tried at the geometric middle of its range of prices, as in rpart."""
    units = problem.units()

    def risk(node: Node) -> float:
        stats = held[node]
        mass = float(stats[MASS].sum())
        if not units or not mass:
            return mass - float(stats[MASS, node.stats[MASS].argmax()])
        bias = stats[SUM, 0] / mass - node.stats[SUM, 0] / node.stats[MASS, 0]
        return float(units.error(stats) + mass * bias * bias)

    pricing, paths = Pricing(problem, root), [Pricing(problem, other).path for other in others]
    least = [subtree.price for subtree in pricing.path.subtrees()]
    prices = np.array([math.inf, *(math.sqrt(a) * math.sqrt(b) for a, b in pairwise(least))])
    shares = np.array([other.stats[MASS].sum() / root.stats[MASS].sum() for other in others])
    risks = np.array([p.risks(risk, prices * s) for p, s in zip(paths, shares, strict=True)])
    errors = risks.sum(axis=0) / pricing.risk
    strays = risks / pricing.risk - np.outer(1 - shares, errors)
    spreads = np.sqrt(np.square(strays).sum(axis=0) * len(others) / (len(others) - 1))

    best = int(np.argmax(errors <= errors.min() + _TIE))
    table = pricing.table(least[best])
    pricing.path.prune(least[best])
    for path, share in zip(paths, shares, strict=True):
        path.prune(prices[best] * share)
    return tuple(
        {**row, "cv_error": float(error), "cv_std": float(spread)}
        for row, error, spread in zip(table, errors, spreads, strict=True)
    )


def _validation(
    problem: Problem, grove: Grove, fold: Expr, roots: Sequence[Node], held: dict[Node, Integers]
) -> metrics.Evaluation:
    """Each row, as the pruned tree that never saw it predicts it."""
    dialect, leaves = problem.engine.dialect, [leaf for root in roots for leaf in root.leaves()]
    if units := problem.units():
        means = {leaf.id: dialect.double(units.mean(leaf.stats)) for leaf in leaves}
        routes = ((root.id, grove.outcome(root.id, root.splits(), means)) for root in roots)
        rows = sql.select([sql.everything()], grove.table.sql())
        estimated = dialect.extended(rows, [ACTUAL], {ESTIMATE: sql.case(routes, subject=fold)})
        result = measure(problem.fetch, dialect, estimated, (), problem.centre)
        assert result
        return result
    counts = np.array([held[leaf][ROWS] for leaf in leaves])
    place, actual = np.nonzero(counts)
    masses = np.array([leaf.stats[MASS] for leaf in leaves], np.float64)[place]
    tallies = metrics.Tallies.of_leaves(masses, actual, counts[place, actual])
    # A fold with more of one class leaves its tree less of it. Ranked by their bare chances, the
    # rows of all folds together would seem worse than chance, so each goes by its lift.
    priors = np.array([root.stats[MASS] for root in roots for _ in root.leaves()])[place]
    lifts = masses / np.maximum(priors, 1)
    grade = lifts[:, -1] / lifts.sum(axis=1)
    return metrics.of_classes(problem.classes, replace(tallies, grade=grade))
