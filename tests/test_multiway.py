"""ID3 and C4.5 give the slow twin's tree on every engine and strategy."""

import random
import shlex

import pytest
from click.testing import CliRunner

import stardt
from stardt.cli.app import app
from tests.support.checks import seeds
from tests.support.classics import TITANIC_ID3, TITANIC_J48, WEATHER, load_titanic, outline
from tests.support.pages import code_blocks, read_page
from tests.support.shared import load_shared, needs_data
from tests.support.snowflake import Snowflake, training_rows
from tests.support.turns import engines_take_turns
from tests.support.twin import C45Twin, Id3Twin, assert_same_tree

pytestmark = pytest.mark.kept_open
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
    if algorithm == "c45" and (lot := rng.random()) < 0.7:
        options["prune"] = "none" if lot < 0.4 else "pessimistic"
    return options


def check_against_twin(db, algorithm, seed, strategies):
    rng, snowflake = random.Random(seed), Snowflake(seed)
    snowflake.load(db)
    options, weighted = random_options(rng, algorithm), rng.random() < 0.25
    star = snowflake.star(db, weighted)
    models = [
        stardt.DecisionTree(algorithm=algorithm, strategy=strategy, **options).fit(star)
        for strategy in strategies
        if strategy != "bitmap" or (db.has_bitmaps and not weighted)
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


@engines_take_turns
@pytest.mark.parametrize("seed", seeds(501, 2))
@pytest.mark.parametrize("algorithm", TWINS)
def test_random_snowflake(db, algorithm, seed):
    check_against_twin(db, algorithm, seed, STRATEGIES)


@engines_take_turns
@pytest.mark.parametrize("algorithm", TWINS)
def test_random_snowflake_on_the_paths_of_a_huge_one(db, algorithm, tiny_budgets):
    check_against_twin(db, algorithm, 602, STRATEGIES[1:])


@pytest.mark.parametrize("seed", seeds(700, 4))
@pytest.mark.parametrize("algorithm", TWINS)
def test_more_snowflakes_for_the_rules_alone(postgres, algorithm, seed):
    check_against_twin(postgres, algorithm, seed, ["auto"])


@engines_take_turns
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("algorithm", "titanic"), [("id3", TITANIC_ID3), ("c45", TITANIC_J48)])
def test_titanic_has_wekas_tree(db, algorithm, titanic, strategy):
    load_titanic(db)
    learner = stardt.DecisionTree(algorithm=algorithm, strategy=strategy)
    assert outline(learner.fit(db.star("titanic", "survivor")).nodes()) == titanic


@needs_data
@pytest.mark.parametrize("algorithm", TWINS)
def test_weather_has_wekas_tree(db, algorithm):
    load_shared(db, "weather")
    for strategy in STRATEGIES:
        learner = stardt.DecisionTree(algorithm=algorithm, strategy=strategy)
        assert outline(learner.fit(db.star("weather", "play")).nodes()) == WEATHER


@pytest.mark.parametrize("prune", ["pessimistic", "none"])
def test_c45_drops_splits_that_correct_no_row_as_j48_does(postgres, prune):
    load_titanic(postgres)
    learner = stardt.DecisionTree(algorithm="c45", prune=prune)
    assert outline(learner.fit(postgres.star("titanic", "survivor")).nodes()) == TITANIC_J48


@pytest.mark.parametrize("feature", ["i % 10 = 0", "sign(i % 10)"])
def test_c45_keeps_a_split_of_1_percent_positives_unless_it_prunes_as_j48(duck, feature):
    duck.run(f"""CREATE TABLE t AS SELECT {feature} AS x, i % 7 AS noise,
                 i % 110 = 0 OR i % 500 = 1 AS y FROM generate_series(1, 10000) AS s(i)""")
    for prune, nodes in {None: 3, "mdl": 3, "none": 3, "pessimistic": 1}.items():
        model = stardt.DecisionTree(algorithm="c45", prune=prune).fit(duck.star("t", "y"))
        assert len(model.nodes()) == nodes
    with pytest.raises(stardt.InputError, match="both goes with --algorithm c45"):
        stardt.DecisionTree(prune="both").fit(duck.star("t", "y"))


def test_max_leaves_ends_growth_at_the_first_split_that_does_not_fit(postgres):
    """Under `side = 'a'`, the split on `wide` gains less than `high`, and more than `low`."""
    rows = [("a", wide, 0, 0, "pq"[wide % 2]) for wide in range(4)] * 2
    rows += [("b", 0, 0, 0, "r")] * 9 + [("b", 0, 1, 0, "s")] * 4 + [("b", 0, 1, 1, "t")]
    postgres.table("t", "side text, wide int, high int, low int, y text", rows)

    def splits(leaves):
        model = stardt.DecisionTree(algorithm="id3", max_leaves=leaves).fit(star)
        return [node["feature"] for node in model.nodes() if node["feature"]]

    star = postgres.star("t", "y")
    assert splits(7) == ["t.side", "t.wide", "t.high", "t.low"]
    assert splits(6) == ["t.side", "t.wide", "t.high"]
    assert splits(5) == ["t.side", "t.high"]


def test_values_that_a_node_never_saw_go_to_its_largest_branch(db):
    db.table("t", "id int PRIMARY KEY, x text, y text", [(i, x, x) for i, x in enumerate("abbcc")])
    db.table("later", "id int PRIMARY KEY, x text", [(1, "z"), (2, None), (3, "c")])
    model = stardt.DecisionTree(algorithm="id3").fit(db.star("t", "y"))
    model.predict(db.star("later"), into="scores")
    assert db.run("SELECT prediction FROM scores ORDER BY id") == [("b",), ("b",), ("c",)]


@pytest.mark.parametrize("algorithm", TWINS)
def test_a_column_with_too_many_values_is_named(db, algorithm):
    db.table("t", "code text, y int", [(i % 256, i % 2) for i in range(512)])
    with pytest.raises(stardt.InputError, match=r"t\.code has 256 values.*up to 255"):
        stardt.DecisionTree(algorithm=algorithm).fit(db.star("t", "y"))


def test_the_examples_in_the_docs_print_what_is_shown(db):
    (_, table), *examples = code_blocks(read_page("docs/multiway.md"))
    db.run(table)
    assert len(examples) == 2
    for _, example in examples:
        typed, _, shown = example.partition("\n")
        options = shlex.split(typed.removeprefix("$ stardt train "))[1:]
        command = ["train", str(db.source), "--schema", db.schema, *options]
        assert CliRunner().invoke(app, command).stdout.startswith(shown)
