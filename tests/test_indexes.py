"""A stored index gives the tree of `--max-bins` on its snapshot, from its own tables alone."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

import stardt
from tests.support.checks import assert_scored_as_counted, features_of, grow, is_pure
from tests.support.classics import TITANIC_ID3, load_titanic, outline
from tests.support.cli import refuse, succeed
from tests.support.shop import load_shop
from tests.support.snowflake import Snowflake
from tests.support.turns import engines_take_turns
from tests.test_values import DUCKDB_ONLY, PORTABLE, POSTGRES_ONLY

pytestmark = pytest.mark.kept_open
GOLDEN = Path(__file__).parent / "golden"


def assert_as_plain(star, bins, **options):
    stored = stardt.DecisionTree(index="i", **options).fit(star)
    plain = stardt.DecisionTree(max_bins=bins, **options).fit(star)
    assert stored.fitted.trees == plain.fitted.trees
    assert (stored.classes, features_of(stored)) == (plain.classes, features_of(plain))
    assert stored.training.remarks[1:] == plain.training.remarks
    return stored


def random_learner(rng):
    return {
        "algorithm": rng.choice(["cart", "cart", "id3", "c45"]),
        "max_depth": rng.choice([3, 5]),
        "prune": rng.choice(["none", "none", "mdl"]),
        "min_samples_leaf": rng.choice([1, 3]),
        "jobs": rng.choice([None, 2]),
    }


def changed(db):
    [index] = stardt.list_indexes(db.source, check=True)
    return index.changed


@engines_take_turns
@pytest.mark.parametrize("seed", range(1, 5))
def test_random_snowflake(db, seed, monkeypatch):
    for name, value in {
        "index.CHUNK_ROWS": 10,
        "clustering.SAMPLE_ROWS": 30 if seed % 2 else 1000,
        "clustering.FEWEST_SAMPLES": 1,
    }.items():
        monkeypatch.setattr(f"stardt.counting.bitmaps.{name}", value)
    if seed == 4:
        monkeypatch.setattr("stardt.survey.condensing.FEWEST_ROWS", 0)
        monkeypatch.setattr("stardt.survey.condensing.REPEATS", 0)
    rng, snowflake = random.Random(seed), Snowflake(seed)
    snowflake.load(db)
    star, bins = snowflake.star(db), {1: 4, 2: 70, 3: 255, 4: 6}[seed]
    index = stardt.build_index(star, "i", max_bins=bins)
    assert_as_plain(star, bins, **random_learner(rng))
    some = rng.sample(index.features, (len(index.features) + 1) // 2)
    subset = db.star("t0", "y", key="id", join=star.spec.join, features=some)
    assert_as_plain(subset, bins, **random_learner(rng))


@engines_take_turns
@pytest.mark.parametrize("seed", range(10, 13))
def test_random_snowflake_with_appends(db, seed):
    rng, snowflake = random.Random(seed), Snowflake(seed)
    snowflake.load(db)
    star, bins, size = snowflake.star(db), [5, 255][seed % 2], snowflake.sizes[0]
    stardt.build_index(star, "i", max_bins=bins, append_key="id")

    def append(copy, **changes):
        changes["id"] = f"id + {copy * size}"
        columns = ", ".join(changes.get(name, name) for name in snowflake.rows[0][0])
        db.run(f"INSERT INTO t0 SELECT {columns} FROM t0 WHERE id < {size}")
        assert stardt.refresh_index(db.source, "i").appended > 0
        assert changed(db) is False

    # A copy of every row keeps the quantiles. Its new class and categories sort first.
    append(
        1,
        y="CASE WHEN id % 3 = 0 AND y > '' THEN 'b' ELSE y END",
        word="replace(word, 'w1', 'a')",
        tag="replace(tag, 'b', '!')",
    )
    assert_as_plain(star, bins, **random_learner(rng))

    append(2, few="few * 3", many="many + id", real="real * 1.5 - 1")
    model = grow(star, index="i", algorithm=rng.choice(["cart", "id3"]), max_depth=5)
    labelled = f"SELECT leaf FROM ({model.to_sql(db.name)}) AS s JOIN t0 USING (id) WHERE y > ''"
    assert_scored_as_counted(db, model, labelled)
    assert model.fitted.orphans == grow(star, max_depth=1).fitted.orphans


@pytest.mark.parametrize("categorical", [False, True])
def test_hard_values_are_kept_exactly_by_a_build_and_by_an_append(db, categorical):
    own = POSTGRES_ONLY if db.name == "postgres" else DUCKDB_ONLY
    cases = PORTABLE | {k: v for k, v in own.items() if k not in ("enum", "domain", "collation")}
    # Class n has each column's nth value. The odd classes come later.
    size, names = 8, [f"x{i}" for i in range(len(cases))]
    cases["text"] = ("text", PORTABLE["text"][1][:12:2] + PORTABLE["text"][1][8:10])
    columns = ", ".join(
        f"{name} {case[0]}" for name, case in zip(names, cases.values(), strict=True)
    )
    rows = [
        (n % 2 * 100 + 2 * n + copy, f"c{n}", *(v[n % len(v)] for _, v in cases.values()))
        for n in range(size)
        for copy in range(2)
    ]
    db.table("every", f"id integer, y text, {columns}", rows)
    db.run("CREATE TABLE t AS SELECT * FROM every")
    options = {"key": "id", "categorical": names if categorical else None}
    stardt.build_index(db.star("t", "y", **options), "whole")
    db.run("DELETE FROM t WHERE id >= 100")
    stardt.build_index(db.star("t", "y", **options), "i", append_key="id")
    db.run("INSERT INTO t SELECT * FROM every WHERE id >= 100")
    grown = stardt.refresh_index(db.source, "i")
    assert grown.appended == size
    assert [index.changed for index in stardt.list_indexes(db.source, check=True)] == [False] * 2

    def bins(name):
        [(info,)] = db.run(f"SELECT info FROM stardt_index_{name}")
        return {f["column"]: f for f in json.loads(info)["index"]["features"]}

    whole = bins("whole")
    for column, feature in bins("i").items():
        if feature["categorical"]:
            assert sorted(feature["low"]) == sorted(whole[column]["low"])
        else:
            ends = (whole[column]["low"][0], whole[column]["high"][-1])
            assert (feature["low"][0], feature["high"][-1]) == ends
    for name in random.Random(1).sample(grown.features, 4 if categorical else 12):
        assert_scored_as_counted(db, grow(db.star(features=[name]), index="i", algorithm="id3"))
    for name in random.Random(0).sample(names, 2):
        star = db.star(features=[name])
        plain = db.star("t", "y", **options, features=[name])
        assert grow(star, index="whole").nodes() == grow(plain, max_bins=255).nodes()


def test_titanic_gives_wekas_tree_after_its_table_is_dropped(db, tmp_path):
    load_titanic(db)
    star = ["--schema", db.schema, "--table", "titanic", "--target", "survivor"]
    built = json.loads(succeed("index", "build", db.source, "i", *star, "--json").stdout)
    assert (built["name"], built["rows"], built["max_bins"]) == (f"{db.schema}.i", 2201, 255)
    db.run("DROP TABLE titanic")
    for same in ([], [*star, "--max-bins", 255, "--strategy", "bitmap"]):
        out = ["--algorithm", "id3", "--out", tmp_path / "m.json"]
        assert built["as_of"] in succeed("train", db.source, "--index", "i", *same, *out).stderr
        model = stardt.load(tmp_path / "m.json")
        assert outline(model.nodes()) == TITANIC_ID3
    learner = model.fitted.learner
    assert (learner["index"], learner["index_as_of"]) == (built["name"], built["as_of"])
    listed = succeed("index", "list", db.source, "--check").stdout
    assert 'changed: there is no table "titanic"' in listed
    assert "titanic" in refuse("index", "refresh", db.source, "i")
    succeed("index", "drop", db.source, "I")
    assert db.relations() == []


def test_training_imports_no_slow_library(postgres):
    stardt.build_index(load_shop(postgres), "i")
    script = """import sys, stardt
