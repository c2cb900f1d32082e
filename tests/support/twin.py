"""The slow twin: the same tree from the joined rows, by trying every split in plain Python.

It shares no code with stardt. A row is (values, class, weight), and None is a missing value.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise

TIE = 1e-12


@dataclass
class Node:
    rows: list
    feature: str | None = None
    test: object = None  # (below, above), None for "is missing", or the two sets of categories
    missing: int | None = None
    gain: float = 0
    children: list = field(default_factory=list)

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()


def mass(rows):
    return sum(weight for _, _, weight in rows)


def masses(rows):
    found = Counter()
    for _, label, weight in rows:
        found[label] += weight
    return found


def impurity(rows, criterion):
    total = mass(rows)
    shares = [Fraction(part) / Fraction(total) for part in masses(rows).values()]
    if criterion == "gini":
        return total * (1 - sum(p * p for p in shares))
    return -total * sum(p * math.log2(p) for p in shares)


def quantile_bins(values, most):
    """Each value's bin as (least, greatest): the quantile that holds the middle of its rows."""
    counts, before, members = Counter(v for v in values if v is not None), 0, {}
    for value in sorted(counts):
        middle = before + Fraction(counts[value], 2)
        place = value if len(counts) <= most else middle * most // counts.total()
        members.setdefault(place, []).append(value)
        before += counts[value]
    return {value: (same[0], same[-1]) for same in members.values() for value in same}


@dataclass
class Twin:
    features: dict  # name: whether it is categorical
    criterion: str = "gini"
    max_depth: int = 10
    max_leaves: int | None = None
    min_samples_leaf: int = 1
    min_samples_split: int = 2
    min_gain: float = 0
    max_bins: int | None = None

    def fit(self, rows):
        self.classes = sorted({label for _, label, _ in rows})
        self.total = mass(rows)
        self.bins = {
            name: quantile_bins([row[0][name] for row in rows], self.max_bins or len(rows))
            for name, categorical in self.features.items()
            if not categorical
        }
        root = Node(rows)
        waiting = [(root, (), self.best_split(rows, 0))]
        while len(waiting) < (self.max_leaves or math.inf):
            if not (ready := [entry for entry in waiting if entry[2]]):
                break
            most = max(split[0] for _, _, split in ready)
            tied = (e for e in ready if e[2][0] >= most - TIE * self.total)
            node, path, split = entry = min(tied, key=lambda e: e[1])
            waiting = [other for other in waiting if other is not entry]
            node.gain, node.feature, node.test, node.missing, sides = split
            node.children = [Node(side) for side in sides]
            for branch, child in enumerate(node.children):
                waiting.append((child, (*path, branch), self.best_split(child.rows, len(path) + 1)))
        return root

    def best_split(self, rows, depth):
        if depth >= self.max_depth or len(rows) < self.min_samples_split or len(masses(rows)) < 2:
            return None
        before, scored = impurity(rows, self.criterion), []
        for name, categorical in self.features.items():
            for test, missing, sides in (self.subsets if categorical else self.cuts)(rows, name):
                if min(map(len, sides)) >= self.min_samples_leaf:
                    gain = before - sum(impurity(side, self.criterion) for side in sides)
                    if all(row[0][name] is not None for row in rows):
                        missing = int(mass(sides[1]) > mass(sides[0]))
                    scored.append((gain, name, test, missing, sides))
        best = max((split[0] for split in scored), default=-math.inf)
        if best / self.total + TIE < self.min_gain:
            return None
        return next(split for split in scored if split[0] >= best - TIE * mass(rows))

    def cuts(self, rows, name):
        absent = [row for row in rows if row[0][name] is None]
        present = [row for row in rows if row[0][name] is not None]
        for (_, below), (above, _) in pairwise(
            sorted({self.bins[name][r[0][name]] for r in present})
        ):
            left = [row for row in present if row[0][name] <= below]
            right = [row for row in present if row[0][name] > below]
            yield (below, above), 1, (left, right + absent)
            yield (below, above), 0, (left + absent, right)
        yield None, 1, (present, absent)

    def subsets(self, rows, name):
        seen = {row[0][name] for row in rows}
        known = sorted(seen - {None})
        values = [None] * (None in seen) + known
        if len(self.classes) > 2 and len(known) <= 12:
            chosen = [
                {value for bit, value in enumerate(values) if number >> bit & 1}
                for number in range(1, 2 ** (len(values) - 1))
            ]
        else:
            chosen, at_node = [], masses(rows)
            by_value = {v: masses([row for row in rows if row[0][name] == v]) for v in values}
            for label in sorted(self.classes, key=lambda c: -at_node[c])[
                : 1 if len(self.classes) == 2 else 8
            ]:
                share = {v: Fraction(by_value[v][label]) / by_value[v].total() for v in values}
                order = sorted(values, key=share.get)
                chosen += [set(order[:end]) for end in range(1, len(order))]
            chosen += [{None}] * (None in seen and bool(known))
        for subset in chosen:
            first = subset if known[0] in subset else seen - subset
            left = [row for row in rows if row[0][name] in first]
            right = [row for row in rows if row[0][name] not in first]
            groups = tuple({str(v) for v in group - {None}} for group in (first, seen - first))
            yield groups, int(None not in first), (left, right)


def assert_same_tree(model, root, classes):
    """Node for node: class counts, feature, side of missing values, and threshold or subsets."""
    nodes, expected = model.fitted.tree.nodes, list(root.walk())
    for number, (node, twin) in enumerate(zip(nodes, expected, strict=False)):
        counts = Counter(label for _, label, _ in twin.rows)
        assert node.counts == tuple(counts[label] for label in classes), number
        assert (node.split and model.fitted.feature_name(node.split.feature)) == twin.feature, (
            number
        )
        if not node.split:
            continue
        assert node.split.missing == twin.missing, number
        if node.split.categories:
            assert tuple(map(set, node.split.categories)) == twin.test, number
        elif twin.test is None:
            assert node.split.thresholds == (), number
        else:
            below, above = twin.test
            middle = (below + above) // 2 if isinstance(below, int) else (below + above) / 2
            assert [float(text) for text in node.split.thresholds] == [float(middle)], number
    assert len(nodes) == len(expected)
