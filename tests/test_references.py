"""The same trees as scikit-learn and rpart, and real schemas with no options."""

import re

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import stardt
from tests.support.checks import assert_scored_as_counted, features_of, grow
from tests.support.shared import DATA, load_shared, needs_data
from tests.support.turns import engines_take_turns

pytestmark = pytest.mark.kept_open


@engines_take_turns
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(
    ("ours", "theirs", "weighted"),
    [
        ({"max_depth": 4}, {"max_depth": 4}, False),
        ({"max_depth": 4}, {"max_depth": 4}, True),
        ({"max_leaves": 9}, {"max_leaf_nodes": 9}, False),
        ({"max_leaves": 9}, {"max_leaf_nodes": 9}, True),
        ({"min_gain": 0.012}, {"min_impurity_decrease": 0.012}, True),
        ({"min_samples_split": 0.2}, {"min_samples_split": 0.2}, False),
    ],
)
def test_scikit_learn(db, criterion, ours, theirs, weighted):
    random = np.random.default_rng(1)
    x = random.integers(0, 4000, (600, 3)) / 8  # exact in float32, which scikit-learn uses
    y = np.digitize(x[:, 0] + x[:, 1] * (x[:, 2] > 250) + random.normal(0, 90, 600), [250, 480])
    w = random.integers(1, 40, 600) / 8
    rows = zip(range(600), *x.T, w, y, strict=True)
    db.table("t", "id integer PRIMARY KEY, a float8, b float8, c float8, w float8, y integer", rows)
    star = db.star("t", "y", features="a,b,c", weight="w" if weighted else None)
    # Small leaves are where gains tie, and scikit-learn breaks ties at random.
    shared = {"criterion": criterion, "min_samples_leaf": 15}
    nodes = grow(star, **shared, **ours).fitted.tree.nodes
    learner = DecisionTreeClassifier(random_state=0, **shared, **theirs)
    other = learner.fit(x, y, w if weighted else None).tree_

    assert len(nodes) == other.node_count > 5
    pairs = [(0, 0)]
    for mine, its in pairs:
        node = nodes[mine]
        assert node.rows == other.n_node_samples[its]
        assert node.probabilities == pytest.approx(other.value[its, 0])
        if split := node.split:
            assert split.feature == other.feature[its]
            assert float(split.thresholds[0]) == other.threshold[its]
            children = other.children_left[its], other.children_right[its]
            pairs += zip(split.children, children, strict=True)


def rpart_tree(name):
    """The unpruned tree of EXPECTED.md, as (class counts, feature, threshold, children)."""
    text = (DATA / name / "EXPECTED.md").read_text("utf-8").partition("CP = -1")[2]
    cells = re.findall(r"^\| (\d+) \|.*?\| (.*?) \| \d+ \| (\d+) \| (\d+) \|", text, re.MULTILINE)
    nodes = {int(number): (test.split(), (int(a), int(b))) for number, test, a, b in cells}

    def shape(n):
        if 2 * n not in nodes:
            return nodes[n][1], None, None, frozenset()
        feature, operator, *values = nodes[2 * n][0]
        threshold = float(values[0]) if operator in ("<", ">=") else None
        children = frozenset({shape(2 * n), shape(2 * n + 1)})
        return nodes[n][1], f"{name}.{feature}", threshold, children

    return shape(1)


@needs_data
@pytest.mark.parametrize(("name", "target"), [("kyphosis", "kyphosis"), ("titanic", "survivor")])
def test_rpart(db, name, target):
    load_shared(db, name)
    if name == "kyphosis":  # as doubles, so that thresholds can be rpart's halves
        for column in ("age", "number", "start"):
            db.run(f"ALTER TABLE kyphosis ALTER {column} TYPE float8")
    fitted = grow(db.star(name, target), min_samples_split=20, min_samples_leaf=7).fitted

    def shape(n):
        node = fitted.tree.nodes[n]
        if not (split := node.split):
            return node.counts, None, None, frozenset()
        threshold = float(split.thresholds[0]) if split.thresholds else None
        children = frozenset(map(shape, split.children))
        return node.counts, fitted.feature_name(split.feature), threshold, children

    assert shape(0) == rpart_tree(name)


@needs_data
def test_pagila(postgres):
    load_shared(postgres, "pagila")
    films = stardt.DecisionTree().fit(postgres.star("film", "rating"))
    assert films.fitted.tree.nodes[0].counts == (178, 210, 194, 223, 195)
    assert features_of(films) == [
        f"film.{name}" for name in ("rental_duration", "rental_rate", "length", "replacement_cost")
    ]
    assert_scored_as_counted(postgres, films)

    late = "return_date > rental_date + film.rental_duration * interval '1 day'"
    rentals = stardt.DecisionTree(max_depth=2).fit(postgres.star("rental", late))
    assert rentals.fitted.tree.nodes[0].counts == (7740, 8121)
    assert not [name for name in features_of(rentals) if re.search("last_update|_id$", name)]

    payments = grow(postgres.star("payment", "amount > 4"), max_depth=2)  # partitioned
    assert payments.nodes()[0]["rows"] == 16049
    assert_scored_as_counted(postgres, payments)


@needs_data
def test_chinook(postgres):
    load_shared(postgres, "chinook")
    star = postgres.star("track", "Genre.Name")
    model = stardt.DecisionTree().fit(star)
    assert (model.nodes()[0]["rows"], len(model.classes)) == (3503, 25)
    assert {"Album.Title", "Artist.Name", "MediaType.Name"} <= set(features_of(model))
    assert not [name for name in features_of(model) if "Genre" in name]
    evaluation = model.evaluate(star)
    assert evaluation.accuracy > evaluation.baseline + 0.2
    assert_scored_as_counted(postgres, model)
