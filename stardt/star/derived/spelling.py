"""Columns of numbers or text that spell dates, such as 20240301, 202403 or '2024-03-01'."""

from collections.abc import Sequence

from sqlglot import exp

from stardt import sql
from stardt.engines.base import Engine
from stardt.engines.catalog import Column, Table
from stardt.engines.dialect import DOUBLE, Dialect
from stardt.sql import Expr
from stardt.values import NUMBERS, Kind

ROWS_LOOKED_AT = 2000
FEWEST_VALUES = 20  # in the first rows; a column with fewer is read on, alone
_COLUMNS_IN_A_PASS = 100
# Like 0 and -1, these stand for no date.
_NEVER, _BLANKS = 99991231, ("", "9999-", "99991")
_SPELLS_DATE = (
    "^(19|20)[0-9]{2}[-/]?(0[1-9]|1[0-2])"
    "([-/]?(0[1-9]|[12][0-9]|3[01])([ T][0-9]{2}:.*|([01][0-9]|2[0-3])([0-5][0-9]){0,2})?)?$"
)


def spelled_dates(engine: Engine, table: Table) -> set[str]:
    """By their distinct values, since a date that few rows have is the likeliest to leak."""
    columns = table.of_kinds([*NUMBERS, Kind.TEXT])
    passes = sql.chunks(columns, _COLUMNS_IN_A_PASS)
    seen: dict[Column, Sequence[int]] = {}
    whole = True
    for some in passes:
        [(rows, *counts)] = engine.rows(_query(engine.dialect, table, some))
        seen |= dict(zip(some, sql.chunks(counts, 3), strict=True))
        whole = rows < ROWS_LOOKED_AT
    for column in () if whole else [c for c, its in seen.items() if its[0] < FEWEST_VALUES]:
        present = sql.not_null(_text(engine.dialect, column))
        seen[column] = engine.rows(_query(engine.dialect, table, [column], present))[0][1:]
    return {c.name for c, (_, distinct, dates) in seen.items() if 0 < distinct <= 2 * dates}


def day_number(dialect: Dialect, column: Column) -> Expr:
    """A spelled day or month as a number, such as 20240301; NULL for any other value."""
    digits = _text(dialect, column)
    for mark in "-/":
        digits = sql.call("replace", digits, sql.string(mark), sql.string(""))
    return sql.case([(_like(digits, "^[0-9]{6,8}$"), sql.cast(digits, DOUBLE))])


def _query(
    dialect: Dialect, table: Table, columns: Sequence[Column], where: Expr | None = None
) -> Expr:
    """The rows read, and then each column's values, distinct values and distinct dates."""
    texts = {f"text_{i}": _text(dialect, column) for i, column in enumerate(columns)}
    counts = [sql.count()]
    for text in sql.columns(texts).values():
        date = sql.case([(_like(text, _SPELLS_DATE), text)])
        distinct = (exp.Distinct(expressions=[value]) for value in (text, date))
        counts += [sql.call("count", counted) for counted in (text, *distinct)]
    head = sql.select(texts, table.name.sql(), where=where, limit=ROWS_LOOKED_AT)
    return sql.select(counts, head)


def _text(dialect: Dialect, column: Column) -> Expr:
    """Spelled alike on every engine; NULL where the value stands for none."""
    assert column.type
    value = dialect.comparable(sql.column(column.name), column.type)
    if column.type.kind is Kind.TEXT:
        blank = sql.one_of(sql.call("left", value, 5), [*map(sql.string, _BLANKS)])
        return sql.case([(sql.negate(blank), value)])
    is_whole = sql.all_of([sql.less(value, 10**15), sql.equal(value, sql.call("floor", value))])
    text = sql.case([(is_whole, dialect.label(sql.cast(value, "bigint")))], sql.string("."))
    return sql.case(
        [(sql.all_of([sql.greater(value, 0), sql.negate(sql.equal(value, _NEVER))]), text)]
    )


def _like(text: Expr, pattern: str) -> Expr:
    return exp.RegexpLike(this=text, expression=sql.string(pattern))
