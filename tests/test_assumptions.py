"""What stardt takes for granted of its libraries and engines."""

import ast
from pathlib import Path

from sqlglot import exp

import stardt
from tests.support.checks import grow
from tests.support.ways import without_spark

POSTGRES_SETTINGS = [
    "array_nulls=off",
    "transform_null_equals=on",
    "bytea_output=escape",
    "quote_all_identifiers=on",
    "backslash_quote=off",
    "standard_conforming_strings=off",
]
DUCKDB_SETTINGS = [
    "default_order='DESC'",
    "default_null_order='NULLS_FIRST'",
    "integer_division=true",
    "default_collation='nocase'",
    "ieee_floating_point_ops=false",
    "preserve_insertion_order=false",
]


def test_sqlglot_knows_every_argument_that_we_give_it():
    """It renders a tree without the others, in silence: ANALYZE would lose its table."""
    calls = [
        (node.func.attr, keyword.arg)
        for path in Path(stardt.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func).count(".") == 1
        if ast.unparse(node.func).startswith("exp.") and node.func.attr[0].isupper()
        for keyword in node.keywords
        if keyword.arg
    ]
    assert len(calls) > 50
    unknown = {(kind, name) for kind, name in calls if name not in getattr(exp, kind).arg_types}
    assert unknown <= {("Lambda", "colon")}  # which it renders, but does not declare


@without_spark
def test_no_setting_of_a_callers_connection_changes_a_model(db):
    db.run("""
        CREATE TABLE t AS SELECT 4611686018427387904 + i % 9 AS big, sin(i % 300) AS x,
            (ARRAY['a', 'A', NULL, 'b\\'])[1 + i % 4] AS c,
            ((i % 9 > 3)::int + (i % 4 = 1)::int + (sin(i % 300) > 0.5)::int) % 3 AS y
        FROM generate_series(1, 600) AS s(i)""")

    def models(source):
        star = stardt.Star(source, "t", "y", schema=db.schema)
        tree = grow(star, max_depth=3, strategy="bitmap", holdout=0.2)
        return tree.nodes(), stardt.GradientBoosting(trees=1, max_depth=2).fit(star).nodes()

    expected = models(db.source)
    if db.name == "postgres":
        with db.engine(" ".join(f"-c {setting}" for setting in POSTGRES_SETTINGS)) as engine:
            assert models(engine) == expected
    else:
        with db.connect() as connection:
            connection.execute(";".join(f"SET {setting}" for setting in DUCKDB_SETTINGS))
            assert models(connection) == expected


@without_spark
def test_tables_and_columns_may_be_named_like_stardts_own(db):
    own = [f"stardt_{name}" for name in ("digest", "repeat", "feature_0", "sum_0", "chance_0")]
    rows = [(i % 2, 6, 7, 8, 9, i % 2) for i in range(40)]
    db.table("t", ", ".join(f"{name} int" for name in [*own, "y"]), rows)
    db.table("stardt_counts", "id int, x int", [(6, 0), (7, 1)])
    star = db.star("t", "y", join="t.stardt_repeat = stardt_counts.id")
    stardt.RandomForest(trees=2).fit(star).predict(db.star(), into="scores", keep=own)
    assert sorted(db.run(f"SELECT {', '.join(own)}, prediction FROM scores")) == sorted(rows)
