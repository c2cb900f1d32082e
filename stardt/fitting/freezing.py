"""From the grower's nodes, which speak of codes and positions, to trees of real values."""

import math
from collections.abc import Callable

from msgspec.structs import replace

from stardt.counts import MASS, ROWS
from stardt.fitting.problem import Problem
from stardt.learning import nodes
from stardt.model.tree import Node, Split, Tree
from stardt.survey.positions import values_at
from stardt.values import midpoint, to_text


def freeze(
    problem: Problem,
    root: nodes.Node,
    describe: Callable[[nodes.Node], Node] | None = None,
    gain_unit: float | None = None,
) -> Tree:
    """Boosting has its own way to `describe` a node, and its own unit of gain."""
    features, units = problem.features, problem.units()
    if gain_unit is None:
        gain_unit = (units.step**2 if units else 1) / float(root.stats[MASS].sum())
    numbers = {node: number for number, node in enumerate(root.walk())}
    splits = (node.split for node in numbers if node.split)
    wanted = ((features[split.feature].positions, cut) for split in splits for cut in split.cuts)
    values = values_at(problem.engine, wanted)

    def frozen(node: nodes.Node) -> Node:
        plain = describe(node) if describe else _described(problem, node)
        if (split := node.split) is None:
            return plain
        feature = features[split.feature]
        kind, at = feature.type, feature.positions
        real = Split(
            feature=split.feature,
            children=tuple(numbers[child] for child in node.children),
            gain=max(split.gain, 0) * gain_unit,
            missing=split.missing,
            saw_missing=split.saw_missing,
            unseen=split.unseen,
            thresholds=tuple(
                to_text(kind, midpoint(kind, values[at, below], values[at, above]))
                for below, above in split.cuts
                if at
            ),
            categories=tuple(
                tuple(map(feature.categories.__getitem__, (group - 1).tolist()))
                for group in split.groups
            ),
        )
        return replace(plain, split=real)

    return Tree(tuple(map(frozen, numbers)))


def _described(problem: Problem, node: nodes.Node) -> Node:
    stats, units, scale = node.stats, problem.units(), problem.census.scale
    counts, weights = tuple(stats[ROWS].tolist()), None
    if problem.census.weights or problem.settings.algorithm == "forest":
        weights = tuple((stats[MASS] / problem.census.mass_of_one).tolist())
    if not units or not scale:
        return Node(counts, weights)
    mean = min(max(units.mean(stats), scale.least), scale.greatest)  # rounding may overstep
    error = float(units.error(stats))
    is_rounding = error <= units.resolution * node.rows
    deviation = 0.0 if is_rounding else units.step * math.sqrt(error / stats[MASS, 0])
    return Node(counts, weights, value=mean, deviation=deviation)
