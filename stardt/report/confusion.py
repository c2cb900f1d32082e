"""The confusion matrix, folded to a size that can be read."""

import numpy as np
from msgspec import Struct

from stardt.model.metrics import MOST_CLASSES_SHOWN, ClassEvaluation


class Confusion(Struct, frozen=True):
    classes: list[str]  # the commonest
    others: int  # how many more classes share the last row and column
    rows: list[list[int]]


def folded(evaluation: ClassEvaluation) -> Confusion:
    matrix = np.array(evaluation.confusion)
    kept = np.sort(np.argsort(-matrix.sum(axis=1), kind="stable")[:MOST_CLASSES_SHOWN])
    places = np.full(len(matrix), len(kept))
    places[kept] = range(len(kept))
    sums = np.zeros((places.max() + 1,) * 2, np.int64)
    np.add.at(sums, np.ix_(places, places), matrix)
    return Confusion([evaluation.classes[k] for k in kept], len(matrix) - len(kept), sums.tolist())
