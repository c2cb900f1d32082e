"""A model as people and programs read it: a drawn tree, rules, or a table of nodes."""

import csv
import io
from collections.abc import Iterable

from stardt.log import counted, printable
from stardt.model.conditions import Condition, merged
from stardt.model.tree import Fitted

LIST_WIDTH = 50  # characters of categories on a line of the drawn tree; other forms list them all


def as_text(model: Fitted, top: int = 0, depth: int | None = None) -> str:
    tree = model.tree
    title = " and ".join(c.words(model, LIST_WIDTH) for c in merged(tree.path(top)))
    lines = [f"[{top}] {title or 'all rows'}: {_outcome(model, top)}"]
    indents = {top: ""}
    for node in tree.subtree(top)[1:]:
        if depth is not None and tree.depths[node] > depth:
            continue
        step = tree.steps[node]
        is_last = node == step.split.children[-1]
        indents[node] = indents[step.parent] + ("   " if is_last else "│  ")
        test = Condition.of(step.split, step.branch).words(model, LIST_WIDTH)
        fork = "└─" if is_last else "├─"
        more = " ..." if tree.depths[node] == depth and tree.nodes[node].split else ""
        lines.append(f"{indents[step.parent]}{fork} [{node}] {test}: {_outcome(model, node)}{more}")
    return "\n".join(map(printable, lines))


def as_rules(model: Fitted, top: int = 0) -> str:
    tree = model.tree
    lines = []
    for node in tree.subtree(top):
        if not tree.nodes[node].split:
            lines.append(f"[{node}] IF {rule(model, node)} THEN {_outcome(model, node)}")
    return "\n".join(map(printable, lines))


def rule(model: Fitted, node: int) -> str:
    """The tests that lead to a node, one for each feature."""
    tests = [condition.words(model) for condition in merged(model.tree.path(node))]
    tests = [f"({t})" if t.endswith(" or missing") and len(tests) > 1 else t for t in tests]
    return " AND ".join(tests) or "true"


def node_records(model: Fitted, top: int = 0) -> list[dict[str, str | int | None]]:
    tree, records = model.tree, []
    for number in tree.subtree(top):
        node, step = tree.nodes[number], tree.steps.get(number)
        record: dict[str, str | int | None] = {
            "tree": 0,
            "node": number,
            "parent": step.parent if step else None,
            "depth": tree.depths[number],
            "feature": model.feature_name(node.split.feature) if node.split else None,
            "condition": Condition.of(step.split, step.branch).words(model) if step else None,
            "rows": node.rows,
            "prediction": model.classes[node.prediction],
        }
        counts = zip(model.classes, node.counts, strict=True)
        records.append(record | {f"count_{label}": count for label, count in counts})
    return records


def as_nodes(model: Fitted, top: int = 0) -> str:
    def line(fields: Iterable[object]) -> str:
        # With its default line end, the writer quotes both kinds of line break.
        csv.writer(text := io.StringIO()).writerow(fields)
        return text.getvalue().removesuffix("\r\n")

    records = node_records(model, top)
    return "\n".join([line(records[0]), *(line(record.values()) for record in records)])


def _outcome(model: Fitted, number: int) -> str:
    node = model.tree.nodes[number]
    share = node.counts[node.prediction] / node.rows
    return f"{model.classes[node.prediction]} ({share:.1%} of {counted(node.rows, 'row')})"
