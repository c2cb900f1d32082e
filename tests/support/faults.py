"""Stopping a backend in the middle of its work."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

SLEEPING = "SELECT i AS x, i > 1 AS y FROM generate_series(1, 3) AS s(i), pg_sleep(100)"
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


@contextmanager
def training(db, out, log, *options):
    """A process that trains on the view `slow`."""
    star = [db.source, "--schema", db.schema, "--table", "slow", "--target", "y"]
    command = [sys.executable, "-m", "stardt", "train", *star, *options, "--out", out, "--show-sql"]
    # A shell's background job starts deaf to Ctrl-C, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with log.open("w") as file:
        process = subprocess.Popen(command, stderr=file)
    try:
        yield process
    except AssertionError as failure:
        failure.add_note(f"Its status is {process.poll()}, and it said:\n{log.read_text()[-2000:]}")
        raise
    finally:
        process.kill()
        process.wait()
