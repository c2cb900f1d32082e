"""Choosing the type of each column of a CSV file, from all of its values.

The first rows rule out most spellings. The database then looks through the whole column for values
that do not fit the next one, and any that it finds rule out more.

DuckDB's sniffer is not asked. It takes 01/02/2024 for a day in February and the code 0x1F for 31,
and leaves 1,234.5 as text, without a word.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from stardt import log, sql
from stardt.engines.base import Engine
from stardt.engines.duckdb.files.layout import Layout
from stardt.engines.duckdb.files.spellings import (
    CODES,
    FRACTIONS,
    MISSING,
    PLAIN,
    POINT,
    RIVALS,
    SPELLINGS,
    Spelling,
    lacks_century,
    looks_ordered,
)
from stardt.sql import Expr
from stardt.values import NUMBERS, Kind

MOST_MISFITS = 100
MOSTLY = 0.9  # with this share of numbers or dates, the other values are taken for mistakes
FEW_VALUES, MANY_VALUES = 3, 20  # likewise with so few other values, among so many numbers
DOUBLE_DIGITS, DECIMAL_DIGITS = 17, 38

_LEAVE_OUT = "or leave it out with --exclude"


class Reading(Struct, frozen=True):
    spelling: Spelling | None = None  # None for text
    rival: Spelling | None = None  # fits as well, and gives other values
    missing: frozenset[str] = frozenset()  # the words for no value that the column has
    doubt: str = ""  # why it must not be used as it was read
    odd: str = ""  # a value for which it is text, though most are numbers or dates

    @property
    def kind(self) -> Kind:
        return self.spelling.kind if self.spelling else Kind.TEXT

    @property
    def may_merge(self) -> bool:
        """Whether it may make one number of two codes, such as 1.1 and 1.10."""
        return self.kind in NUMBERS and self.spelling is not PLAIN


class Cells:
    """One column of a table of text."""

    def __init__(
        self, engine: Engine, table: Expr, place: str, name: str, examples: Iterable[str]
    ) -> None:
        self._engine, self._table, self._place, self.name = engine, table, place, name
        self._examples = [cell for cell in examples if cell.lower() not in MISSING]

    @property
    def cell(self) -> Expr:
        return sql.column(self._place)

    @property
    def example(self) -> str:
        return max(self._examples, key=len, default="")

    def reading(self, expected: Kind | None) -> Reading:
        """`expected` is the type that a model knows the column by."""
        if expected is Kind.TEXT:
            return Reading()
        if not self._examples:
            self._misfits(exp.false())
        spellings = [s for s in SPELLINGS if _suits(s, expected)]
        if not (self._examples or expected) or (found := self._first(spellings)) is None:
            return self._as_text(spellings, expected)
        assert found.spelling
        if found.spelling is CODES:
            return Reading()
        rivals = [s for s in spellings if s.convention == RIVALS.get(found.spelling.convention)]
        other = self._first(rivals)
        if other and other.spelling and self._differ(found.spelling, other.spelling):
            return replace(found, rival=other.spelling)
        if other:  # so it shows nothing of the file's convention
            return replace(found, spelling=replace(found.spelling, convention=""))
        return replace(found, spelling=self._exact()) if found.spelling is FRACTIONS else found

    def _first(self, spellings: Iterable[Spelling]) -> Reading | None:
        for spelling in spellings:
            if all(map(spelling.matches, self._examples)):
                misfits = self._misfits(self._fits(spelling))
                if len(misfits) < MOST_MISFITS and all(m.lower() in MISSING for m in misfits):
                    return Reading(spelling, missing=frozenset(misfits))
        return None

    def _misfits(self, fits: Expr) -> list[str]:
        """Some of the values that fail a test. They join the examples."""
        where = sql.all_of([sql.not_null(self.cell), sql.negate(fits)])
        value = [sql.call("trim", self.cell)]
        query = sql.select(value, self._table, where=where, group=[1], limit=MOST_MISFITS)
        misfits = sorted(cell for (cell,) in self._engine.rows(query))
        known = set(self._examples)
        self._examples += [m for m in misfits if m.lower() not in MISSING and m not in known]
        return misfits

    def _differ(self, one: Spelling, other: Spelling) -> bool:
        unequal = sql.negate(sql.equal(one.read(self.cell), other.read(self.cell)))
        return bool(self._engine.rows(sql.select([1], self._table, where=unequal, limit=1)))

    def _exact(self) -> Spelling:
        """Numbers with more digits than any double prints are decimals, where those hold them."""
        long = sql.greater(sql.call("strlen", self.cell), DOUBLE_DIGITS + 1)
        digits = sql.call(
            "trim", sql.call("replace", self.cell, *map(sql.string, (".", ""))), sql.string(" +-0")
        )
        plain = sql.negate(sql.call("contains", self.cell, sql.string("e")))
        longer = sql.greater(sql.call("strlen", digits), DOUBLE_DIGITS)
        # A quick test, which spares most doubles the slow one.
        maybe = sql.call("regexp_matches", self.cell, sql.string(f"[1-9].{{{DOUBLE_DIGITS}}}"))
        where = sql.case([(sql.all_of([long, maybe]), sql.all_of([plain, longer]))])
        found = sql.select([1], self._table, where=where, limit=1)
        if not self._engine.rows(found):
            return FRACTIONS
        sides = (
            sql.call("regexp_extract", self.cell, sql.string(pattern), 1)
            for pattern in (r"(\d*)(?:\.|\s*$)", r"\.(\d*)", r"(\d[eE]|(?i:inf))")
        )
        widest = [sql.call("max", sql.call("strlen", side)) for side in sides]
        [(whole, places, other)] = self._engine.rows(sql.select(widest, self._table))
        if other or whole + places > DECIMAL_DIGITS:
            return FRACTIONS
        return replace(FRACTIONS, type=f"DECIMAL({whole + places},{places})")

    def _as_text(self, spellings: list[Spelling], expected: Kind | None) -> Reading:
        """A column that has none of the spellings, and may not have been meant as text."""
        ordered = [cell for cell in self._examples if looks_ordered(cell)]
        if not spellings or not (expected or 2 * len(ordered) > len(self._examples)):
            return Reading()
        fits = self._fits(max(spellings, key=lambda s: sum(map(s.matches, self._examples))))
        odd = [m for m in self._misfits(fits) if m.lower() not in MISSING]
        if not odd:
            return Reading()
        if expected:
            return Reading(doubt=f'was {expected} in training, and holds "{odd[0]}"; correct it')
        counts = [sql.count(fits), sql.call("count", self.cell)]
        [(good, filled)] = self._engine.rows(sql.select(counts, self._table))
        stray = len(odd) <= FEW_VALUES or all(map(looks_ordered, odd))
        if good < MOSTLY * filled and not (stray and len(set(ordered)) > MANY_VALUES):
            return Reading(odd=odd[0])
        fault = "has no clear century" if lacks_century(odd[0]) else "cannot be read as one"
        return Reading(
            doubt=f'looks like numbers or dates, but "{odd[0]}" {fault}; correct '
            f"such values, read the column as text with --categorical, {_LEAVE_OUT}"
        )

    def as_codes(self, reading: Reading, expected: Kind | None, shown: str) -> Reading:
        """The reading for a category, a class or a key, where the spelling may be what counts."""
        assert reading.spelling
        number, text = reading.spelling.read(self.cell), sql.call("trim", self.cell)
        ends = [sql.call(end, text.copy()) for end in ("min", "max")]
        merged = sql.select(
            ends,
            self._table,
            where=self._fits(reading.spelling),
            group=[number],
            having=sql.less(*(end.copy() for end in ends)),
        )
        pairs = self._engine.rows(merged.order_by("1").limit(1))
        both = pairs and 'both "{}" and "{}"'.format(*pairs[0])
        if reading.kind is Kind.INTEGER:
            if both:
                log.remark(f"{shown}: {self.name} holds {both}, which are read as one number.")
        elif expected:
            if both:
                return replace(reading, doubt=f"holds {both}, which are one number to the model")
        elif sign := both or self._unlike_a_number():
            log.remark(f"{shown}: {self.name} is read as text, since it holds {sign}.")
            return Reading()
        return reading

    def _unlike_a_number(self) -> str | None:
        """A cell with a zero that no format of numbers explains, as 1.10 has beside 1.2."""
        text = sql.call("trim", self.cell)
        places = sql.call("strlen", sql.call("regexp_extract", text, sql.string(r"[.,]\d*$")))
        found = [
            sql.call("min", sql.case([(sql.call("regexp_matches", text, sql.string(zero)), text)]))
            for zero in (r"^0\d", r"[.,]\d+0$")
        ]
        uneven = sql.less(sql.call("min", places), sql.call("max", places))
        has_digit = sql.call("regexp_matches", text, sql.string(r"\d"))
        query = sql.select([*found, uneven], self._table, where=has_digit)
        [(leading, trailing, is_uneven)] = self._engine.rows(query)
        return f'"{cell}"' if (cell := leading or (is_uneven and trailing)) else None

    def _fits(self, spelling: Spelling) -> Expr:
        return sql.all_of([spelling.test(self.cell), sql.not_null(spelling.read(self.cell))])

    def value(self, reading: Reading, quotes_all: bool) -> Expr:
        if spelling := reading.spelling:
            value = spelling.read(self.cell)
            return sql.case([(spelling.test(self.cell), value)]) if reading.missing else value
        tidy = sql.call("regexp_full_match", self.cell, sql.string("[!-~]([ -~]*[!-~])?"))
        text = sql.call("nfc_normalize", sql.call("trim", self.cell))  # slow, so only if need be
        present = sql.case([(tidy, self.cell)], sql.call("nullif", text, sql.string("")))
        empty = sql.equal(self.cell, sql.string(""))
        return present if quotes_all else sql.case([(empty, sql.string(""))], present)


def _suits(spelling: Spelling, expected: Kind | None) -> bool:
    """A column of whole numbers may gain fractions."""
    return expected in (None, spelling.kind) or (expected in NUMBERS and spelling.kind in NUMBERS)


def read_columns(
    columns: list[Cells],
    layout: Layout,
    expected: Mapping[str, Kind],
    coded: Collection[str],
    shown: str,
) -> Iterator[Reading]:
    """Where a column can be read two ways, the file's other columns decide."""
    readings = [cells.reading(expected.get(cells.name)) for cells in columns]
    used = {r.spelling.convention for r in readings if r.spelling and not r.rival}
    for cells, reading in zip(columns, readings, strict=True):
        if reading.spelling and reading.rival:
            both = (reading.spelling, reading.rival)
            chosen = [spelling for spelling in both if spelling.convention in used]
            if len(chosen) != 1 and _is_usual(reading.spelling, layout.separator):
                chosen = [reading.spelling]
            if len(chosen) == 1:
                reading = replace(reading, spelling=chosen[0])
            else:
                plain = "1234.5" if both[0].convention == POINT else "2024-01-31"
                reading = Reading(
                    doubt=f'holds "{cells.example}", which may have {both[0].convention} or '
                    f"{both[1].convention}; write such values like {plain}, {_LEAVE_OUT}"
                )
        if cells.name in coded and reading.may_merge:
            reading = cells.as_codes(reading, expected.get(cells.name), shown)
        if reading.odd:
            log.remark(f'{shown}: {cells.name} is read as text, since it holds "{reading.odd}".')
        yield reading
    if words := sorted({word for reading in readings for word in reading.missing} - {""}):
        log.remark(f"{shown}: among numbers and dates, read as missing: {', '.join(words)}")


def _is_usual(spelling: Spelling, separator: str) -> bool:
    """Where the decimal mark is a comma, files have semicolons between their cells."""
    return spelling.convention == POINT and (
        separator == "," or (separator != ";" and not spelling.prepare)
    )
