"""The commands that use a model."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import stardt
from stardt.cli import options as o
from stardt.cli.options import commas, star_of
from stardt.cli.terminal import result, working
from stardt.log import counted, printable

Model = Annotated[
    str, Argument(metavar="MODEL", help="A model file, or the name of a model in the database.")
]


def show(
    model: Model,
    format: Annotated[
        str, Option(metavar="text|rules|nodes|sql", help="The form to print.")
    ] = "text",
    dialect: Annotated[
        str | None,
        Option(metavar="postgres|duckdb", help="For sql. Default: the training engine's."),
    ] = None,
    node: Annotated[
        int | None, Option(metavar="N", help="Start at this node; for sql, select its rows.")
    ] = None,
    source: Annotated[
        str | None, Option("--source", metavar="URL", help="The database that stores MODEL.")
    ] = None,
    as_json: o.Json = False,
    debug: o.Debug = False,
) -> None:
    """Print a model as a tree, rules, a CSV of nodes, or SQL."""
    with working(debug):
        loaded = stardt.load(model, source)
        text = loaded.show(format, dialect, node)
    result(text, as_json and {"text": text, "nodes": loaded.nodes(node or 0)}, as_json)


def predict(
    context: typer.Context,
    source: o.Source,
    model: Model,
    into: Annotated[str | None, Option(metavar="TABLE", help="Write a table.")] = None,
    view: Annotated[str | None, Option(metavar="VIEW", help="Make a view.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Write a CSV file.")] = None,
    schema: o.Schema = None,
    table: o.RowsTable = None,
    where: o.Where = None,
    key: o.Key = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLS", help="Columns to copy beside the key.")
    ] = None,
    allow_orphans: o.AllowOrphans = False,
    as_json: o.Json = False,
    show_sql: o.ShowSql = False,
    debug: o.Debug = False,
) -> None:
    """Score rows in the database."""
    with working(debug):
        from stardt.files import check_writable

        if out:
            check_writable(out, model)
        rows = stardt.load(model, source).predict(
            star_of(context),
            into=into,
            view=view,
            out=out,
            keep=commas(keep),
            allow_orphans=allow_orphans,
        )
    place = str(into or view or out)
    text = (
        f"Made the view {place}." if rows is None else f"Wrote {counted(rows, 'row')} to {place}."
    )
    result(printable(text), {"output": place, "rows": rows}, as_json)


def evaluate(
    context: typer.Context,
    source: o.Source,
    model: Model,
    schema: o.Schema = None,
    table: o.RowsTable = None,
    where: o.Where = None,
    allow_orphans: o.AllowOrphans = False,
    as_json: o.Json = False,
    show_sql: o.ShowSql = False,
    debug: o.Debug = False,
) -> None:
    """Compare a model's predictions with the truth."""
    with working(debug):
        evaluation = stardt.load(model, source).evaluate(
            star_of(context), allow_orphans=allow_orphans
        )
    result(str(evaluation), asdict(evaluation), as_json)


def extract(
    context: typer.Context,
    source: o.Source,
    model: Model,
    node: Annotated[int, Argument(metavar="NODE", help="A node's number, as `show` gives it.")],
    into: Annotated[str, Option(metavar="SCHEMA", help="Where the tables go; made if need be.")],
    schema: o.Schema = None,
    as_json: o.Json = False,
    show_sql: o.ShowSql = False,
    debug: o.Debug = False,
) -> None:
    """Write each table's rows at a node, with class counts."""
    with working(debug):
        tables = stardt.load(model, source).extract(star_of(context), node, into=into)
    lines = (printable(f"{name}: {counted(rows, 'row')}") for name, rows in tables.items())
    result("\n".join(lines), tables, as_json)
