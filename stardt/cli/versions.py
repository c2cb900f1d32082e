"""The commands for the registry of models."""

from typing import Any

import click

import stardt
from stardt.cli import options as o
from stardt.cli.terminal import Result, command, described, dropped, listing

model_argument = click.argument("model", metavar="NAME[@VERSION]")


@command
@o.together(o.source, o.show_sql)
def list_(**given: Any) -> Result:
    """Show the promoted version of each of your models."""
    return listing(stardt.list_models(**given), "You have no registered model.")


@command
@o.together(o.source, o.name, o.show_sql)
def history(**given: Any) -> Result:
    """Show every version of a model."""
    return listing(stardt.model_history(**given), "")


@command
@o.together(o.source, model_argument, o.show_sql)
@o.option("--metric", o.METRICS, "Refuse a version that is worse than the promoted one.")
def promote(**given: Any) -> Result:
    """Make a version, by default the latest, the one that NAME means."""
    return described(stardt.promote_model(**given))


@command
@o.together(o.source, o.name, o.show_sql)
def rollback(**given: Any) -> Result:
    """Undo the last promotion."""
    return described(stardt.rollback_model(**given))


@command
@o.together(o.source, model_argument, o.show_sql)
def drop(**given: Any) -> Result:
    """Drop one version, or a model with all its versions."""
    stardt.drop_model(**given)
    return dropped(given["model"])


models = click.Group(
    "models",
    [list_, history, promote, rollback, drop],
    help="Manage the versions of stored models.",
)
