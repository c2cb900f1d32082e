"""Calls to Spark: traced, with errors translated, and stopped by Ctrl-C."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

from stardt.engines.base import Row
from stardt.engines.spark.failures import THREADS, translated
from stardt.engines.spark.session import open_session
from stardt.engines.threads import side_by_side

STATEMENTS_AT_ONCE = 8


def rows_of(frame: Any) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in frame.toArrow().columns), strict=True))


class Runner:
    def __init__(
        self, source: Any, traced: Callable[[str], AbstractContextManager[None]], undo: ExitStack
    ) -> None:
        self._traced = traced
        self._threads = undo.enter_context(ThreadPoolExecutor(STATEMENTS_AT_ONCE, THREADS))
        # It is closed first, which frees a thread whose statement Spark has failed to stop.
        self.session = open_session(source, undo)

    def run_each[T](self, statements: Sequence[str], read: Callable[[Any], T]) -> list[T]:
        """What `read` makes of each statement's data frame."""
        tasks = [partial(self._run, statement, read) for statement in statements]
        return side_by_side(self._threads, tasks, self._interrupt)

    def run[T](self, statement: str, read: Callable[[Any], T]) -> T:
        return self.run_each([statement], read)[0]

    def rows(self, statement: str) -> list[Row]:
        return self.run(statement, rows_of)

    def execute(self, statement: str) -> None:
        self.run(statement, lambda _: None)  # Spark runs a command as soon as it is given

    def to_the_end(self, steps: Callable[[], object]) -> None:
        """Ctrl-C waits until the steps are done."""
        side_by_side(self._threads, [steps], lambda: None)

    def _run[T](self, statement: str, read: Callable[[Any], T]) -> T:
        with self._traced(statement), translated(statement):
            return read(self.session.sql(statement))

    def _interrupt(self) -> None:
        with translated("stop the statements"):
            self.session.interruptAll()
