"""Every way to train: each strategy, and each learner."""

import pytest
from msgspec.structs import replace

import stardt
from tests.support.checks import assert_scored_as_counted

EXACT = ["fold", "propagate", "bitmap"]
TREES = [*EXACT, "index", "max-bins", "id3", "c45"]
WAYS = [*TREES, "regression", "forest", "boost"]

# For tests whose types, keys or ways Spark does not have.
without_spark = pytest.mark.parametrize("db", ["postgres", "duck"], indirect=True)


def fit(way, db, table, classes, number, depth, jobs=None, **options):
    """Unpruned. Single trees learn the target `classes`, but for "regression"; the ensembles learn
    `number` too, if there is one. Neither target is a feature."""
    regress = way not in TREES and number is not None
    target, other = (number, classes) if regress else (classes, number)
    star = db.star(table, target, exclude=other, **options)
    shared = {
        "max_depth": depth,
        "jobs": jobs,
        "task": "regression" if regress else "classification",
    }
    if way == "forest":
        return stardt.RandomForest(trees=2, max_features="all", **shared).fit(star)
    if way == "boost":
        own = {"trees": 2, "learning_rate": 1, "l2": 0, "min_samples_leaf": 1}
        return stardt.GradientBoosting(**own, **shared).fit(star)
    if way == "index":
        stardt.build_index(star, "ways")
    own = {
        **{strategy: {"strategy": strategy, "criterion": "entropy"} for strategy in EXACT},
        "index": {"index": f"{db.schema}.ways", "criterion": "entropy"},
        "max-bins": {"max_bins": 64, "criterion": "entropy"},
        "id3": {"algorithm": "id3"},
        "c45": {"algorithm": "c45"},
        "regression": {},
    }
    return stardt.DecisionTree(prune="none", **own[way], **shared).fit(star)


def assert_first_tree_scored_as_counted(db, model):
    """A forest's tree counts only the rows that it drew, so it has nothing to compare with."""
    fitted = model.fitted
    if fitted.is_boosted:
        fitted = replace(fitted.member(0), start=(), counts=())
    if not fitted.is_ensemble:
        assert_scored_as_counted(db, stardt.Model(fitted))
