"""`show --format dot`, as Graphviz draws it."""

import subprocess
from xml.etree import ElementTree

import stardt
from stardt.log import printable
from tests.support.checks import grow
from tests.support.shop import load_shop


def drawn(model, kind, **place):
    """The lines of text in each node, edge or cluster, by its name."""
    dot = model.show("dot", **place).encode()
    done = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, check=True)
    assert b"Warning" not in done.stderr
    groups = ElementTree.fromstring(done.stdout).iterfind(f".//{{*}}g[@class='{kind}']")
    return {g.findtext("{*}title"): [t.text for t in g.iterfind("{*}text")] for g in groups}


def test_a_tree_and_a_part_of_it(duck):
    model = grow(load_shop(duck))
    assert drawn(model, "node")["t0n3"] == [
        "[3] regions.name = 'north'",
        "true (100.0% of 40 rows)",
    ]
    assert set(drawn(model, "edge", node=2)) == {"t0n2:e->t0n3:w", "t0n2:e->t0n4:w"}


def test_an_ensemble_has_a_cluster_for_each_tree(duck):
    model = stardt.GradientBoosting(trees=2, max_depth=2).fit(load_shop(duck))
    assert list(drawn(model, "cluster").values()) == [["Tree 0"], ["Tree 1"]]
    assert len(drawn(model, "node")) == len(model.nodes())


def test_values_stay_text(duck):
    values = ['"];', "\\N\\", "&lt;<b>", "a\nb", "🌧שלום", "{x|y}"]
    duck.table("t", "x text, y text", [(v, v) for v in [*values, "long" * 9000]] * 2)
    labels = drawn(grow(duck.star("t", "y", features="x"), algorithm="id3"), "node").values()
    for value in map(printable, values):
        assert any(lines[-1] == f"{value} (100.0% of 2 rows)" for lines in labels)
