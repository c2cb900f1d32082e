"""The command that prepares a database."""

from typing import Annotated

from typer import Argument, Option

import stardt
from stardt.cli import options as o
from stardt.cli.terminal import result, working


def install(
    source: Annotated[
        str | None, Argument(metavar="SOURCE", help="A PostgreSQL URL. Not needed with --sql.")
    ] = None,
    sql: Annotated[bool, Option("--sql", help="Print the script, and run nothing.")] = False,
    as_json: o.Json = False,
    debug: o.Debug = False,
) -> None:
    """Make or update the stardt schema, with its stored procedures."""
    with working(debug):
        script = stardt.install(source, sql=sql)
    text = script or "The stardt schema is installed and up to date."
    result(text, {"installed": not sql, "sql": script}, as_json)
