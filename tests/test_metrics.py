"""Metrics, importances and the remark on leaks."""

import json

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

import stardt
from stardt.model.metrics import Tallies, of_classes
from tests.support.checks import grow
from tests.support.cli import refuse, succeed
from tests.support.samples import Sample, scores, star_of

pytestmark = pytest.mark.kept_open
LEARNERS = {
    "tree": stardt.DecisionTree(max_depth=3, min_samples_leaf=30),
    "forest": stardt.RandomForest(trees=3, max_depth=3, min_samples_leaf=20),
    "boost": stardt.GradientBoosting(trees=2, max_depth=2, learning_rate=0.5),
}


@pytest.mark.parametrize(
    ("learner", "target"),
    [("tree", "two"), ("tree", "three"), ("boost", "two"), ("forest", "three")],
)
def test_the_metrics_of_classes_are_scikit_learns(db, learner, target):
    y = Sample().load(db).y[target]
    model = LEARNERS[learner].fit(star_of(db, target))
    (said, chances), result = scores(db, model), model.evaluate(db.star())
    average = "binary" if target == "two" else "macro"
    rates = metrics.precision_recall_fscore_support(y, said, average=average, zero_division=0)
    assert (result.precision, result.recall, result.f1) == pytest.approx(rates[:3])
    assert result.by_class["0"]["recall"] == pytest.approx((said[y == 0] == 0).mean())
    assert result.confusion == metrics.confusion_matrix(y, said).tolist()
    assert result.accuracy == pytest.approx(metrics.accuracy_score(y, said))
    assert result.log_loss == pytest.approx(metrics.log_loss(y, chances))
    came_true, chance = (y, chances[:, 1]) if target == "two" else (y == said, chances.max(axis=1))
    observed, mean = calibration_curve(
        came_true, np.minimum(chance + 1e-12, 1), n_bins=10, strategy="uniform"
    )
    assert [part["observed"] for part in result.calibration] == pytest.approx(observed)
    assert [part["chance"] for part in result.calibration] == pytest.approx(mean)
    assert result.auc == (
        pytest.approx(metrics.roc_auc_score(y, chance)) if target == "two" else None
    )
    if target == "two":
        curve = np.stack(metrics.roc_curve(y, chance, drop_intermediate=False)[:2], axis=1)
        assert np.array(result.roc) == pytest.approx(curve, abs=1e-6)
    else:
        assert result.roc == []


def test_a_long_roc_curve_is_thinned_and_keeps_its_area():
    random = np.random.default_rng(0)
    chance = random.random(20_000)
    actual, rows = (random.random(20_000) < chance).astype(int), np.ones(20_000, int)
    tallies = Tallies.of_leaves(np.stack([1 - chance, chance], axis=1), actual, rows)
    result = of_classes(["no", "yes"], tallies)
    assert len(result.roc) <= 202
    assert (result.roc[0], result.roc[-1]) == ([0, 0], [1, 1])
    assert metrics.auc(*zip(*result.roc, strict=True)) == pytest.approx(result.auc, abs=1e-3)


@pytest.mark.parametrize("learner", ["tree", "forest"])
def test_the_metrics_of_numbers_are_scikit_learns(db, learner):
    y = Sample().load(db).y["number"] + 1e9
    model = LEARNERS[learner].fit(star_of(db, "number + 1e9"))
    said = scores(db, model)[0][10:]
    db.run("UPDATE t SET number = CASE WHEN id < 5 THEN 'NaN'::float8 END WHERE id < 10")
    result = model.evaluate(db.star())
    assert (result.rows, result.unlabelled, result.may_include_training_rows) == (390, 10, True)
    assert result.rmse == pytest.approx(metrics.root_mean_squared_error(y[10:], said))
    assert result.mae == pytest.approx(metrics.mean_absolute_error(y[10:], said))
    assert result.r2 == pytest.approx(metrics.r2_score(y[10:], said))
    assert result.baseline == pytest.approx(y[10:].std())
    assert model.evaluate(db.star().where("id = 11")).r2 is None


