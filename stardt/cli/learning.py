"""The commands that look at a star and learn from it."""

from pathlib import Path
from typing import Any

import click

import stardt
from stardt.cli import options as o
from stardt.cli.terminal import Result, command, described
lazy from stardt.cli import summary
lazy from stardt.demo import NEXT_STEP, run


@command
@click.argument("name", metavar="[flights]", default="teaches")
@o.option("--url", "URL", "Keep the data, in a new schema of this database.")
@o.show_sql
def demo(**given: Any) -> Result:
    """Make a small star, learn a tree from it, test the tree, and write its report.

    The data is made up, unless you ask for the real flights.
    """
    model, report = run(**given)
    text = summary.describe(model, None, report, whole=False)
    return f"{text}\n{NEXT_STEP}", {**summary.facts(model), "report": str(report)}


@command
@o.together(o.source, o.star, o.weight, o.time, o.task, o.spec)
@o.option("--out", "SPEC.toml", "Save these options, for `train --spec`.", type=Path)
def inspect(task: str | None, out: Path | None, spec: str | None, **given: Any) -> Result:
    """Show the joins, the features, and what is left out and why.

    SOURCE is a database's URL, a DuckDB, CSV or Parquet file, or a folder of tables.
    """
    if spec:
        return described(stardt.load_spec(spec).inspect(out=out, task=task, **given))
    return described(o.take_star(given).inspect(task, out))


@command
@o.together(o.source, o.star, o.weight, o.time, o.learner, o.spec)
@o.option("--out", "MODEL.json", "Save the model here.", type=Path)
@o.option("--name", "NAME", "Register the model as the next version of this name.")
@o.option("--report", "FILE.html", "Write a page that shows the model.", type=Path)
@o.flag("--dry-run", "Print the plan and the temp space that it needs, and learn nothing.")
def train(spec: str | None, dry_run: bool, **given: Any) -> Result:
    """Learn a model from a table and the tables that its keys lead to.

    SOURCE is a database's URL, a DuckDB, CSV or Parquet file, or a folder of tables.
    """
    options = stardt.load_spec(spec or {})
    if dry_run:
        return described(options.learner(**given).fit(options.star(**given), dry_run=True))
    model = options.fit(**given)
    out, report = (given[name] or options.train.get(name) for name in ("out", "report"))
    text = summary.describe(model, out, report, whole=not (out or report or model.stored))
    return text, summary.facts(model)
