"""Statements run in threads, even one at a time: a driver blocks, and Ctrl-C must be heard."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, wait


def side_by_side[T](
    threads: Executor, tasks: Sequence[Callable[[], T]], cancel: Callable[[], None]
) -> list[T]:
    """On a failure or an interruption, `cancel` is called until every task has ended."""
    futures = [threads.submit(task) for task in tasks]
    try:
        for future in wait(futures, return_when=FIRST_EXCEPTION).done:
            future.result()
        return [future.result() for future in futures]
    except BaseException:
        while not all(future.cancel() or future.done() for future in futures):
            cancel()
            wait(futures, timeout=0.2)
        raise
