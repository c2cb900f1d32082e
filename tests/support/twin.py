"""The slow twin: the same tree from the joined rows, by trying every split in plain Python.

It shares no code with stardt. A row is (values, class, weight), and None is a missing value.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise

TIE = 1e-12
RATIO_TIE = 1e-10
UPPER_QUARTILE = 0.6744897501960817  # of the normal distribution, for C4.5's 25% confidence


@dataclass
class Node:
    rows: list
    feature: str | None = None
    test: tuple = ()  # the (below, above) of each threshold, or each branch's set of categories
    missing: int | None = None
    gain: float = 0
    children: list = field(default_factory=list)

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def leaves(self):
        return [node for node in self.walk() if not node.children]


def mass(rows):
    return sum(weight for _, _, weight in rows)


def masses(rows):
    found = Counter()
    for _, label, weight in rows:
        found[label] += weight
    return found


def mean(rows):
    return sum(weight * Fraction(y) for _, y, weight in rows) / mass(rows)


def impurity(rows, criterion):
    total = mass(rows)
    if criterion == "squared_error":
        return sum(w * y * y for _, y, w in rows) - total * mean(rows) ** 2
    shares = [Fraction(part) / Fraction(total) for part in masses(rows).values()]
    if criterion == "gini":
        return total * (1 - sum(p * p for p in shares))
    return -total * sum(p * math.log2(p) for p in shares)


def heaviest(sides):
    sizes = list(map(mass, sides))
    return sizes.index(max(sizes))


def gain_of(split):
    return split[0]


def gain_ratio_of(split):
    sizes = list(map(mass, split[-1]))
    return gain_of(split) / -sum(size * math.log2(size / sum(sizes)) for size in sizes)


def first_best(splits, score, tie):
    best = max(map(score, splits), default=None)
    return next((split for split in splits if score(split) >= best - tie), None)


def quantile_bins(values, most):
    """Each value's bin as (least, greatest): the one that holds the middle of its width."""
    counts, before, members = Counter(v for v in values if v is not None), 0, {}
    light = {v: n for v, n in counts.items() if n < Fraction(2 * len(values), most)}
    left, rest = most - 2 * (len(counts) - len(light)), sum(light.values())
    for value in sorted(counts):
        width = Fraction(left * light[value], rest) if value in light else 2
        place = value if len(counts) <= most else (before + Fraction(width, 2)) // 1
        members.setdefault(place, []).append(value)
        before += width
    return {value: (same[0], same[-1]) for same in members.values() for value in same}


