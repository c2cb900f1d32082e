"""The ways in which a CSV file may spell a column of numbers, times or booleans.

A column has a spelling only if every value matches its pattern, since a cast alone would read 1.5
as the integer 2, and 007 as 7. Python and DuckDB read these patterns alike.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct
from sqlglot import exp

from stardt import sql
from stardt.engines.duckdb.catalog import column_type
from stardt.sql import Expr
from stardt.values import Kind

# What stands for no value, in any letter case, except in a column of text.
MISSING = {"", "-", ".", "?", "\\n", "#n/a", "<na>", "n/a", "na", "nan", "nat", "none", "null"}

_PADDING = "[ \t\N{NO-BREAK SPACE}]*"


class Spelling(Struct, frozen=True):
    type: str
    pattern: str
    prepare: Callable[[Expr], Expr] | None = None  # makes a cell fit to be cast
    convention: str = ""  # where files differ; see RIVALS

    @property
    def kind(self) -> Kind:
        own = column_type(self.type)
        assert own
        return own.kind

    def matches(self, cell: str) -> bool:
        return re.fullmatch(self.pattern, cell, re.ASCII) is not None

    def test(self, cell: Expr) -> Expr:
        return sql.call(
            "regexp_full_match", cell, sql.string(f"{_PADDING}(?:{self.pattern}){_PADDING}")
        )

    def read(self, cell: Expr) -> Expr:
        to = exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=self.type)
        return exp.TryCast(this=self.prepare(cell) if self.prepare else cell, to=to)


POINT, COMMA, DAY_FIRST, MONTH_FIRST = (
    "a decimal point",
    "a decimal comma",
    "the day first",
    "the month first",
)
RIVALS = {POINT: COMMA, COMMA: POINT, DAY_FIRST: MONTH_FIRST, MONTH_FIRST: DAY_FIRST}

_MINUS = "\N{MINUS SIGN}"
_GAPS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_SIGN = f"[-+{_MINUS}]?"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d{1,6})?)?"
_FINE_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?"
_ISO_DAY = r"\d{4}[-/]\d\d?[-/]\d\d?"
_DAY, _MONTH, _NAME = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:0?[1-9]|1[0-2])", r"[A-Za-z]{3,9}"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# Excel would read most of these years as 19xx, and DuckDB as 20xx.
_UNCLEAR_YEAR = r"(?:[45]\d|6[0-8])"
_YEAR = r"(?:\d{4}|[0-37-9]\d|69)"
_CLOCKS = (" %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p")


def _grouped(mark: str) -> str:
    """A whole number, with or without marks between its thousands (or its lakhs)."""
    thousands = rf"[1-9]\d{{0,2}}(?:[{mark}{_GAPS}]\d{{3}})+"
    return rf"(?:\d+|{thousands}|[1-9]\d?(?:[{mark}]\d\d)+[{mark}]\d{{3}})"


def _plain(decimal: str, cell: Expr) -> Expr:
    """`translate` drops the characters that it has no replacement for."""
    marks = _MINUS + decimal + ",.".replace(decimal, "") + _GAPS
    return sql.call("translate", cell, sql.string(marks), sql.string("-."))


def _numbers(convention: str, decimal: str, mark: str) -> Iterator[Spelling]:
    whole, point, plain = _SIGN + _grouped(mark), re.escape(decimal), partial(_plain, decimal)
    yield Spelling("BIGINT", rf"{whole}(?:{point}0*)?", plain, convention)
    fraction = rf"(?:{whole}(?:{point}\d*)?|{_SIGN}{point}\d+){_EXPONENT}"
    yield Spelling("DOUBLE", fraction, plain, convention)


def _parsed(formats: list[str], cell: Expr) -> Expr:
    spaced = sql.call(
        "regexp_replace", sql.call("trim", cell), *map(sql.string, ("[-/, ]+", " ", "g"))
    )
    return sql.call("try_strptime", spaced, exp.Array(expressions=list(map(sql.string, formats))))


def _dates(pattern: str, *starts: str, convention: str = "") -> Iterator[Spelling]:
    days = [start + year for start in starts for year in ("%y", "%Y")]  # %Y takes 24 for year 24
    yield Spelling("DATE", pattern, partial(_parsed, days), convention)
    moments = [day + clock for day in days for clock in (*_CLOCKS, "")]
    with_clock = rf"(?:{pattern})(?:,? {_CLOCK}(?: [AaPp][Mm])?)?"
    yield Spelling("TIMESTAMP", with_clock, partial(_parsed, moments), convention)


def _slashed(first: str, second: str) -> str:
    return rf"{first}/{second}/{_YEAR}|{first}-{second}-\d{{4}}"


_WHOLE = r"[-+]?(?:0|[1-9]\d*)(?:\.0?0?)?"  # 1.000 may be a thousand
PLAIN = Spelling("BIGINT", r"0|-?[1-9]\d*")  # in which no two cells are one number
CODES = Spelling("VARCHAR", r"\d+")  # with leading zeros, or too long for any integer
FRACTIONS = Spelling(
    "DOUBLE", rf"[-+]?(?:(?:\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity))", convention=POINT
)
# A column has the first that fits.
SPELLINGS = (
    PLAIN,
    Spelling("BIGINT", _WHOLE),
    Spelling("HUGEINT", _WHOLE),
    CODES,
    Spelling("BIGINT", r"[-+]?\d+"),
    FRACTIONS,
    *_numbers(POINT, ".", ","),
    *_numbers(COMMA, ",", "."),
    Spelling("BOOLEAN", "(?i:true|false)|t|f", partial(sql.call, "trim")),
    Spelling("DATE", rf"{_ISO_DAY}|-?infinity"),
    Spelling("TIMESTAMP", rf"{_ISO_DAY}(?:[ T]{_CLOCK})?|-?infinity"),
    Spelling("TIMESTAMP_NS", rf"{_ISO_DAY}(?:[ T]{_FINE_CLOCK})?"),
    Spelling(
        "TIMESTAMP WITH TIME ZONE",
        rf"{_ISO_DAY}[ T]{_FINE_CLOCK}(?:Z| UTC|[-+]\d\d(?::?\d\d)?)|-?infinity",
    ),
    Spelling("TIME", _CLOCK),
    Spelling("TIME", rf"{_CLOCK} [AaPp][Mm]", partial(_parsed, ["%I:%M:%S %p", "%I:%M %p"])),
    *_dates(_slashed(_DAY, _MONTH), "%d %m ", convention=DAY_FIRST),
    *_dates(_slashed(_MONTH, _DAY), "%m %d ", convention=MONTH_FIRST),
    *_dates(rf"{_DAY}\.{_MONTH}\.\d{{4}}|\d\d\.\d\d\.{_YEAR}", "%d.%m."),
    *_dates(rf"{_DAY}[- /]{_NAME}[- /]{_YEAR}", "%d %b ", "%d %B "),
    *_dates(rf"{_NAME} {_DAY},? \d{{4}}", "%b %d ", "%B %d "),
    *_dates(rf"[A-Za-z]{{3,6}}day, {_NAME} {_DAY}, \d{{4}}", "%A %B %d "),  # Excel's long date
    *_dates(rf"{_DAY}(?i:{_MONTHS})\d{{4}}", "%d%b"),  # SAS and Stata
    Spelling("DATE", r"\d{4}\.\d\d\.\d\d", partial(_parsed, ["%Y.%m.%d"])),
)

_CURRENCY = "[$€£¥₹]"
_DECORATED = (
    rf"\(?{_SIGN}(?:{_CURRENCY} ?)?{_SIGN}{_grouped('.,')}(?:[.,]\d*)?"
    rf"(?:[-)%]|{_CURRENCY}|[{_GAPS}][^\d\s]{{1,5}})?"
)
_DAY_AND_MONTH = rf"(?:\d\d?[-/](?:\d\d?|{_NAME})[-/]|\d\d\.\d\d\.)"
_ANY_DAY = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_DAY_AND_MONTH}(?:\d\d)?\d\d"
_ORDERED = re.compile(
    "|".join(
        [_DECORATED, rf"(?:{_ANY_DAY})(?:,?[ T]\d\d?:.*)?"]
        + [spelling.pattern for spelling in SPELLINGS if spelling.type != "BOOLEAN"]
    )
)


def lacks_century(cell: str) -> bool:
    return re.match(rf"{_DAY_AND_MONTH}{_UNCLEAR_YEAR}\b", cell) is not None


def looks_ordered(cell: str) -> bool:
    """Whether a person would take it for a number or a date, as with (12.50), $3 and 15 kg."""
    return _ORDERED.fullmatch(cell) is not None
