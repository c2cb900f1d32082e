"""The databases that stardt runs on. Nothing outside this package asks which one it has."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager

from stardt import names
from stardt.engines.base import Access, Engine, Tracer
from stardt.engines.dialect import Dialect
from stardt.engines.duckdb.dialect import DuckDBDialect
from stardt.engines.postgres.dialect import PostgresDialect
from stardt.errors import InputError

DIALECTS = {"postgres": PostgresDialect(), "duckdb": DuckDBDialect()}


def dialect_named(name: str) -> Dialect:
    return DIALECTS[names.find(name.lower().replace("postgresql", "postgres"), DIALECTS, "dialect")]


@contextmanager
def connect(source: object, access: Access, tracer: Tracer | None = None) -> Iterator[Engine]:
    # Each driver is imported only when it is needed, since that takes a tenth of a second.
    engine: Engine
    if _is_postgres(source):
        from stardt.engines.postgres.engine import PostgresEngine

        engine = PostgresEngine(source, access, tracer)
    else:
        from stardt.engines.duckdb.engine import DuckDBEngine

        engine = DuckDBEngine(source, access, tracer)
    with closing(engine):
        yield engine


def _is_postgres(source: object) -> bool:
    if isinstance(source, str):
        # libpq also takes settings, as in "host=db dbname=sales".
        settings = re.match(r"\s*\w+\s*=", source) and not os.path.lexists(source)
        return "://" in source or bool(settings)
    library = type(source).__module__.partition(".")[0]
    if isinstance(source, os.PathLike) or library.endswith("duckdb"):
        return False
    if library == "sqlalchemy":
        return True
    raise InputError(
        "a source is a PostgreSQL URL, a DuckDB file or connection, or a SQLAlchemy Engine or "
        f"Connection, not a {type(source).__name__}"
    )