def load_linked(db):
    """Feature a is in table d. c is there too, and the target of the tests ignores it."""
    sample = Sample(1500).load(db)
    db.run("CREATE TABLE d AS SELECT id AS d_id, a, c FROM t")
    db.run("CREATE TABLE f AS SELECT id, b, w, 2 * a + b + w AS y FROM t")
    return sample, {"key": "id", "join": "f.id = d.d_id", "exclude": "w"}


@pytest.mark.parametrize(("learner", "target"), [("tree", "y"), ("boost", "y > 40")])
def test_permutation_importance_is_the_fall_in_r2(db, learner, target):
    sample, options = load_linked(db)
    model = LEARNERS[learner].fit(db.star("f", target, **options))
    result = model.importance(db.star())
    y = 2 * sample.x[:, 0] + sample.x[:, 1] + sample.w

    def r2():
        column = "prediction" if target == "y" else "p_true"
        said = db.run(f"SELECT {column} FROM ({model.to_sql(db.name)}) AS s ORDER BY id")
        return metrics.r2_score(y if target == "y" else y > 40, said)

    before = r2()
    assert model.importance(db.star(), sample=100).rows == 100
    assert model.importance(db.star(), seed=1) != result
    db.run("UPDATE d SET a = t.a FROM t WHERE t.id = (d_id + 1) % 1500")
    assert result.features["d.a"]["permutation"] == pytest.approx(before - r2(), rel=0.1)
    assert (result.rows, list(result.features), list(result.tables)) == (
        1500,
        ["d.a", "f.b"],
        ["d", "f"],
    )
    assert result.tables["d"]["gain"] == model.table_importances["d"] == model.importances["d.a"]
    assert result.tables["d"]["together"] == result.tables["d"]["permutation"]


def test_importance_is_the_same_on_both_engines(postgres, duck, tmp_path):
    _, options = load_linked(postgres)
    load_linked(duck)
    grow(duck.star("f", "y", **options), max_depth=5).save(path := tmp_path / "m.json")
    ask = [("importance", db.source, path, "--schema", db.schema) for db in (postgres, duck)]
    first, second = (json.loads(succeed(*words, "--json").stdout)["features"] for words in ask)
    assert first["f.b"] == pytest.approx(second["f.b"])
    assert "together" in succeed(*ask[1]).stdout
    assert "must vary" in refuse(*ask[1], "--where", "id = 1")
    assert "no chosen row" in refuse(*ask[1], "--where", "id < 0")


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("target", ["two", "number"])
def test_a_feature_that_gives_the_target_away_is_named(duck, learner, target):
    Sample(600).load(duck)
    duck.run("CREATE TABLE u AS SELECT *, floor(number) AS rounded FROM t")
    remarks = LEARNERS[learner].fit(duck.star("u", target, features="a,b,rounded")).training.remarks
    assert any("u.rounded alone explains" in remark for remark in remarks)
    assert not any(
        "leak" in r for r in LEARNERS[learner].fit(star_of(duck, target)).training.remarks
    )


def test_a_copy_of_many_classes_is_named_and_a_lone_outlier_is_not(duck):
    Sample(600).load(duck)
    duck.run(
        "CREATE TABLE u AS SELECT *, 'k' || id % 20 AS code, 'c' || id % 20 AS class, "
        "id / 7 AS x, CASE WHEN id = 599 THEN 1e6 ELSE number END AS spike FROM t"
    )
    [remark] = grow(duck.star("u", "class", features="a,code"), max_depth=2).training.remarks
    assert "u.code alone explains" in remark
    assert grow(duck.star("u", "spike", features="x"), task="regression").training.remarks == []


def test_a_class_found_only_in_the_hold_out_counts_in_the_baseline(duck):
    Sample().load(duck)
    star = star_of(duck, "CASE WHEN id < 60 THEN 7 ELSE two END")
    model = grow(star, max_depth=2, holdout_where="id < 100", task="classification")
    assert model.evaluation.baseline == 0.6
    [remark] = model.training.remarks
    assert "60 rows of a class that is new" in remark
