"""The databases that stardt runs on. Nothing outside this package asks which one it has."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from typing import Any

from stardt import names
from stardt.engines.base import Access, Engine, Tracer
from stardt.engines.dialect import Dialect
from stardt.errors import InputError

# Each engine's package, and how the names of its classes begin.
DIALECTS = {"postgres": "Postgres", "duckdb": "DuckDB", "spark": "Spark"}


def _part(engine: str, part: str) -> Any:
    """An engine's class. Each is imported only when it is needed, since drivers load slowly."""
    module = import_module(f"{__name__}.{engine}.{part.lower()}")
    return getattr(module, DIALECTS[engine] + part)


def dialect_named(name: str) -> Dialect:
    known = names.find(name.lower().replace("postgresql", "postgres"), DIALECTS, "dialect")
    dialect: Dialect = _part(known, "Dialect")()
    return dialect


@contextmanager
def connect(source: object, access: Access, tracer: Tracer | None = None) -> Iterator[Engine]:
    with closing(_part(_engine_for(source), "Engine")(source, access, tracer)) as engine:
        yield engine


def _engine_for(source: object) -> str:
    if isinstance(source, str):
        if source.startswith("sc://"):
            return "spark"
        # libpq also takes settings, as in "host=db dbname=sales".
        settings = re.match(r"\s*\w+\s*=", source) and not os.path.lexists(source)
        return "postgres" if "://" in source or settings else "duckdb"
    library = type(source).__module__.partition(".")[0]
    if isinstance(source, os.PathLike) or library.endswith("duckdb"):
        return "duckdb"
    if library == "sqlalchemy":
        return "postgres"
    if library == "pyspark" and type(source).__name__ == "SparkSession":
        return "spark"
    raise InputError(
        "a source is a URL, a file, a DuckDB connection, a SQLAlchemy Engine or Connection, "
        f"or a SparkSession, not a {type(source).__name__}"
    )
