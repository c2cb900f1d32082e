"""Targets, weights, stopping and pruning, as a user meets them."""

import random

import numpy as np
import pytest

import stardt
from stardt.counting.bitmaps import clustering
from stardt.counting.bitmaps.clustering import ClusteringCounter
from tests.support.checks import assert_scored_as_counted, grow, is_pure, leaf_rows
from tests.support.turns import engines_take_turns

pytestmark = pytest.mark.kept_open


def load_counts(db, *cells):
    """A table t with, for each (x, y, n), n rows of that x and y."""
    db.table("cells", "x integer, y boolean, n integer", cells)
    most = max(n for *_, n in cells)
    db.run(
        f"CREATE TABLE t AS SELECT x, y FROM cells, generate_series(1, {most}) s(i) WHERE i <= n"
    )
    return db.star("t", "y")


def load_noisy(db, rows=600):
    """The class is a > 0.5, wrong one time in six. b is noise."""
    random = np.random.default_rng(0)
    a, b = random.random((2, rows)).round(4)
    y = (a > 0.5) ^ (random.random(rows) < 1 / 6)
    db.table("t", "a float8, b float8, y boolean", zip(a, b, y, strict=True))
    return db.star("t", "y")


def conditions(model):
    return [node["condition"] for node in model.nodes()[1:]]


def test_each_stopping_option(db):
    star = load_noisy(db)
    assert max(node["depth"] for node in grow(star, max_depth=3).nodes()) == 3
    assert len(leaf_rows(grow(star, max_leaves=5))) == 5
    assert min(leaf_rows(grow(star, min_samples_leaf=40)).values()) >= 40
    assert min(leaf_rows(grow(star, min_samples_leaf=0.25)).values()) >= 150
    parents = [n["rows"] for n in grow(star, min_samples_split=250).nodes() if n["feature"]]
    assert len(parents) > 2
    assert min(parents) >= 250
    assert len(grow(star, min_gain=0.05).nodes()) == 3
    stump = grow(star, min_gain=0.5)
    assert (len(stump.nodes()), "No split meets" in stump.training.remarks[0]) == (1, True)


def test_max_bins_splits_only_at_quantiles(db):
    star = load_counts(db, *((x, x > 30, 1) for x in range(1, 101)))
    assert conditions(grow(star)) == ["t.x <= 30", "t.x > 30"]
    assert conditions(grow(star, max_bins=4)) == ["t.x <= 25", "t.x > 25", "t.x <= 50", "t.x > 50"]


