"""Regression trees and class weights."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import stardt
from tests.support.checks import assert_scored_as_counted, grow
from tests.support.cli import refuse, succeed
from tests.support.samples import Sample, scores, star_of
from tests.support.snowflake import Snowflake, training_rows
from tests.support.turns import engines_take_turns
from tests.support.twin import RegressionTwin, assert_same_tree

pytestmark = pytest.mark.kept_open


@engines_take_turns
@pytest.mark.parametrize(
    ("seed", "options", "weighted"),
    [
        (1, {"max_depth": 4}, False),
        (2, {"max_leaves": 7, "min_samples_leaf": 3}, True),
        (3, {"max_depth": 3, "min_gain": 2}, True),
        (4, {"max_depth": 3, "max_bins": 4}, False),
    ],
)
def test_the_twin_on_the_paths_of_a_huge_table(db, seed, options, weighted, tiny_budgets):
    snowflake = Snowflake(seed, numeric=True)
    snowflake.load(db)
    star = snowflake.star(db, weighted)
    models = [grow(star, **options, **way) for way in ({"strategy": "propagate"}, {"jobs": 2})]
    joined = snowflake.plain_join(db, [role.name for role in models[0].fitted.star.roles])
    root = RegressionTwin(snowflake.features(), **options).fit(training_rows(joined, weighted))
    assert root.children
    assert_same_tree(models[0], root, ())
    assert models[0].fitted == models[1].fitted


@pytest.mark.parametrize(
    ("ours", "theirs", "weighted"),
    [
        ({"max_depth": 5}, {"max_depth": 5}, False),
        ({"min_gain": 0.5}, {"min_impurity_decrease": 0.5}, True),
        ({"ccp_alpha": 0.7, "prune": None}, {"ccp_alpha": 0.7}, True),
    ],
)
def test_scikit_learn(db, ours, theirs, weighted):
    sample = Sample().load(db)
    model = grow(
        star_of(db, "number", weight="w" if weighted else None), min_samples_leaf=8, **ours
    )
    other = DecisionTreeRegressor(min_samples_leaf=8, random_state=0, **theirs)
    other.fit(sample.x, sample.y["number"], sample.w if weighted else None)
    nodes = model.fitted.tree.nodes
    assert [node.rows for node in nodes] == other.tree_.n_node_samples.tolist()
    assert [node.deviation**2 for node in nodes] == pytest.approx(other.tree_.impurity)
    assert scores(db, model)[0] == pytest.approx(other.predict(sample.x))
    assert model.feature_importances_ == pytest.approx(other.feature_importances_)


@pytest.mark.parametrize("prune", ["none", "mdl"])
def test_shifting_or_scaling_the_target_keeps_the_splits(db, prune):
    Sample().load(db)

    def outline(target):
        model = grow(star_of(db, target), prune=prune, max_depth=4, task="regression")
        return [(node["condition"], node["rows"]) for node in model.nodes()]

    plain = outline("floor(number)")
    assert len(plain) > 9
    for target in ("floor(number) / 64 + 1e9", "floor(number) * 1e-12", "floor(number) * -1e100"):
        assert outline(target) == plain


def test_an_outlier_hides_no_pattern_and_equal_values_are_one_leaf(db):
    db.run(
        "CREATE TABLE t AS SELECT i AS x, CAST(CASE WHEN i = 3000 THEN 999999999 "
        "WHEN i > 1200 THEN 0.1 ELSE 0 END AS float8) AS y FROM generate_series(1, 3000) AS s(i)"
    )
    model = grow(db.star("t", "y"))
    leaves = {n["rows"]: n["prediction"] for n in model.nodes() if not n["feature"]}
    assert leaves == {1200: 0, 1799: pytest.approx(0.1, rel=1e-4), 1: 999999999}
    assert_scored_as_counted(db, model)


def test_default_pruning_keeps_a_step_and_drops_noise(duck):
    sample = Sample(2000).load(duck)
    noise = "number - a - CASE WHEN c > 12 THEN b ELSE 0 END"
    duck.run(f"CREATE TABLE u AS SELECT a, b, c, {noise} AS noise FROM t")
    assert len(stardt.DecisionTree().fit(duck.star("u", "noise")).nodes()) == 1
    duck.run("CREATE TABLE v AS SELECT a, b, c, noise + 3 * (a > 10)::int AS y FROM u")
    root, *children = stardt.DecisionTree().fit(duck.star("v", "y")).nodes()
    assert (root["feature"], root["rows"], len(children)) == ("v.a", len(sample.x), 2)


def test_the_task_is_said_aloud_or_asked_for(db, tmp_path):
    Sample().load(db)
    train = ("train", db.source, "--schema", db.schema, "--table", "t", "--features", "a,b,c")
    result = succeed(*train, "--target", "number", "--out", model := tmp_path / "m.json")
    assert "regression" in result.stderr
    assert "Regression tree for number" in result.stdout
    header = succeed("show", model, "--format", "nodes").stdout.splitlines()[0]
    assert header == "tree,node,parent,depth,feature,condition,rows,prediction"
    assert "numbers from" in succeed("inspect", *train[1:], "--target", "number").stdout
    assert "--task regression" in refuse(*train, "--target", "floor(number)")
    succeed(*train, "--target", "floor(number)", "--criterion", "squared_error")
    assert "needs a number" in refuse(*train, "--target", "number > 1", "--task", "regression")
    assert "cannot be squared" in refuse(
        *train, "--target", "number + 'inf'::float8", "--task", "regression"
    )
    assert "one value" in succeed(*train, "--target", "number * 0 + 0.5").stderr
    for unfit in (
        "--algorithm c45",
        "--criterion gini",
        "--prune pessimistic",
        "--strategy bitmap",
    ):
        assert unfit in refuse(*train, "--target", "number", *unfit.split())
    extracted = stardt.load(model).extract(db.star(), 0, into=f"{db.schema}_root")
    assert list(extracted.values()) == [400]


@pytest.mark.parametrize(
    ("ours", "theirs", "weighted"),
    [("balanced", "balanced", False), ("0=2.5, 2=7", {0: 2.5, 1: 1, 2: 7}, True)],
)
def test_class_weights_are_scikit_learns(db, ours, theirs, weighted):
    sample = Sample().load(db)
    star = star_of(db, "three", weight="w" if weighted else None)
    model = grow(star, class_weight=ours, max_depth=3, min_samples_leaf=15)
    other = DecisionTreeClassifier(class_weight=theirs, max_depth=3, min_samples_leaf=15)
    other.fit(sample.x, sample.y["three"], sample.w if weighted else None)
    assert scores(db, model)[1] == pytest.approx(other.predict_proba(sample.x))
    assert model.fitted.tree.nodes[0].counts == tuple(np.bincount(sample.y["three"]))


def test_class_weights_name_classes_as_python_does(duck):
    Sample().load(duck)
    star = star_of(duck, "two = 1")
    assert grow(star, class_weight={True: 3}).nodes() == grow(star, class_weight="true=3").nodes()
    with pytest.raises(stardt.InputError, match='no class "ture"; did you mean true'):
        grow(star, class_weight="ture=3")


def test_balanced_classes_have_equal_totals_under_weights_too(db):
    Sample().load(db)
    star = star_of(db, "two = 1", weight="w * (1 + 9 * two)")
    false, true = grow(star, class_weight="balanced", max_depth=1).fitted.tree.nodes[0].weights
    assert false == pytest.approx(true)
    named, numbered = (grow(star, class_weight={c: 3}, max_depth=1) for c in (True, 1))
    assert named.fitted.trees == numbered.fitted.trees
