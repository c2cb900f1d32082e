"""The commands for stored bitmap indexes."""

from dataclasses import asdict
from typing import Annotated

import typer
from typer import Argument, Option

import stardt
from stardt.cli import options as o
from stardt.cli.options import star_of
from stardt.cli.terminal import result, working
from stardt.log import printable

app = typer.Typer(
    help="Keep bitmap indexes that many trainings share.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Name = Annotated[str, Argument(metavar="NAME", help="The index, with or without its schema.")]


@app.command()
def build(
    context: typer.Context,
    source: o.Source,
    name: Name,
    table: o.Table,
    target: o.Target = None,
    key: o.Key = None,
    schema: o.Schema = None,
    join: o.Join = None,
    features: o.Features = None,
    include: o.Include = None,
    exclude: o.Exclude = None,
    categorical: o.Categorical = None,
    where: o.Where = None,
    max_bins: o.IndexBins = None,
    append_key: o.AppendKey = None,
    as_json: o.Json = False,
    show_sql: o.ShowSql = False,
    debug: o.Debug = False,
) -> None:
    """Index a star as it is now, replacing any index of that name."""
    with working(debug):
        index = stardt.build_index(star_of(context), name, max_bins=max_bins, append_key=append_key)
    result(str(index), asdict(index), as_json)


@app.command()
def refresh(
    source: o.Source,
    name: Name,
    full: Annotated[bool, Option("--full", help="Rebuild, even with an append key.")] = False,
    as_json: o.Json = False,
    show_sql: o.ShowSql = False,
    debug: o.Debug = False,
) -> None:
    """Bring an index up to date with its sources."""
    with working(debug):
        index = stardt.refresh_index(source, name, full=full, show_sql=show_sql)
    result(str(index), asdict(index), as_json)


@app.command("list")
def list_(
    source: o.Source,
    check: Annotated[
        bool, Option("--check", help="Scan the sources, and say whether they have changed.")
    ] = False,
    as_json: o.Json = False,
    show_sql: o.ShowSql = False,
    debug: o.Debug = False,
) -> None:
    """Show the indexes that you may read."""
    with working(debug):
        indexes = stardt.list_indexes(source, check=check, show_sql=show_sql)
    text = "\n".join(map(str, indexes)) or "There is no index that you may read."
    result(text, [asdict(index) for index in indexes], as_json)


@app.command()
def drop(
    source: o.Source,
    name: Name,
    as_json: o.Json = False,
    show_sql: o.ShowSql = False,
    debug: o.Debug = False,
) -> None:
    """Drop an index."""
    with working(debug):
        dropped = stardt.drop_index(source, name, show_sql=show_sql)
    result(printable(f"Dropped {dropped}."), {"dropped": dropped}, as_json)