def test_a_heavy_value_leaves_the_bins_to_the_others(db):
    stripes = ((x, (x - 1) // 10 % 2 == 0, 1) for x in range(1, 101))
    model = grow(load_counts(db, *stripes, *[(0, False, 1)] * 2000), max_bins=12)
    cuts = (node.split.thresholds[0] for node in model.fitted.tree.nodes if node.split)
    assert sorted(map(int, cuts)) == list(range(0, 100, 10))


def test_pruning_removes_what_fits_only_noise(db):
    star = load_noisy(db)
    full, pessimistic, default = (
        stardt.DecisionTree(prune=prune, max_depth=8).fit(star)
        for prune in ("none", "pessimistic", None)
    )
    assert len(full.nodes()) > len(pessimistic.nodes()) > len(default.nodes()) == 3
    assert list(default.importances) == ["t.a"]
    assert_scored_as_counted(db, pessimistic)


def test_default_pruning_keeps_a_split_of_1_percent_positives(db):
    star = load_counts(db, (0, True, 10), (0, False, 4990), (1, True, 45), (1, False, 455))
    kept = stardt.DecisionTree().fit(star).nodes()
    assert [(node["prediction"], node["count_true"]) for node in kept[1:]] == [
        ("false", 10),
        ("false", 45),
    ]
    pruned = stardt.DecisionTree(prune="pessimistic").fit(star)  # it counts only errors
    assert len(pruned.nodes()) == 1
    assert "too little evidence" in pruned.training.remarks[0]


@pytest.mark.parametrize("prune", ["mdl", "pessimistic"])
def test_whole_weights_are_repeated_rows(db, prune):
    cells = [
        (0, True, 30),
        (0, False, 3),
        (1, True, 4),
        (1, False, 25),
        (2, False, 2),
        (2, True, 1),
    ]
    learner = stardt.DecisionTree(prune=prune)
    repeated = learner.fit(load_counts(db, *cells))
    weighted = learner.fit(db.star("cells", "y", weight="n"))
    assert conditions(weighted) == ["cells.x <= 0", "cells.x > 0"]
    assert [node.weights for node in weighted.fitted.tree.nodes] == [
        node.counts for node in repeated.fitted.tree.nodes
    ]
    assert weighted.nodes()[0]["rows"] == len(cells)


def test_weights_decide_the_prediction_and_zero_leaves_a_row_out(db):
    rows = [("a", 0.1), ("a", 0.1), ("b", 0.6), ("c", 0)]
    db.table("t", "y text, w float8", rows)
    model = grow(db.star("t", "y", weight="w"))
    assert (model.classes, model.nodes()[0]["prediction"]) == (["a", "b"], "b")
    assert "Left out of training: 1 row of weight zero." in model.training.remarks
    assert db.run(f"SELECT p_b FROM ({model.to_sql()}) AS s") == [(pytest.approx(0.75),)] * 4


@pytest.mark.parametrize("weight", [-1, None, "NaN", "Infinity"])
def test_bad_weights_are_refused(db, weight):
    db.table("t", "y text, w float8", [("a", 1), ("b", weight)])
    with pytest.raises(stardt.InputError, match="--weight is missing, negative or infinite in 1"):
        grow(db.star("t", "y", weight="w"))


def test_rows_with_no_target_are_counted_aloud_and_still_scored(db):
    db.table("t", "x integer, y text", [(1, "a"), (2, "b"), (3, None), (4, None)])
    model = grow(db.star("t", "y"))
    assert model.training.remarks == ["Left out of training: 2 rows whose target is NULL."]
    assert model.predict(db.star(), into="scores", keep="x") == 4
    assert model.evaluate(db.star()).unlabelled == 2


@pytest.mark.parametrize(
    ("rows", "remark"),
    [([(1, "a"), (2, "a")], "has one class"), ([(1, "b"), (1, "a")], "No usable column varies")],
)
def test_nothing_to_learn_gives_one_leaf_and_a_remark(db, rows, remark):
    db.table("t", "x integer, y text", rows)
    model = stardt.DecisionTree().fit(db.star("t", "y"))
    assert remark in model.training.remarks[0]
    assert [node["prediction"] for node in model.nodes()] == ["a"]  # the first class wins a tie
    assert db.run(f"SELECT prediction FROM ({model.to_sql()}) AS s") == [("a",), ("a",)]


@pytest.mark.parametrize(
    ("declared", "labels"),
    [
        ("boolean", [False, True]),
        ("smallint", [-1, 10]),
        ("text", ["x" * 70 + "a", "x" * 70 + "b"]),
        ("text", ["A", "a"]),
        ('"My mood"', ["it's ok", "sad"]),
        ("uuid", [f"00000000-0000-0000-0000-00000000000{i}" for i in range(2)]),
    ],
)
def test_the_prediction_has_the_targets_type(db, declared, labels):
    db.run("CREATE TYPE \"My mood\" AS ENUM ('sad', 'it''s ok')")
    db.table("t", f"x integer, y {declared}", enumerate(labels))
    grow(db.star("t", "y")).predict(db.star(), into="scores", keep="y")
    type_of = "pg_typeof" if db.name == "postgres" else "typeof"
    same = f"prediction = y AND {type_of}(prediction) = {type_of}(y)"
    scores = db.run(f"SELECT {same}, * FROM scores ORDER BY leaf")
    assert [(row[0], *row[-4:-2]) for row in scores] == [(True, 1, 0), (True, 0, 1)]


def test_numbers_are_classes_only_if_few_and_whole_or_asked(db):
    db.run("CREATE TABLE t AS SELECT i AS x, i % 100 AS y FROM generate_series(0, 199) AS s(i)")
    assert "taken as 4 classes" in grow(db.star("t", "y % 4")).training.remarks[0]
    with pytest.raises(stardt.InputError, match="100 distinct whole numbers"):
        grow(db.star("t", "y"))
    assert grow(db.star("t", "y % 2 + 0.5")).classes == []
    assert grow(db.star("t", "y % 2 + 0.5"), task="classification").classes == ["0.5", "1.5"]
    model = grow(db.star("t", "y"), task="classification", max_depth=3)
    assert model.classes == [str(i) for i in range(100)]
    assert_scored_as_counted(db, model)


def test_depth_30(db):
    model = grow(load_counts(db, *((x, x % 2 == 0, 1) for x in range(31))), max_depth=40)
    assert max(model.fitted.tree.depths) == 30
    assert is_pure(model)
    assert_scored_as_counted(db, model)


@pytest.mark.parametrize("strategy", ["auto", "fold", "propagate"])
def test_statements_grow_with_depth_and_not_with_nodes_or_features(db, strategy):
    def columns(table):
        return ", ".join(f"(i * {j * j + 7} % 1009 + i % 17) % 11 AS {table}{j}" for j in range(15))

    db.run(f"""
        CREATE TABLE d AS SELECT i AS id, {columns("d")} FROM generate_series(0, 299) AS s(i);
        CREATE TABLE t AS SELECT i % 300 AS k, i * i % 4001 % 2 = 0 AS y, {columns("t")}
        FROM generate_series(1, 2000) AS s(i)
    """)

    def statements(features, depth):
        seen = []
        options = {"features": features, "show_sql": lambda statement, _: seen.append(statement)}
        star = db.star("t", "y", join="t.k = d.id", **options)
        model = grow(star, max_depth=depth, min_samples_leaf=8, strategy=strategy)
        return len(seen), len(model.fitted.tree.splits)

    few, _ = statements("t0,t1,d0,d1", 4)
    wide, shallow_splits = statements(None, 4)
    deep, deep_splits = statements(None, 10)
    assert wide - few < 13  # for 26 more features
    assert deep_splits - shallow_splits > 60
    each = 10 if db.name == "spark" else 6  # which counts the rows of every table that it writes
    assert deep - wide <= 6 * 2 * each  # levels, tables, statements


@engines_take_turns
def test_bitmaps_are_laid_out_again_far_down_a_deep_tree(db, monkeypatch):
    def advance(counter, splits, live, advance=ClusteringCounter.advance):
        monkeypatch.setattr(clustering, "SLICING_COST", 0 if len(counter.splits) > 120 else 1e9)
        advance(counter, splits, live)

    monkeypatch.setattr(ClusteringCounter, "advance", advance)
    monkeypatch.setattr(clustering, "FEWEST_BITS_TO_SAVE", 0)
    star = load_counts(db, *((x, x % 2 == 0, 1) for x in range(126)))
    model = grow(star, max_depth=200, strategy="bitmap")
    assert max(model.fitted.tree.depths) == 125
    assert is_pure(model)


@pytest.mark.parametrize(
    "learner",
    [
        stardt.DecisionTree(max_depth=1),
        stardt.RandomForest(trees=1, max_depth=1, max_features="all"),
        stardt.GradientBoosting(trees=1, max_depth=1),
    ],
)
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_many_categories_do_not_win_by_luck(duck, learner, task):
    """An item tells no more than its price does, and fits the noise besides."""
    rng = random.Random(0)
    items = [rng.randrange(200) for _ in range(1000)]
    rows = [(f"i{i}", i // 100, int(rng.random() < 0.25 + 0.5 * (i // 100))) for i in items]
    duck.table("t", "item text, price integer, y integer", rows)
    star = duck.star("t", "y")
    assert grow(star, max_depth=1, task=task).nodes()[0]["feature"] == "t.item"
    assert learner.set_params(task=task).fit(star).nodes()[0]["feature"] == "t.price"
