"""How well a tree fits its training rows, from the class counts of its leaves.

A forest is judged by the leaves of all its trees together, and boosting by its squared error.
"""

import csv
import io
import math
from dataclasses import dataclass

from benchmarks.cases import Peer


@dataclass(frozen=True)
class Quality:
    rows: int
    gini: float
    log_loss: float | None = None

    @classmethod
    def of_squared_error(cls, rows: int, error: float) -> Quality:
        """On a label of 0 or 1, a tree's Gini impurity is twice its mean squared error."""
        return cls(rows, 2 * error)

    @classmethod
    def of_leaves(cls, leaves: list[list[int]]) -> Quality:
        cells = [(count, count / sum(leaf)) for leaf in leaves for count in leaf if count]
        rows = sum(count for count, _ in cells)
        gini = sum(count * (1 - share) for count, share in cells) / rows
        log_loss = -sum(count * math.log(share) for count, share in cells) / rows
        return cls(rows, gini, log_loss)

    @classmethod
    def of_nodes(cls, text: str) -> Quality:
        """Read the output of `stardt show --format nodes`."""
        csv.field_size_limit(len(text))  # A condition may list thousands of categories.
        return cls.of_leaves(
            [
                [int(value) for name, value in node.items() if name.startswith("count_")]
                for node in csv.DictReader(io.StringIO(text))
                if not node["feature"]
            ]
        )


def objection(ours: Quality, theirs: Quality, peer: Peer, pruned: bool) -> str | None:
    """Say why stardt's tree does not stand beside the peer's, if it does not."""
    if ours.rows != theirs.rows:
        return f"{ours.rows:,} rows against {theirs.rows:,}"
    excess = getattr(ours, peer.metric) / getattr(theirs, peer.metric) - 1
    if excess > peer.tolerance and not pruned:  # Pruning gives up training fit on purpose.
        return f"{peer.metric} is {excess:.2%} worse"
    return None
