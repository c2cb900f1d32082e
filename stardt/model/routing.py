"""A tree as one CASE expression."""

from collections.abc import Callable, Mapping

from stardt import sql
from stardt.model.conditions import Condition
from stardt.model.tree import Tree
from stardt.sql import Expr, Operand


def by_leaf(tree: Tree, test: Callable[[Condition], Expr], outcomes: Mapping[int, Operand]) -> Expr:
    """The outcome of a row's leaf.

    The most deeply nested child is the ELSE of its parent, and joins its CASE. The nesting then
    grows with the logarithm of the leaves, however deep the tree is.
    """
    branches: dict[int, list[tuple[Expr, Expr]]] = {}
    last: dict[int, Operand] = {}
    nesting: dict[int, int] = {}
    for number in reversed(range(len(tree.nodes))):
        if (split := tree.nodes[number].split) is None:
            branches[number], last[number], nesting[number] = [], outcomes[number], 0
            continue
        # Among equals it is the child of missing values, whose test would be the longest.
        tail = max([split.children[split.missing], *split.children], key=nesting.__getitem__)
        others = [(b, child) for b, child in enumerate(split.children) if child != tail]
        branches[number] = [
            (test(Condition.of(split, b)), sql.case(branches.pop(child), last[child]))
            for b, child in others
        ] + branches.pop(tail)
        last[number] = last[tail]
        nesting[number] = max(nesting[tail], *(nesting[child] + 1 for _, child in others))
    return sql.case(branches[0], last[0])
