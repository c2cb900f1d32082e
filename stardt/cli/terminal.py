"""Results go to standard output. Progress, remarks and errors go to standard error."""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import click
from msgspec import to_builtins
lazy from rich.console import Console
lazy from rich.text import Text

from stardt.errors import InputError, StardtError
from stardt.log import logger, printable

type Result = tuple[str, Any]  # the text, and the data for --json or a function that makes it

QUIET_SECONDS = 3  # in a log file, work shorter than this reports no progress


class _Reporter(logging.Handler):
    def __init__(self, stack: ExitStack) -> None:
        super().__init__()
        self._start = time.monotonic()
        self._status = None
        if sys.stderr.isatty():
            self._status = stack.enter_context(Console(stderr=True, markup=False).status(""))

    def emit(self, record: logging.LogRecord) -> None:
        message, elapsed = printable(record.getMessage()), time.monotonic() - self._start
        if record.levelno > logging.INFO:
            print(message, file=sys.stderr)
        elif self._status:
            self._status.update(Text(f"{message} ({elapsed:.0f} s so far)"))
        elif elapsed > QUIET_SECONDS:
            print(f"[{elapsed:.0f} s] {message}", file=sys.stderr)


@contextmanager
def _working(debug: bool) -> Iterator[None]:
    """Show progress, and turn a failure into one line and an exit status."""
    try:
        with ExitStack() as stack:
            logger.setLevel(logging.INFO)
            logger.addHandler(reporter := _Reporter(stack))
            stack.callback(logger.removeHandler, reporter)
            yield
    except KeyboardInterrupt:
        raise click.exceptions.Exit(130) from None
    except Exception as error:
        if debug or isinstance(error, BrokenPipeError):
            raise
        expected = isinstance(error, StardtError | OSError)
        message = str(error) if expected else f"{error!r}; --debug shows where"
        print(f"stardt: {printable(message)}", file=sys.stderr)
        raise click.exceptions.Exit(2 if isinstance(error, InputError) else 1) from None


def screen() -> dict[str, Any]:
    """How to draw a tree for standard output: in a pipe, plainly."""
    if not sys.stdout.isatty():
        return {}
    console = Console()
    return {"color": bool(console.color_system) and not console.no_color, "width": console.width}


def described(record: object) -> Result:
    return str(record), to_builtins(record)


def dropped(name: str) -> Result:
    return printable(f"Dropped {name}."), {"dropped": name}


def listing(records: Sequence[Any], if_none: str) -> Result:
    return "\n".join(map(str, records)) or if_none, [to_builtins(record) for record in records]


def command(function: Callable[..., Result]) -> click.Command:
    """Make a command of a function, adding the options that every command has."""

    @wraps(function)
    def run(as_json: bool, debug: bool, **given: Any) -> None:
        with _working(debug):
            text, data = function(**given)
        if as_json:
            text = json.dumps(data() if callable(data) else data, indent=2)
        click.echo(text, color=True)  # color: change nothing

    first_line = (function.__doc__ or "").partition("\n")[0]  # which click would cut short
    made = click.command(function.__name__.rstrip("_"), short_help=first_line)(run)
    made.params += [
        click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON."),
        click.Option(["--debug"], is_flag=True, help="Show the traceback of an error."),
    ]
    return made
