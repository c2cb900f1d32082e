"""The commands that use a model."""

from pathlib import Path
from typing import Any

import click

import stardt
from stardt.cli import options as o
from stardt.cli.terminal import Result, command, described, screen
from stardt.log import counted, printable
lazy from stardt.files import check_writable

model_argument = click.argument("model")
held_out = o.flag("--held-out", "Take only the rows that the model's hold-out rule chooses.")


@command
@model_argument
@o.option(
    "--format", "text|rules|nodes|sql|dot|html|complexity", "The form to print.", default="text"
)
@o.option("--dialect", "postgres|duckdb|spark", "For sql and html. Default: the training engine's.")
@o.option("--node", "N", "Start at this node; for sql, select its rows.", type=int)
@o.option("--tree", "N", "Only this tree of an ensemble, from 0.", type=int)
@o.option("--source", "URL", "The database that stores MODEL.")
def show(model: str, source: str | None, **given: Any) -> Result:
    """Print a model as a tree, rules, a CSV of nodes, SQL, a Graphviz graph or a web page.

    MODEL is a model file, or the name of a model in the database.
    """
    loaded = stardt.load(model, source)
    return loaded.show(**given, **screen()), lambda: {
        "text": loaded.show(**given),
        "nodes": loaded.nodes(given["node"] or 0, given["tree"]),
    }


@command
@o.together(o.source, model_argument)
@o.option("--into", "TABLE", "Write a table.")
@o.option("--view", "VIEW", "Make a view.")
@o.option("--out", "FILE.csv", "Write a CSV file.", type=Path)
@o.option("--mode", "replace|append|new", "For --into; new adds only rows not yet scored.")
@o.listed("--keep", "COLS", "Columns to copy beside the key.")
@o.flag("--reason", "Add each row's rule.")
@o.together(o.key, o.rows)
def predict(model: str, **given: Any) -> Result:
    """Score rows in the database."""
    if given["out"]:
        check_writable(given["out"], model)
    rows = stardt.load(model, given["source"]).predict(o.take_star(given), **given)
    place = str(given["into"] or given["view"] or given["out"])
    text = (
        f"Made the view {place}." if rows is None else f"Wrote {counted(rows, 'row')} to {place}."
    )
    return printable(text), {"output": place, "rows": rows}


@command
@o.together(o.source, model_argument, o.rows, held_out)
def evaluate(model: str, **given: Any) -> Result:
    """Compare a model's predictions with the truth."""
    return described(stardt.load(model, given["source"]).evaluate(o.take_star(given), **given))


@command
@o.together(o.source, model_argument, o.rows, held_out)
@o.option("--sample", "N", "Shuffle among at most N rows. Default: 20,000.", type=int)
@o.seed
def importance(model: str, **given: Any) -> Result:
    """Show what each feature and table is worth, by gain and by permutation."""
    loaded, star = stardt.load(model, given["source"]), o.take_star(given)
    return described(loaded.importance(star, **o.chosen(given)))


@command
@o.together(o.source, model_argument, click.argument("node", type=int))
@o.option("--into", "SCHEMA", "Where the tables go; made if need be.", required=True)
@o.together(o.schema, o.show_sql)
def extract(model: str, **given: Any) -> Result:
    """Write each table's rows at a node, with class counts.

    NODE is a node's number, as `show` gives it.
    """
    tables = stardt.load(model, given["source"]).extract(o.take_star(given), **given)
    lines = (printable(f"{name}: {counted(rows, 'row')}") for name, rows in tables.items())
    return "\n".join(lines), tables