stardt.DecisionTree(index="i").fit(stardt.Star(sys.argv[1]))
print(*sys.modules)"""
    imported = set(
        subprocess.check_output([sys.executable, "-c", script, postgres.source], text=True).split()
    )
    assert imported & {"numpy", "alembic", "sqlalchemy", "rich", "duckdb"} == {"numpy"}


def test_an_index_is_a_snapshot_and_is_used_only_when_named(db):
    star = load_shop(db)
    stardt.build_index(star, "i")
    before = grow(star).nodes()
    db.run("DELETE FROM orders WHERE id >= 150")
    assert grow(star, index="i").nodes() == before != grow(star).nodes()
    assert stardt.refresh_index(db.source, "i").rows == 150
    assert_as_plain(star, 255)


def test_lists_choose_among_the_features(db):
    load_shop(db)
    db.run("ALTER TABLE orders ADD fixed integer DEFAULT 1")
    stardt.build_index(db.star("orders", "late"), "i")
    for lists in (
        {"exclude": "customers"},
        {"exclude": "customers.*,id"},
        {"features": "regions,fixed", "include": "kilos"},
        {"features": "fixed"},
    ):
        assert_as_plain(db.star("orders", "late", **lists), 255)


def test_a_filter_is_part_of_the_index(db):
    star = load_shop(db).where("kilos > 0")
    assert stardt.build_index(star, "i", append_key="id").rows == 160
    db.run("INSERT INTO orders SELECT id + 200, 1, 1, kilos, NULL FROM orders")
    assert stardt.refresh_index(db.source, "i").appended == 0
    assert is_pure(assert_as_plain(star, 255))


def test_check_sees_each_kind_of_change(db):
    load_shop(db)
    db.run("""CREATE TABLE t AS SELECT id, customer_id, kilos, (kilos - 2)::numeric(4, 1) AS n, late
              FROM orders; CREATE TABLE c AS SELECT id, age FROM customers""")
    stardt.build_index(db.star("t", "late", join="t.customer_id = c.id"), "i")
    db.run(
        "CREATE TABLE u AS SELECT * FROM t ORDER BY id DESC; DELETE FROM t; INSERT INTO t TABLE u"
    )
    assert changed(db) is False
    for swap in (
        "UPDATE t SET kilos = 1 - kilos WHERE id IN (0, 11)",
        "UPDATE t SET n = -n WHERE id = 0",
        "UPDATE t SET late = NOT late WHERE id = 0",
        "UPDATE c SET age = -age WHERE id = 3",
    ):
        db.run(swap)
        assert changed(db) is True, swap
        db.run(swap)
    assert changed(db) is False
    db.run("ALTER TABLE c DROP age")
    assert "c.age is gone" in stardt.list_indexes(db.source, check=True)[0].reason


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("INSERT INTO t VALUES (9, 'a', true)", "the last one indexed"),
        ("INSERT INTO t VALUES (NULL, 'a', true)", "or NULL"),
        ("INSERT INTO t SELECT day + 10, 'k' || day, y FROM t", "t.x has outgrown"),
        ("ALTER TABLE t ALTER day TYPE bigint", "another type"),
    ],
)
def test_a_refresh_that_cannot_append_rebuilds_and_says_so(db, change, reason):
    db.table("t", "day integer, x text, y boolean", [(i, "ab"[i % 2], i > 4) for i in range(10)])
    star = db.star("t", "y", features="x")
    stardt.build_index(star, "i", append_key="day")
    db.run(change)
    refreshed = succeed("index", "refresh", db.source, "i", "--json")
    assert reason in refreshed.stderr
    assert json.loads(refreshed.stdout)["appended"] is None
    assert_as_plain(star, 255, prune="none")


def test_a_numeric_target_gains_classes_and_a_time_is_a_key(db):
    rows = [(f"2024-01-01 00:00:00.00000{i}+02", i % 3, 10 + i % 3 * 10) for i in range(8)]
    db.table("t", "moment timestamptz, x integer, y integer", rows)
    star = db.star("t", "y", features="x")
    stardt.build_index(star, "i", append_key="moment")
    db.run("INSERT INTO t VALUES ('2024-01-01 00:00:00.000008+02', 1, 9)")
    assert stardt.refresh_index(db.source, "i").appended == 1
    assert assert_as_plain(star, 255, prune="none").classes == ["9", "10", "20", "30"]
    assert stardt.refresh_index(db.source, "i", full=True).appended is None


def test_what_an_index_cannot_serve_is_refused(db):
    load_shop(db)
    star = ["--schema", db.schema, "--table", "orders", "--target", "late"]
    assert "no index" in refuse("train", db.source, "--index", "i")
    succeed("index", "build", db.source, "shop", *star, "--exclude", "age", "--max-bins", 300)
    for options, message in [
        (["--table", "couriers"], f"--table {db.schema}.orders"),
        (["--schema", "elsewhere"], f"--schema {db.schema}"),
        (["--target", "kilos > 1"], '--target "late"'),
        (["--key", "kilos"], "--key id"),
        (["--join", "orders.id = regions.id"], "without --join"),
        (["--categorical", "kilos"], "without --categorical"),
        (["--where", "id > 3"], "without --where"),
        (["--max-bins", 8], "--max-bins 300"),
        (["--weight", "kilos"], "--weight"),
        (["--strategy", "fold"], "--strategy fold"),
        (["--features", "age"], "customers.age is not in the index"),
        (["--features", "kilo"], "did you mean kilos"),
        (["--algorithm", "id3"], "300 bins"),
    ]:
        assert message in refuse("train", db.source, "--index", "shop", *options)
    assert "did you mean shop" in refuse("index", "drop", db.source, "shops")
    for options, message in [
        (["x" * 51], "50 bytes"),
        (["nowhere.i"], "no schema"),
        (["i", "--append-key", "kilos"], "must be an integer"),
        (["i", "--append-key", "id", "--where", "now() IS NOT NULL"], "reads the clock"),
        (["i", "--features", "orders.late"], "nothing to index"),
        (["i", "--max-bins", 1], "--max-bins"),
    ]:
        assert message in refuse("index", "build", db.source, *options, *star)


def test_names_are_quoted_and_an_ambiguous_one_is_refused(db):
    star, name = load_shop(db), '"a.b ""c"'
    db.run(f"CREATE SCHEMA {db.schema}_2")
    stardt.build_index(star, name)
    stardt.build_index(star, f"{db.schema}_2.{name}")
    with pytest.raises(stardt.InputError, match="ambiguous"):
        grow(star, index=name)
    stardt.drop_index(db.source, f"{db.schema}.{name}")
    assert is_pure(grow(star, index=name))


def test_no_other_table_is_replaced_and_nothing_else_replaces_an_index(db):
    star = load_shop(db)
    db.run("CREATE TABLE stardt_bits_mine AS SELECT 1 AS x")
    with pytest.raises(stardt.InputError, match="will not be replaced"):
        stardt.build_index(star, "mine")
    stardt.build_index(star, "i")
    for table in ("stardt_index_i", "stardt_bits_i"):
        with pytest.raises(stardt.InputError, match="will not be replaced"):
            grow(star, index="i").predict(star, into=table)


@pytest.mark.parametrize(
    ("edit", "message"),
    [("""'"version":1', '"version":2'""", "newer stardt"), ("'north', 'west'", "damaged")],
)
def test_a_newer_or_edited_index_is_refused_and_can_be_built_again(db, edit, message):
    stardt.build_index(star := load_shop(db), "i")
    db.run(f"UPDATE stardt_index_i SET info = replace(info, {edit})")
    assert message in refuse("train", db.source, "--index", "i")
    assert message in succeed("index", "list", db.source).stderr
    stardt.build_index(star, "i")
    assert is_pure(grow(star, index="i"))


def test_an_index_of_version_1_still_trains(db):
    """The dumps are of a released format: add new ones beside them, and never edit these."""
    db.run((GOLDEN / f"index_1_{db.name}.sql").read_text("utf-8"))
    rules = grow(stardt.Star(db.source), index="golden").show("rules")
    assert rules.splitlines() == (GOLDEN / "index_1_rules.txt").read_text("utf-8").splitlines()
