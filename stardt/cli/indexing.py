"""The commands for stored bitmap indexes."""

from typing import Any

import click

import stardt
from stardt.cli import options as o
from stardt.cli.terminal import Result, command, described, dropped, listing


@command
@o.together(o.source, o.name, o.star, o.holdout)
@o.option("--max-bins", "N", "Cut ordered features into N ranges. Default: 255.", type=int)
@o.option("--append-key", "COL", "A root column that rises with each new row; see refresh.")
def build(**given: Any) -> Result:
    """Index a star as it is now, replacing any index of that name."""
    return described(stardt.build_index(o.take_star(given), **o.chosen(given)))


@command
@o.together(o.source, o.name, o.show_sql)
@o.flag("--full", "Rebuild, even with an append key.")
def refresh(**given: Any) -> Result:
    """Bring an index up to date with its sources.

    With an append key, only the new rows are read.
    """
    return described(stardt.refresh_index(**given))


@command
@o.together(o.source, o.show_sql)
@o.flag("--check", "Scan the sources, and say whether they have changed.")
def list_(**given: Any) -> Result:
    """Show the indexes that you may read."""
    return listing(stardt.list_indexes(**given), "There is no index that you may read.")


@command
@o.together(o.source, o.name, o.show_sql)
def drop(**given: Any) -> Result:
    """Drop an index."""
    return dropped(stardt.drop_index(**given))


index = click.Group(
    "index", [build, refresh, list_, drop], help="Keep bitmap indexes that many trainings share."
)
