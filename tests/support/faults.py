"""Stopping a backend in the middle of its work."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

WAITING = """SELECT pid FROM pg_stat_activity
             WHERE datname = current_database() AND wait_event_type = 'Lock'"""


@contextmanager
def stalled(db, lock, *tasks):
    """Start tasks, and yield their futures once all wait behind the statement `lock`."""
    with ThreadPoolExecutor() as threads, db.connect() as holder:
        holder.cursor().execute(lock)
        futures = [threads.submit(task) for task in tasks]
        db.wait_for(f"SELECT 1 FROM ({WAITING}) AS w HAVING count(*) = {len(tasks)}")
        yield futures


def failure_of(db, lock, task, signal="pg_terminate_backend"):
    """The error of a task whose backend gets a signal while it waits behind `lock`."""
    with stalled(db, lock, task) as [future]:
        db.run(f"SELECT {signal}(pid) FROM ({WAITING}) AS w")
        return future.exception(30)
