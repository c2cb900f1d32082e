"""Spark's errors as stardt's own, said once."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

lazy from pyspark.logger import PySparkLogger

from stardt.errors import DatabaseError, InputError

THREADS = "stardt-spark"  # how the names of the threads that call Spark begin

_BAD_INPUT = ("0A", "22", "42")  # classes of SQLSTATE


def quieten(name: str) -> None:
    """pyspark prints each error that it raises, with the JVM's stack."""
    PySparkLogger.getLogger(name).addFilter(_is_callers)


def _is_callers(_: logging.LogRecord) -> bool:
    return not threading.current_thread().name.startswith(THREADS)


@contextmanager
def translated(statement: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in ("pyspark", "py4j", "grpc"):
            raise
        text = str(getattr(error, "java_exception", error))
        state = re.search(r"SQLSTATE: (\w\w)", text)
        kind = InputError if state and state[1] in _BAD_INPUT else DatabaseError
        details = re.search(r'details = "(.+)"', text)  # of gRPC
        line = details[1] if details else text.strip().splitlines()[0]
        failure = kind(f"Spark: {line.partition(' SQLSTATE: ')[0]}")
        failure.add_note(statement)
        raise failure from error
