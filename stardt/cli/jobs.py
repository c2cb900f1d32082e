"""The commands for jobs."""

from typing import Any

import click
from msgspec import to_builtins

import stardt
from stardt.cli import options as o
from stardt.cli.terminal import Result, command, described, dropped, listing
from stardt.log import remark

named = o.together(o.source, o.name, o.show_sql)


@command
@named
@o.option("--spec", "FILE.toml", "Its [train] and [predict] sections.", required=True)
@o.option("--schedule", "CRON", 'When to run it: "0 3 * * *".')
@o.option("--scheduler", "pg_cron|cron", "Default: pg_cron if it is there, else a crontab line.")
@o.option("--metric", o.METRICS, "What judges a new version. Default: log_loss or rmse.")
def create(**given: Any) -> Result:
    """Store a job that retrains, scores, or both, replacing any of that name."""
    job = stardt.create_job(**given)
    if job.crontab:
        remark(f"{job}.")
        remark("Add this line with `crontab -e`, and keep any password in ~/.pgpass:")
    return job.crontab or str(job), to_builtins(job)


@command
@named
def run(**given: Any) -> Result:
    """Run a job now, with any learner."""
    return described(stardt.run_job(**given))


@command
@o.together(o.source, o.show_sql)
@o.option("--runs", "N", "Show each job's last N runs. Default: 1.", type=int, default=1)
def list_(**given: Any) -> Result:
    """Show your jobs, and how they last ran."""
    return listing(stardt.list_jobs(**given), "You have no job.")


@command
@named
def drop(**given: Any) -> Result:
    """Drop a job and its schedule. Its models, scores and log stay."""
    stardt.drop_job(**given)
    return dropped(given["name"])


job = click.Group("job", [create, run, list_, drop], help="Keep models and scores up to date.")
