"""How well a model does on some rows, from sums that the database makes."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct, ValidationError, convert, field

from stardt.counts import Floats, Integers
from stardt.errors import InputError
from stardt.log import aligned, amount, printable, visible

LEAST_PROBABILITY = 1e-15  # keeps the log loss finite when a pure leaf is wrong
MOST_CLASSES_SHOWN = 12
CALIBRATION_BINS = 10
ROC_STEPS = 50  # along each axis; of the points within one step, the first and last are kept
_DIGITS = 10  # beyond these, a sum of floats depends on the order of the rows


class Evaluation(Struct, frozen=True, kw_only=True):
    rows: int
    unlabelled: int = 0
    may_include_training_rows: bool = False

    @staticmethod
    def of(fields: Mapping[str, Any]) -> Evaluation:
        kind: type[Evaluation] = RegressionEvaluation if "rmse" in fields else ClassEvaluation
        try:
            return convert(fields, kind, strict=False)
        except ValidationError as error:
            raise InputError(f"the model's evaluation is not valid: {error}") from error

    @property
    @abstractmethod
    def headline(self) -> str:
        """The main figures, on one line."""

    @abstractmethod
    def __str__(self) -> str: ...

    def __repr__(self) -> str:
        return str(self)


class RegressionEvaluation(Evaluation, frozen=True, kw_only=True):
    rmse: float
    baseline: float  # the RMSE of always answering these rows' mean
    mae: float
    r2: float | None  # None if the target is constant on these rows

    @property
    def headline(self) -> str:
        return f"RMSE {amount(self.rmse)}" + ("" if self.r2 is None else f", R² {self.r2:.4f}")

    def __str__(self) -> str:
        lines = [
            f"Rows      {self.rows:,}",
            f"RMSE      {amount(self.rmse)} (always the mean: {amount(self.baseline)})",
            f"MAE       {amount(self.mae)}",
            *([] if self.r2 is None else [f"R²        {self.r2:.4f}"]),
        ]
        return "\n".join(lines)


class ClassEvaluation(Evaluation, frozen=True, kw_only=True):
    """Precision, recall and F1 are those of the second of two classes, or else the mean of those
    of the classes that occur or are predicted. A rate of no rows is 0."""

    accuracy: float
    baseline: float  # the accuracy of always answering these rows' commonest class
    log_loss: float
    auc: float | None  # for two classes, both present
    precision: float
    recall: float
    f1: float
    classes: list[str]
    confusion: list[list[int]]  # [actual][predicted]
    by_class: dict[str, dict[str, float]]  # precision, recall and f1
    # For each tenth of the chance of the second of two classes, or else of the predicted class:
    # its rows, their mean chance, and the share of them for which that class was right.
    calibration: list[dict[str, int | float]]
    unknown_class: int  # rows of a class that training never saw; they count as wrong
    roc: list[list[float]] = field(default_factory=list)  # [false, true] positive rates

    @property
    def headline(self) -> str:
        auc = "" if self.auc is None else f", AUC {self.auc:.4f}"
        return f"accuracy {self.accuracy:.2%}, log loss {self.log_loss:.4f}{auc}"

    def __str__(self) -> str:
        labels = [printable(visible(label)) for label in self.classes]
        whose = f"of {labels[1]}" if len(labels) == 2 else "mean over the classes"
        lines = [
            f"Rows      {self.rows:,}",
            f"Accuracy  {self.accuracy:.2%} (always the commonest class: {self.baseline:.2%})",
            f"Log loss  {self.log_loss:.4f}",
            *([] if self.auc is None else [f"AUC       {self.auc:.4f}"]),
            f"F1        {self.f1:.4f} ({whose}: precision {self.precision:.2%}, "
            f"recall {self.recall:.2%})",
        ]
        if len(labels) <= MOST_CLASSES_SHOWN:
            table = [["actual \\ predicted", *labels]]
            table += [
                [a, *(f"{n:,}" for n in row)] for a, row in zip(labels, self.confusion, strict=True)
            ]
            lines += ["", *aligned(table)]
        subject = labels[1] if len(labels) == 2 else "the prediction"
        table = [[f"chance of {subject}", "came true", "rows"]]
        table += [
            [f"{part['chance']:.1%}", f"{part['observed']:.1%}", f"{part['rows']:,}"]
            for part in self.calibration
        ]
        return "\n".join([*lines, "", *aligned(table)])


class Tallies(Struct, frozen=True):
    """Groups of rows that are alike. The class after the last stands for any unknown one."""

    actual: Integers
    predicted: Integers
    grade: Floats  # rises with the chance
    rows: Integers
    chance: Floats  # the sum of those of the second of two classes, or else of the prediction
    loss: Floats  # the sum of log losses

    @staticmethod
    def of_leaves(masses: Floats, actual: Integers, rows: Integers) -> Tallies:
        """Each group is in one leaf, whose mass of each class is given."""
        chances = masses / masses.sum(axis=1, keepdims=True)
        chance = chances[:, 1] if masses.shape[1] == 2 else chances.max(axis=1)
        of_actual = np.pad(chances, ((0, 0), (0, 1)))[np.arange(len(rows)), actual]
        loss = -np.log(np.maximum(of_actual, LEAST_PROBABILITY))
        return Tallies(actual, masses.argmax(axis=1), chance, rows, rows * chance, rows * loss)


def of_classes(classes: Sequence[str], tallies: Tallies) -> ClassEvaluation:
    known, actual, rows = len(classes), tallies.actual, tallies.rows
    confusion = np.zeros((known + 1, known), np.int64)
    np.add.at(confusion, (actual, tallies.predicted), rows)
    total = int(rows.sum())
    right, truly, said = confusion.diagonal(), confusion[:known].sum(axis=1), confusion.sum(axis=0)
    rates = {
        "precision": right / np.maximum(said, 1),
        "recall": right / np.maximum(truly, 1),
        "f1": 2 * right / np.maximum(said + truly, 1),
    }
    counted = [1] if known == 2 else np.flatnonzero(said + truly)
    precision, recall, f1 = (float(rate[counted].mean()) for rate in rates.values())
    curve = _curve(tallies) if known == 2 and truly.all() else None
    return ClassEvaluation(
        rows=total,
        accuracy=float(right.sum() / total),
        baseline=float(confusion.sum(axis=1).max() / total),
        log_loss=_steady(tallies.loss.sum() / total),
        auc=None if curve is None else _auc(*curve),
        roc=[] if curve is None else _roc(*curve),
        precision=precision,
        recall=recall,
        f1=f1,
        classes=list(classes),
        confusion=confusion[:known].tolist(),
        by_class={c: {n: float(r[k]) for n, r in rates.items()} for k, c in enumerate(classes)},
        calibration=_calibration(tallies, actual == (1 if known == 2 else tallies.predicted)),
        unknown_class=int(confusion[known].sum()),
    )


def of_errors(
    rows: float, squared: float, absolute: float, offsets: float, squared_offsets: float
) -> RegressionEvaluation:
    """From sums over the rows. An offset is the target less any constant near its mean."""
    spread = squared_offsets - offsets * offsets / rows
    varies = spread > squared_offsets * 10**-_DIGITS
    return RegressionEvaluation(
        rows=int(rows),
        rmse=_steady(math.sqrt(squared / rows)),
        baseline=_steady(math.sqrt(spread / rows)) if varies else 0.0,
        mae=_steady(absolute / rows),
        r2=round(1 - squared / spread, _DIGITS) if varies else None,
    )


def _curve(tallies: Tallies) -> tuple[Floats, Floats]:
    """The rows of the first class and of the second at each grade, from the lowest."""
    rank = np.unique(tallies.grade, return_inverse=True)[1]
    low, high = (np.bincount(rank, tallies.rows * (tallies.actual == k)) for k in (0, 1))
    return low.astype(np.float64), high.astype(np.float64)


def _auc(low: Floats, high: Floats) -> float:
    return float((high * (np.cumsum(low) - low / 2)).sum() / (low.sum() * high.sum()))


def _roc(low: Floats, high: Floats) -> list[list[float]]:
    points = np.stack([np.cumsum([0, *rows[::-1]]) / rows.sum() for rows in (low, high)], axis=1)
    moves = np.diff(np.floor(points.sum(axis=1) * ROC_STEPS)) > 0
    kept = np.append(moves, True) | np.append(True, moves)
    return [[round(x, 6), round(y, 6)] for x, y in points[kept].tolist()]


def _calibration(tallies: Tallies, came_true: np.ndarray) -> list[dict[str, float]]:
    mean = np.round(tallies.chance / tallies.rows * CALIBRATION_BINS, _DIGITS)
    part = np.minimum(mean.astype(np.int64), CALIBRATION_BINS - 1)
    sums = (np.bincount(part, x) for x in (tallies.rows, tallies.chance, tallies.rows * came_true))
    return [
        {"rows": int(rows), "chance": _steady(chance / rows), "observed": float(true / rows)}
        for rows, chance, true in zip(*sums, strict=True)
        if rows
    ]


def _steady(number: float) -> float:
    return float(f"{number:.{_DIGITS}g}") + 0.0