@dataclass
class Twin:
    """CART, unpruned."""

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
        while ready := [entry for entry in waiting if entry[2]]:
            most = max(split[0] for _, _, split in ready)
            tied = (e for e in ready if e[2][0] >= most - TIE * self.total)
            node, path, split = entry = min(tied, key=lambda e: e[1])
            waiting = [other for other in waiting if other is not entry]
            if len(waiting) + len(split[-1]) > (self.max_leaves or math.inf):
                break
            node.gain, node.feature, node.test, node.missing, sides = split
            node.children = [Node(side) for side in sides]
            for branch, child in enumerate(node.children):
                waiting.append((child, (*path, branch), self.best_split(child.rows, len(path) + 1)))
        return root

    def best_split(self, rows, depth):
        if depth >= self.max_depth or len(rows) < self.min_samples_split or len(masses(rows)) < 2:
            return None
        offers = [split for name in self.features if (split := self.best_of_feature(rows, name))]
        split = self.choose(offers, rows) if offers else None
        return split if split and split[0] / self.total + TIE >= self.min_gain else None

    def best_of_feature(self, rows, name):
        before, scored = impurity(rows, self.criterion), []
        for test, missing, sides in self.candidates(rows, name):
            if len(sides) > 1 and min(map(len, sides)) >= self.min_samples_leaf:
                gain = before - sum(impurity(side, self.criterion) for side in sides)
                if all(row[0][name] is not None for row in rows):
                    missing = heaviest(sides)
                scored.append((gain, name, test, missing, sides))
        return first_best(scored, gain_of, TIE * mass(rows))

    def choose(self, offers, rows):
        return first_best(offers, gain_of, TIE * mass(rows))

    def candidates(self, rows, name):
        return (self.subsets if self.features[name] else self.cuts)(rows, name)

    def cuts(self, rows, name):
        absent = [row for row in rows if row[0][name] is None]
        present = [row for row in rows if row[0][name] is not None]
        for (_, below), (above, _) in pairwise(
            sorted({self.bins[name][r[0][name]] for r in present})
        ):
            left = [row for row in present if row[0][name] <= below]
            right = [row for row in present if row[0][name] > below]
            yield ((below, above),), 1, (left, right + absent)
            yield ((below, above),), 0, (left + absent, right)
        yield (), 1, (present, absent)

    def tries_all(self, known):
        return len(self.classes) > 2 and len(known) <= 12

    def orders(self, rows, name, values):
        at_node = masses(rows)
        by_value = {v: masses([row for row in rows if row[0][name] == v]) for v in values}
        heaviest_first = sorted(self.classes, key=lambda c: -at_node[c])
        for label in heaviest_first[: 1 if len(self.classes) == 2 else 8]:
            yield sorted(values, key=lambda v: Fraction(by_value[v][label]) / by_value[v].total())

    def subsets(self, rows, name):
        seen = {row[0][name] for row in rows}
        known = sorted(seen - {None})
        values = [None] * (None in seen) + known
        if self.tries_all(known):
            chosen = [
                {value for bit, value in enumerate(values) if number >> bit & 1}
                for number in range(1, 2 ** (len(values) - 1))
            ]
        else:
            orders = self.orders(rows, name, values)
            chosen = [set(order[:end]) for order in orders for end in range(1, len(order))]
            chosen += [{None}] * (None in seen and bool(known))
        for subset in chosen:
            first = subset if known[0] in subset else seen - subset
            left = [row for row in rows if row[0][name] in first]
            right = [row for row in rows if row[0][name] not in first]
            groups = tuple({str(v) for v in group - {None}} for group in (first, seen - first))
            yield groups, int(None not in first), (left, right)


@dataclass
class RegressionTwin(Twin):
    """In exact fractions. A split must gain something."""

    criterion: str = "squared_error"

    def choose(self, offers, rows):
        split = super().choose(offers, rows)
        return split if gain_of(split) > 0 else None

    def orders(self, rows, name, values):
        yield sorted(values, key=lambda v: mean([row for row in rows if row[0][name] == v]))

    def tries_all(self, known):
        return False


@dataclass
class Id3Twin(Twin):
    """A branch for each category or range at the node, and a last one for missing values."""

    criterion: str = "entropy"
    max_bins: int | None = 10

    def candidates(self, rows, name):
        categorical, branches = self.features[name], {}
        for row in rows:
            if (value := row[0][name]) is not None:
                key = value if categorical else self.bins[name][value]
                branches.setdefault(key, []).append(row)
        keys = sorted(branches)
        absent = [row for row in rows if row[0][name] is None]
        sides = [branches[key] for key in keys] + [absent] * bool(absent)
        if categorical:
            test = [{str(key)} for key in keys] + [set()] * bool(absent)
        else:
            test = [(below, above) for (_, below), (above, _) in pairwise(keys)]
        yield tuple(test), len(keys), sides

    def choose(self, offers, rows):
        tie = TIE * mass(rows)
        if max(map(gain_of, offers)) <= tie:
            return None
        if self.criterion != "gain_ratio":
            return first_best(offers, gain_of, tie)
        gains = [gain for gain, name, *_ in offers if self.features[name] or gain > tie]
        enough = sum(gains) / len(gains) - mass(rows) / 1000
        return first_best([s for s in offers if gain_of(s) >= enough], gain_ratio_of, RATIO_TIE)


