"""The command that prepares a database."""

import click

import stardt
from stardt.cli import options as o
from stardt.cli.terminal import Result, command


@command
@click.argument("source", required=False)
@o.flag("--sql", "Print the script, and run nothing.")
def install(source: str | None, sql: bool) -> Result:
    """Make or update the stardt schema, for stored models, jobs and procedures.

    SOURCE is a PostgreSQL URL, and is not needed with --sql.
    """
    script = stardt.install(source, sql=sql)
    text = script or "The stardt schema is installed and up to date."
    return text, {"installed": not sql, "sql": script}
