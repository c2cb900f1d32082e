"""Steps and checks that many tests share."""

import csv
import os
from collections import Counter

import stardt

SEEDS = int(os.environ.get("STARDT_TEST_SEEDS", "1"))
THOROUGH = SEEDS > 1


def seeds(first, count):
    """A few, to keep the suite quick. STARDT_TEST_SEEDS=10 gives ten times as many."""
    return range(first, first + count * SEEDS)


def grow(star, **options):
    """An unpruned tree."""
    return stardt.DecisionTree(**{"prune": "none", **options}).fit(star)


def features_of(model):
    return [model.fitted.feature_name(f) for f in range(len(model.fitted.features))]


def leaf_rows(model):
    return {node["node"]: node["rows"] for node in model.nodes() if node["feature"] is None}


def is_pure(model):
    tree = model.fitted.tree
    return all(max(tree.nodes[leaf].counts) == tree.nodes[leaf].rows for leaf in tree.leaves)


def assert_scored_as_counted(db, model, query=None):
    """The scoring SQL gives each leaf as many rows as training counted there."""
    scored = db.run(f"SELECT leaf FROM ({query or model.to_sql(db.name)}) AS scores")
    assert Counter(leaf for (leaf,) in scored) == leaf_rows(model)


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
