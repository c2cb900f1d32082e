"""The commands that look at a star and learn from it."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import stardt
from stardt.cli import options as o
from stardt.cli.options import star_of
from stardt.cli.terminal import result, working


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
        inspection = star_of(context).inspect()
    result(str(inspection), asdict(inspection), as_json)


def train(
    context: typer.Context,
    source: o.Source,
    table: o.TrainTable = None,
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
    index: o.Index = None,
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
            index=index,
            jobs=jobs,
        ).fit(star_of(context), out)
    result(summary.describe(model, out, whole=out is None), summary.facts(model), as_json)
