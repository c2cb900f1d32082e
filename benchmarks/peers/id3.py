"""ID3 over any store of rows, so that its two peers differ only in how they count."""

import math
from collections.abc import Sequence
from typing import Any, Protocol, Self

from benchmarks.peers import Leaves


class Node(Protocol):
    def count(self, attribute: Any) -> dict[Any, list[int]]:
        """The class counts of each value that the attribute has at this node."""

    def child(self, attribute: Any, value: Any) -> Self: ...


def grow(node: Node, attributes: Sequence[Any], depth: int) -> Leaves:
    tables = {attribute: node.count(attribute) for attribute in attributes}
    left = {attribute: sum(map(_entropy, table.values())) for attribute, table in tables.items()}
    best = min(attributes, key=left.__getitem__)
    total = [sum(counts) for counts in zip(*tables[best].values(), strict=True)]
    if left[best] >= _entropy(total) * (1 - 1e-12):
        return [total]
    rest = [attribute for attribute in attributes if attribute != best]
    leaves = []
    for value, counts in tables[best].items():
        if rest and depth > 1 and _entropy(counts) > 0:
            leaves += grow(node.child(best, value), rest, depth - 1)
        else:
            leaves.append(counts)
    return leaves


def _entropy(counts: list[int]) -> float:
    """Entropy times the number of rows, so that children add up."""
    return -sum(count * math.log(count / sum(counts)) for count in counts if count)
