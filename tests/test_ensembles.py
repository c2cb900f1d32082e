"""Random forests and gradient boosting."""

import csv
from fractions import Fraction

import lightgbm
import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import poisson
from sklearn import metrics
from sklearn.base import clone

import stardt
from stardt.model.tree import Node
from tests.support.cli import refuse, succeed
from tests.support.samples import Sample, leaf_of, lot, scores, star_of
from tests.support.snowflake import Snowflake, training_rows
from tests.support.turns import engines_take_turns
from tests.support.twin import RegressionTwin, Twin, mass, masses, mean

pytestmark = pytest.mark.kept_open


def times_drawn(key, tree, seed):
    hashed = lot(lot(key, seed - 2**32), seed + 2**32 * (tree // 3 + 1))
    return int(poisson.ppf(((hashed >> 10 * (tree % 3)) % 1024 + 0.5) / 1024, 1))


def assert_best_splits(model, tree, twin, rows, node=0):
    """Each node holds the drawn rows that come to it, and splits its feature as the twin would."""
    ours = tree.nodes[node]
    assert (ours.rows, sum(ours.weights)) == (len(rows), mass(rows))
    if model.classes:
        assert ours.weights == tuple(masses(rows)[label] for label in model.classes)
    else:
        assert ours.value == pytest.approx(mean(rows))
    if ours.split:
        *_, sides = twin.best_of_feature(rows, model.fitted.feature_name(ours.split.feature))
        for child, side in zip(ours.split.children, sides, strict=True):
            assert_best_splits(model, tree, twin, side, child)


@engines_take_turns
@pytest.mark.parametrize(
    ("seed", "numeric", "max_features"), [(1, False, 2), (2, True, None), (3, False, "all")]
)
def test_a_forest_against_the_twin(db, seed, numeric, max_features, monkeypatch):
    monkeypatch.setattr("stardt.fitting.bags.MOST_TREES", 2)
    monkeypatch.setattr("stardt.counting.sampling.FEWEST_ROWS_FOR_A_WORD", 40)
    monkeypatch.setattr("stardt.learning.categorical.FREE_CATEGORIES", 99)  # as the twin has it
    snowflake, weighted = Snowflake(seed, numeric), seed > 1
    snowflake.load(db)
    learner = stardt.RandomForest(
        trees=5, max_depth=3, max_features=max_features, seed=seed, jobs=2
    )
    model = learner.fit(snowflake.star(db, weighted))
    joined = snowflake.plain_join(db, [role.name for role in model.fitted.star.roles])
    rows, trees = training_rows(joined, weighted), model.fitted.trees
    twin = (RegressionTwin if numeric else Twin)(snowflake.features(), max_depth=1)
    twin.fit(rows)
    drawn = np.array([[times_drawn(row["t0.id"], t, seed) for row, *_ in rows] for t in range(5)])
    for tree, counts in zip(trees, drawn.tolist(), strict=True):
        bag = [(x, y, Fraction(w) * n) for (x, y, w), n in zip(rows, counts, strict=True) if n]
        assert_best_splits(model, tree, twin, bag)
        if max_features == "all":
            assert model.fitted.feature_name(tree.splits[0].feature) == twin.best_split(bag, 0)[1]

    def outputs(row):
        leaves = (leaf_of(model, tree, row) for tree in trees)
        return [[leaf.value] if numeric else leaf.probabilities for leaf in leaves]

    columns = ", ".join([f"p_{label}" for label in model.classes] or ["prediction"])
    scored = db.run(f"SELECT {columns} FROM ({model.to_sql(db.name)}) AS s ORDER BY id")
    by_id = sorted(joined, key=lambda row: row["t0.id"])
    assert np.array(scored) == pytest.approx(np.mean([outputs(row) for row in by_id], axis=1))

    left_out = [
        (np.array(outputs(x))[n == 0], y) for (x, y, _), n in zip(rows, drawn.T, strict=True)
    ]
    said, y = zip(*((votes.mean(axis=0), y) for votes, y in left_out if len(votes)), strict=True)
    assert model.validation.rows == len(y)
    if numeric:
        assert model.validation.mae == pytest.approx(
            metrics.mean_absolute_error(np.float64(y), said)
        )
    else:
        chances = [max(row[model.classes.index(c)], 1e-15) for row, c in zip(said, y, strict=True)]
        assert model.validation.log_loss == pytest.approx(-np.log(chances).mean())


def test_a_forest_draws_features_at_each_node_and_passes_over_constant_ones(duck):
    Sample().load(duck)
    trees = stardt.RandomForest(trees=30, max_depth=2).fit(star_of(duck, "two")).fitted.trees
    assert {tree.splits[0].feature for tree in trees} == {0, 1, 2}
    duck.run("CREATE TABLE u AS SELECT id, a > 12 AS p, b > 12 AS q, c > 12 AS r, two FROM t")
    model = stardt.RandomForest(trees=5, min_samples_leaf=5).fit(duck.star("u", "two"))
    assert all(len(tree.leaves) >= 7 for tree in model.fitted.trees)


@pytest.mark.parametrize(
    ("target", "objective", "weighted"),
    [("number", "regression", True), ("two", "binary", False), ("three", "multiclass", True)],
)
def test_boosting_is_lightgbms(db, target, objective, weighted):
    sample = Sample().load(db)
    learner = stardt.GradientBoosting(
        trees=4, max_depth=2, learning_rate=0.3, l2=5, min_samples_leaf=1
    )
    model = learner.fit(star_of(db, target, weight="w" if weighted else None))
    # LightGBM estimates a leaf's rows from its hessian, so no limit on rows is compared.
    parameters = {"objective": objective, "max_depth": 2, "learning_rate": 0.3, "lambda_l2": 5}
    parameters |= {"min_data_in_leaf": 0, "min_data_in_bin": 1, "verbosity": -1, "num_threads": 1}
    parameters |= {"num_class": 3} if target == "three" else {}
    data = lightgbm.Dataset(sample.x, sample.y[target], weight=sample.w if weighted else None)
    theirs = lightgbm.train(parameters, data, 4).predict(sample.x)
    said, chances = scores(db, model)
    ours = {"number": said, "two": chances[:, -1:].ravel(), "three": chances}[target]
    assert ours == pytest.approx(theirs, rel=1e-4)
    root = model.nodes()[0]
    assert [root[f"count_{c}"] for c in model.classes] == [
        (sample.y[target] == c).sum() for c in map(int, model.classes)
    ]


def test_early_stopping_keeps_the_best_round(db):
    snowflake = Snowflake(1, numeric=True)  # whose target is noise, and whose categories are rare
    snowflake.load(db)
    options = {"max_depth": 3, "min_samples_leaf": 1, "subsample": 0.5, "learning_rate": 0.5}
    model = stardt.GradientBoosting(early_stopping=2, **options).fit(snowflake.star(db))
    assert len(model.fitted.trees) < 10
    assert any("Early stopping kept" in remark for remark in model.training.remarks)
    ids = sorted((i for (i,) in db.run("SELECT id FROM t0")), key=lambda i: lot(i, -2 * 2**32))
    ids = ids[: round(len(ids) / 10)]
    aside = model.evaluate(db.star().where(f"t0.id IN ({', '.join(map(str, ids))})"))
    assert (model.validation.rows, model.validation.rmse) == (aside.rows, pytest.approx(aside.rmse))
    share = model.nodes()[0]["rows"] / (model.fitted.rows - aside.rows)
    assert 0.3 < share < 0.7


@pytest.mark.parametrize("seed", range(4))
def test_early_stopping_sets_aside_its_share_of_few_groups(duck, seed):
    Sample().load(duck)
    options = {"trees": 1, "early_stopping": 1, "holdout_by": "id % 10", "seed": seed}
    assert stardt.GradientBoosting(**options).fit(star_of(duck, "two")).validation.rows == 40


def test_numpy_numbers_serve_as_options(duck, tmp_path):
    Sample().load(duck)
    numbers = {"trees": np.int8(2), "seed": np.int32(3), "learning_rate": np.float32(0.5)}
    for name, options in enumerate([numbers, {k: v.item() for k, v in numbers.items()}]):
        stardt.GradientBoosting(subsample=0.5, **options).fit(
            star_of(duck, "two"), tmp_path / str(name)
        )
    assert (tmp_path / "0").read_text() == (tmp_path / "1").read_text()


@pytest.mark.parametrize(
    ("learner", "target", "keyed"),
    [
        (stardt.RandomForest(trees=4, max_depth=3, holdout=0.2), "number", True),
        (stardt.RandomForest(trees=3, max_depth=3, class_weight="balanced"), "three", False),
        (
            stardt.GradientBoosting(trees=3, max_depth=2, subsample=0.7, early_stopping=3),
            "two",
            True,
        ),
        (stardt.DecisionTree(cv=3, max_depth=3), "number", True),
    ],
)
def test_the_seed_alone_decides(postgres, duck, learner, target, keyed, monkeypatch):
    def fit(db, order=None, **changes):
        Sample().load(db, order)
        db.run("CREATE OR REPLACE VIEW v AS SELECT a, b, c, number, two, three FROM t")
        star = db.star("t" if keyed else "v", target, features="a,b,c")
        fitted = clone(learner).set_params(**changes).fit(star).fitted
        db.run("DROP VIEW v")
        return fitted.trees, fitted.complexity, fitted.validation, fitted.evaluation

    first = fit(duck, jobs=1)
    monkeypatch.setattr("stardt.fitting.ordering.FEWEST_ROWS", 0)
    monkeypatch.setattr("stardt.fitting.ordering.ROWS_A_RUN", 10)
    assert fit(duck) == first
    assert fit(postgres, np.random.default_rng(0).permutation(400), jobs=3) == first
    assert fit(duck, seed=1) != first


@pytest.mark.parametrize("learner", [stardt.RandomForest, stardt.GradientBoosting])
def test_500_trees_score_in_a_view(db, learner, tmp_path):
    Sample(100).load(db)
    model = learner(trees=1, max_depth=2, min_samples_leaf=5).fit(star_of(db, "three"))
    many = stardt.Model(
        replace(model.fitted, trees=model.fitted.trees * (500 // len(model.fitted.trees) + 1))
    )
    many.save(path := tmp_path / "m.json")
    stardt.load(path).predict(db.star(), view="scores")
    said = db.run("SELECT id, prediction, p_0 + p_1 + p_2 FROM scores ORDER BY id")
    assert [row[2] for row in said] == pytest.approx([1] * 100)
    assert len({row[1] for row in said}) > 1


@pytest.mark.parametrize(
    ("margins", "expected"), [((1e6, -1e6, 1e6), (0, 0.5, 0, 0.5)), ((-1e300,), (0, 1, 0))]
)
def test_huge_and_tied_margins(db, margins, expected):
    Sample(50).load(db)
    model = stardt.GradientBoosting(trees=1).fit(
        star_of(db, "three" if len(margins) > 1 else "two")
    )
    flat = [
        replace(tree, nodes=(Node(tree.nodes[0].counts, value=0.0),)) for tree in model.fitted.trees
    ]
    model = stardt.Model(replace(model.fitted, trees=tuple(flat), start=margins))
    said, chances = scores(db, model)
    assert (said[0], *chances[0]) == pytest.approx(expected)
    assert np.isfinite(model.evaluate(db.star()).log_loss)


@pytest.mark.parametrize("algorithm", ["forest", "boost"])
def test_the_command_line(duck, algorithm, tmp_path):
    Sample().load(duck)
    where, model = (duck.source, "--schema", duck.schema), tmp_path / "m.json"
    train = (
        "train",
        *where,
        "--table",
        "t",
        "--algorithm",
        algorithm,
        "--trees",
        2,
        "--out",
        model,
    )
    train += ("--features", "a,b,c", "--max-depth", 2)
    assert "one class" in succeed(*train, "--target", "two * 0").stderr
    assert "p_0" in succeed("show", model, "--format", "sql").stdout
    succeed(*train, "--target", "number", "--where", "id < 2", "--min-samples-leaf", 1)
    assert "2 trees" in succeed(*train, "--target", "two = 1").stdout
    nodes = list(csv.DictReader(succeed("show", model, "--format", "nodes").stdout.splitlines()))
    assert [row["tree"] for row in nodes if row["node"] == "0"] == ["0", "1"]
    assert succeed("show", model, "--format", "rules").stdout.count("\nTree ") == 2
    assert "[1]" in succeed("show", model, "--tree", 1, "--node", 1).stdout
    assert "--tree" in refuse("show", model, "--node", 1)
    assert "no tree 2" in refuse("show", model, "--tree", 2)
    assert "single tree" in refuse("extract", *where, model, 1, "--into", "x")
    predict = ("predict", *where, model, "--out", out := tmp_path / "scores.csv")
    assert "single tree" in refuse(*predict, "--reason")
    succeed(*predict)
    assert out.read_text().startswith("id,prediction,p_false,p_true\n")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--trees 5", "--trees --algorithm forest boost"),
        ("--algorithm forest --learning-rate 0.1", "--learning-rate boost forest"),
        ("--algorithm forest --prune mdl", "--prune forest"),
        ("--algorithm boost --cv 5", "--cv boost"),
        ("--algorithm boost --criterion gini", "--criterion boost"),
        ("--algorithm boost --strategy propagate", "--strategy boost"),
        ("--algorithm forest --strategy bitmap", "--strategy forest"),
        ("--algorithm forest --max-features half", "--max-features half"),
        ("--algorithm boost --subsample 0", "--subsample"),
        ("--algorithm boost --learning-rate nan", "--learning-rate"),
        ("--cv 5 --index i", "--cv --index"),
        ("--cv 5 --ccp-alpha 0.1", "--cv --ccp-alpha"),
        ("--cp 0.1 --prune mdl", "--cp mdl"),
        ("--class-weight balanced --task regression", "--class-weight regression"),
        ("--class-weight yes=-1", "--class-weight"),
        ("--criterion squared_error --task classification", "--criterion --task"),
    ],
)
def test_options_that_make_no_sense_are_named(options, named):
    message = refuse("train", "none.duckdb", "--table", "t", "--target", "y", *options.split())
    assert [word for word in named.split() if word not in message] == []


def test_scikit_learns_habits(duck):
    Sample().load(duck)
    learner = stardt.RandomForest(trees=2, max_depth=2)
    assert repr(clone(learner)) == "RandomForest(max_depth=2, trees=2)"
    assert not hasattr(learner, "classes_")
    with pytest.raises(stardt.InputError, match="--trees"):
        learner.set_params(trees=0)
    with pytest.raises(stardt.InputError, match="did you mean trees"):
        learner.set_params(tree=3)
    model = learner.set_params(trees=3).fit(star_of(duck, "two = 1"))
    assert learner.get_params()["trees"] == len(model.fitted.trees) == 3
    assert learner.classes_.tolist() == model.classes_.tolist() == [False, True]
    assert learner.feature_names_in_.tolist() == ["t.a", "t.b", "t.c"]
    assert learner.feature_importances_.sum() == pytest.approx(1)
    learner.fit(star_of(duck, "number"))
    assert not hasattr(learner, "classes_")


def test_a_forest_of_many_classes_and_narrow_codes(duck, monkeypatch):
    """A node and its codes fit one byte, and a node with a class does not."""
    duck.run("""
        CREATE TABLE t AS SELECT i AS id, i % 2 = 0 AS a, i % 3 = 0 AS b, i % 5 = 0 AS c,
                                 'k' || i % 30 AS y FROM range(600) AS s(i)""")
    learner, star = stardt.RandomForest(trees=16), duck.star("t", "y", key="id")
    by_lookup = learner.fit(star).fitted
    monkeypatch.setattr("stardt.counting.sampling.FEWEST_ROWS_FOR_A_WORD", 0)
    assert learner.fit(star).fitted == by_lookup
