"""ID3 and C4.5 give the slow twin's tree on every engine and strategy."""

import random
import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import stardt
from stardt.cli.app import app
from tests.support.snowflake import Snowflake, training_rows
from tests.support.twin import C45Twin, Id3Twin, assert_same_tree

STRATEGIES = ["auto", "propagate", "fold", "bitmap"]
TWINS = {"id3": Id3Twin, "c45": C45Twin}


def random_options(rng, algorithm):
    choices = {
        "criterion": ["gini", "entropy", "gain_ratio"],
        "max_depth": [2, 4],
        "max_leaves": [6, 12, 20],
        "min_samples_leaf": [2, 4],
        "min_samples_split": [10],
        "min_gain": [0.008],
        "max_bins": [2, 4, 50],
    }
    options = {name: rng.choice(some) for name, some in choices.items() if rng.random() < 0.25}
    return options | ({"prune": "none"} if algorithm == "c45" and rng.random() < 0.4 else {})


def check_against_twin(db, algorithm, seed, strategies):
    rng, snowflake = random.Random(seed), Snowflake(seed)
    snowflake.load(db)
    options, weighted = random_options(rng, algorithm), rng.random() < 0.25
    star = snowflake.star(db, weighted)
    models = [
        stardt.DecisionTree(algorithm=algorithm, strategy=strategy, **options).fit(star)
        for strategy in strategies
        if not (weighted and strategy == "bitmap")
    ]
    joined = snowflake.plain_join(db, [role.name for role in models[0].fitted.star.roles])
    twin = TWINS[algorithm](snowflake.features(), **options)
    root = twin.fit(training_rows(joined, weighted))
    for model in models:
        assert_same_tree(model, root, twin.classes)

    models[-1].predict(star, into="scores")
    scored = dict(db.run("SELECT id, leaf FROM scores"))
    assert len(scored) == len(joined)
    for number, node in enumerate(root.walk()):
        if not node.children:
            assert {scored[row["t0.id"]] for row, _, _ in node.rows} == {number}


@pytest.mark.parametrize("seed", range(500, 506))
@pytest.mark.parametrize("algorithm", TWINS)
def test_random_snowflake(db, algorithm, seed):
    check_against_twin(db, algorithm, seed, STRATEGIES)


@pytest.mark.parametrize("seed", range(600, 602))
@pytest.mark.parametrize("algorithm", TWINS)
def test_random_snowflake_on_the_paths_of_a_huge_one(db, algorithm, seed, tiny_budgets):
    check_against_twin(db, algorithm, seed, STRATEGIES[1:])
