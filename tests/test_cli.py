"""The command line: its streams, its JSON, and how it refuses bad input."""

import json
from urllib.parse import urlencode

import pytest
from psycopg2.extensions import parse_dsn

import stardt
from tests.support.checks import read_csv
from tests.support.cli import invoke, refuse, succeed
from tests.support.shop import load_shop


def test_from_inspect_to_extract(db, tmp_path):
    load_shop(db)
    path, rows = tmp_path / "late.json", [db.source, "--schema", db.schema]
    star = [
        *rows,
        "--table",
        "ORDERS",
        "--target",
        "late",
        "--exclude",
        "age",
        "--exclude",
        "brand",
    ]

    def data(*words):
        return json.loads(succeed(*words, "--json").stdout)

    assert data("inspect", *star)["classes"] == {"false": 160, "true": 40}
    trained = succeed("train", *star, "--out", path)
    assert "   62.5%  regions.name\n   37.5%  orders.kilos\nBy table: regions" in trained.stdout
    assert trained.stdout.startswith(succeed("show", path).stdout)
    facts = data("train", *star, "--max-depth", 1)
    assert (facts["leaves"], facts["features"]) == (2, ["orders.kilos", "regions.name"])
    assert len(data("show", path, "--node", 2)["nodes"]) == 3

    evaluated = succeed("evaluate", *rows, path, "--show-sql")
    assert "Accuracy  100.00% (always the commonest class: 80.00%)" in evaluated.stdout
    assert "may include training rows" in evaluated.stderr
    assert "SELECT" in evaluated.stderr
    assert "SELECT" not in evaluated.stdout
    assert data("predict", *rows, path, "--into", "scores") == {"output": "scores", "rows": 200}
    assert succeed("predict", *rows, path, "--view", "live").stdout == "Made the view live.\n"
    out = tmp_path / "scores.csv"
    succeed("predict", *rows, path, "--out", out, "--where", "orders.id = 30", "--keep", "age")
    assert [(row["age"], row["prediction"]) for row in read_csv(out)] == [("30", "true")]
    assert (
        data("extract", *rows, path, 3, "--into", f"{db.schema}_at")[f"{db.schema}_at.orders"] == 40
    )


BAD_TRAINING = [
    (["--table", "order"], "did you mean orders"),
    (["--table", "elsewhere.main.orders"], "names a database"),
    (["--join", "orders.id = elsewhere.main.twice.k"], "names a database"),
    (["--join", "couriers.brand = twice.k"], "couriers.brand = twice.k compares"),
    (["--schema", "nowhere"], 'no schema "nowhere"'),
    (["--target", "lat"], "late"),
    (["--target", "kilos >"], "not a SQL expression"),
    (["--target", "orders.id"], "is the id of"),
    (["--target", "'order ' || orders.id"], "is it an id?"),
    (["--target", "name > 1"], "--target"),
    (["--target", "sum(kilos) > 1"], "--target"),
    (["--target", "row_number() OVER () > 5"], "--target"),
    (["--target", "random() < 0.5"], "volatile"),
    (["--target", "CAST(NULL AS boolean)"], "NULL in all 200 rows"),
    (["--target", ""], "not"),
    (["--table", "empty"], "has no rows"),
    (["--where", "kilos < 0"], "passes --where"),
    (["--where", "kilos"], "must be boolean"),
    (["--where", "count(*) > 1"], "--where"),
    (["--where", "true; DROP TABLE orders"], "not a SQL expression"),
    (["--join", "orders.kilos = twice.k"], "twice has 2 rows with k = '1"),
    (["--join", "twice.k = orders.id"], "referencing table on the left"),
    (["--join", "orders.id = twise.k"], "did you mean twice?"),
    (["--join", "orders.id = twice.kk"], "did you mean k?"),
    (["--join", "orders.id > twice.k"], "not a list of equalities"),
    (["--exclude", "orders.kilo"], "did you mean orders.kilos"),
    (["--key", "kilos"], "does not identify a row"),
    (["--weight", "brand"], "must be a number"),
    (["--criterion", "gin"], "did you mean gini?"),
    (["--max-depth", "0"], "from 1 to 200"),
    (["--min-samples-leaf", "1.5"], "--min-samples-leaf"),
    (["--out", "no/such/folder/model.json"], "there is no folder"),
]


def test_bad_training_input_gets_one_line_and_leaves_nothing(db, tmp_path):
    load_shop(db)
    db.table("empty", "x integer, late boolean", [])
    db.table("twice", "k integer, x integer", [(1, 1), (1, 2)])
    before, out = db.relations(), tmp_path / "model.json"
    good = [db.source, "--schema", db.schema, "--table", "orders", "--target", "late", "--out", out]
    for words, part in BAD_TRAINING:
        assert part in refuse("train", *good, *words)
    assert db.relations() == before
    assert not out.exists()


