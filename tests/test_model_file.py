"""The model file: what version 1 wrote keeps loading, and a damaged file is refused."""

import json
from pathlib import Path

import pytest

import stardt
from stardt.model.file import checksum
from tests.support.checks import grow

# Written by stardt 0.1.0 from `load_parcels`. Never write it again: users have files like it.
VERSION_1 = Path(__file__).parent / "golden" / "version_1.json"


def load_parcels(db):
    db.table("towns", "id integer, name text", [(0, "Århus"), (1, "O'Fallon"), (2, "Köln")])
    rows = [
        (0, 0, "1.50", "2024-01-01", 1, "lost"),
        (1, 0, "1.50", "2024-01-05", 2.5, "late"),
        (2, 1, "1.50", "2024-01-05", 1, "fine"),
        (3, 2, "1.50", "2024-01-05", 1, "late"),
        (4, 2, "9.25", "2024-01-05", 1, "fine"),
        (5, 9, "1.50", "2024-01-05", 1, "fine"),
        (6, 0, None, "2024-01-05", 1, "late"),
    ]
    columns = (
        "id integer PRIMARY KEY, town integer, price numeric(4, 2), sent date, w float8, y text"
    )
    db.table("parcels", columns, rows)
    return db.star("parcels", "y", join="parcels.town = towns.id", where="w > 0", weight="w")


def edited(tmp_path, change, signed=True):
    document = json.loads(VERSION_1.read_bytes())
    change(document)
    if signed:
        document["sha256"] = checksum(document["model"])
    (path := tmp_path / "edited.json").write_text(json.dumps(document))
    return path


def test_version_1_loads_and_scores(db):
    star, model = load_parcels(db), stardt.load(VERSION_1)
    assert set(model.importances) == {"towns.name", "parcels.price", "parcels.sent"}
    assert model.evaluate(star).accuracy == 1
    model.predict(star, into="scores")
    assert db.run("SELECT count(*) FROM scores JOIN parcels USING (id) WHERE prediction = y") == [
        (7,)
    ]


def test_a_saved_model_loads_as_it_was_and_holds_no_login(db, tmp_path):
    model = grow(load_parcels(db))
    model.save(path := tmp_path / "model.json")
    assert stardt.load(path).fitted == model.fitted
    assert str(db.source) not in path.read_text("utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_that_a_tool_has_only_reformatted_loads(tmp_path, encoding):
    def like_javascript(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    document = json.loads(VERSION_1.read_bytes(), parse_float=like_javascript)
    text = json.dumps(document, indent=2, sort_keys=True)
    (path := tmp_path / "model.json").write_text(text, encoding, newline="\r\n")
    assert stardt.load(path).fitted == stardt.load(VERSION_1).fitted


def test_a_truncated_file_is_refused(tmp_path):
    whole = VERSION_1.read_bytes().rstrip()
    for length in range(0, len(whole), 41):
        (path := tmp_path / "cut.json").write_bytes(whole[:length])
        with pytest.raises(stardt.InputError, match="not a whole model file"):
            stardt.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document: document.update(version=2), "version 2.*needs a newer stardt"),
        (lambda document: document.update(version="1"), "edited or damaged.*'1'"),
        (lambda document: document.pop("format"), "not a stardt model"),
        (lambda document: document["model"]["classes"].reverse(), "edited or damaged"),
    ],
)
def test_a_newer_foreign_or_edited_file_is_refused(tmp_path, change, message):
    with pytest.raises(stardt.InputError, match=message):
        stardt.load(edited(tmp_path, change, signed=False))


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("trees", [], "a tree"),
        ("classes", None, "got `null`.*classes"),
        ("dialect", "oracle", "dialect is unknown"),
        ("features.0.role", 7, "role that it does not have"),
        ("star.roles.all.1.parent", 1, "roles do not form a tree"),
        ("trees.0.nodes.0.split.children", [0, 1], "nodes do not form a tree"),
        ("trees.0.nodes.0.split.feature", 9, "node 0 is inconsistent"),
        ("trees.0.nodes.0.split.gain", float("nan"), "node 0 is inconsistent"),
        ("trees.0.nodes.0.counts", [1], "node 0 is inconsistent"),
        ("star.where.0.text", "w > 0; DROP TABLE towns", "not a valid model"),
        ("star.where.0.text", "w > 0) OR (true", "not a SQL expression"),
        ("star.target.type.native", "int); DROP TABLE towns; --", "not a valid model"),
    ],
)
def test_a_right_checksum_does_not_excuse_a_wrong_model(tmp_path, place, value, message):
    def change(document):
        *way, last = (int(step) if step.isdigit() else step for step in place.split("."))
        part = document["model"]
        for step in way:
            part = part[step]
        part[last] = value

    with pytest.raises(stardt.InputError, match=message):
        stardt.load(edited(tmp_path, change))


def test_a_stored_expression_may_not_call_a_function_with_effects(db, tmp_path):
    star = load_parcels(db)
    db.run("CREATE SEQUENCE counter")
    text = f"w > nextval('{db.schema}.counter')"
    path = edited(
        tmp_path, lambda document: document["model"]["star"]["where"][0].update(text=text)
    )
    with pytest.raises(stardt.InputError, match="volatile"):
        stardt.load(path).extract(star, 0, into=f"{db.schema}_at")
    assert db.run("SELECT nextval('counter')") == [(1,)]
