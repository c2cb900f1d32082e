"""Dates that their type does not give away: numbers or text that spell one, and calendars' keys.

Either would tell of a return that is yet to come. Both are found in a table's first rows.
"""

import re
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct
from sqlglot import exp

from stardt import sql
from stardt.engines.base import Engine
from stardt.engines.catalog import Column, Table
from stardt.engines.dialect import DOUBLE, Dialect
from stardt.sql import Expr
from stardt.star.derived.instants import DATES, instant
from stardt.star.discovery import Discovery
from stardt.star.naming import words
from stardt.star.selection import NEAR_UNIQUE, Place
from stardt.values import Kind

ROWS_LOOKED_AT = 2000
FEWEST_STEPS = 4  # fewer dates may be evenly spaced by chance
_COLUMNS_IN_A_PASS = 100
_DATE_KEY = re.compile(r"\b(date|day|time|month|dt)( (key|sk|id|fk))?$|datekey$")
_SPELLS_DATE = (
    "^(19|20)[0-9]{2}[-/]?(0[1-9]|1[0-2])"
    "([-/]?(0[1-9]|[12][0-9]|3[01])([ T][0-9]{2}:.*|([01][0-9]|2[0-3])([0-5][0-9]){0,2})?)?$"
)
_CYCLES = (12, 23, 24, 31, 52, 53, 365, 366)  # the last month, hour, day or week


class Disguised(Struct, frozen=True):
    columns: set[Place]  # that spell dates
    calendars: set[int]  # dimensions in which a row stands for a date


class _Seen(Struct):
    """Of one column."""

    rows: int = 0  # that have a value
    distinct: int = 0
    spelled: int = 0  # as 20240301, 202403 or '2024-03-01'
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

    looks = {(found.roles[role].table, key_of(role)): found.tables[role] for role in roles}
    seen = {look: _look_at(engine, table, look[1]) for look, table in looks.items()}
    disguised = Disguised(set(), set())
    for role in roles:
        key = key_of(role)
        columns = seen[found.roles[role].table, key]
        disguised.columns.update((role, c) for c, its in columns.items() if its.mostly(its.spelled))
        if key and _is_calendar(found.tables[role], key, columns):
            disguised.calendars.add(role)
    return disguised


def is_date_key(key: Column) -> bool:
    """Warehouses often write a date as a number, in a column such as ship_date_key."""
    kind = key.type and key.type.kind
    return kind in DATES or (kind is Kind.INTEGER and bool(_DATE_KEY.search(words(key.name))))


def _is_calendar(table: Table, key: Sequence[str], seen: Mapping[str, _Seen]) -> bool:
    """A date on each row is not enough: customers have one too, for the day on which they came."""
    dates = {column.name for column in _of_kinds(table, DATES)}
    bare = table.columns.keys() <= {*key, *dates} and len(dates) == 1
    rows = max((its.rows for its in seen.values()), default=0)
    for name, its in seen.items():
        names_row = its.rows > 1 and its.distinct >= NEAR_UNIQUE * rows
        if its.mostly(its.spelled) and (names_row or name in key):
            return True
        is_even = its.even >= FEWEST_STEPS and its.mostly(its.even)
        if name in dates and names_row and (bare or is_even or its.mostly(its.with_month)):
            return True
    cycles = [its for name, its in seen.items() if name not in key and its.mostly(its.cycling)]
    if any(its.mostly(its.years) for its in seen.values()):
        return bool(cycles)
    return bool(dates) and any(its.distinct < its.rows for its in cycles)


def _of_kinds(table: Table, kinds: Collection[Kind]) -> list[Column]:
    return [c for c in table.columns.values() if c.readable and c.type and c.type.kind in kinds]


def _look_at(engine: Engine, table: Table, key: Sequence[str]) -> dict[str, _Seen]:
    """With no `key`, only at how values are spelled."""
    columns = _of_kinds(table, [Kind.INTEGER, Kind.TEXT, *(DATES if key else ())])
    seen = {column.name: _Seen() for column in columns}
    for some in sql.chunks(columns, _COLUMNS_IN_A_PASS):
        head = sql.select(sql.columns([*key, *(c.name for c in some)]), table.name.sql())
        if key:
            head.order_by(*sql.columns(key).values(), copy=False)
        tests = {
            (column.name, fact): test
            for column in some
            for fact, test in _tests(engine.dialect, column, some, key).items()
        }
        each = {f"test_{i}": test for i, test in enumerate(tests.values())}
        counts = [sql.count(passed) for passed in sql.columns(each).values()]
        [row] = engine.rows(sql.select(counts, sql.select(each, head.limit(ROWS_LOOKED_AT))))
        for (name, fact), count in zip(tests, row, strict=True):
            setattr(seen[name], fact, count)
    return seen


def _tests(
    dialect: Dialect, column: Column, others: Sequence[Column], key: Sequence[str]
) -> dict[str, Expr]:
    """For fields of `_Seen`, whether a row counts toward each."""
    assert column.type
    value, kind = sql.column(column.name), column.type.kind
    tests = {"rows": sql.not_null(value)}
    if kind not in DATES:
        tests["spelled"] = exp.RegexpLike(
            this=dialect.label(value), expression=sql.string(_SPELLS_DATE)
        )
    if not key:
        return tests
    first = sql.equal(sql.window(sql.call("row_number"), [value], value), 1)
    tests["distinct"] = sql.all_of([tests["rows"], first])
    if kind is Kind.INTEGER:
        number = sql.cast(value, DOUBLE)  # whose steps cannot overflow
        before = sql.window(sql.call("lag", number), [], *sql.columns(key).values())
        last = sql.one_of(sql.window(sql.call("max", number)), _CYCLES)
        tests["years"] = sql.between(number, 1900, 2100)
        tests["cycling"] = sql.all_of([last, sql.equal(number, sql.add(before, 1))])
    elif kind in DATES:
        at = instant(value, column.type, dialect)
        one, two = (sql.window(sql.call("lag", at, back), [], value) for back in (1, 2))
        gap, earlier = sql.subtract(at, one), sql.subtract(one, two)
        unequal = sql.call("abs", sql.subtract(gap, earlier))
        tests["even"] = sql.less(sql.multiply(unequal, 8), gap)  # months differ by 3 days in 28
        month = exp.Extract(this=exp.Var(this="MONTH"), expression=value)
        numbers = (c.name for c in others if c.type and c.type.kind is Kind.INTEGER)
        tests["with_month"] = sql.any_of(
            sql.equal(sql.column(name), month) for name in numbers if name not in key
        )
    return tests
