"""Cost-complexity pruning and cross-validation."""

import re

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import stardt
from tests.support.checks import grow
from tests.support.cli import refuse, succeed
from tests.support.samples import Sample, lot, scores, star_of
from tests.support.shared import DATA, load_shared, needs_data
from tests.support.turns import engines_take_turns

pytestmark = pytest.mark.kept_open


@needs_data
@pytest.mark.parametrize(
    ("name", "target", "criterion", "section"),
    [
        ("kyphosis", "kyphosis", "gini", '"gini", CP = 0.01'),
        ("kyphosis", "kyphosis", "entropy", '"information", CP = 0.01'),
        ("titanic", "survivor", "gini", '"gini", CP = 0.01'),
    ],
)
def test_the_table_is_rparts(db, name, target, criterion, section):
    load_shared(db, name)
    text = (DATA / name / "EXPECTED.md").read_text("utf-8").partition(section)[2].split("###")[0]
    expected = np.array(
        re.findall(r"^\| (0\.\d+) \| (\d+) \| ([\d.]+) \|", text, re.MULTILINE), float
    )
    limits = {"min_samples_split": 20, "min_samples_leaf": 7, "max_depth": 30}
    model = stardt.DecisionTree(cp=0.01, criterion=criterion, **limits).fit(db.star(name, target))
    # rpart ends its table at the chosen subtree, and gives the cp that was asked for there.
    table = [[max(r["cp"], 0.01), r["splits"], r["relative_error"]] for r in model.complexity]
    assert np.array(table[: len(expected)]) == pytest.approx(expected, abs=1e-7)
    assert model.complexity[len(expected) - 1]["chosen"]
    assert f"\n{len(model.nodes())} nodes" in text


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_ccp_alpha_is_scikit_learns(duck, criterion):
    sample = Sample().load(duck)
    shared = {"criterion": criterion, "max_depth": 4, "min_samples_leaf": 15, "ccp_alpha": 0.015}
    model = stardt.DecisionTree(**shared).fit(star_of(duck, "three"))
    other = DecisionTreeClassifier(random_state=0, **shared).fit(sample.x, sample.y["three"])
    path = other.cost_complexity_pruning_path(sample.x, sample.y["three"])
    assert [row["ccp_alpha"] for row in model.complexity] == pytest.approx(path.ccp_alphas[::-1])
    relative = path.impurities[::-1] / path.impurities[-1]
    assert [row["relative_error"] for row in model.complexity] == pytest.approx(relative)
    assert scores(duck, model)[1] == pytest.approx(other.predict_proba(sample.x))


def errors_by_hand(db, target, folds, **options):
    """Each row's error, from a tree that was trained apart on the other folds."""
    y, errors = Sample().y[target], np.zeros(len(folds))
    for fold in set(folds):
        ids = ", ".join(map(str, np.flatnonzero(folds == fold)))
        model = stardt.DecisionTree(**options).fit(star_of(db, target, where=f"id NOT IN ({ids})"))
        missed = scores(db, model)[0] - y
        errors[folds == fold] = (missed**2 if target == "number" else missed != 0)[folds == fold]
    return errors


def folds_of(count, seed=0):
    ranks = np.argsort(np.argsort([lot(row, seed - 2 * 2**32) for row in range(400)]))
    return np.digitize(ranks, [round(400 * k / count) for k in range(1, count)])


@engines_take_turns
@pytest.mark.parametrize(("target", "algorithm"), [("number", "cart"), ("three", "c45")])
def test_folds_grown_together_are_those_grown_apart(db, target, algorithm, tiny_budgets):
    Sample().load(db)
    options = {"prune": "mdl", "max_depth": 3, "algorithm": algorithm}
    model = stardt.DecisionTree(cv=2, seed=5, jobs=2, **options).fit(star_of(db, target))
    assert model.nodes() == stardt.DecisionTree(**options).fit(star_of(db, target)).nodes()
    result, errors = model.validation, errors_by_hand(db, target, folds_of(2, 5), **options)
    assert result.rows == 400
    assert errors.mean() == pytest.approx(
        result.rmse**2 if target == "number" else 1 - result.accuracy
    )


def test_cv_chooses_the_subtree_of_least_error(duck):
    y = Sample().load(duck).y["number"]
    model = stardt.DecisionTree(cv=3).fit(star := star_of(duck, "number"))
    table = model.complexity
    [best] = [place for place, row in enumerate(table) if row["chosen"]]
    assert table[best]["cv_error"] == min(row["cv_error"] for row in table)
    assert 3 < table[best]["splits"] < table[-1]["splits"] / 2
    alpha = (table[best]["ccp_alpha"] * table[best - 1]["ccp_alpha"]) ** 0.5
    assert model.nodes() == stardt.DecisionTree(ccp_alpha=alpha).fit(star).nodes()
    errors = errors_by_hand(duck, "number", folds_of(3), ccp_alpha=alpha)
    assert table[best]["cv_error"] == pytest.approx(errors.mean() / y.var())
    assert model.validation.rmse == pytest.approx(errors.mean() ** 0.5)


def test_folds_share_their_statements(duck):
    Sample().load(duck)
    few, many = (grow(star_of(duck, "two"), cv=k, max_depth=4).training.statements for k in (2, 10))
    assert few == many


def test_groups_stay_whole_in_folds(duck):
    """Each group has its own class and its own value of x, so only a split group can be learned."""
    duck.run("CREATE TABLE t AS SELECT id, id // 10 AS x, x % 2 = 0 AS y FROM range(600) AS s(id)")
    star, options = duck.star("t", "y", key="id", categorical="x"), {"cv": 3, "max_depth": 1}
    assert grow(star, **options).validation.accuracy == 1
    assert grow(star, holdout_by="x", **options).validation.accuracy < 0.65
    with pytest.raises(stardt.InputError, match="too few rows or groups"):
        grow(star, holdout_by="x < 30", **options)


def test_the_table_is_printed(duck, tmp_path):
    Sample().load(duck)
    train = ("train", duck.source, "--schema", duck.schema, "--table", "t", "--target", "two")
    train += ("--features", "a,b,c", "--out", model := tmp_path / "m.json")
    printed = succeed(*train, "--prune", "cost-complexity").stdout
    assert re.search(r"cp +splits +relative_error +cv_error +cv_std", printed)
    assert "Cross-validated: accuracy" in printed
    assert succeed("show", model, "--format", "complexity").stdout.count("chosen") == 1
    succeed(*train)
    assert "cost-complexity" in refuse("show", model, "--format", "complexity")


def test_one_leaf_is_no_worse_than_chance_across_the_folds(duck):
    duck.run("CREATE TABLE t AS SELECT i AS id, i % 5 AS x, i % 9 = 0 AS y FROM range(200) s(i)")
    model = grow(duck.star("t", "y", key="id"), cv=5, min_gain=0.5)
    assert (len(model.nodes()), model.validation.auc) == (1, 0.5)
