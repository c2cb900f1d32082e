"""Dates that their type does not give away: numbers or text that spell one, and calendars' keys.

Either would tell of a return that is yet to come.
"""

import re
from collections.abc import Collection, Iterator, Sequence, Set

from msgspec import Struct
from sqlglot import exp

from stardt import sql
from stardt.engines.base import Engine
from stardt.engines.catalog import Column, Table
from stardt.engines.dialect import DOUBLE, Dialect
from stardt.sql import Expr
from stardt.star import Place
from stardt.star.derived.instants import DATES, instant
from stardt.star.derived.spelling import ROWS_LOOKED_AT, day_number, spelled_dates
from stardt.star.discovery import Discovery
from stardt.star.naming import words
from stardt.star.selection import NEAR_UNIQUE
from stardt.values import Kind

FEWEST_STEPS = 4  # fewer dates may be evenly spaced by chance
_COLUMNS_IN_A_PASS = 50
_DATE_KEY = re.compile(r"\b(date|day|time|month|dt)( (key|sk|id|fk))?$|datekey$")
_CYCLES = (12, 23, 24, 31, 52, 53, 365, 366)  # the last month, hour, day or week

Tests = Iterator[tuple[str, Expr]]  # a field of `_Seen`, and whether a row counts toward it


class Disguised(Struct, frozen=True):
    columns: set[Place]  # that spell dates
    calendars: set[int]  # dimensions in which a row stands for a date


class _Seen(Struct):
    """Of one column."""

    rows: int = 0  # that have a value
    distinct: int = 0
    years: int = 0
    cycling: int = 0  # one more than in the row before, and starting again as months do
    even: int = 0  # dates as far from the one before as that is from its own
    with_month: int = 0  # dates whose month another column holds

    def mostly(self, rows: int) -> bool:
        """Not all, since a calendar has a row or two for "unknown", and gaps at weekends."""
        return 2 * rows > self.rows


def find_disguised(
    engine: Engine, found: Discovery, roles: Collection[int], children: Collection[int]
) -> Disguised:
    """Among some `roles`. The root, `children` and tables of versions are no calendars."""

    def key_of(role: int) -> tuple[str, ...]:
        own = found.roles[role]
        return () if role in children or own.derived else tuple(own.own_key)

    tables = {found.roles[role].table: found.tables[role] for role in roles}
    spelled = {name: spelled_dates(engine, table) for name, table in tables.items()}
    keyed = {role: (found.roles[role].table, key) for role in roles if (key := key_of(role))}
    calendars = {
        (name, key)
        for name, key in dict.fromkeys(keyed.values())
        if _is_calendar(engine, tables[name], key, spelled[name])
    }
    return Disguised(
        {(role, column) for role in roles for column in spelled[found.roles[role].table]},
        {role for role, look in keyed.items() if look in calendars},
    )


def is_date_key(key: Column) -> bool:
    """Warehouses often write a date as a number, in a column such as ship_date_key."""
    kind = key.type and key.type.kind
    return kind in DATES or (kind is Kind.INTEGER and bool(_DATE_KEY.search(words(key.name))))


def _is_calendar(engine: Engine, table: Table, key: Sequence[str], spelled: Set[str]) -> bool:
    """A date on each row is not enough: customers have one too, for the day on which they came."""
    if not spelled.isdisjoint(key):
        return True
    dates = {*spelled, *(column.name for column in table.of_kinds(DATES))}
    seen = _look_at(engine, table, key, dates)
    bare = table.columns.keys() <= {*key, *dates} and len(dates) == 1
    rows = max((its.rows for its in seen.values()), default=0)
    for name, its in seen.items():
        names_row = its.rows > 1 and its.distinct >= NEAR_UNIQUE * rows
        is_even = its.even >= FEWEST_STEPS and its.mostly(its.even)
        if name in dates and names_row and (bare or is_even or its.mostly(its.with_month)):
            return True
    cycles = [its for name, its in seen.items() if name not in key and its.mostly(its.cycling)]
    if any(its.mostly(its.years) for its in seen.values()):
        return bool(cycles)
    return bool(dates) and any(its.distinct < its.rows for its in cycles)


def _look_at(engine: Engine, table: Table, key: Sequence[str], dates: Set[str]) -> dict[str, _Seen]:
    numbers = {column.name for column in table.of_kinds([Kind.INTEGER])}
    columns = [column for column in table.columns.values() if column.name in {*dates, *numbers}]
    seen = {column.name: _Seen() for column in columns}
    for some in sql.chunks(columns, _COLUMNS_IN_A_PASS):
        head = sql.select(sql.columns([*key, *(c.name for c in some)]), table.name.sql())
        head.order_by(*sql.columns(key).values(), copy=False)
        months = [c.name for c in some if c.name in numbers and c.name not in key]
        tests = [
            (seen[column.name], fact, test)
            for column in some
            for fact, test in (
                *_general_tests(column),
                *(
                    _date_tests(engine.dialect, column, months)
                    if column.name in dates
                    else _number_tests(column, key)
                ),
            )
        ]
        each = {f"test_{i}": test for i, (*_, test) in enumerate(tests)}
        counts = [sql.count(passed) for passed in sql.columns(each).values()]
        [row] = engine.rows(sql.select(counts, sql.select(each, head.limit(ROWS_LOOKED_AT))))
        for (its, fact, _), count in zip(tests, row, strict=True):
            setattr(its, fact, max(getattr(its, fact), count))
    return seen


def _general_tests(column: Column) -> Tests:
    value = sql.column(column.name)
    first = sql.equal(sql.window(sql.call("row_number"), [value], value), 1)
    yield "rows", sql.not_null(value)
    yield "distinct", sql.all_of([sql.not_null(value), first])


def _number_tests(column: Column, key: Sequence[str]) -> Tests:
    number = sql.cast(sql.column(column.name), DOUBLE)  # whose steps cannot overflow
    before = sql.window(sql.call("lag", number), [], *sql.columns(key).values())
    last = sql.one_of(sql.window(sql.call("max", number)), _CYCLES)
    yield "years", sql.between(number, 1900, 2100)
    yield "cycling", sql.all_of([last, sql.equal(number, sql.add(before, 1))])


def _date_tests(dialect: Dialect, column: Column, months: Sequence[str]) -> Tests:
    assert column.type
    value, typed = sql.column(column.name), column.type.kind in DATES
    at = instant(value, column.type, dialect) if typed else day_number(dialect, column)
    one, two = (sql.window(sql.call("lag", at, back), [], value) for back in (1, 2))
    gap, earlier = sql.subtract(at, one), sql.subtract(one, two)
    unequal = sql.call("abs", sql.subtract(gap, earlier))
    yield "even", sql.less(sql.multiply(unequal, 8), gap)  # months differ by 3 days in 28
    for name in months if typed else ():
        month = exp.Extract(this=exp.Var(this="MONTH"), expression=value)
        yield "with_month", sql.equal(sql.column(name), month)
