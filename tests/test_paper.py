"""Wang, Xu, Yu and She's running example, number for number, and their Theorem 3.1."""

from collections import Counter, defaultdict

import pytest
from msgspec.structs import replace

import stardt
from stardt.model import tree
from tests.support.checks import features_of, grow, seeds
from tests.support.snowflake import Snowflake, training_rows
from tests.support.turns import engines_take_turns

pytestmark = pytest.mark.kept_open
LEFT, RIGHT = 1, 2
# For each table and node: {key: (C1, C2)}.
FIGURE_1 = {
    "t": {0: {0: (1, 0), 1: (0, 1), 2: (1, 0), 3: (0, 1)}},
    "a": {0: {0: (1, 1), 1: (1, 0), 2: (0, 1)}},
    "b": {0: {0: (2, 1), 1: (0, 1)}},
}
EXAMPLE_3_2 = {
    "t": {LEFT: {0: (1, 0), 2: (1, 0)}, RIGHT: {1: (0, 1), 3: (0, 1)}},
    "a": {LEFT: {0: (1, 0), 1: (1, 0)}, RIGHT: {0: (0, 1), 2: (0, 1)}},
    "b": {LEFT: {0: (2, 0)}, RIGHT: {0: (0, 1), 1: (0, 1)}},
}
EXAMPLE_3_3 = {
    "t": {LEFT: {2: (1, 0)}, RIGHT: {0: (1, 0), 1: (0, 1), 3: (0, 1)}},
    "a": {LEFT: {1: (1, 0)}, RIGHT: {0: (1, 1), 2: (0, 1)}},
    "b": {LEFT: {0: (1, 0)}, RIGHT: {0: (1, 1), 1: (0, 1)}},
}


@pytest.fixture
def figure(db):
    a = [(0, 54, "Large"), (1, 23, "Large"), (2, 43, "Small")]
    db.table("a", "a_id integer PRIMARY KEY, att3 float8, att4 text", a)
    b = [(0, "X", 42, "L"), (1, "Y", 42, "M")]
    db.table("b", "b_id integer PRIMARY KEY, att5 text, att6 float8, att7 text", b)
    db.table(
        "t",
        "t_id integer PRIMARY KEY, a_id integer REFERENCES a (a_id), "
        "b_id integer REFERENCES b (b_id), att1 float8, att2 text, class text",
        [
            (0, 0, 0, 10, "Blue", "C1"),
            (1, 0, 1, 534, "Red", "C2"),
            (2, 1, 0, 43, "Blue", "C1"),
            (3, 2, 0, 62, "Black", "C2"),
        ],
    )
    return db.star("t", "class")


def extracted(db, model, nodes):
    found = defaultdict(dict)
    for node in nodes:
        model.extract(db.star(), node, into=f"{db.schema}_at")
        for table in "tab":
            rows = db.run(f'SELECT {table}_id, "count_C1", "count_C2" FROM {db.schema}_at.{table}')
            found[table][node] = {key: (c1, c2) for key, c1, c2 in rows}
    return found


def test_figure_1_and_example_3_2_through_extract(db, figure):
    model = grow(figure)
    assert [node["condition"] for node in model.nodes()] == [
        None,
        "t.att1 <= 52.5",
        "t.att1 > 52.5",
    ]
    assert extracted(db, model, [0]) == FIGURE_1
    assert extracted(db, model, [LEFT, RIGHT]) == EXAMPLE_3_2


def test_example_3_3_through_extract(db, figure):
    """The paper supposes this split, which is not the best, so it is put into the model."""
    model = grow(figure)
    split = tree.Split(features_of(model).index("a.att3"), (1, 2), 0, 1, False, 1, ("33.0",))
    nodes = (tree.Node((2, 2), split=split), tree.Node((1, 0)), tree.Node((1, 2)))
    supposed = stardt.Model(replace(model.fitted, trees=(tree.Tree(nodes),)))
    assert extracted(db, supposed, [LEFT, RIGHT]) == EXAMPLE_3_3


def test_att3_splits_at_the_papers_midpoint(db, figure):
    model = grow(db.star("t", "class", features="a.att3"), max_depth=1)
    assert model.nodes()[1]["condition"] == "a.att3 <= 33.0"


@engines_take_turns
@pytest.mark.parametrize("seed", seeds(400, 3))
def test_theorem_3_1(db, seed):
    """Each table of Star(n) is Join(n), grouped by that table's columns, with summed counts."""
    snowflake = Snowflake(seed)
    snowflake.load(db)
    star = snowflake.star(db)
    model = grow(star, max_depth=3)
    joined = snowflake.plain_join(db, [role.name for role in model.fitted.star.roles])
    leaves = dict(db.run(f"SELECT id, leaf FROM ({model.to_sql()}) AS scores"))
    last = len(model.nodes()) - 1
    for node in {0, last // 2, last}:
        below = set(model.fitted.tree.subtree(node))
        rows = [r for r, _, _ in training_rows(joined, False) if leaves[r["t0.id"]] in below]
        tables = model.extract(star, node, into=f"{db.schema}_at")
        assert len(tables) > 1
        for role in snowflake.roles:
            if (table := f"{db.schema}_at.{role.name}") not in tables:
                assert not any(name.startswith(f"{role.name}.") for name in features_of(model))
                continue
            columns = [name for name in joined[0] if name.startswith(f"{role.name}.")]
            groups = defaultdict(Counter)
            for row in rows:
                groups[tuple(row[name] for name in columns)][row["t0.y"]] += 1
            expected = [(*k, *(counts[c] for c in model.classes)) for k, counts in groups.items()]
            assert Counter(db.run(f"SELECT * FROM {table}")) == Counter(expected)
