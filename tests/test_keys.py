"""Links whose two sides differ in type or collation."""

import pytest

import stardt
from tests.support.checks import grow
from tests.support.ways import without_spark


@without_spark
@pytest.mark.parametrize(
    ("foreign", "own", "twin"),
    [
        ("text COLLATE nocase", "text", ("a", "A")),
        ("double precision", "bigint", (2**62, 2**62 + 1)),
    ],
)
def test_keys_that_are_equal_as_the_link_compares_them_never_multiply_rows(db, foreign, own, twin):
    if db.name == "postgres":
        db.run("""CREATE COLLATION nocase
                  (provider = icu, locale = 'und-u-ks-level2', deterministic = false)""")
    db.table("d", f"k {own} PRIMARY KEY, g int", [(twin[0], 0), (1, 1)])
    db.table("t", f"k {foreign}, y int", [(twin[0], 0), (1, 1)])
    star = db.star("t", "y", join="t.k = d.k")
    model = grow(star)
    assert model.evaluate(db.star()).accuracy == 1
    db.run(f"INSERT INTO d VALUES ('{twin[1]}', 1)")
    for use in (lambda: grow(star), lambda: model.evaluate(db.star())):
        with pytest.raises(stardt.InputError, match="d has 2 rows with k = "):
            use()


def test_a_link_that_the_engine_cannot_compare_is_named(postgres):
    postgres.run("CREATE TABLE d (k uuid PRIMARY KEY, g int); CREATE TABLE t (k text, y int)")
    with pytest.raises(stardt.InputError, match=r"the link t.k = d.k: .* text = uuid"):
        grow(postgres.star("t", "y", join="t.k = d.k"))
