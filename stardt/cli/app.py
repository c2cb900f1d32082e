"""The commands, in the order in which the help lists them."""

from typing import Annotated

import typer
from typer import Option

from stardt.cli import indexing, installing, learning, using

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # its tracebacks can print variables, and so a password
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"stardt {version('stardt')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn decision trees inside a database, from tables linked by foreign keys."""


for command in (
    learning.demo,
    learning.inspect,
    learning.train,
    using.show,
    using.predict,
    using.evaluate,
    using.extract,
    installing.install,
):
    app.command()(command)
app.add_typer(indexing.app, name="index")
