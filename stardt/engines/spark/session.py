"""A Spark session of stardt's own: new from a URL, or a clone of the caller's.

A clone starts with the caller's settings and temporary views, and what is done to it stays in it.
"""

import os
import shutil
import warnings
from contextlib import ExitStack
from importlib import import_module
from typing import Any

from stardt.engines.spark.failures import quieten, translated
from stardt.errors import InputError, StardtError

_RETRIES = 4  # about four seconds; pyspark would wait ten minutes for a server that is not there
_SETTINGS = {
    # What the SQL means.
    "spark.sql.ansi.enabled": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.groupByOrdinal": "true",
    "spark.sql.legacy.interval.enabled": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.parser.quotedRegexColumnNames": "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
    # The JVM interprets a longer method, so Spark should split it.
    "spark.sql.codegen.hugeMethodLimit": "8000",
    # Counts stay in the quick hash table, up to this power of two.
    "spark.sql.codegen.aggregate.fastHashMap.capacityBit": "18",
    # Plans hold long arrays, and Spark writes each plan out as text several times.
    "spark.sql.maxPlanStringLength": "10000",
    "spark.sql.ui.explainMode": "simple",
}


def open_session(source: Any, undo: ExitStack) -> Any:
    if isinstance(source, str):
        session = _connect(source, undo)
    else:
        with translated("copy the session"):
            session = _clone(source, undo)
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        quieten(name)
    with translated("change the session's settings"), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that one of them is deprecated
        for setting, value in _SETTINGS.items():
            if session.conf.get(setting) != value:  # to set a deprecated one draws a warning
                session.conf.set(setting, value)
    return session


def _connect(url: str, undo: ExitStack) -> Any:
    """No message quotes the URL, since it may hold a token."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # about pandas, which we do not use
            from pyspark.sql.connect.client.retries import DefaultPolicy
            from pyspark.sql.connect.session import SparkSession
    except ImportError:
        raise InputError(
            "Spark needs packages that are missing: pip install 'stardt[spark]'"
        ) from None
    try:
        session = SparkSession(url)
    except ValueError:
        raise InputError(
            "the Spark Connect URL is malformed; its form is sc://host:port/;name=value"
        ) from None
    undo.callback(session.client.close)
    session.client.set_retry_policies([DefaultPolicy(max_retries=_RETRIES)])
    try:
        with translated("connect"):
            session.conf.get("spark.sql.ansi.enabled")
    except StardtError as error:
        raise InputError(_why_unreachable(session.client, error)) from None
    undo.callback(_release, session)
    return session


def _why_unreachable(client: Any, error: StardtError) -> str:
    if client.host in ("localhost", "127.0.0.1", "[::1]") and not _has_java():
        return (
            "cannot connect to Spark, and a server on this machine needs Java, which is missing: "
            "install Java 17 or later"
        )
    reason = str(error).replace(client.token, "***") if client.token else error
    return f"cannot connect to {reason}"


def _has_java() -> bool:
    return bool(os.environ.get("JAVA_HOME") or shutil.which("java"))


def _clone(source: Any, undo: ExitStack) -> Any:
    if not _is_remote(source):
        # The JVM's session can be cloned, though pyspark has no method for it.
        return type(source)(source.sparkContext, source._jsparkSession.cloneSession())
    session = source.cloneSession()
    undo.callback(session.client.close)
    undo.callback(_release, session)
    return session


def _release(session: Any) -> None:
    """`stop` would also stop a server that the caller's process had started."""
    with translated("end the session"):
        session.client.release_session()


def _is_remote(session: Any) -> bool:
    return hasattr(type(session), "cloneSession")


def observed(frame: Any) -> tuple[Any, Any]:
    """The frame, and an observation of how many `rows` pass through it. Left to itself, pyspark
    would choose between these classes by an environment variable."""
    package = "pyspark.sql.connect" if _is_remote(frame.sparkSession) else "pyspark.sql"
    observation = import_module(f"{package}.observation").Observation()
    rows = import_module(f"{package}.functions").expr("count(*) AS rows")
    return frame.observe(observation, rows), observation