def test_bad_scoring_input(db, tmp_path):
    load_shop(db)
    path, rows = tmp_path / "late.json", [db.source, "--schema", db.schema]
    succeed("train", *rows, "--table", "orders", "--target", "late", "--out", path)
    before = db.relations()
    assert "exactly one of" in refuse("predict", *rows, path)
    assert "also being read" in refuse("predict", *rows, path, "--out", path)
    assert "did you mean" in refuse("predict", *rows, path, "--into", "s", "--keep", "kilo")
    assert "takes columns" in refuse("predict", *rows, path, "--into", "s", "--keep", "kilos + 1")
    assert "nowhere" in refuse("predict", *rows, path, "--into", "nowhere.s")
    assert "names a database" in refuse("predict", *rows, path, "--into", f"other.{db.schema}.s")
    assert "plain CSV" in refuse("predict", *rows, path, "--out", tmp_path / "scores.parquet")
    assert "1 to 63 bytes" in refuse("predict", *rows, path, "--into", "s" * 64)
    assert "no model file" in refuse("evaluate", *rows, tmp_path / "lost.json")
    assert "no model file" in refuse("show", tmp_path / "lost.json")
    assert "no node 9" in refuse("extract", *rows, path, 9, "--into", f"{db.schema}_at")
    assert db.relations() == before


def test_with_no_root_the_tables_are_named(db):
    db.table("b", "x integer", [])
    db.table("a", "x integer", [])
    for command in ("inspect", "train"):
        assert refuse(command, db.source, "--schema", db.schema).endswith("; choose from a, b")


def test_the_help_cuts_no_summary_short():
    assert "..." not in succeed("--help").stdout.partition("Commands:")[2]


def test_a_report_is_not_taken_for_a_damaged_model(tmp_path):
    (path := tmp_path / "tree.html").write_text("<!doctype html>")
    assert "not a stardt model file" in refuse("show", path)


def test_slips_in_python_are_explained(duck):
    star, learner = load_shop(duck), stardt.DecisionTree()
    with pytest.raises(AttributeError, match="until fit"):
        _ = learner.classes_
    model = learner.fit(star)
    with pytest.raises(AttributeError, match="the Model that fit"):
        learner.predict(star)
    for method in (learner.fit, model.predict, model.evaluate, model.importance):
        with pytest.raises(stardt.InputError, match=r"takes a stardt\.Star.*not a str$"):
            method(str(duck.source))
    with pytest.raises(stardt.InputError, match="target must be a string"):
        stardt.Star(duck.source, "orders", ["late"])


def test_a_file_that_is_no_database_is_refused_and_none_is_made(tmp_path):
    (text := tmp_path / "notes.duckdb").write_text("some notes")
    assert "not a DuckDB database" in refuse("inspect", text, "--table", "t")
    assert "neither a DuckDB file" in refuse("inspect", tmp_path / "typo.duckdb", "--table", "t")
    assert list(tmp_path.iterdir()) == [text]


@pytest.mark.parametrize(
    "password", ["hunter2", "hunter2@hunter2", "hunter2/hunter2%", "a?hunter2#"]
)
@pytest.mark.parametrize(
    "form",
    [
        "postgresql://nobody:{password}@/absent?{server}",
        "postgresql+psycopg2://nobody:{password}@/absent?{server}",
        "postgresql://nobody:{password}@/absent?{server}&colour=red",
        "postgresql:/nobody:{password}@/absent?{server}",
        "mysql://nobody:{password}@/absent?{server}",
        "{settings} user=nobody dbname=absent password={password}",
        "{settings} password={password} stray",
    ],
)
def test_a_wrong_url_never_shows_its_password(server, form, password):
    address = {name: value for name, value in parse_dsn(server).items() if name in ("host", "port")}
    settings = " ".join(f"{name}='{value}'" for name, value in address.items())
    url = form.format(password=password, server=urlencode(address), settings=settings)
    assert "hunter2" not in refuse("train", url, "--table", "t", "--target", "y")
    assert "hunter2" not in refuse("show", url)


def test_a_right_url_never_shows_its_password(postgres, tmp_path):
    load_shop(postgres)
    login = {"password": "hunter2", **parse_dsn(postgres.source)}
    url, path = f"postgresql://?{urlencode(login)}", tmp_path / "model.json"
    star = ["--schema", postgres.schema, "--table", "orders", "--target", "late"]
    output = succeed("train", url, *star, "--show-sql", "--json", "--out", path).output
    assert login["password"] not in output + path.read_text()


def test_usage_errors_exit_with_2_and_debug_lets_the_error_rise(duck):
    mistyped = invoke("train", duck.source, "--tabel", "t")
    assert (mistyped.exit_code, "--table" in mistyped.stderr) == (2, True)
    with pytest.raises(Exception, match='no table "t"'):
        invoke("inspect", duck.source, "--table", "t", "--debug")


def test_long_work_reports_its_progress(duck, monkeypatch):
    load_shop(duck)
    command = ["train", duck.source, "--table", f"{duck.schema}.orders", "--target", "late"]
    monkeypatch.setattr("stardt.cli.terminal.QUIET_SECONDS", 3600)
    assert succeed(*command).stderr == ""
    monkeypatch.setattr("stardt.cli.terminal.QUIET_SECONDS", -1)
    assert " s] Depth 1: 1 node, 80 rows" in succeed(*command).stderr


@pytest.mark.parametrize("before", [[], ["show", "model.json"], ["index"]])
def test_a_url_out_of_place_does_not_show_its_password(before):
    result = invoke(*before, "postgresql://me:hunter2@db/sales")
    assert result.exit_code == 2
    assert "db/sales" in result.output
    assert "hunter2" not in result.output
