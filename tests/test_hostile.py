"""Hostile names and values, drawn at random, through train, save, load, show and predict."""

import csv
import io

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import stardt
from stardt.log import printable
from stardt.names import NAME_BYTES
from tests.support import ways
from tests.support.checks import read_csv
from tests.support.database import quoted
from tests.support.ways import without_spark
from tests.test_values import AWKWARD

pytestmark = pytest.mark.kept_open
# Those of stardt's own columns and aliases, and those that mean something to an engine.
TAKEN = """t leaves leaf prediction node label rows value weight square actual lot bag votes key new
    old index codes counted keyed feature position code_0 value_0 key_0 link_0 word_0 v0 column_0
    dictionary_0 reason model_version scored_at p_a
    rowid oid user select null true temp main * ? %s :x $1 $$ {x} a.b a,b x"y -- /* \\ ' 2B größe"""
LETTERS = st.characters(exclude_categories=["Cs"], exclude_characters="\0")
NAMES = st.sampled_from([*TAKEN.split(), "a b", " a", "a\nb", "é" * 31]) | st.text(
    LETTERS, min_size=1, max_size=NAME_BYTES // 4
)
TEXTS = st.sampled_from([text for text in AWKWARD if text is not None]) | st.text(LETTERS)
LONG = st.sampled_from(["x" * 70, "x" * 70 + "y", "X" * 70])  # alike once cut, or in lower case


def distinct(strategy, size, by=str):
    return st.lists(strategy, min_size=size, max_size=size, unique_by=by)


@without_spark
@settings(max_examples=8, phases=[Phase.generate])
@given(
    way=st.sampled_from(ways.WAYS),
    tables=distinct(NAMES, 3, str.casefold),
    columns=distinct(NAMES, 5, str.casefold),
    categories=distinct(TEXTS, 2),
    classes=distinct(TEXTS | LONG, 3),
    keyed=st.booleans(),
)
def test_names_and_values_stay_themselves(
    db, tmp_path, way, tables, columns, categories, classes, keyed
):
    """The class is the first if a number is small, and else depends on a dimension's category."""
    root, dimension, scores = map(quoted, tables)
    key, link, number, category, target = map(quoted, columns)
    db.__exit__()
    db.__enter__()
    db.table(tables[1], f"{key} int PRIMARY KEY, {category} text", enumerate(categories))
    rows = [(i, i % 2, i % 3, classes[1 + i % 2 if i % 3 else 0]) for i in range(60)]
    own = f"{key} int {'PRIMARY KEY' * keyed}, {link} int, {number} int, {target} text"
    db.table(tables[0], own, rows)
    features = [f"{root}.{number}", f"{dimension}.{category}"]
    join = f"{root}.{link} = {dimension}.{key}"

    trained = ways.fit(way, db, root, target, None, 3, features=features, join=join)
    trained.save(tmp_path / "model.json")
    model = stardt.load(tmp_path / "model.json")
    assert (model.fitted, model.classes) == (trained.fitted, sorted(classes))

    nodes = list(csv.DictReader(io.StringIO(model.show("nodes"), newline="")))
    assert len(nodes) == len(model.nodes())
    for format_ in ("text", "rules"):
        assert all(line == printable(line) for line in model.show(format_).split("\n"))
    assert len(db.run(model.show("sql"))) == len(rows)

    expected = {row[0]: row[-1] for row in rows}
    keep = None if keyed else key
    model.predict(db.star(), into=scores, keep=keep)
    assert {row[0]: row[1] for row in db.run(f"SELECT * FROM {scores}")} == expected
    model.predict(db.star(), out=(out := tmp_path / "scores.csv"), keep=keep)
    assert {int(next(iter(row.values()))): row["prediction"] for row in read_csv(out)} == expected
    assert model.evaluate(db.star()).accuracy == 1
