"""PostgreSQL's spelling of the SQL primitives."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from stardt import sql
from stardt.engines.dialect import DOUBLE, Costs, Dialect
from stardt.engines.postgres.probing import probes
from stardt.engines.postgres.transposition import transposed
from stardt.sql import Expr, Operand
from stardt.values import FLOATS, NUMBERS, ColumnType, Kind

_TYPE_NAMES = {
    Kind.INTEGER: "numeric",
    Kind.DECIMAL: "numeric",
    Kind.FLOAT32: "real",
    Kind.FLOAT64: DOUBLE,
    Kind.TIMESTAMP_NS: "timestamp",
}
# Intervals compare with years of 360 days, but their epoch counts years of 365.25.
_SURPLUS_SECONDS_A_YEAR = 453_600


def _from_hex(digits: Expr, bits: int) -> Expr:
    prefixed = exp.DPipe(this=sql.string("x"), expression=digits)
    return sql.cast(sql.cast(prefixed, f"bit({bits})"), "bigint")


class PostgresDialect(Dialect):
    name = "postgres"
    costs = Costs(
        count=110,
        carry=15,
        store=250,
        regroup=250,
        slice=30,
        category=1,
        rank=900,
        statement=2e6,
        most_parts=4,
        nodes_by_case=64,
    )
    bit_string = "varbit"
    whole_types = frozendict({"smallint": 2**15, "integer": 2**31, "bigint": 2**63})
    updates_in_place = False
    row_id = "ctid"
    columnar = False
    inner_joins_pay = False
    unchecked_keys = True
    arrays_beat_joins = True
    sorts_to_count = True
    inline_categories = 12
    most_rows_in_an_array = 20_000_000  # of all a statement's arrays, which cannot spill to disk

    def array_text(self, items: str) -> str:
        return f"{{{items}}}"

    def texts(self, texts: Sequence[str]) -> Expr:
        """As one literal, since a tree with a node for each is slow to make and to write."""
        escaped = (text.replace("\\", "\\\\").replace('"', '\\"') for text in texts)
        items = ",".join(f'"{text}"' for text in escaped)
        return sql.cast(sql.string(self.array_text(items)), "text[]")

    def ordered_literal(self, kind: ColumnType, text: str) -> Expr:
        if early := re.fullmatch(r"(-\d+|0000)(-\d\d-.*)", text):
            text = f"{1 - int(early[1]):04}{early[2]} BC"
        return sql.cast(sql.string(text), _TYPE_NAMES.get(kind.kind, kind.kind.value))

    def comparable(self, column: Expr, kind: ColumnType) -> Expr:
        if kind.kind is Kind.DECIMAL:
            return sql.call("nullif", column, self.ordered_literal(kind, "NaN"))
        return super().comparable(column, kind)

    def position(self, column: Expr, kind: ColumnType) -> Expr:
        if kind.kind is Kind.INTEGER:
            return sql.cast(column, DOUBLE)
        if kind.kind in NUMBERS:
            return self.comparable(sql.cast(column, DOUBLE), ColumnType(Kind.FLOAT64))
        if kind.kind is Kind.INTERVAL:
            return sql.cast(self._exact(column, kind), DOUBLE)
        seconds = sql.call("date_part", sql.string("epoch"), column)
        if kind.kind is not Kind.DATE:
            return seconds
        days = sql.subtract(column, self.ordered_literal(kind, "1970-01-01"))
        return sql.case([(sql.call("isfinite", column), sql.cast(days, DOUBLE))], seconds)

    def bits_set(self, number: Expr) -> Expr:
        return super().bits_set(sql.cast(number, "bit(64)"))

    def steps(self, column: Expr, kind: ColumnType, places: int) -> Expr:
        if kind.kind in FLOATS:
            return super().steps(column, kind, places)
        if kind.kind is Kind.DATE:
            column = sql.subtract(column, self.ordered_literal(kind, "1970-01-01"))
        return sql.cast(sql.multiply(column, 10**places) if places else column, "bigint")

    def exact_number(self, column: Expr, kind: ColumnType) -> Expr:
        return sql.cast(self._exact(column, kind), "text")

    def _exact(self, column: Expr, kind: ColumnType) -> Expr:
        if kind.kind in NUMBERS:
            return column
        seconds = exp.Extract(this=exp.Var(this="EPOCH"), expression=column)
        if kind.kind is Kind.INTERVAL:
            years = exp.Extract(this=exp.Var(this="YEAR"), expression=column)
            surplus = sql.multiply(years, _SURPLUS_SECONDS_A_YEAR)
            return sql.subtract(seconds, sql.case([(sql.call("isfinite", column), surplus)], 0))
        return self.quotient(seconds, sql.value(86400)) if kind.kind is Kind.DATE else seconds

    def places(self, column: Expr, kind: ColumnType) -> Expr:
        decimal = kind.kind is Kind.DECIMAL
        return sql.call("min_scale", column) if decimal else sql.value(kind.scale or 0)

    def bin_code(self, position: Expr, edges: NDArray[np.float64], rows: int) -> Expr:
        return self.place_in(position, self.numbers(edges))

    def place_in(self, position: Expr, rising: Expr) -> Expr:
        return sql.call("width_bucket", position, rising)

    def piece(self, position: Expr, start: Expr, stop: Expr, pieces: Expr) -> Expr:
        return sql.call("width_bucket", position, start, stop, pieces)

    def category_code(self, label: Expr, categories: Sequence[str]) -> Expr:
        return sql.case(((self.text(c), i) for i, c in enumerate(categories, 1)), subject=label)

    def quotient(self, dividend: Expr, divisor: Expr) -> Expr:
        return exp.Div(
            this=exp.Paren(this=dividend), expression=exp.Paren(this=divisor), typed=True
        )

    def row_hash(self, values: Sequence[tuple[Expr, ColumnType]]) -> Expr:
        # The hash of a numeric ignores its sign, and that of a record is linear in its fields'.
        fields = (sql.cast(v, "text") if kind.kind is Kind.DECIMAL else v for v, kind in values)
        record = sql.call("hash_record_extended", sql.call("row", *fields), 0)
        return sql.call("hashint8extended", record, 0)

    def digest(self, text: Expr) -> Expr:
        digits = sql.call("md5", sql.call("convert_to", text, sql.string("UTF8")))
        return _from_hex(digits, 60)

    def double_bits(self, double: Expr) -> Expr:
        return _from_hex(sql.call("encode", sql.call("float8send", double), sql.string("hex")), 64)

    def each_present(self, operands: Sequence[Expr]) -> Expr:
        array = exp.Array(expressions=list(operands))
        return sql.call("unnest", sql.call("array_remove", array, exp.Null()))

    def series(self, first: Operand, last: Operand) -> Expr:
        return sql.call("generate_series", first, last)

    def bit_slices(
        self, rows: exp.Select, words: Mapping[str, int], block_rows: int, most_rows: int
    ) -> exp.Select:
        return transposed(rows, words, block_rows, most_rows, self)

    def probes(self, rows: exp.Select, parts: int, reach: int) -> exp.Select:
        return probes(rows, parts, reach, self)

    def extended(self, rows: Expr, kept: Sequence[str], new: Mapping[str, Expr]) -> exp.Select:
        alias = exp.TableAlias(this=sql.name("new"))
        once = exp.Lateral(this=sql.subquery(self.fence(sql.select(new))), alias=alias)
        columns = sql.columns(kept, "t") | sql.columns(new, "new")
        return sql.select(columns, rows, joins=[exp.Join(this=once, kind="CROSS")])

    def in_memory(self, array: Expr) -> Expr:
        return sql.items(array, 1)

    def unestimated(self, condition: Expr) -> Expr:
        return sql.coalesce(condition, exp.false())  # of which it expects half

    def fence(self, query: exp.Select) -> exp.Select:
        return sql.walled(query)
