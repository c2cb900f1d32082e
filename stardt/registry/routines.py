"""Calling the routines of the `stardt` schema, which hold the logic of the registry and of jobs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlglot import exp

from stardt import sql
from stardt.engines import connect
from stardt.engines.base import Access, Engine, Tracer
from stardt.engines.catalog import TableName
from stardt.engines.installing import check_installable
from stardt.errors import InputError

RUNS = TableName("stardt", "runs")  # the last table that `install` makes


def is_installed(engine: Engine) -> bool:
    return RUNS in engine.catalog.tables


@contextmanager
def registry(source: object, access: Access, tracer: Tracer | None = None) -> Iterator[Engine]:
    """A session with a database that has the schema. It has not begun."""
    check_installable(source, "the registry of models and jobs")
    with connect(source, access, tracer) as engine:
        if not is_installed(engine):
            raise InputError(
                "this database has no registry of models and jobs; run `stardt install`"
            )
        yield engine


@contextmanager
def transaction(source: object, tracer: Tracer | None = None) -> Iterator[Engine]:
    """As `registry`, begun, and committed if nothing goes wrong."""
    with registry(source, Access.PUBLISH, tracer) as engine:
        engine.begin([])
        yield engine
        engine.commit()


def rows(engine: Engine, routine: str, *arguments: object) -> list[Any]:
    """What a routine returns, through JSON. Dictionaries are passed as JSON too."""

    def literal(argument: object) -> sql.Expr:
        if argument is None:
            return exp.Null()
        return sql.string(json.dumps(argument) if isinstance(argument, dict) else str(argument))

    call = sql.call(f"stardt.{routine}", *map(literal, arguments))
    found = engine.rows(sql.select([sql.cast(sql.call("to_jsonb", call), "text")]))
    return [text and json.loads(text) for (text,) in found]


def call(engine: Engine, routine: str, *arguments: object) -> Any:
    [result] = rows(engine, routine, *arguments)
    return result
