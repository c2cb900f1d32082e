"""Gradient boosting (Friedman), with the second-order steps and L2 penalty of XGBoost.

A round writes the table of margins once, then counts its trees' levels together: one tree for a
number or two classes, and else one for each class.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import to_builtins

from stardt.counting.grove import GroveCounter, View
from stardt.counting.layout import Layout
from stardt.counts import MASS, ROWS, Integers
from stardt.errors import InputError
from stardt.fitting import ensemble
from stardt.fitting.freezing import freeze
from stardt.fitting.margins import Margins
from stardt.fitting.problem import GROUP_LOT, LOT, Fit, Problem
from stardt.learning import nodes
from stardt.learning.ensembles import Boosting
from stardt.learning.grower import Grower
from stardt.log import counted
from stardt.model.tree import Node, Tree
from stardt.sql import Expr


def fit_boosted(problem: Problem, options: Boosting) -> Fit:
    return _Booster(problem, options).fit()


class _Booster:
    def __init__(self, problem: Problem, options: Boosting) -> None:
        self._problem, self._options, self._engine = problem, options, problem.engine
        lots = {LOT: problem.lot()} if options.subsample < 1 else {}
        if options.early_stopping:
            lots[GROUP_LOT] = problem.lot(grouped=True)
        table = ensemble.encoded(problem, lots)
        self._margins = Margins(problem, table, options)
        self._layout = Layout(problem.features, classes=1)
        self._l2 = options.l2 * self._margins.mass_of_one
        view = View.of(table, self._margins.trains)
        [self._totals] = GroveCounter(self._engine, problem.layout, table, [view]).totals()
        weight = float(self._totals[MASS].sum()) / problem.census.mass_of_one
        self._mass = weight * self._margins.mass_of_one

    def fit(self) -> Fit:
        problem, options, margins = self._problem, self._options, self._margins
        start = self._start()
        steps = list(map(self._engine.dialect.double, start))
        trees: list[Tree] = []
        least, best_round, best_trees, validation = math.inf, 0, 0, None
        for round_ in range(options.trees + bool(options.early_stopping)):
            views = margins.advance(steps, round_)
            if options.early_stopping and trees:
                if (loss := margins.loss(margins.validates)) < least:
                    least, best_round, best_trees = loss, round_, len(trees)
                    validation = to_builtins(margins.validation())
                if round_ == options.trees or round_ - best_round >= options.early_stopping:
                    break
            steps, new = self._round(views, round_)
            trees += new
            ensemble.check_size(trees)
        if not trees:
            raise InputError(f"--subsample {options.subsample:g} drew no row in any round")
        if options.early_stopping and (rounds := best_trees // len(start)):
            trees = trees[:best_trees]
            advice = "; more --trees may do better" * (rounds == options.trees)
            aside = counted(problem.census.rows - int(self._totals[ROWS].sum()), "row")
            kept = counted(rounds, "round")
            problem.remark(f"Early stopping kept {kept}, judging by {aside} set aside{advice}.")
        ensemble.check_split(problem, trees)
        return Fit(tuple(trees), tuple(start), validation)

    def _start(self) -> list[float]:
        """The margins that fit best with no tree."""
        if units := self._problem.units():
            return [units.mean(self._totals)]
        masses = self._totals[MASS]
        logs = np.log(np.maximum(masses, 0.5) / masses.sum()).tolist()
        return logs if len(logs) > 2 else [logs[1] - logs[0]]

    def _round(self, views: list[View], round_: int) -> tuple[list[Expr], list[Tree]]:
        """What to add to each margin, and the trees that say so."""
        problem, margins, dialect = self._problem, self._margins, self._engine.dialect
        counter = GroveCounter(self._engine, self._layout, margins.table, views)
        roots = nodes.Node.roots(counter.totals())
        if not roots[0].rows:
            return [dialect.double(0)] * len(roots), []
        title = f"Round {round_ + 1}, depth"
        # A squared gradient is on average its hessian under log loss, and else the loss itself.
        squares = self._mass if problem.classes else margins.loss(margins.trains)
        noise = squares / self._totals[ROWS].sum()
        Grower(counter, roots, problem.settings, margins.units, self._l2, noise).grow(title)

        def value(node: nodes.Node) -> float:
            return self._options.learning_rate * margins.units.mean(node.stats, self._l2)

        counts = self._class_counts(counter, roots, views[0].where)

        def describe(node: nodes.Node) -> Node:
            return Node(tuple(counts[node].tolist()), value=value(node))

        steps, trees = [], []
        for root in roots:
            ensemble.centre_cuts(problem, root)
            trees.append(freeze(problem, root, describe, margins.units.step**2 / self._mass))
            values = {leaf.id: dialect.double(value(leaf)) for leaf in root.leaves()}
            steps.append(counter.grove.outcome(root.id, root.splits(), values))
        return steps, trees

    def _class_counts(
        self, counter: GroveCounter, roots: Sequence[nodes.Node], where: Expr | None
    ) -> dict[nodes.Node, Integers]:
        """The trees were judged by gradients alone, and people want to see the classes."""
        problem = self._problem
        if not problem.classes:
            return {node: node.stats[ROWS] for root in roots for node in root.walk()}
        leaves = [leaf for root in roots for leaf in root.leaves()]
        places = {leaf.id: place for place, leaf in enumerate(leaves)}
        routes = [counter.grove.outcome(root.id, root.splits(), places) for root in roots]
        views = [View(where, {})]
        by_class = GroveCounter(self._engine, problem.layout, self._margins.table, views)
        stats = by_class.tally(routes, len(leaves), where)
        return nodes.summed_up(roots, dict(zip(leaves, (its[ROWS] for its in stats), strict=True)))
