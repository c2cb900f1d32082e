"""Score tables that are kept up to date while others read them, and scores as data frames."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import stardt
from tests.support.checks import grow
from tests.support.shop import load_shop

COUNT = "SELECT count(*), count(prediction) FROM scores"


def refused(message):
    return pytest.raises(stardt.InputError, match=message)


def columns(db):
    return " ".join(db.columns("scores"))


def test_modes_replace_append_or_add_what_is_new(db):
    star = load_shop(db)
    stump, model = grow(star, max_depth=1), grow(star)
    assert stump.predict(star.where("orders.id < 50"), into="scores", mode="new") == 50
    assert model.predict(star, into="scores", mode="new") == 150
    assert model.predict(star, into="scores", mode="new") == 0
    assert db.run(
        "SELECT model_version, count(*) FROM scores GROUP BY 1 ORDER BY min(scored_at)"
    ) == [
        (stump.version, 50),
        (model.version, 150),
    ]
    assert model.predict(star, into="scores", mode="append") == 200
    assert db.run(COUNT) == [(400, 400)]
    with refused("new rows have .*kilos.*discard its rows with --mode replace"):
        model.predict(star, into="scores", mode="append", keep="kilos")
    assert model.predict(star, into="scores", keep="kilos", reason=True) == 200
    assert columns(db) == "id kilos prediction leaf p_false p_true reason model_version scored_at"
    [(leaf, reason)] = db.run("SELECT leaf, reason FROM scores WHERE id = 30")
    assert f"[{leaf}] IF {reason} THEN true" in model.show("rules")


def test_a_null_key_is_new_only_once(db):
    db.table(
        "t", "a integer, b text, x integer, y boolean", [(1, None, 0, False), (1, "b", 1, True)]
    )
    star = db.star("t", "y", key="a,b")
    model = grow(star)
    assert [model.predict(star, into="scores", mode="new") for _ in range(2)] == [2, 0]


def test_modes_that_cannot_work_are_refused(db):
    star = load_shop(db)
    model = grow(star)
    model.predict(star, view="live")
    db.table("fresh", "customer_id integer, kilos float8", [(0, 4)])
    for rows, options, message in [
        (star, {"into": "scores", "mode": "apend"}, "did you mean append"),
        (star, {"view": "live", "mode": "new"}, "--mode goes with --into"),
        (star, {"into": "live", "mode": "append"}, "is a view"),
        (db.star("fresh"), {"into": "scores", "mode": "new", "keep": "kilos"}, "give --key"),
    ]:
        with refused(message):
            model.predict(rows, **options)


@pytest.mark.parametrize("kind", ["into", "view"])
def test_dependent_views_survive(db, kind):
    star = load_shop(db)
    grow(star, max_depth=1).predict(star, **{kind: "scores"})
    db.run(f"CREATE VIEW report AS SELECT id FROM {db.schema}.scores WHERE p_true = 1")
    grow(star).predict(star, reason=True, **{kind: "scores"})
    assert db.run("SELECT count(*) FROM report") == [(40,)]


def test_indexes_and_policies_survive_and_a_column_in_use_is_not_dropped(postgres):
    star = load_shop(postgres)
    model = grow(star)
    model.predict(star, into="scores", keep="kilos")
    postgres.run("""CREATE UNIQUE INDEX by_id ON scores (id);
                    CREATE VIEW report AS SELECT kilos FROM scores;
                    ALTER TABLE scores ENABLE ROW LEVEL SECURITY""")
    model.predict(star, into="scores", keep="age,kilos")
    assert postgres.run("""SELECT relrowsecurity, to_regclass('by_id') IS NOT NULL
                           FROM pg_class WHERE oid = 'scores'::regclass""") == [(True, True)]
    with refused("cannot drop column kilos"):
        model.predict(star, into="scores")
    postgres.run("ALTER TABLE scores FORCE ROW LEVEL SECURITY")
    with refused("row-level security"):
        model.predict(star, into="scores", keep="age,kilos")


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
def test_replacing_scores_never_reaches_the_rows_that_refer_to_them(postgres, action):
    star = load_shop(postgres)
    model = grow(star)
    model.predict(star, into="scores")
    postgres.run(f"""ALTER TABLE scores ADD PRIMARY KEY (id);
                     CREATE TABLE reviews (id integer REFERENCES scores ON DELETE {action});
                     INSERT INTO reviews VALUES (7)""")
    with refused("would then delete or change rows of .*reviews"):
        model.predict(star, into="scores")
    assert model.predict(star, into="scores", mode="new") == 0
    assert postgres.run("TABLE reviews") == [(7,)]


def test_portable_sql_says_when_it_has_no_key(duck, caplog):
    duck.table("t", "x integer, y boolean", [(0, False), (1, True)])
    grow(duck.star("t", "y")).to_sql()
    assert "nothing ties these scores to rows" in caplog.text


def test_a_reader_with_an_earlier_snapshot_sees_the_old_scores(postgres):
    star = load_shop(postgres)
    model = grow(star)
    model.predict(star, into="scores")
    with postgres.connect() as reader, reader.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        model.predict(star.where("orders.id < 9"), into="scores")
        cursor.execute(COUNT)
        assert (cursor.fetchall(), postgres.run(COUNT)) == ([(200, 200)], [(9, 9)])


@pytest.mark.parametrize(("mode", "rows"), [("replace", 200), ("append", 800), ("new", 200)])
def test_runs_that_make_one_table_at_once_all_succeed(postgres, mode, rows):
    star = load_shop(postgres)
    model, slow = grow(star), star.where("(SELECT count(*) FROM generate_series(1, 300000)) > 0")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: model.predict(slow, into="scores", mode=mode), range(4)))
    assert postgres.run(COUNT) == [(rows, rows)]


def test_scores_come_back_as_frames(db, monkeypatch):
    monkeypatch.setattr("stardt.engines.postgres.frames.BATCH_ROWS", 100)
    star = load_shop(db)
    model = grow(star)
    table = model.predict(star, frame="arrow", keep="brand").sort_by("id")
    types = ["int32", "string", "bool", "int32", "double", "double"]
    assert (list(map(str, table.schema.types)), len(table)) == (types, 200)
    assert list(table.to_pylist()[30].values()) == [30, "ant", True, 3, 0, 1]
    assert model.predict(star.where("false"), frame="arrow", keep="brand").schema == table.schema
    assert model.predict(star, frame="pandas").set_index("id").loc[30, "prediction"]
    assert model.predict(star, frame="polars").get_column("p_true").sum() == 40
    with refused("did you mean pandas"):
        model.predict(star, frame="panda")


def test_the_registrys_schema_comes_last_in_the_search_path(installed):
    installed.run("CREATE TABLE models AS SELECT i AS x, i > 2 AS y FROM generate_series(1, 4) i")
    star = stardt.Star(f"{installed.source}?options=-csearch_path%3Dstardt,shop", "models", "y")
    grow(star).predict(star, into="scores", keep="x")
    assert installed.run("SELECT count(*) FROM shop.scores") == [(4,)]
