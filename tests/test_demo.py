"""`stardt demo`."""

import json

import pytest

from stardt.demo import flights, teaches
from tests.support.cli import refuse, succeed


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_demo_needs_nothing_and_leaves_only_a_new_report(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (mine := tmp_path / "stardt-demo.html").write_text("mine")
    result = succeed("demo")
    assert "made up" in result.stderr
    assert "professors.office_hours" in result.stdout
    assert "On rows kept out of training:\nRows      8,000\nAccuracy  7" in result.stdout
    assert set(tmp_path.iterdir()) == {mine, report := tmp_path / "stardt-demo-2.html"}
    assert mine.read_text() == "mine"
    assert "ROC curve" in report.read_text("utf-8")
    opening, _, command = result.stdout.splitlines()[-3:]
    assert opening.endswith(f" {report}")
    assert command.startswith("  stardt train postgresql:")


def test_url_keeps_the_data_in_a_new_schema(db, monkeypatch):
    monkeypatch.setattr(teaches, "SCHEMA", schema := f"{db.schema}_demo")
    evaluation = json.loads(succeed("demo", "--url", db.source, "--json").stdout)["evaluation"]
    assert evaluation["accuracy"] > evaluation["baseline"] + 0.1
    assert "already exists" in refuse("demo", "--url", db.source)
    assert db.run(f"SELECT count(*) FROM {schema}.teaches") == [(40_000,)]


def test_flights():
    facts = json.loads(succeed("demo", "flights", "--json").stdout)
    assert facts["rows"] + facts["evaluation"]["rows"] == 327_346
    assert facts["evaluation"]["auc"] > 0.7
    assert {"origin.alt", "dest.alt", "planes.seats", "weather.visib"} <= set(facts["features"])
    assert "flights.dep_delay" not in facts["features"]


def test_flights_without_its_package_says_what_to_install(monkeypatch):
    monkeypatch.setattr(flights, "find_spec", lambda _: None)
    assert "pip install" in refuse("demo", "flights")
    assert "did you mean flights?" in refuse("demo", "flight")
