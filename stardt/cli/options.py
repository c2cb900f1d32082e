"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import stardt


def _option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, show_default=False)


Source = Annotated[str, Argument(metavar="SOURCE", help="A PostgreSQL URL or a DuckDB file.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.", readable=False)]

Table = Annotated[str, _option("T", "The root table or view.")]
TrainTable = Annotated[str | None, _option("T", "The root table or view. Not needed with --index.")]
RowsTable = Annotated[str | None, _option("T", "The table to score. Default: the training table.")]
Target = Annotated[str | None, _option("X", "What to predict: a column or a SQL expression.")]
Key = Annotated[str | None, _option("COLS", "What identifies a root row, if no primary key does.")]
Schema = Annotated[str | None, _option("S", "Where unqualified tables are.")]
Join = Annotated[
    list[str] | None,
    _option(
        "COND", 'A link that the catalog lacks: "flights.tailnum = planes.tailnum". Repeatable.'
    ),
]
Features = Annotated[
    list[str] | None, _option("L", "Use only these: table.column, with * patterns.")
]
Include = Annotated[list[str] | None, _option("L", "Also use these, such as a key.")]
Exclude = Annotated[list[str] | None, _option("L", "Leave out these columns or tables.")]
Categorical = Annotated[list[str] | None, _option("L", "Numbers to treat as categories.")]
Where = Annotated[list[str] | None, _option("SQL", "A filter on the root's rows.")]
Weight = Annotated[str | None, _option("COL", "A weight for each row.")]

Algorithm = Annotated[
    str, _option("cart|id3|c45", "Binary splits (cart, the default) or multiway.")
]
Task = Annotated[str | None, _option("classification", "Take any numeric target as classes.")]
Criterion = Annotated[
    str | None, _option("gini|entropy|gain_ratio", "Default: the algorithm's own.")
]
MaxDepth = Annotated[int | None, _option("N", "Default: 10, unless --max-leaves is given.")]
MaxLeaves = Annotated[int | None, _option("N", "Grow the best splits first, up to N leaves.")]
MinSamplesLeaf = Annotated[
    float, _option("N", "The fewest rows in a leaf, or their share. Default: 1.")
]
MinSamplesSplit = Annotated[
    float, _option("N", "The fewest rows to split, or their share. Default: 2.")
]
MinGain = Annotated[float, _option("X", "The least weighted fall in impurity. Default: 0.")]
Prune = Annotated[str | None, _option("mdl|pessimistic|none", "Default: the algorithm's own.")]
MaxBins = Annotated[int | None, _option("N", "Split only at N quantiles. Default: exact; id3: 10.")]
Strategy = Annotated[
    str, _option("auto|propagate|fold|bitmap", "How counts are made; never changes the tree.")
]
Jobs = Annotated[int | None, _option("N", "Connections on PostgreSQL, threads on DuckDB.")]
Index = Annotated[str | None, _option("NAME", "Count from this stored index, not from the tables.")]
IndexBins = Annotated[int | None, _option("N", "Cut ordered features into N ranges. Default: 255.")]
AppendKey = Annotated[
    str | None,
    _option("COL", "A root column that rises with each new row; refresh adds only those."),
]

AllowOrphans = Annotated[
    bool,
    Option("--allow-orphans", help="Score even if far more keys are orphans than in training."),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
ShowSql = Annotated[bool, Option("--show-sql", help="Log each statement with its time.")]
Debug = Annotated[bool, Option("--debug", help="Show the traceback of an error.")]


def commas(lists: list[str] | None) -> str | None:
    return ",".join(lists) if lists else None


def star_of(context: Context) -> "stardt.Star":
    """The star that a command's options describe. They are named as its parameters are."""
    given = context.params
    plain = ("table", "target", "key", "schema", "join", "where", "weight", "show_sql")
    lists = ("features", "include", "exclude", "categorical")
    return stardt.Star(
        given["source"],
        **{name: given[name] for name in plain if name in given},
        **{name: commas(given.get(name)) for name in lists},  # type: ignore[arg-type]
    )
