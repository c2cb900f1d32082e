"""The commands, in the order in which the help lists them."""

import re
from typing import Any

import click

from stardt.cli import indexing, installing, jobs, learning, using, versions


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            # It quotes a word that is out of place, which may be a URL.
            masked, passwords = re.subn(r"(?<=://)\S*@|(?<=password=)\S+", "***", str(error))
            if passwords:
                raise click.UsageError(masked, error.ctx) from None
            raise


@click.group(cls=_Program, context_settings={"max_content_width": 100})
@click.version_option(package_name="stardt", message="stardt %(version)s")
def app() -> None:
    """Learn decision trees inside a database, from tables linked by foreign keys."""


for command in (
    learning.demo,
    learning.inspect,
    learning.train,
    using.show,
    using.predict,
    using.evaluate,
    using.importance,
    using.extract,
    indexing.index,
    installing.install,
    versions.models,
    jobs.job,
):
    app.add_command(command)
