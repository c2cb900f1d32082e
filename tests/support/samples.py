"""Small made-up tables with a real pattern, and the way to read their scores back."""

import hashlib

import numpy as np

FEATURES = "a,b,c"


class Sample:
    """Table t: features with few enough values for a bin each, and a target of each kind."""

    def __init__(self, rows=400, seed=1):
        random = np.random.default_rng(seed)
        self.x = x = random.integers(0, 200, (rows, 3)) / 8  # exact in float32
        self.w = random.integers(1, 40, rows) / 8
        number = x[:, 0] + x[:, 1] * (x[:, 2] > 12) + random.normal(0, 4, rows)
        self.y = {
            "number": number,
            "two": np.digitize(number, [20]),
            "three": np.digitize(number, [12, 24]),
        }

    def load(self, db, order=None):
        columns = "id integer PRIMARY KEY, a float8, b float8, c float8, w float8"
        rows = list(zip(range(len(self.x)), *self.x.T, self.w, *self.y.values(), strict=True))
        columns += ", number float8, two integer, three integer"
        db.table("t", columns, rows if order is None else [rows[i] for i in order])
        return self


def star_of(db, target, **options):
    return db.star("t", target, **{"features": FEATURES, **options})


def scores(db, model):
    """The predictions, and the probabilities if there are any, in order of id."""
    columns = ", ".join(["prediction", *(f"p_{label}" for label in model.classes)])
    found = np.array(db.run(f"SELECT {columns} FROM ({model.to_sql(db.name)}) AS s ORDER BY id"))
    return found[:, 0], found[:, 1:]


def lot(key, seed):
    """The hash of a whole number, by which rows are dealt to folds and trees."""

    def drawn(place):
        return 2**29 + int.from_bytes(hashlib.sha256(f"{seed} {place}".encode()).digest()) % 2**30

    linear = (key * drawn(0) + drawn(-1)) % 2_654_435_761
    return (linear * linear + drawn(-3)) % 2_246_822_519 * linear % (2**31 - 1)


def leaf_of(model, tree, row):
    """The node that a row of the plain join comes to, by the model file's rules."""
    node = tree.nodes[0]
    while split := node.split:
        value = row[model.fitted.feature_name(split.feature)]
        if value is None:
            branch = split.missing
        elif split.categories:
            listed = (b for b, group in enumerate(split.categories) if value in group)
            branch = next(listed, split.unseen)
        else:
            branch = sum(value > float(threshold) for threshold in split.thresholds)
        node = tree.nodes[split.children[branch]]
    return node
