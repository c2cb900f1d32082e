"""`Star`: where the data is, and which of it to learn from."""

import copy
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import date
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from stardt import log, names
from stardt.engines import connect
from stardt.engines.base import Access, Engine, Tracer
from stardt.errors import InputError
from stardt.star.resolve import StarSpec, resolve
from stardt.star.selection import SUMMARY, Lists
lazy from stardt.api.inspection import Inspection, inspect
lazy from stardt.api.spec import Spec
lazy from stardt.report.notebook import framed_star
lazy from stardt.report.stars import drawn_star

Names = str | Iterable[str] | None
Pairs = Names | Mapping[str, str]


class Star:
    """A root table and the tables that its keys lead to. Making one reads nothing.

    `source` is a PostgreSQL or Spark Connect URL, a file or folder, a DuckDB connection, a
    SQLAlchemy Engine or Connection, or a SparkSession. The other parameters are the command line's
    options of the same names. Lists are lists of strings, or one string with commas. `show_sql` is
    True to print each statement, or a function to call with it and its seconds.
    """

    def __init__(
        self,
        source: object,
        table: str | None = None,
        target: str | None = None,
        *,
        key: Names = None,
        schema: str | None = None,
        join: Names = None,
        features: Names = None,
        include: Names = None,
        exclude: Names = None,
        categorical: Names = None,
        where: Names = None,
        weight: str | None = None,
        as_of: str | date | None = None,
        children: Pairs = None,
        windows: Names = None,
        valid: Pairs = None,
        show_sql: bool | Tracer = False,
    ) -> None:
        _check_text(table=table, target=target, schema=schema, weight=weight)
        self._source = source
        self.tracer = tracer_for(show_sql)
        lists = Lists(
            None if features is None else comma_list(features),
            comma_list(include),
            comma_list(exclude),
            comma_list(categorical),
        )
        key = [names.unquoted(column) for column in comma_list(key)]
        self.spec = StarSpec(
            *(table, target, key, schema, _each(join), _each(where), weight, lists),
            as_of=as_of.isoformat() if isinstance(as_of, date) else as_of,
            children=_pairs(children),
            windows=list(map(str, comma_list(windows))),
            valid=_pairs(valid),
        )

    @property
    def source(self) -> object:
        return self._source

    @property
    def options(self) -> dict[str, Any]:
        """Those that were given, as a spec holds them."""
        own = {**to_builtins(self.spec), **to_builtins(self.spec.lists), "lists": None}
        return {name: value for name, value in own.items() if value}

    def where(self, condition: str) -> Star:
        """The same star, with one more filter on its rows."""
        _check_text(condition=condition)
        star = copy.copy(self)
        star.spec = replace(self.spec, where=[*self.spec.where, condition])
        return star

    def inspect(
        self, task: str | None = None, out: str | os.PathLike[str] | None = None
    ) -> Inspection:
        """The joins, the features, and what is left out and why. `out` gets a spec of the star."""
        if out is not None:
            return Spec(self.options).inspect(self._source, out, task=task, show_sql=self.tracer)
        with self.session(Access.WORK) as engine:
            return inspect(engine, self.spec, task)

    def session(self, access: Access) -> AbstractContextManager[Engine]:
        return connect(self._source, access, self.tracer)

    def __repr__(self) -> str:
        return f"Star(table={self.spec.table!r}, target={self.spec.target!r})"  # no password

    def _repr_html_(self) -> str | None:
        """The tables and their joins, from the catalog. A bare source has nothing to draw."""
        if self.spec.table is None and self.spec.target is None:
            return None
        with self.session(Access.READ) as engine:
            star = resolve(engine, self.spec)
        columns = [(its.role, its.column) for its in star.selection.candidates]
        drawn = drawn_star(star.definition.roles, columns, star.used_dimensions)
        return framed_star(drawn, self.spec.target)


def check_star(star: object) -> None:
    """The command line takes a URL here, and scikit-learn an array, so both are likely slips."""
    if not isinstance(star, Star):
        raise InputError(
            f"this takes a stardt.Star(source, table, target), not a {type(star).__name__}"
        )


def _check_text(**given: object) -> None:
    for name, value in given.items():
        if not isinstance(value, str | None):
            raise InputError(f"the {name} must be a string, not a {type(value).__name__}")


def comma_list(items: Names) -> list[str]:
    """One string is split at its commas. A list's strings are taken whole."""
    if not isinstance(items, str):
        return list(items or ())
    found: list[str] = []
    for item in filter(None, names.split_outside_quotes(items, ",")):
        if found and SUMMARY.match(found[-1]) and item.startswith("last ") and item.endswith(")"):
            item = f"{found.pop()}, {item}"  # count(payment, last 30 days)
        found.append(item)
    return found


def _pairs(items: Pairs) -> list[str]:
    if isinstance(items, Mapping):
        return [f"{table}={'none' if its is None else its}" for table, its in items.items()]
    return _each(items)


def _each(items: Names) -> list[str]:
    return [items] if isinstance(items, str) else list(items or ())


def tracer_for(show_sql: bool | Tracer) -> Tracer | None:
    return show_sql if callable(show_sql) else _print_statement if show_sql else None


def _print_statement(statement: str, seconds: float) -> None:
    lines = map(log.printable, statement.strip().split("\n"))
    sys.stderr.write("\n".join([f"-- {seconds:.3f} s", *lines]) + ";\n")
