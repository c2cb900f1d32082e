"""A tree drawn in text: a line for each node, with its figures in columns."""

from collections.abc import Iterator

from stardt.log import cells, counted, printable
from stardt.model.formats import answer, heading
from stardt.model.tree import Fitted, Node, Tree

# ANSI styles. The colours are cyan, yellow, magenta, green, blue and red, so that two classes can
# be told apart by the colour-blind.
_FAINT, _BOLD, _COLOURS = 2, 1, (36, 33, 35, 32, 34, 31)
_FIGURES_WIDTH = 36  # about what the figures need of a screen


def as_text(
    model: Fitted,
    top: int = 0,
    depth: int | None = None,
    color: bool = False,
    width: int | None = None,
) -> str:
    """Given a screen's `width`, a long test sticks out, and does not make every line wrap."""

    def styled(text: str, style: int) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if color else text

    tree, forks = model.tree, dict(_forks(model.tree, top, depth))
    tests = {n: printable(heading(model, n, top)) for n in forks}
    ends = {n: len(forks[n]) + cells(tests[n]) for n in forks}
    fitting = (e for e in ends.values() if width is None or e <= width - _FIGURES_WIDTH)
    column, digits = max(fitting, default=0), len(f"{tree.nodes[top].rows:,}")
    lines = []
    for number, fork in forks.items():
        node = tree.nodes[number]
        rows = counted(node.rows, "row").ljust(len("1 rows")).rjust(digits + len(" rows"))
        said = printable(answer(model, node))
        if node.value is None:
            said = f"{node.counts[node.prediction] / node.rows:6.1%} {said}"
        more = " ..." if node.split and tree.depths[number] == depth else ""
        lines.append(
            f"{styled(fork, _FAINT)}{tests[number]}{' ' * (column - ends[number])}  "
            f"{styled(rows, _FAINT)}  {styled(said, _style(node))}{more}"
        )
    return "\n".join(lines)


def _forks(tree: Tree, top: int, depth: int | None) -> Iterator[tuple[int, str]]:
    """Each node, with what comes before its test."""
    below, indents = tree.subtree(top)[1:], {top: ""}
    yield top, f"[{top}] "
    for node in (node for node in below if depth is None or tree.depths[node] <= depth):
        step = tree.steps[node]
        is_last = node == step.split.children[-1]
        indents[node] = indents[step.parent] + ("   " if is_last else "│  ")
        yield node, f"{indents[step.parent]}{'└─' if is_last else '├─'} [{node}] "


def _style(node: Node) -> int:
    return _COLOURS[node.prediction % len(_COLOURS)] if node.value is None else _BOLD
