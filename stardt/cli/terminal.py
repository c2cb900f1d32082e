"""Results go to standard output. Progress, remarks and errors go to standard error."""

import json
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import typer

from stardt.errors import InputError, StardtError
from stardt.log import logger, printable

QUIET_SECONDS = 3  # in a log file, work shorter than this reports no progress


class _Reporter(logging.Handler):
    def __init__(self, stack: ExitStack) -> None:
        super().__init__()
        self._start = time.monotonic()
        self._status = None
        if sys.stderr.isatty():
            from rich.console import Console

            self._status = stack.enter_context(Console(stderr=True, markup=False).status(""))

    def emit(self, record: logging.LogRecord) -> None:
        message, elapsed = printable(record.getMessage()), time.monotonic() - self._start
        if record.levelno > logging.INFO:
            print(message, file=sys.stderr)
        elif self._status:
            from rich.text import Text

            self._status.update(Text(f"{message} ({elapsed:.0f} s so far)"))
        elif elapsed > QUIET_SECONDS:
            print(f"[{elapsed:.0f} s] {message}", file=sys.stderr)


@contextmanager
def working(debug: bool) -> Iterator[None]:
    """Show progress, and turn a failure into one line and an exit status."""
    try:
        with ExitStack() as stack:
            logger.setLevel(logging.INFO)
            logger.addHandler(reporter := _Reporter(stack))
            stack.callback(logger.removeHandler, reporter)
            yield
    except Exception as error:
        if debug or isinstance(error, BrokenPipeError):
            raise
        expected = isinstance(error, StardtError | OSError)
        message = str(error) if expected else f"{error!r}; --debug shows where"
        print(f"stardt: {printable(message)}", file=sys.stderr)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None


def result(text: str, data: Any, as_json: bool) -> None:
    typer.echo(json.dumps(data, indent=2) if as_json else text, color=True)  # color: change nothing
