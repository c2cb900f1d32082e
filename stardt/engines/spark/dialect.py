"""Spark's spelling of the SQL primitives."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from stardt import sql
from stardt.engines.binning import bin_code, value_code
from stardt.engines.catalog import TableName
from stardt.engines.dialect import DOUBLE, WORD_BITS, Costs, Dialect, group_repeated
from stardt.engines.spark.generator import Generator, is_unnest
from stardt.engines.spark.padding import Padded, is_char
from stardt.errors import InputError
from stardt.sql import Expr, Operand
from stardt.values import FLOATS, NUMBERS, ColumnType, Kind

_INTERVAL = "interval day to second"
# A bare "timestamp" means either of the two, by a setting.
_TYPE_NAMES = {
    Kind.FLOAT32: "float",
    Kind.FLOAT64: DOUBLE,
    Kind.DATE: "date",
    Kind.TIMESTAMP: "timestamp_ntz",
    Kind.TIMESTAMPTZ: "timestamp_ltz",
    Kind.INTERVAL: _INTERVAL,
}
_FAR_DAY = "200000-01-01"  # stands for the infinite dates of a model from another engine
_FRACTION_BITS, _BIAS = 52, 1023  # of a double


def _apart(rows: Expr) -> exp.Select:
    """Spark compiles a run of operators as one method, or if that is too long, none of them. A
    COALESCE that merges no partitions ends the run."""
    whole = sql.select([sql.everything()], rows)
    whole.set("hint", exp.Hint(expressions=[sql.call("COALESCE", 2**31 - 1)]))
    return whole


class SparkDialect(Dialect):
    name = "spark"
    costs = Costs(
        count=50,
        carry=50,
        store=200,
        regroup=500,
        slice=math.inf,
        category=math.inf,
        rank=3000,
        statement=3e8,
        most_parts=1,
        nodes_by_case=32,
    )
    whole_types = frozendict(
        {"tinyint": 2**7, "smallint": 2**15, "integer": 2**31, "bigint": 2**63}
    )
    updates_in_place = False
    columnar = False
    inner_joins_pay = False
    unchecked_keys = False
    arrays_beat_joins = False
    sorts_to_count = False
    inline_categories = 64

    def __init__(
        self, stand_ins: Mapping[TableName, TableName] = frozendict(), padded: Padded = frozendict()
    ) -> None:
        self._stand_ins = stand_ins  # to read in place of the tables that a query names
        self._padded = padded

    def generator(self, **options: Any) -> Generator:
        return Generator(self._stand_ins, self._padded, **options)

    def check_bitmaps(self) -> NoReturn:
        raise InputError("bitmaps need PostgreSQL or DuckDB, since Spark has no bit strings")

    def bit_slices(
        self, rows: exp.Select, words: Mapping[str, int], block_rows: int, most_rows: int
    ) -> exp.Select:
        self.check_bitmaps()

    def row_hash(self, values: Sequence[tuple[Expr, ColumnType]]) -> Expr:
        self.check_bitmaps()

    def comparable(self, column: Expr, kind: ColumnType) -> Expr:
        if kind.kind in FLOATS:  # a long IN list is a hash set, in which -0 is not 0
            column = sql.add(column, self.ordered_literal(kind, "0"))
        elif is_char(kind.native):  # for SQL that is written with no catalog at hand
            column = sql.call("rtrim", column)
        return super().comparable(column, kind)

    def label(self, column: Expr) -> Expr:
        return exp.Collate(this=sql.cast(column, "text"), expression=exp.Var(this="UTF8_BINARY"))

    def array_text(self, items: str) -> str:
        return items

    def texts(self, texts: Sequence[str]) -> Expr:
        listed = sql.string(json.dumps(list(texts), ensure_ascii=False))
        return sql.call("from_json", listed, sql.string("array<string collate UTF8_BINARY>"))

    def member(self, index: Expr, chosen: NDArray[np.bool_]) -> Expr:
        padded = np.append(chosen, np.zeros(-len(chosen) % WORD_BITS, bool))
        words = self.numbers(np.packbits(padded, bitorder="little").view("<i8"))
        word = sql.item(words, sql.add(sql.shift_right(index, 6), 1))
        place = sql.cast(sql.bit_and(index, WORD_BITS - 1), "integer")
        return sql.equal(sql.call("getbit", word, place), 1)

    def fence(self, query: exp.Select) -> exp.Select:
        """Spark moves no filter past a column that it takes to be random."""
        aliases = (column for column in query.expressions if isinstance(column, exp.Alias))
        if first := next((alias for alias in aliases if not is_unnest(alias)), None):
            always = sql.at_least(sql.call("spark_partition_id"), 0)
            first.set("this", sql.case([(always, first.this)]))
        return query

    def group_by_each(
        self,
        rows: Expr,
        keys: Mapping[int, tuple[Expr, int]],
        places: int,
        sums: Mapping[str, Expr],
        length: int,
    ) -> exp.Select:
        # Grouping sets would hash a row as wide as all the keys together, once for each key.
        return group_repeated(_apart(rows), keys, places, sums)

    def ordered_literal(self, kind: ColumnType, text: str) -> Expr:
        if kind.kind in (Kind.INTEGER, Kind.DECIMAL):
            return self.short_decimal(text)
        if kind.kind not in _TYPE_NAMES:
            raise InputError(f"the model needs the type {kind.kind}, which stardt lacks on Spark")
        if kind.kind is Kind.INTERVAL:
            text = re.sub(" days -?", " ", text)
        elif kind.kind not in FLOATS:
            text = text.replace("infinity", _FAR_DAY)
        return sql.cast(sql.string(text), _TYPE_NAMES[kind.kind])

    def position(self, column: Expr, kind: ColumnType) -> Expr:
        if kind.kind in NUMBERS:
            return sql.cast(self.comparable(column, kind), DOUBLE)
        number = sql.cast(self._ticks(column, kind), DOUBLE)
        return sql.divide(number, 10**kind.scale) if kind.scale else number

    def exact_number(self, column: Expr, kind: ColumnType) -> Expr:
        if kind.kind in NUMBERS:
            return sql.cast(column, "text")
        ticks = sql.cast(self._ticks(column, kind), "text")
        return sql.call("concat", ticks, sql.string(f"e-{kind.scale}"))

    def _ticks(self, column: Expr, kind: ColumnType) -> Expr:
        if kind.kind is Kind.DATE:
            return sql.call("unix_date", column)
        if kind.kind is Kind.TIMESTAMPTZ:
            return sql.call("unix_micros", column)
        if kind.kind is Kind.TIMESTAMP:  # any function of it would go through the session's zone
            column = sql.subtract(column, self.ordered_literal(kind, "1970-01-01"))
        seconds = sql.cast(sql.cast(column, _INTERVAL), "decimal(19, 6)")
        return sql.cast(sql.multiply(seconds, 10**6), "bigint")

    def places(self, column: Expr, kind: ColumnType) -> Expr:
        return sql.value(kind.scale or 0)

    def truncated(self, double: Expr) -> Expr:
        return sql.subtract(double, sql.call("nanvl", sql.remainder(double, 1), 0))

    def summable(self, exact: Expr) -> Expr:
        # This makes an integer a decimal, and leaves a decimal its scale.
        return sql.coalesce(exact, sql.cast(exp.Null(), "decimal(1, 0)"))

    def bin_code(self, position: Expr, edges: NDArray[np.float64], rows: int) -> Expr:
        return bin_code(position, edges, rows, self, lambda *given: sql.call("aggregate", *given))

    def value_code(self, position: Expr, values: NDArray[np.float64], rows: int) -> Expr:
        return value_code(position, values, self) or super().value_code(position, values, rows)

    def piece(self, position: Expr, start: Expr, stop: Expr, pieces: Expr) -> Expr:
        return sql.call("width_bucket", position, start, stop, pieces)

    def category_code(self, label: Expr, categories: Sequence[str]) -> Expr:
        listed = exp.Array(expressions=list(map(self.text, categories)))
        return sql.call("nullif", sql.call("array_position", listed, label), 0)

    def digest(self, text: Expr) -> Expr:
        digits = sql.call("left", sql.call("md5", text), 15)
        return sql.cast(sql.call("conv", digits, 16, 10), "bigint")

    def double_bits(self, double: Expr) -> Expr:
        """Spark has no cast for it. Every step here is exact, but for the choice of a near power
        of two; the doubles below that are twice as dense as those above."""
        size = sql.call("abs", double)
        power = sql.call("least", sql.call("rint", sql.call("log2", size)), _BIAS)
        excess = sql.subtract(sql.divide(size, sql.call("pow", 2, power)), 1)
        density = sql.case([(sql.less(excess, 0), 2 << _FRACTION_BITS)], 1 << _FRACTION_BITS)
        normal = sql.add(
            sql.shift_left(sql.cast(sql.add(power, _BIAS), "bigint"), _FRACTION_BITS),
            sql.cast(sql.multiply(excess, density), "bigint"),
        )
        subnormal = sql.cast(sql.divide(size, self.double(math.ulp(0))), "bigint")
        unsigned = sql.case(
            [
                (sql.less(size, self.double(2.0 ** (1 - _BIAS))), subnormal),
                (sql.equal(size, self.double(math.inf)), (2 * _BIAS + 1) << _FRACTION_BITS),
            ],
            normal,
        )
        sign = sql.shift_left(sql.cast(sql.less(double, 0), "bigint"), WORD_BITS - 1)
        return sql.bit_or(sign, unsigned)

    def each_present(self, operands: Sequence[Expr]) -> Expr:
        return sql.call("unnest", sql.call("array_compact", exp.Array(expressions=list(operands))))

    def series(self, first: Operand, last: Operand) -> Expr:
        return sql.call("unnest", sql.call("sequence", first, last, 1))

    def quotient(self, dividend: Expr, divisor: Expr) -> Expr:
        return sql.call("div", dividend, divisor)
