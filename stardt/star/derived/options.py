"""Reading what users type for --as-of, --children, --windows and --valid."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from stardt import names
from stardt.engines.base import Engine
from stardt.engines.catalog import Catalog, Table, TableName
from stardt.errors import InputError
from stardt.log import counted
from stardt.star.binding import Binder
from stardt.star.derived.instants import DATES
from stardt.star.derived.offers import Offer
from stardt.star.discovery import Discovery
from stardt.star.resolve import checked_type
from stardt.star.roles import Field, Moment, Roles

MOST_WINDOWS = 8
LONGEST_WINDOW_YEARS = 200
_DAY = 86_400
_SHOWN_UNITS = {"day": _DAY, "hour": 3600, "minute": 60, "second": 1}
_UNITS = {**_SHOWN_UNITS, "week": 7 * _DAY, "month": 30 * _DAY, "year": 365 * _DAY}


def bind_moment(engine: Engine, roles: Roles, binder: Binder, text: str) -> Moment:
    expression = binder.bind(_as_sql(text.strip()))
    if not roles.plain(expression.roles):
        raise InputError(f'--as-of "{text}" reads a table that is itself joined by --valid')
    return Moment(expression, checked_type(engine, roles, "--as-of", expression, DATES))


def _as_sql(text: str) -> str:
    """A date or timestamp needs no quotes or cast, and no session's time zone changes it."""
    if not (constant := re.fullmatch(r"('?)(\d{4}-\d\d-\d\d(?:[T ]\d[^']*)?)\1", text)):
        return text
    try:
        moment = datetime.fromisoformat(constant[2])
    except ValueError as error:
        raise InputError(f'--as-of "{text}" is not a date or a timestamp: {error}') from error
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return f"TIMESTAMP '{moment.isoformat(' ')}'"


def parse_windows(texts: Iterable[str]) -> list[int]:
    """In seconds, the shortest first."""
    windows = sorted(set(map(_seconds, texts)))
    if len(windows) > MOST_WINDOWS:
        raise InputError(f"--windows takes at most {MOST_WINDOWS} spans")
    return windows


def _seconds(text: str) -> int:
    span = re.fullmatch(r"\s*([0-9]{1,12})\s*([a-z]+?)??s?\s*", text.lower())
    unit = span and (span[2] or ("second" if "s" in text.lower() else "day"))
    sizes = [size for name, size in _UNITS.items() if unit and name.startswith(unit)]
    if not span or len(sizes) != 1:
        raise InputError(
            f'--windows: "{text}" is not a span; write a whole number and a unit, as in 30d, '
            f'12h or "6 months". The units are {", ".join(_UNITS)}'
        )
    if not 0 < (seconds := int(span[1]) * sizes[0]) <= LONGEST_WINDOW_YEARS * _UNITS["year"]:
        raise InputError(
            f'--windows: "{text}" is not from 1 second to {LONGEST_WINDOW_YEARS} years'
        )
    return seconds


def window_words(seconds: int) -> str:
    unit, size = next((unit, size) for unit, size in _SHOWN_UNITS.items() if seconds % size == 0)
    return f"last {counted(seconds // size, unit)}"


def tables_given(
    option: str, texts: Iterable[str], catalog: Catalog, root: TableName, schema: str | None
) -> dict[TableName, str]:
    """For each `TABLE=...`, the table and what follows the sign."""
    given: dict[TableName, str] = {}
    for text in texts:
        typed, *rest = names.split_outside_quotes(text, "=")
        table = catalog.lookup(names.unquoted(typed), root.schema)
        if (table := table or catalog.find(typed, schema)) in given:
            raise InputError(f"{option} names {table.name} twice")
        given[table] = "=".join(rest)
    return given


def date_field(option: str, role: int, table: Table, typed: str) -> Field:
    column = table.column(names.unquoted(typed))
    if column.type is None or column.type.kind not in DATES:
        raise InputError(
            f"{option}: {table.name.name}.{column.name} is of type {column.declared}, "
            "and must be a date or a timestamp"
        )
    if not column.readable:
        raise InputError(f"you may not read {table.name}.{column.name}")
    return Field(role, column.name, column.type)


def time_field(found: Discovery, members: Sequence[int], typed: str) -> Field | None:
    """The column that dates a child's rows, its own or a dimension's. It is never guessed.

    `members` are the child's role and its dimensions'.
    """
    child, *dimensions = members
    table, behind = found.tables[child], {found.roles[role].name: role for role in dimensions}
    if not typed:
        own = Offer.of(table, name := names.quoted_if_needed(table.name.name), [])
        others = [
            f"{names.quoted_if_needed(dimension)}.{time}"
            for dimension, role in behind.items()
            for time in Offer.of(found.tables[role], name, []).times
        ]
        raise InputError(
            f"--children {name} needs the column that dates its rows, or none if every row may be "
            f"used: {replace(own, times=own.times or others).choices}"
        )
    if typed.lower() == "none":
        return None
    qualifier, *rest = names.split_outside_quotes(typed, ".")
    if not rest or names.lookup(typed, table.columns):
        return date_field("--children", child, table, typed)
    known = {**behind, table.name.name: child}
    role = known[names.find(names.dotted_parts(qualifier)[0], known, "table", "--children")]
    return date_field("--children", role, found.tables[role], ".".join(rest))
