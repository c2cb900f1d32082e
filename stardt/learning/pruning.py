"""Pruning a grown tree from the bottom up, with nothing but its nodes' statistics."""

import math
from collections.abc import Callable, Collection
from statistics import NormalDist

import numpy as np

from stardt.counts import MASS, Floats, Split, Units
from stardt.learning.nodes import Node
from stardt.learning.settings import BOTH, Settings

CONFIDENCE = 0.25  # C4.5's default
_Z = NormalDist().inv_cdf(1 - CONFIDENCE)
_ERROR_MARGIN = 0.1  # C4.5 keeps a subtree only if it saves more errors than this
_ROUNDING = 1e-3
_MOST_THRESHOLDS = 255


def prune(root: Node, settings: Settings, features: int, cases_per_mass: float) -> None:
    """Both methods weigh evidence, so `cases_per_mass` says how many cases a unit of mass is."""

    def cases(node: Node) -> Floats:
        return np.asarray(node.stats[MASS] * cases_per_mass)

    def informative() -> set[Node]:
        return _paying(
            root,
            lambda node: 1 + _label_bits(cases(node)),
            lambda node, split: 1 + math.log2(features) + _test_bits(split, cases(node).sum()),
        )

    def cut_by(errors: Callable[[Node], float], margin: float) -> None:
        paying = _paying(root, errors, lambda *_: 0, margin)
        _keep(root, paying | spared)

    if settings.prune == "mdl":
        _keep(root, informative())
        return
    # To count errors is to miss a split that only makes a rare class much likelier.
    spared = informative() if settings.traits.c45 and settings.prune != "pessimistic" else set()
    if settings.traits.c45:  # it drops a subtree that corrects no training row, even unpruned
        cut_by(lambda node: node.errors * cases_per_mass, _ROUNDING)
    if settings.prune in ("pessimistic", BOTH):
        cut_by(lambda node: _likely_errors(cases(node)), _ERROR_MARGIN)


def prune_regression(root: Node, units: Units, features: int, cases_per_mass: float) -> None:
    """By description length, with normal errors whose variance is that of each subtree's own."""
    subtrees: dict[Node, tuple[float, int, float]] = {}  # squared error, leaves, bits of splits
    errors: dict[Node, float] = {}
    for node in reversed(list(root.walk())):
        if node.split is None:
            # Rounded squares cannot show that an error is none.
            errors[node] = float(units.error(node.stats) + units.resolution * node.rows)
            subtrees[node] = errors[node], 1, 0
            continue
        errors[node] = node.split.gain + sum(errors[child] for child in node.children)
        left, leaves, bits = np.sum([subtrees.pop(child) for child in node.children], axis=0)
        cases = float(node.stats[MASS].sum()) * cases_per_mass
        bits += 2 + math.log2(features) + _test_bits(node.split, cases)
        bits += math.log2(max(cases, 1)) / 2  # for one more mean
        # One more case of the node's own variance keeps a perfect fit from seeming priceless.
        prior = errors[node] / cases
        saved = (cases - leaves) / 2 * math.log2((errors[node] + prior) / (left + prior))
        if saved > bits:
            subtrees[node] = left, leaves, bits
        else:
            subtrees[node] = errors[node], 1, 0
            node.make_leaf()


def _paying(
    root: Node,
    leaf_cost: Callable[[Node], float],
    split_cost: Callable[[Node, Split], float],
    margin: float = 0,
) -> set[Node]:
    """The nodes that split in the cheapest tree that pruning can leave."""
    costs: dict[Node, float] = {}
    cheaper_split = set()
    for node in reversed(list(root.walk())):
        costs[node] = leaf_cost(node)
        if node.split:
            subtree = split_cost(node, node.split) + sum(costs[child] for child in node.children)
            if costs[node] > subtree + margin:
                costs[node] = subtree
                cheaper_split.add(node)
    reached = [root]
    for node in reached:
        reached.extend(node.children if node in cheaper_split else ())
    return cheaper_split.intersection(reached)


def _keep(root: Node, splitting: Collection[Node]) -> None:
    for node in list(root.walk()):
        if node.split and node not in splitting:
            node.make_leaf()


def _label_bits(cases: Floats) -> float:
    """Bits to send a leaf's labels, their unknown shares included (Krichevsky and Trofimov).

    This rewards any real change in the shares, even where the majority class stays the same.
    """
    half = len(cases) / 2
    nats = math.lgamma(cases.sum() + half) - math.lgamma(half)
    nats -= sum(math.lgamma(n + 0.5) - math.lgamma(0.5) for n in cases[cases > 0].tolist())
    return nats / math.log(2)


def _test_bits(split: Split, cases: float) -> float:
    """Bits to say which subset or threshold was chosen."""
    if split.stats.shape[-1] > 2:  # a branch for each value leaves nothing to choose
        return 0
    if split.groups:
        return sum(map(len, split.groups)) - 1
    return len(split.cuts) * math.log2(min(max(cases - 1, 1), _MOST_THRESHOLDS))


def _likely_errors(cases: Floats) -> float:
    """The upper confidence limit of a leaf's errors (Quinlan's C4.5)."""
    total = float(cases.sum())

    def limit(errors: float) -> float:
        if errors == 0:
            return float(total * (1 - CONFIDENCE ** (1 / total)))
        if errors < 1:
            return limit(0) + errors * (limit(1) - limit(0))
        if errors + 0.5 >= total:
            return total
        rate = (errors + 0.5) / total
        spread = _Z * math.sqrt(rate * (1 - rate) / total + _Z**2 / (4 * total**2))
        return total * (rate + _Z**2 / (2 * total) + spread) / (1 + _Z**2 / total)

    return limit(total - float(cases.max()))
