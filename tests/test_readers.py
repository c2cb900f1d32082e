"""The spec, `--join` and the model file, as people save them and as they get damaged."""

import unicodedata

import pytest

import stardt
from tests.test_model_file import edited

SPEC = "# Größe\ntable = \"größe\"\nout = 'models\\tree.json'\n"


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_spec_reads_alike_from_any_editor(tmp_path, encoding, newline):
    (path := tmp_path / "spec.toml").write_text(SPEC, encoding, newline=newline)
    assert stardt.load_spec(path).train == {"table": "größe", "out": "models\\tree.json"}


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("table = “sales”", "straight quotes"),
        ('table =\xa0"sales"', "plain spaces"),
        (r'out = "C:\Users\me\model.json"', "single quotes"),
        (r'out = "models\tree.json"', "single quotes"),
        (f"seed = {'9' * 5000}", "not valid TOML"),
        (f"join = {'[' * 5000}", "not valid TOML"),
        (f'out = "{"a" * 300}"', "too long"),
    ],
    ids=lambda text: text[:20],
)
def test_a_slip_in_a_spec_is_named(tmp_path, line, advice):
    (path := tmp_path / "spec.toml").write_text(f"[train]\n{line}\n", "utf-8")
    with pytest.raises(stardt.InputError, match=advice):
        stardt.load_spec(path).fit(tmp_path / "sales.csv")


def test_a_name_matches_however_its_accents_are_stored(duck):
    duck.table("größe", "x int", [(1,)])
    assert duck.star(unicodedata.normalize("NFD", "größe")).inspect().root.rows == 1


@pytest.mark.parametrize(
    "join",
    [
        "(" * 3000 + "a.x = b.x" + ")" * 3000,
        "a.x = b.*",
        ": a.x = b.x",
        "a.x = b.x AND b.x = '\0'",
        "a.x = b.x AND b.x = '\udc80'",
        "a.x = b.x AND b.x = 'one'",
    ],
    ids=range(6),
)
def test_a_malformed_join_is_refused(duck, join):
    for name in "ab":
        duck.table(name, "x int", [(1,)])
    with pytest.raises(stardt.InputError):
        duck.star("a", join=join).inspect()


def test_a_model_with_a_malformed_evaluation_is_refused(tmp_path):
    path = edited(tmp_path, lambda document: document["model"].update(evaluation={}))
    with pytest.raises(stardt.InputError, match="evaluation is not valid"):
        assert stardt.load(path).evaluation


def test_a_model_with_half_a_character_is_refused(tmp_path):
    path = edited(tmp_path, lambda document: document["model"]["classes"].append("\ud800"))
    with pytest.raises(stardt.InputError, match="not a whole model file"):
        stardt.load(path)
