"""A model in Graphviz's language."""

import textwrap
from collections.abc import Iterator

from stardt.log import printable
from stardt.model.formats import heading, outcome, tree_numbers, tree_title
from stardt.model.tree import Fitted
from stardt.report import palette

WIDEST_EDGE = 12  # points
_STYLE = (
    'graph [rankdir=LR, fontname="Helvetica"]',
    'node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=11]',
    'edge [color="#c3c8d0", arrowhead=none, tailport=e, headport=w]',
)


def as_dot(model: Fitted, top: int = 0, tree: int | None = None) -> str:
    """One graph, in which each tree of an ensemble is a cluster."""
    lines, marks = list(_STYLE), palette.marks(model)
    for number in tree_numbers(model, tree):
        drawn = _statements(model.member(number), top, f"t{number}n", marks)
        if model.is_ensemble:
            inside = (f"  {line}" for line in (_label(tree_title(model, number)), *drawn))
            lines += [f"subgraph cluster_{number} {{", *inside, "}"]
        else:
            lines += drawn
    return "\n".join(["digraph stardt {", *(f"  {line}" for line in lines), "}"])


def _statements(model: Fitted, top: int, prefix: str, marks: dict[int, int]) -> Iterator[str]:
    tree = model.tree
    for number in tree.subtree(top):
        node = tree.nodes[number]
        label = _label(f"[{number}] {heading(model, number, top)}", outcome(model, number))
        colour = palette.colour(marks.get(node.prediction) if node.value is None else None)
        yield f'{prefix}{number} [{label}, color="{colour}", fillcolor="{colour}30"]'
        if number != top:
            width = max(WIDEST_EDGE * node.rows / tree.nodes[top].rows, 0.5)
            yield f"{prefix}{tree.steps[number].parent} -> {prefix}{number} [penwidth={width:.2f}]"


def _label(*paragraphs: str) -> str:
    """Graphviz reads HTML's entities in any label, as well as its own escapes."""
    lines = (
        line for text in paragraphs for line in textwrap.wrap(printable(text), 44, max_lines=9)
    )
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return 'label="' + "\\n".join(line.translate(escapes) for line in lines) + '"'
