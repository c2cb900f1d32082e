"""Options from a TOML file."""

import json
import re

import pytest

import stardt
from tests.support.cli import refuse, succeed
from tests.support.shop import load_shop

SPEC = """# Größe
schema = "test_data"
table = "orders"
target = "late"
exclude = ["couriers", "age"]
where = "orders.id < 100"
max-depth = 1
holdout = 0.1
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("head", ["", "[train]\n"])
def test_a_spec_is_read_however_it_was_saved(tmp_path, encoding, head):
    (path := tmp_path / "s.toml").write_text(head + SPEC, encoding, newline="\r\n")
    options = stardt.load_spec(path).train
    assert (options["exclude"], options["max_depth"]) == (["couriers", "age"], 1)


def test_options_on_the_command_line_win(duck, tmp_path):
    load_shop(duck)
    (path := tmp_path / "s.toml").write_text(f"{SPEC}out = '{tmp_path / 'm.json'}'", "utf-8")

    def trained(*options):
        found = json.loads(succeed("train", duck.source, "--spec", path, "--json", *options).stdout)
        return found["rows"], found["depth"]

    assert trained() == (90, 1)
    assert stardt.load(tmp_path / "m.json").nodes()[0]["rows"] == 90
    assert trained("--max-depth", 2, "--where", "true") == (180, 2)
    assert trained("--holdout-where", "orders.id < 50") == (50, 1)
    assert "100 training rows" in succeed("inspect", duck.source, "--spec", path).stdout
    with pytest.raises(stardt.InputError, match="did you mean max_depth"):
        stardt.load_spec(path).fit(duck.source, max_dept=2)


def test_inspect_writes_a_spec_that_train_takes(db, tmp_path):
    load_shop(db)
    db.run('ALTER TABLE customers ADD "grö.ße ""x""" integer')
    db.run('UPDATE customers SET "grö.ße ""x""" = age')
    star = ["--schema", db.schema, "--table", "orders", "--target", "late", "--exclude", "age"]
    star += ["--where", "brand <> '\\ \"\x7f😀'\nAND orders.id < 150", "--task", "classification"]

    def trained(*options):
        succeed("train", db.source, *options, "--out", tmp_path / "m.json")
        return stardt.load(tmp_path / "m.json").fitted

    succeed("inspect", db.source, *star, "--out", path := tmp_path / "s.toml")
    expected, text = trained(*star), path.read_text("utf-8")
    assert trained("--spec", path) == expected
    assert str(db.source) not in text
    path.write_text(re.sub(r"(?m)^# (?!The)", "", text), "utf-8")
    assert len(stardt.load_spec(path).train["features"]) == len(expected.features) == 4
    assert trained("--spec", path) == expected


def test_inspect_keeps_the_rest_of_a_spec(duck, tmp_path):
    load_shop(duck)
    rest = "class_weight = {true = 2.5}\n[predict]\ninto = 'scores'\nreason = true"
    (path := tmp_path / "s.toml").write_text(SPEC + rest, "utf-8")
    before = stardt.load_spec(path)
    succeed("inspect", duck.source, "--spec", path, "--where", "true", "--out", path)
    assert stardt.load_spec(path) == stardt.Spec(before.train | {"where": ["true"]}, before.predict)
    assert "being read" in refuse("inspect", duck.source, "--spec", path, "--out", duck.source)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"max_dept = 3", "did you mean max_depth"),
        (b"[trian]\ntable = 't'", "did you mean train"),
        (b"[predict]\nintoo = 't'", "did you mean into"),
        (b"train = 3", "must be a section"),
        (b"max_depth = true", "expected `int"),
        (b"exclude = [1]", "expected `str`"),
        (b"max_depth = 3\nmax-depth = 4", "given twice"),
        (b"table = orders", "line 1"),
        (b"table = '\x81'", "not UTF-8"),
        (None, "No such file"),
    ],
)
def test_a_bad_spec_is_refused(duck, tmp_path, content, message):
    if content:
        (tmp_path / "s.toml").write_bytes(content)
    assert message in refuse("train", duck.source, "--spec", tmp_path / "s.toml")
