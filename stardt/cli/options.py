"""The options that commands share. Each is named as the Python API's parameter is."""

import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import click

import stardt

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def option(spelling: str, metavar: str, help: str, **more: Any) -> Decorator:
    return click.option(spelling, metavar=metavar, help=help, **more)


def flag(spelling: str, help: str) -> Decorator:
    return click.option(spelling, is_flag=True, help=help)


def listed(spelling: str, metavar: str, help: str) -> Decorator:
    """A list with commas, which may be given more than once."""
    return option(spelling, metavar, help, multiple=True, callback=_joined)


def _joined(_: object, __: object, lists: tuple[str, ...]) -> str | None:
    return ",".join(lists) or None


def _number_or_word(_: object, __: object, text: str | None) -> int | float | str | None:
    if text is None or not re.fullmatch(r"\d+\.?\d*|\.\d+", text, re.ASCII):
        return text
    return float(text) if "." in text else int(text)


def together(*decorators: Decorator) -> Decorator:
    return lambda function: reduce(lambda inner, add: add(inner), reversed(decorators), function)


METRICS = "log_loss|accuracy|auc|rmse|mae|r2"

source = click.argument("source")
name = click.argument("name")
schema = option("--schema", "S", "Where unqualified tables are.")
key = option("--key", "COLS", "What identifies a root row, if no primary key does.")
where = option("--where", "SQL", "A filter on the root's rows.", multiple=True)
weight = option("--weight", "COL", "A weight for each row.")
as_of = option("--as-of", "X", "The moment of each prediction: a column, expression or date.")
show_sql = flag("--show-sql", "Log each statement with its time.")

_STAR = {
    "table": option("--table", "T", "The root table or view."),
    "target": option("--target", "X", "What to predict: a column or a SQL expression."),
    "key": key,
    "schema": schema,
    "join": option(
        "--join",
        "COND",
        'A link that the catalog lacks: "flights.tailnum = planes.tailnum". Repeatable.',
        multiple=True,
    ),
    "features": listed("--features", "L", "Use only these: table.column, with * patterns."),
    "include": listed("--include", "L", "Also use these, such as a key."),
    "exclude": listed("--exclude", "L", "Leave out these columns or tables."),
    "categorical": listed("--categorical", "L", "Numbers to treat as categories."),
    "where": where,
    "show_sql": show_sql,
}
star = together(*_STAR.values())

_TIME = {
    "as_of": as_of,
    "children": option(
        "--children",
        "T=TIME",
        "Summarise a one-to-many table, dated by a column or `none`. Repeatable.",
        multiple=True,
    ),
    "windows": listed("--windows", "L", "Recent spans to summarise too, such as 7d,30d."),
    "valid": option(
        "--valid", "T=FROM,TO", "Join the version in force at --as-of. Repeatable.", multiple=True
    ),
}
time = together(*_TIME.values())

rows = together(
    schema,
    option("--table", "T", "The table to score. Default: the training table."),
    where,
    as_of,
    flag("--allow-orphans", "Score even if far more keys are orphans than in training."),
    show_sql,
)

spec = option("--spec", "FILE.toml", "Read options from a file. Those given here win.")

seed = option("--seed", "N", "Decides all that is left to chance. Default: 0.", type=int)

holdout = together(
    option("--holdout", "FRACTION", "Keep this share of the rows out, to test on.", type=float),
    option("--holdout-by", "COL", "Hold out whole groups. Default share: 0.2."),
    option("--holdout-where", "SQL", "Hold out the rows that pass this test."),
    seed,
)

task = option(
    "--task", "classification|regression", "Default: regression if the target has fractions."
)

learner = together(
    option("--algorithm", "cart|id3|c45|forest|boost", "Default: cart, one binary tree."),
    task,
    option("--criterion", "gini|entropy|gain_ratio|squared_error", "Default: the algorithm's own."),
    option("--max-depth", "N", "Default: 10; boost: 6; none with --max-leaves.", type=int),
    option("--max-leaves", "N", "Grow the best splits first, up to N leaves.", type=int),
    option("--min-samples-leaf", "N", "The fewest rows in a leaf, or their share.", type=float),
    option("--min-samples-split", "N", "The fewest rows to split, or their share.", type=float),
    option("--min-gain", "X", "The least weighted fall in impurity. Default: 0.", type=float),
    option("--max-bins", "N", "Split only at N quantiles. Default: exact for cart.", type=int),
    option("--class-weight", "W", 'Weights such as "yes=5,no=1", or "balanced".'),
    option("--prune", "mdl|pessimistic|both|cost-complexity|none", "Default: the algorithm's own."),
    option("--cv", "K", "Cross-validate in K folds, and prune as they suggest.", type=int),
    option("--cp", "X", "Prune by cost-complexity, as rpart does.", type=float),
    option("--ccp-alpha", "X", "Prune by cost-complexity, as scikit-learn does.", type=float),
    option("--trees", "N", "Of a forest, or rounds of boosting. Default: 100.", type=int),
    option(
        "--max-features",
        "N",
        "To try at a forest's node: a number, a share, sqrt, log2 or all.",
        callback=_number_or_word,
    ),
    option("--learning-rate", "X", "Of boosting. Default: 0.1.", type=float),
    option("--l2", "X", "Boosting's penalty on a leaf's value. Default: 1.", type=float),
    option("--subsample", "X", "The share of the rows in a round of boosting.", type=float),
    option("--early-stopping", "N", "Stop boosting after N rounds without progress.", type=int),
    holdout,
    option("--strategy", "auto|propagate|fold|bitmap", "How to count; never changes the tree."),
    option("--index", "NAME", "Count from this stored index, not from the tables."),
    option(
        "--jobs", "N", "Connections, DuckDB's threads, or Spark's shuffle partitions.", type=int
    ),
)


def chosen(given: dict[str, Any]) -> dict[str, Any]:
    """The options that were typed, so that the others keep the API's defaults."""
    return {name: value for name, value in given.items() if value is not None}


def take_star(given: dict[str, Any]) -> stardt.Star:
    """Take the source and the options that describe a star out of a command's arguments."""
    own = {name: given.pop(name) for name in (*_STAR, *_TIME, "weight") if name in given}
    return stardt.Star(given.pop("source"), **own)
