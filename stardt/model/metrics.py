"""How well a tree does on some rows, from their counts by leaf and class."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stardt.counts import Floats, Integers
from stardt.log import printable
from stardt.model.tree import Fitted

LEAST_PROBABILITY = 1e-15  # keeps the log loss finite when a pure leaf is wrong
MOST_CLASSES_SHOWN = 12


@dataclass(frozen=True)
class Evaluation:
    rows: int
    accuracy: float
    baseline: float  # the accuracy of always answering these rows' commonest class
    log_loss: float
    auc: float | None  # for two classes, both present
    classes: list[str]
    confusion: list[list[int]]  # [actual][predicted]
    unlabelled: int
    unknown_class: int  # rows of a class that training never saw; they count as wrong
    may_include_training_rows: bool

    def __str__(self) -> str:
        lines = [
            f"Rows      {self.rows:,}",
            f"Accuracy  {self.accuracy:.2%} (always the commonest class: {self.baseline:.2%})",
            f"Log loss  {self.log_loss:.4f}",
            *([] if self.auc is None else [f"AUC       {self.auc:.4f}"]),
        ]
        if len(self.classes) <= MOST_CLASSES_SHOWN:
            labels = [printable(label) for label in self.classes]
            table = [["actual \\ predicted", *labels]]
            table += [
                [a, *(f"{n:,}" for n in row)] for a, row in zip(labels, self.confusion, strict=True)
            ]
            widths = [max(map(len, column)) for column in zip(*table, strict=True)]
            lines += ["", *("  ".join(map(str.rjust, row, widths)) for row in table)]
        return "\n".join(lines)


def measure(
    model: Fitted, counts: Iterable[tuple[int, int, int]], unlabelled: int, seen: bool
) -> Evaluation:
    """`counts` holds (leaf, class, rows); the class after the last stands for any unknown one."""
    nodes, known = model.tree.nodes, len(model.classes)
    leaf, actual, rows = np.array(list(counts), np.int64).T
    predicted = np.array([nodes[n].prediction for n in leaf])
    chances = np.array([[*nodes[n].probabilities, 0] for n in leaf])
    confusion = np.zeros((known + 1, known), np.int64)
    np.add.at(confusion, (actual, predicted), rows)
    total = int(rows.sum())
    of_actual = np.maximum(chances[np.arange(len(leaf)), actual], LEAST_PROBABILITY)
    return Evaluation(
        rows=total,
        accuracy=float(confusion.trace() / total),
        baseline=float(confusion[:known].sum(axis=1).max() / total),
        log_loss=float(-(rows * np.log(of_actual)).sum() / total) + 0.0,
        auc=_auc(chances[:, 1], rows * (actual == 0), rows * (actual == 1)) if known == 2 else None,
        classes=list(model.classes),
        confusion=confusion[:known].tolist(),
        unlabelled=unlabelled,
        unknown_class=int(confusion[known].sum()),
        may_include_training_rows=seen,
    )


def _auc(scores: Floats, negatives: Integers, positives: Integers) -> float | None:
    rank = np.unique(scores, return_inverse=True)[1]
    low, high = np.bincount(rank, negatives), np.bincount(rank, positives)
    pairs = low.sum() * high.sum()
    return float((high * (np.cumsum(low) - low / 2)).sum() / pairs) if pairs else None
