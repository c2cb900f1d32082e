"""The connections of one session, and the threads that wait on them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from functools import partial
from queue import Queue, ShutDown
from typing import Any

from stardt.engines.base import Row
from stardt.engines.postgres.connection import Connection
from stardt.engines.threads import side_by_side
from stardt.errors import DatabaseError, StardtError

SECONDS_TO_JOIN = 3  # for a further connection, which a full pooler would keep in its queue


class Crew:
    def __init__(
        self, main: Connection, traced: Callable[[str], AbstractContextManager[None]]
    ) -> None:
        self.main, self.connections = main, [main]
        self._traced = traced
        self._threads = ThreadPoolExecutor(max_workers=64)

    def run(
        self, connection: Connection, statement: str, parameters: dict[str, Any] | None = None
    ) -> list[Row]:
        """In this thread, so only for what cannot take long."""
        with self._traced(statement), connection.cursor(statement) as cursor:
            cursor.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else []

    def count_written(self, connection: Connection, statement: str) -> int:
        with self._traced(statement), connection.cursor(statement) as cursor:
            cursor.execute(statement)
            return int(cursor.rowcount)

    def execute(self, statement: str, parameters: dict[str, Any] | None = None) -> list[Row]:
        return self.watched(partial(self.run, self.main, statement, parameters))

    def run_soon(self, connection: Connection, statement: str) -> None:
        running = self._threads.submit(self.run, connection, statement)
        try:
            running.result(SECONDS_TO_JOIN)
        except TimeoutError:
            raise DatabaseError(f"no other came free in {SECONDS_TO_JOIN} s") from None
        finally:
            if not running.done():
                connection.hang_up()
                wait([running])

    def everywhere(self, statement: str) -> list[list[Row]]:
        return self._side_by_side([partial(self.run, each, statement) for each in self.connections])

    def write(self, statements: Sequence[str]) -> list[int]:
        """Run one statement on all connections, or one on each, and count the rows written."""
        if len(statements) == 1:
            statements = [*statements] * len(self.connections)
        pairs = zip(self.connections, statements, strict=True)
        return self._side_by_side([partial(self.count_written, *pair) for pair in pairs])

    def in_turn(self, statements: Sequence[str]) -> list[list[Row]]:
        """Each statement starts, in order, on the next connection to come free."""
        waiting: Queue[int] = Queue()
        for number in range(len(statements)):
            waiting.put(number)
        waiting.shutdown()
        results: dict[int, list[Row]] = {}

        def work(connection: Connection) -> None:
            with suppress(ShutDown):  # none is left
                while True:
                    number = waiting.get()
                    results[number] = self.run(connection, statements[number])

        def cancel() -> None:
            waiting.shutdown(immediate=True)
            self._cancel()

        needed = self.connections[: len(statements)]
        side_by_side(self._threads, [partial(work, each) for each in needed], cancel)
        return [results[number] for number in range(len(statements))]

    def watched[T](self, task: Callable[[], T]) -> T:
        """So that Ctrl-C is heard, and cancels it."""
        return self._side_by_side([task])[0]

    def _side_by_side[T](self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        return side_by_side(self._threads, tasks, self._cancel)

    def _cancel(self) -> None:
        for connection in self.connections:
            connection.cancel()

    def dismiss(self, connection: Connection, in_transaction: bool) -> None:
        self.connections.remove(connection)
        try:
            if in_transaction and connection.alive:
                self.run(connection, connection.undo)
        except StardtError:
            if connection.alive:  # a lost connection has been rolled back by the server
                raise
        finally:
            connection.close()

    def close(self, in_transaction: bool) -> None:
        self._threads.shutdown()
        for connection in self.connections[::-1]:
            self.dismiss(connection, in_transaction)
