"""The trees as a page holds them, cut to a size that a browser can bear."""

import heapq
from collections.abc import Iterator

from msgspec import Struct

from stardt.log import printable
from stardt.model.conditions import merged
from stardt.model.formats import answer, heading, tree_title
from stardt.model.tree import Fitted, Tree
from stardt.report.rules import Pieces


class DrawnNode(Struct, frozen=True, omit_defaults=True):
    id: int
    heading: str
    counts: tuple[int, ...]
    rule: list[int]  # places among the tests of `Pieces`
    query: int  # likewise among its queries
    parent: int | None = None
    prediction: int | None = None  # a class; or else there is a value
    value: float | None = None
    answer: str | None = None  # the value, in words
    cut: bool = False  # whether it has children that the page lacks


class DrawnTree(Struct, frozen=True):
    number: int
    title: str
    serves: int | None  # the class, where boosting has a tree for each
    size: int  # of all that is at or below the top, drawn or not
    counts: tuple[int, ...]  # of its root, which lift is measured against
    value: float | None
    nodes: list[DrawnNode]  # each after its parent


def drawn_tree(model: Fitted, number: int, top: int, most_nodes: int, pieces: Pieces) -> DrawnTree:
    member = model.member(number)
    tree, size = member.tree, len(member.tree.subtree(top))
    kept = list(_largest(tree, top, most_nodes))
    parents = {tree.steps[node].parent for node in kept[1:]}
    rules: dict[int, dict[int, int]] = {}  # of each node, the test of each feature
    nodes = []
    for place in kept:  # the largest first, so that it is they whose long lists find room
        node, path = tree.nodes[place], tree.path(place)
        parent = None if place == top else path[-1].parent
        if parent is not None:  # only the test of one feature differs from the parent's
            path = [step for step in path if step.split.feature == path[-1].split.feature]
        inherited = {} if parent is None else rules[parent]
        rule = rules[place] = inherited | {c.feature: pieces.test(c) for c in merged(path)}
        nodes.append(
            DrawnNode(
                id=place,
                heading=printable(heading(member, place, top)),
                counts=node.counts,
                rule=list(rule.values()),
                query=pieces.query(rule),
                parent=parent,
                prediction=node.prediction if node.value is None else None,
                value=node.value,
                answer=None if node.value is None else answer(member, node),
                cut=bool(node.split) and place not in parents,
            )
        )
    root, title = tree.nodes[0], printable(tree_title(model, number))
    nodes.sort(key=lambda node: node.id)
    return DrawnTree(number, title, model.class_of(number), size, root.counts, root.value, nodes)


def _largest(tree: Tree, top: int, most: int) -> Iterator[int]:
    """The top, then the children of the nodes with the most rows, for as long as they fit."""
    yield top
    waiting, room = [(0, top)], most - 1
    while waiting:
        split = tree.nodes[heapq.heappop(waiting)[1]].split
        if split and len(split.children) <= room:
            room -= len(split.children)
            yield from split.children
            for child in split.children:
                heapq.heappush(waiting, (-tree.nodes[child].rows, child))
