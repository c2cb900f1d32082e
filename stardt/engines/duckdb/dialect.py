"""DuckDB's spelling of the SQL primitives."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from sqlglot import Generator, exp
lazy import numpy as np
lazy from numpy.typing import NDArray

from stardt import sql
from stardt.engines.binning import bin_code, value_code
from stardt.engines.dialect import DOUBLE, Costs, Dialect, group_repeated
from stardt.engines.duckdb.transposition import transposed
from stardt.sql import Expr, Operand
from stardt.values import NUMBERS, ColumnType, Kind
lazy from stardt.engines.duckdb import generator

_TYPE_NAMES = {Kind.FLOAT32: "real", Kind.FLOAT64: DOUBLE}
_ALWAYS_FINITE = (Kind.TIME, Kind.INTERVAL)
FEW_ROWS = 20_000  # cost less to repeat for each key than an aggregate for each costs to set up
ROWS_TO_FILL_SUBSCRIPTS = 150_000  # for each aggregate: all 65,536 are set up, whatever the rows


class DuckDBDialect(Dialect):
    name = "duckdb"
    costs = Costs(
        count=4,
        carry=5,
        store=5,
        regroup=30,
        slice=110,
        category=5,
        rank=150,
        statement=2e6,
        most_parts=1,
        nodes_by_case=4,
        room=3,  # which is little beside the rows that DuckDB holds there
    )
    bit_string = "bit"
    whole_types = frozendict(
        {"utinyint": 2**8, "usmallint": 2**16, "integer": 2**31, "bigint": 2**63}
    )
    updates_in_place = True
    row_id = "rowid"
    columnar = True
    inner_joins_pay = True  # only these find a dense key by subscript
    unchecked_keys = False
    arrays_beat_joins = False
    sorts_to_count = False
    inline_categories = 1000
    scans_lists = True

    def generator(self, **options: Any) -> Generator:
        return generator.Generator(dialect=self.name, **options)

    def text(self, text: str) -> Expr:
        if "\0" not in text:  # which would end the statement
            return sql.string(text)
        return sql.call("concat_ws", sql.call("chr", 0), *map(sql.string, text.split("\0")))

    def combined(self, fields: Sequence[tuple[Expr, int]]) -> Expr:
        # An OR in a narrow type takes a fraction of the time of a sum, which checks for overflow.
        below = math.prod(size for _, size in fields)
        kind, parts = self.whole_type(below), []
        for field, size in fields:
            below //= size
            if size > 1:
                narrow = sql.cast(field, kind)
                parts.append(sql.multiply(narrow, below) if below > 1 else narrow)
        return reduce(sql.bit_or, parts)

    def group_by_each(
        self,
        rows: Expr,
        keys: Mapping[int, tuple[Expr, int]],
        places: int,
        sums: Mapping[str, Expr],
        length: int,
    ) -> exp.Select:
        if length < FEW_ROWS:
            return group_repeated(rows, keys, places, sums)
        # Grouping sets always hash. A lone key of 16 bits is used as a subscript, in half the time.
        short = length < ROWS_TO_FILL_SUBSCRIPTS * len(sums)
        types = {
            i: self.whole_type(max(n, 2**31) if short and n > 2**8 else n)
            for i, (_, n) in keys.items()
        }
        named = {f"set_{i}": sql.cast(key, types[i]) for i, (key, _) in keys.items()}
        each = [
            sql.select({"key": sql.placed(own, i, places), **sums}, sql.table("keyed"), group=[own])
            for i, own in zip(keys, sql.columns(named).values(), strict=True)
        ]
        keyed = sql.select(named | sql.columns_in(sums.values()), rows)
        return sql.with_stored("keyed", keyed, sql.union_all(each))

    def array_text(self, items: str) -> str:
        return f"[{items}]"

    def ordered_literal(self, kind: ColumnType, text: str) -> Expr:
        type_name = _TYPE_NAMES.get(kind.kind, kind.kind.value)
        if kind.kind is Kind.INTEGER:
            type_name = "hugeint" if int(text) < 2**127 else "uhugeint"
        if kind.kind is Kind.DECIMAL:
            return self.short_decimal(text)
        return sql.cast(sql.string(text), type_name)

    def position(self, column: Expr, kind: ColumnType) -> Expr:
        if kind.kind in NUMBERS:
            return sql.cast(self.comparable(column, kind), DOUBLE)
        number = sql.cast(self._ticks(column, kind), DOUBLE)
        if kind.scale:
            number = exp.Div(this=number, expression=sql.value(10**kind.scale))
        if kind.kind in _ALWAYS_FINITE:
            return number
        infinite = sql.cast(sql.cast(column, "text"), DOUBLE)
        return sql.case([(sql.call("isinf", column), infinite)], number)

    def exact_number(self, column: Expr, kind: ColumnType) -> Expr:
        text = sql.cast(column, "text")
        if kind.kind in NUMBERS:
            return text
        ticks = sql.cast(self._ticks(column, kind), "text")
        number = exp.DPipe(this=ticks, expression=sql.string(f"e-{kind.scale}"))
        if kind.kind in _ALWAYS_FINITE:
            return number
        return sql.case([(sql.call("isinf", column), text)], number)

    def _ticks(self, column: Expr, kind: ColumnType) -> Expr:
        if kind.kind is Kind.DATE:
            return sql.subtract(column, sql.cast(sql.string("1970-01-01"), "date"))
        return sql.call("epoch_ns" if kind.kind is Kind.TIMESTAMP_NS else "epoch_us", column)

    def places(self, column: Expr, kind: ColumnType) -> Expr:
        return sql.value(kind.scale or 0)

    def bin_code(self, position: Expr, edges: NDArray[np.float64], rows: int) -> Expr:
        def searched(array: Expr, start: Expr, step: exp.Lambda) -> Expr:
            step.set("colon", True)
            return sql.call("list_reduce", array, step, start)

        return bin_code(position, edges, rows, self, searched)

    def value_code(self, position: Expr, values: NDArray[np.float64], rows: int) -> Expr:
        return value_code(position, values, self) or super().value_code(position, values, rows)

    def piece(self, position: Expr, start: Expr, stop: Expr, pieces: Expr) -> Expr:
        inside = sql.subtract(sql.call("least", position, stop), start)
        share = exp.Div(
            this=exp.Paren(this=inside),
            expression=exp.Paren(this=sql.subtract(stop, start)),
            safe=True,
        )
        number = sql.add(sql.call("floor", sql.multiply(share, pieces)), 1)
        return sql.case([(sql.less(position, start), 0)], number)

    def category_code(self, label: Expr, categories: Sequence[str]) -> Expr:
        if any("\0" in category for category in categories):
            return sql.call("list_position", self.texts(categories), label)
        listed = self.render(exp.Tuple(expressions=[sql.string(c) for c in categories]))
        to = exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=f"ENUM{listed}")
        place = sql.call("enum_code", exp.TryCast(this=label, to=to))
        return sql.add(sql.cast(place, "integer"), 1)

    def switch(self, index: Expr, keys: NDArray[np.int64], branches: Mapping[int, Expr]) -> Expr:
        # DuckDB would look the key up again for each branch, and a bit is found sooner.
        *others, (_, last) = branches.items()
        return sql.case(((self.member(index, keys == key), then) for key, then in others), last)

    def bits_by_key(
        self, value: Expr, keys: Sequence[Expr], places: Sequence[list[int]], length: int
    ) -> Expr:
        key, place = sql.column("stardt_key"), sql.column("stardt_place")
        nested = sql.cast(sql.string(repr(places)), "integer[][]")
        listed = sql.select({key.name: sql.each(keys), place.name: sql.call("unnest", nested)})
        pairs = sql.select({key.name: key, place.name: sql.call("unnest", place)}, listed)
        bits = sql.call("bitstring_agg", place, 0, length - 1)
        table = sql.select({key.name: key, "stardt_bits": bits}, pairs, group=[key])
        # Under an alias that no role has, since `value` refers to those.
        found = sql.select(
            [sql.column("stardt_bits")],
            sql.subquery(table, "stardt_lists"),
            where=sql.equal(key, value),
        )
        none = sql.call("bitstring", sql.string("0"), length)
        return sql.coalesce(sql.subquery(found), sql.case([(sql.not_null(value), none)]))

    def row_hash(self, values: Sequence[tuple[Expr, ColumnType]]) -> Expr:
        return sql.call("hash", sql.call("hash", *(value for value, _ in values)))

    def digest(self, text: Expr) -> Expr:
        digits = sql.call("left", sql.call("md5", text), 15)
        return sql.cast(exp.DPipe(this=sql.string("0x"), expression=digits), "bigint")

    def double_bits(self, double: Expr) -> Expr:
        return sql.cast(sql.cast(double, "bit"), "bigint")

    def each_present(self, operands: Sequence[Expr]) -> Expr:
        item = sql.column("stardt_item")
        present = exp.Lambda(this=sql.not_null(item), expressions=[item.this], colon=True)
        array = exp.Array(expressions=list(operands))
        return sql.call("unnest", sql.call("list_filter", array, present))

    def series(self, first: Operand, last: Operand) -> Expr:
        return sql.call("unnest", sql.call("generate_series", first, last))

    def bit_slices(
        self, rows: exp.Select, words: Mapping[str, int], block_rows: int, most_rows: int
    ) -> exp.Select:
        return transposed(rows, words, block_rows, self)

    def quotient(self, dividend: Expr, divisor: Expr) -> Expr:
        return exp.IntDiv(this=exp.Paren(this=dividend), expression=exp.Paren(this=divisor))
