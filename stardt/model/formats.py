"""A model as people and programs read it: rules, or a table of nodes."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from stardt.errors import InputError
from stardt.log import aligned, amount, counted, printable, visible
from stardt.model.conditions import Condition, merged
from stardt.model.tree import Fitted, Node

LIST_WIDTH = 50  # characters of categories in a drawn tree; other forms list them all
_ROUNDING = 1e-5  # of a boosted step, as a share of those below it
_ENSEMBLES = {"forest": "Random forest", "boost": "Gradient boosting"}
_VALIDATIONS = {"forest": "Out of bag", "boost": "On the rows that stopped it"}

type Record = dict[str, str | float | None]


def kind_of(model: Fitted) -> str:
    if model.is_ensemble:
        return _ENSEMBLES.get(str(model.learner["algorithm"]), "Ensemble")
    return "Classification tree" if model.classes else "Regression tree"


def validation_title(model: Fitted) -> str:
    return _VALIDATIONS.get(str(model.learner["algorithm"]), "Cross-validated")


def heading(model: Fitted, node: int, top: int = 0) -> str:
    """The test that leads to a node of a drawn tree. That at the top has all of its tests."""
    path = model.tree.path(node) if node == top else [model.tree.steps[node]]
    return " and ".join(c.words(model, LIST_WIDTH) for c in merged(path)) or "all rows"


def as_rules(model: Fitted, top: int = 0) -> str:
    tree = model.tree
    lines = []
    for node in tree.subtree(top):
        if not tree.nodes[node].split:
            lines.append(f"[{node}] IF {rule(model, node)} THEN {outcome(model, node)}")
    return "\n".join(map(printable, lines))


def rule(model: Fitted, node: int) -> str:
    """The tests that lead to a node, one for each feature."""
    tests = [condition.words(model) for condition in merged(model.tree.path(node))]
    tests = [f"({t})" if t.endswith(" or missing") and len(tests) > 1 else t for t in tests]
    return " AND ".join(tests) or "true"


def each_tree(model: Fitted, draw: Callable[[Fitted, int], str], tree: int | None, top: int) -> str:
    """The model's trees, or one of them, as `as_text` or `as_rules` gives each."""
    if not model.is_ensemble:
        return draw(model.member(tree or 0), top)
    parts = [printable(f"{how_combined(model)}.")]
    for number in tree_numbers(model, tree):
        parts.append(f"{printable(tree_title(model, number))}\n{draw(model.member(number), top)}")
    return "\n\n".join(parts)


def tree_title(model: Fitted, number: int) -> str:
    if (served := model.class_of(number)) is not None:
        return f"Tree {number}, for {visible(model.classes[served])}"
    return f"Tree {number}"


def how_combined(model: Fitted) -> str:
    trees = counted(len(model.trees), "tree")
    if not model.start:
        return f"The mean of {trees}"
    if len(model.start) > 1:
        starts = ", ".join(map(amount, model.start))
        return f"Each class's margin is the sum of its trees, from {starts}"
    total = f"{amount(model.start[0])} plus the sum of {trees}"
    if model.classes:
        return f"The log odds of {visible(model.classes[1])} are {total}"
    return f"The prediction is {total}"


def tree_numbers(model: Fitted, tree: int | None) -> Sequence[int]:
    return range(len(model.trees)) if tree is None else [tree]


def node_records(model: Fitted, top: int = 0, tree: int | None = None) -> list[Record]:
    return [r for t in tree_numbers(model, tree) for r in _records(model.member(t), t, top)]


def _records(model: Fitted, place: int, top: int) -> Iterator[Record]:
    tree = model.tree
    for number in tree.subtree(top):
        node, step = tree.nodes[number], tree.steps.get(number)
        counts = zip(model.classes, node.counts, strict=False)
        yield {
            "tree": place,
            "node": number,
            "parent": step.parent if step else None,
            "depth": tree.depths[number],
            "feature": model.feature_name(node.split.feature) if node.split else None,
            "condition": Condition.of(step.split, step.branch).words(model) if step else None,
            "rows": node.rows,
            "prediction": model.classes[node.prediction] if node.value is None else node.value,
            **{f"count_{label}": count for label, count in counts},
        }


def as_nodes(model: Fitted, top: int = 0, tree: int | None = None) -> str:
    def line(fields: Iterable[object]) -> str:
        # With its default line end, the writer quotes both kinds of line break.
        csv.writer(text := io.StringIO()).writerow(fields)
        return text.getvalue().removesuffix("\r\n")

    records = node_records(model, top, tree)
    return "\n".join([line(records[0]), *(line(record.values()) for record in records)])


def as_complexity(model: Fitted, most: int | None = None) -> str:
    """The subtrees of cost-complexity pruning: all, or the first few and the chosen one."""
    if not model.complexity:
        raise InputError("only a tree that was pruned by cost-complexity has that table")
    titles = [name for name in model.complexity[0] if name != "chosen"]
    table = [[*titles, ""]]
    for place, row in enumerate(model.complexity):
        if most is None or place < most or row["chosen"]:
            cells = (f"{row[n]:.0f}" if n == "splits" else f"{row[n]:.7g}" for n in titles)
            table.append([*cells, "chosen" * bool(row["chosen"])])
    hidden = len(model.complexity) + 1 - len(table)
    more = [f"`stardt show --format complexity` lists {hidden:,} more."] * bool(hidden)
    return "\n".join([*aligned(table), *more])


def outcome(model: Fitted, number: int) -> str:
    node = model.tree.nodes[number]
    rows = counted(node.rows, "row")
    if node.value is None:
        return f"{answer(model, node)} ({node.counts[node.prediction] / node.rows:.1%} of {rows})"
    return f"{answer(model, node)} ({rows})"


def answer(model: Fitted, node: Node) -> str:
    """A node's class, its mean, or what it adds to a margin."""
    if node.value is None:
        return visible(model.classes[node.prediction])
    if model.is_boosted:
        # The first tree's root adds nothing but the rounding of its gradients.
        noise = _ROUNDING * max(map(abs, _values_below(model, node)), default=0)
        step = node.value if abs(node.value) > noise else 0
        return "+" * (step >= 0) + amount(step, 4)
    spread = "" if node.deviation is None else f" ± {amount(node.deviation, 3)}"
    return amount(node.value, _digits(model)) + spread


def _values_below(model: Fitted, node: Node) -> list[float]:
    children = node.split.children if node.split else ()
    return [model.tree.nodes[child].value or 0 for child in children]


def _digits(model: Fitted) -> int:
    """Enough to tell a tree's means apart, even where they are far from zero."""
    root = model.tree.nodes[0]
    means = _values_below(model, root)
    gap = root.deviation or (max(means, default=0) - min(means, default=0))
    hidden = math.log10(max(abs(root.value or 0) / gap, 1)) if gap else 6
    return min(4 + math.ceil(hidden), 15)