@dataclass
class C45Twin(Id3Twin):
    """ID3's branches for categories, one threshold for numbers, and Quinlan's pruning."""

    criterion: str = "gain_ratio"
    max_bins: int | None = None
    prune: str = "both"

    def candidates(self, rows, name):
        if self.features[name]:
            splits, least = super().candidates(rows, name), 2
        else:
            splits = self.cuts(rows, name)
            least = min(max(Fraction(len(rows), 10 * len(self.classes)), 2), 25)
        return (split for split in splits if sum(len(side) >= least for side in split[-1]) >= 2)

    def fit(self, rows):
        root = super().fit(rows)
        whole = all(weight % 1 == 0 for _, _, weight in rows)
        self.cases_per_weight = 1 if whole else len(rows) / mass(rows)
        self.spared = [] if self.prune == "pessimistic" else self.shortest(root)[1]
        self.unless_spared(self.collapse, root)
        if self.prune != "none":
            self.unless_spared(self.cut_back, root)
        return root

    def unless_spared(self, pruning, root):
        """Prune, and then put back the spared splits, but not the others below them."""
        before = [(node, node.feature, node.children) for node in root.walk()]
        pruning(root)
        kept = {*self.spared, *(id(node) for node in root.walk() if node.children)}
        for node, *split in before:
            node.feature, node.children = split if id(node) in kept else (None, [])

    def shortest(self, node):
        """The bits of the subtree's shortest description, and the ids of the splits in that."""
        counts = [float(n * self.cases_per_weight) for n in masses(node.rows).values()]
        half = len(self.classes) / 2
        chance = sum(math.lgamma(n + 0.5) - math.lgamma(0.5) for n in counts)
        as_leaf = 1 + (math.lgamma(sum(counts) + half) - math.lgamma(half) - chance) / math.log(2)
        if not node.children:
            return as_leaf, []
        below = list(map(self.shortest, node.children))
        bits = 1 + math.log2(len(self.features)) + sum(bits for bits, _ in below)
        if len(below) == 2 and self.features[node.feature]:
            bits += sum(map(len, node.test)) - 1
        elif len(below) == 2:
            bits += len(node.test) * math.log2(min(max(sum(counts) - 1, 1), 255))
        splits = [id(node), *(split for _, some in below for split in some)]
        return (bits, splits) if bits < as_leaf else (as_leaf, [])

    def cut(self, node):
        node.feature, node.children = None, []

    def errors(self, node):
        return (mass(node.rows) - max(masses(node.rows).values())) * self.cases_per_weight

    def likely_errors(self, node):
        return upper_limit(self.errors(node), mass(node.rows) * self.cases_per_weight)

    def collapse(self, node):
        if sum(map(self.errors, node.leaves())) >= self.errors(node) - 0.001:
            self.cut(node)
        for child in node.children:
            self.collapse(child)

    def cut_back(self, node):
        for child in node.children:
            self.cut_back(child)
        if self.likely_errors(node) <= sum(map(self.likely_errors, node.leaves())) + 0.1:
            self.cut(node)


def upper_limit(errors, cases):
    """The errors at the greatest rate that would still show so few one time in four."""
    if errors < 1:
        clean = cases * (1 - 0.25 ** (1 / cases))
        return clean + errors * (upper_limit(1, cases) - clean)
    if errors + 0.5 >= cases:
        return cases
    # The greater root of (x - seen)**2 = z**2 * x * (1 - x / cases), with seen = errors + 1/2.
    seen, square = errors + 0.5, UPPER_QUARTILE**2
    a, b = 1 + square / cases, 2 * seen + square
    return (b + math.sqrt(b * b - 4 * a * seen * seen)) / (2 * a)


def assert_same_tree(model, root, classes):
    """Node for node: class counts, feature, side of missing values, and threshold or subsets."""
    nodes, expected = model.fitted.tree.nodes, list(root.walk())
    for number, (node, twin) in enumerate(zip(nodes, expected, strict=False)):
        counts = Counter(label for _, label, _ in twin.rows)
        assert node.counts == (tuple(counts[c] for c in classes) or (len(twin.rows),)), number
        assert classes or math.isclose(node.value, mean(twin.rows), abs_tol=1e-9), number
        assert (node.split and model.fitted.feature_name(node.split.feature)) == twin.feature, (
            number
        )
        if not node.split:
            continue
        assert node.split.missing == twin.missing, number
        assert node.split.unseen == heaviest([child.rows for child in twin.children]), number
        if node.split.categories:
            assert tuple(map(set, node.split.categories)) == twin.test, number
        else:
            middles = [(a + b) // 2 if isinstance(a, int) else (a + b) / 2 for a, b in twin.test]
            assert list(map(float, node.split.thresholds)) == list(map(float, middles)), number
    assert len(nodes) == len(expected)
