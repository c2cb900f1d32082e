"""A model as text, rules, nodes and SQL."""

import os
import pty
import subprocess
import sys

import click
import pytest
from rich.cells import cell_len

import stardt
from tests.support.checks import assert_scored_as_counted, grow
from tests.support.cli import succeed
from tests.support.shop import load_shop


def test_text_rules_and_nodes(db):
    model = grow(load_shop(db))
    assert str(model).splitlines() == [
        "[0] all rows                      200 rows   80.0% false",
        "├─ [1] orders.kilos <= 2.5        120 rows  100.0% false",
        "└─ [2] orders.kilos > 2.5          80 rows   50.0% false",
        "   ├─ [3] regions.name = 'north'   40 rows  100.0% true",
        "   └─ [4] regions.name = 'south'   40 rows  100.0% false",
    ]
    assert model.show(node=3) == (
        "[3] orders.kilos > 2.5 and regions.name = 'north'  40 rows  100.0% true"
    )
    assert model.show("rules", node=2).splitlines() == [
        "[3] IF orders.kilos > 2.5 AND regions.name = 'north' THEN true (100.0% of 40 rows)",
        "[4] IF orders.kilos > 2.5 AND regions.name = 'south' THEN false (100.0% of 40 rows)",
    ]
    assert model.show("nodes").splitlines()[:3] == [
        "tree,node,parent,depth,feature,condition,rows,prediction,count_false,count_true",
        "0,0,,0,orders.kilos,,200,false,160,40",
        "0,1,0,1,,orders.kilos <= 2.5,120,false,120,0",
    ]
    assert model.importances == pytest.approx({"regions.name": 0.625, "orders.kilos": 0.375})


def test_only_what_can_steer_or_mislead_a_terminal_is_escaped(duck):
    shown = {
        text: text for text in ["👩\u200d🔬", "\u0645\u06cc\u200c\u0631", "1\xa0000", "\U0001fae9"]
    }
    shown |= {"a\u202eb": r"a\u202eb", "a\u200b": r"a\u200b", "\x9b2J": r"\x9b2J"}
    duck.table("t", "x int, y text", list(enumerate(shown)) * 2)
    drawn = str(grow(duck.star("t", "y"), algorithm="id3"))
    assert [text for text in shown.values() if text not in drawn] == []


def test_figures_line_up_after_wide_and_control_characters(duck):
    values = ["東京都", "e\u0301", "🌧", "\x1b[2J", "plain"]
    duck.table("t", "x text, y text", [(v, f"{v}!") for v in values] + [("plain", "plain!")])
    lines = str(grow(duck.star("t", "y", features="x"), algorithm="id3")).splitlines()
    assert len(lines) == 6
    assert all(line.isprintable() for line in lines)
    assert len({cell_len(line.partition("%")[0]) for line in lines}) == 1


def test_a_long_test_does_not_widen_the_other_lines_of_a_narrow_screen(duck):
    duck.table("t", "x text, y text", [("a", "a"), ("b" * 45, "b")] * 2)
    lines = grow(duck.star("t", "y", features="x")).show(width=60).splitlines()
    assert [len(line) < 60 for line in lines] == [True, True, False]


def test_colour_is_for_a_terminal_that_wants_it(duck, tmp_path):
    (model := grow(load_shop(duck))).save(path := tmp_path / "m.json")

    def on_a_terminal(**variables):
        ours, theirs = pty.openpty()
        command = [sys.executable, "-m", "stardt", "show", path]
        kept = {name: value for name, value in os.environ.items() if "COLOR" not in name}
        with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs, "wb") as output:
            subprocess.check_call(command, stdout=output, env=kept | {"TERM": "xterm"} | variables)
            return screen.read(4000).decode().replace("\r", "")

    coloured = on_a_terminal(COLUMNS="100")
    assert "\x1b[33m100.0% true\x1b[0m" in coloured
    assert click.unstyle(coloured) == succeed("show", path).stdout == f"{model}\n"
    assert on_a_terminal(COLUMNS="100", NO_COLOR="1") == f"{model}\n"


def test_a_rule_shows_dates_as_dates(db):
    days = [(f"2024-03-{day:02}", 10 < day < 20) for day in range(1, 30, 2)]
    db.table("t", "day date, y boolean", days)
    rules = grow(db.star("t", "y")).show("rules")
    assert "IF '2024-03-10' < t.day <= '2024-03-20' THEN true" in rules


def test_sql_runs_on_either_engine_and_selects_a_nodes_rows(postgres, duck):
    load_shop(postgres)
    model = grow(load_shop(duck))
    for db in (postgres, duck):
        query = model.show("sql", db.name).replace(duck.schema, db.schema)
        assert_scored_as_counted(db, model, query)
        rows = db.run(model.show("sql", db.name, node=3).replace(duck.schema, db.schema))
        assert sorted(rows) == db.run("SELECT * FROM orders WHERE late ORDER BY id")


def test_a_rule_has_one_test_for_each_feature(duck):
    duck.table("t", "x integer, y text", [(1, "a"), (3, "b"), (None, "b"), (5, "c")] * 2)
    assert [
        rule.partition(" THEN")[0] for rule in grow(duck.star("t", "y")).show("rules").split("\n")
    ] == [
        "[1] IF t.x <= 2",
        "[3] IF 2 < t.x <= 4 or missing",
        "[4] IF t.x > 4",
    ]


@pytest.mark.parametrize("length", [1, 30, 300])
def test_long_lists_of_categories_are_cut_only_in_the_drawn_tree(duck, length):
    values = [f"{i:02}{'x' * length}" for i in range(60)]
    duck.table("t", "x text, y boolean", [(v, i % 2 == 0) for i, v in enumerate(values)] * 2)
    model = grow(duck.star("t", "y", features="x"))
    for line in str(model).splitlines()[1:]:
        assert len(line) < 120
        *listed, rest = line.partition("(")[2].partition(")")[0].split(", ")
        assert rest == f"and {30 - len(listed)} more"
    for form in ("rules", "nodes", "sql"):
        assert all(value in model.show(form) for value in values[::2]) or all(
            value in model.show(form) for value in values[1::2]
        )


def test_a_mistaken_format_dialect_or_node(duck):
    model = grow(load_shop(duck))
    for options, message in [
        ({"format": "rule"}, "did you mean rules"),
        ({"format": "sql", "dialect": "mysql"}, "there are duckdb, postgres"),
        ({"dialect": "duckdb"}, "goes with --format sql"),
        ({"node": -1}, "the nodes are 0 to 4"),
    ]:
        with pytest.raises(stardt.InputError, match=message):
            model.show(**options)


def test_amounts_have_no_needless_exponent(duck):
    duck.table("t", "x integer, y double", [(0, 100_000.5), (0, 120_000.5), (1, 3e6), (1, 3e6)] * 5)
    star = duck.star("t", "y")
    assert "THEN 110,000 ± 10,000 (10 rows)" in grow(star).show("rules")
    boosted = stardt.GradientBoosting(trees=1, min_samples_leaf=1).fit(star).show(tree=0)
    assert [line.split()[-1] for line in boosted.splitlines()[-3:]] == [
        "+0",
        "-131,364",
        "+131,364",
    ]


def test_a_stored_evaluation_reads_as_a_fresh_one(duck):
    model = grow(star := load_shop(duck), holdout=0.3)
    assert repr(model.evaluation) == str(model.evaluate(star, held_out=True))
