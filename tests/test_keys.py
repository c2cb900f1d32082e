"""Links whose two sides differ in type or collation."""

import psycopg2
import pytest

import stardt
from tests.support.checks import grow
from tests.support.ways import without_spark

pytestmark = pytest.mark.kept_open
each_conversion = pytest.mark.parametrize(
    ("foreign", "own", "twin"),
    [
        ("text COLLATE nocase", "text", ("a", "A")),
        ("double precision", "bigint", (2**62, 2**62 + 1)),
    ],
)
PLAIN = {"join": "t.k = d.k", "features": "d.g"}
VERSIONED = PLAIN | {"valid": "d=since,until", "as_of": "day"}


def load(db, foreign, own, key):
    if db.name == "postgres":
        db.run("""CREATE COLLATION nocase
                  (provider = icu, locale = 'und-u-ks-level2', deterministic = false)""")
    db.table("d", f"k {own} PRIMARY KEY, g int", [(key, 0), (1, 1)])
    db.table("t", f"id int PRIMARY KEY, k {foreign}, y int", [(1, key, 0), (2, 1, 1)])
    db.run("""ALTER TABLE d ADD since date; ALTER TABLE d ADD until date;
              ALTER TABLE t ADD day date DEFAULT '2024-01-01'""")


@without_spark
@each_conversion
@pytest.mark.parametrize("options", [PLAIN, VERSIONED])
def test_keys_that_are_equal_as_the_link_compares_them_never_multiply_rows(
    db, foreign, own, twin, options
):
    load(db, foreign, own, twin[0])
    star = db.star("t", "y", **options)
    model = grow(star)
    assert model.evaluate(db.star()).accuracy == 1
    db.run(f"INSERT INTO d (k, g) VALUES ('{twin[1]}', 1)")
    for use in (lambda: grow(star), lambda: model.evaluate(db.star())):
        with pytest.raises(stardt.InputError, match="d has 2 rows with k = "):
            use()


@each_conversion
def test_nor_do_they_in_a_job_that_sql_runs(installed, foreign, own, twin):
    load(pg := installed, foreign, own, twin[0])
    pg.run(f"CREATE TABLE past AS TABLE t; ALTER TABLE past ALTER k TYPE {own}")
    jobs = {"retrain": {"train": {"table": "shop.t", "target": "y", "algorithm": "id3", **PLAIN}}}
    for name, options in {"plain": PLAIN, "versioned": VERSIONED}.items():
        # Only the table that is scored has the other type.
        star = pg.star("past", "y", **options | {"join": "past.k = d.k"})
        stardt.DecisionTree(prune="none").fit(star, name=name)
        jobs[name] = {"predict": {"model": name, "table": "shop.t", "into": f"shop.{name}"}}
    for name, spec in jobs.items():
        stardt.create_job(pg.source, name, spec)
        pg.run(f"CALL stardt.run_job('{name}')")
    pg.run(f"INSERT INTO d (k, g, since) VALUES ('{twin[1]}', 1, '2020-01-01')")
    for name in jobs:
        with pytest.raises(psycopg2.Error, match=r"d has several rows with \(k"):
            pg.run(f"CALL stardt.run_job('{name}')")


def test_an_index_under_another_collation_proves_no_key_unique(postgres):
    load(postgres, "text COLLATE nocase", "text COLLATE nocase", "a")
    postgres.run("""ALTER TABLE d DROP CONSTRAINT d_pkey; CREATE UNIQUE INDEX ON d (k COLLATE "C");
                    INSERT INTO d (k, g) VALUES ('A', 1)""")
    with pytest.raises(stardt.InputError, match="d has 2 rows with k = "):
        grow(postgres.star("t", "y", **PLAIN))


def test_a_link_that_the_engine_cannot_compare_is_named(postgres):
    postgres.run("CREATE TABLE d (k uuid PRIMARY KEY, g int); CREATE TABLE t (k text, y int)")
    with pytest.raises(stardt.InputError, match=r"the link t.k = d.k: .* text = uuid"):
        grow(postgres.star("t", "y", join="t.k = d.k"))
