"""Each command reads its arguments, calls the API's method of the same name, and prints."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import stardt
from stardt.cli import options as o
from stardt.cli.terminal import result, working
from stardt.log import counted, printable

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


def _commas(lists: list[str] | None) -> str | None:
    return ",".join(lists) if lists else None


def _star(context: typer.Context) -> "stardt.Star":
    """The star that a command's options describe. They are named as its parameters are."""
    given = context.params
    plain = ("table", "target", "key", "schema", "join", "where", "weight", "show_sql")
    lists = ("features", "include", "exclude", "categorical")
    return stardt.Star(
        given["source"],
        **{name: given[name] for name in plain if name in given},
        **{name: _commas(given.get(name)) for name in lists},  # type: ignore[arg-type]
    )


@app.command()
def demo(
    name: Annotated[
        str, Argument(metavar="[flights]", help="Real flights, in place of made-up data.")
    ] = "teaches",
    url: Annotated[
        str | None, Option(metavar="URL", help="Keep the data, in a new schema of this database.")
    ] = None,
    as_json: o.Json = False,
    show_sql: o.ShowSql = False,
    debug: o.Debug = False,
) -> None:
    """Make a small star, learn a tree from it, and test the tree."""
    with working(debug):
        from stardt.cli import summary
        from stardt.demo import run

        model, evaluation = run(name, url, show_sql)
    text = summary.describe(model, None, whole=False)
    text += f"\n\nOn rows kept out of training:\n{evaluation}"
    result(text, {**summary.facts(model), "evaluation": asdict(evaluation)}, as_json)


@app.command()
def inspect(
    context: typer.Context,
    source: o.Source,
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
    weight: o.Weight = None,
    as_json: o.Json = False,
    show_sql: o.ShowSql = False,
    debug: o.Debug = False,
) -> None:
    """Show the joins, the features, and what is left out and why."""
    with working(debug):
        inspection = _star(context).inspect()
    result(str(inspection), asdict(inspection), as_json)


@app.command()
def train(
    context: typer.Context,
    source: o.Source,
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
    weight: o.Weight = None,
    algorithm: o.Algorithm = "cart",
    task: o.Task = None,
    criterion: o.Criterion = None,
    max_depth: o.MaxDepth = None,
    max_leaves: o.MaxLeaves = None,
    min_samples_leaf: o.MinSamplesLeaf = 1,
    min_samples_split: o.MinSamplesSplit = 2,
    min_gain: o.MinGain = 0.0,
    prune: o.Prune = None,
    max_bins: o.MaxBins = None,
    strategy: o.Strategy = "auto",
    jobs: o.Jobs = None,
    out: Annotated[Path | None, Option(metavar="MODEL.json", help="Save the model here.")] = None,
    as_json: o.Json = False,
    show_sql: o.ShowSql = False,
    debug: o.Debug = False,
) -> None:
    """Learn a tree from a table and the tables that its keys lead to."""
    with working(debug):
        from stardt.cli import summary

        model = stardt.DecisionTree(
            algorithm=algorithm,
            task=task,
            criterion=criterion,
            max_depth=max_depth,
            max_leaves=max_leaves,
            min_samples_leaf=min_samples_leaf,
            min_samples_split=min_samples_split,
            min_gain=min_gain,
            prune=prune,
            max_bins=max_bins,
            strategy=strategy,
            jobs=jobs,
        ).fit(_star(context), out)
    result(summary.describe(model, out, whole=out is None), summary.facts(model), as_json)


@app.command()
def show(
    model: o.ModelFile,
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
    as_json: o.Json = False,
    debug: o.Debug = False,
) -> None:
    """Print a model as a tree, as rules, as a CSV of nodes, or as scoring SQL."""
    with working(debug):
        loaded = stardt.load(model)
        text = loaded.show(format, dialect, node)
    result(text, as_json and {"text": text, "nodes": loaded.nodes(node or 0)}, as_json)


@app.command()
def predict(
    context: typer.Context,
    source: o.Source,
    model: o.ModelFile,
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
        rows = stardt.load(model).predict(
            _star(context),
            into=into,
            view=view,
            out=out,
            keep=_commas(keep),
            allow_orphans=allow_orphans,
        )
    place = str(into or view or out)
    text = (
        f"Made the view {place}." if rows is None else f"Wrote {counted(rows, 'row')} to {place}."
    )
    result(printable(text), {"output": place, "rows": rows}, as_json)


@app.command()
def evaluate(
    context: typer.Context,
    source: o.Source,
    model: o.ModelFile,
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
        evaluation = stardt.load(model).evaluate(_star(context), allow_orphans=allow_orphans)
    result(str(evaluation), asdict(evaluation), as_json)


@app.command()
def extract(
    context: typer.Context,
    source: o.Source,
    model: o.ModelFile,
    node: Annotated[int, Argument(metavar="NODE", help="A node's number, as `show` gives it.")],
    into: Annotated[str, Option(metavar="SCHEMA", help="Where the tables go; made if need be.")],
    schema: o.Schema = None,
    as_json: o.Json = False,
    show_sql: o.ShowSql = False,
    debug: o.Debug = False,
) -> None:
    """Write each table's training rows at a node, with their class counts."""
    with working(debug):
        tables = stardt.load(model).extract(_star(context), node, into=into)
    lines = (printable(f"{name}: {counted(rows, 'row')}") for name, rows in tables.items())
    result("\n".join(lines), tables, as_json)
