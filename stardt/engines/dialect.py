"""The SQL primitives that engines spell differently. A dialect needs no connection."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import sqlglot
from msgspec import Struct
from sqlglot import ErrorLevel, Generator, TokenType, exp
from sqlglot.errors import UnsupportedError
lazy import numpy as np
lazy from numpy.typing import NDArray

from stardt import log, sql
from stardt.errors import InputError
from stardt.sql import Expr, Operand
from stardt.values import FLOATS, ColumnType, Kind

DOUBLE = "double precision"
WORD_BITS = 64
_DECIMAL_DIGITS = 38
_TAG = re.compile(r"\{(?=[{%#])")


class Costs(Struct, frozen=True):
    """Nanoseconds for each row, and turning points, for the planner."""

    count: float  # to add it to one histogram
    carry: float  # to write one more column of it
    store: float  # to write it at all
    regroup: float  # to join or group it by a key with many values
    slice: float  # to put one bit of it in a bitmap index, and count by that bit down a tree
    category: float  # to count one more category from bitmaps, down a tree
    rank: float  # to sort it by one column, and find its rank
    statement: float  # for each statement, whatever its rows
    most_parts: int  # into which it pays to divide a bin, so that fewer rows need a second look
    nodes_by_case: int  # past which to look up a node's test beats a CASE with a branch for each
    room: int = 1  # times the usual memory, that a batch of nodes may take in the client


def group_repeated(
    rows: Expr, keys: Mapping[int, tuple[Expr, int]], places: int, sums: Mapping[str, Expr]
) -> exp.Select:
    """A way to `group_by_each`: repeat every row for each key, and group once."""
    every = sql.each(sql.placed(key, i, places) for i, (key, _) in keys.items())
    repeated = sql.select({"key": every} | sql.columns_in(sums.values()), rows)
    return sql.select({"key": sql.column("key"), **sums}, repeated, group=[1])


class Dialect(ABC):
    name: str
    costs: Costs
    bit_string: str  # the name of the type
    whole_types: Mapping[str, int]  # with how many numbers from 0 each holds, the narrowest first
    updates_in_place: bool  # setting one column of every row costs far less than a copy
    row_id: str  # the hidden column that tells a stored row from all others
    columnar: bool  # to read a few columns again costs less than to repeat their rows
    inner_joins_pay: bool  # where every row has its match, they beat outer ones
    unchecked_keys: bool  # a foreign key can be declared over rows that break it
    arrays_beat_joins: bool  # for dense keys: a subscript has one cache miss, a hash join several
    sorts_to_count: bool  # a sort costs less than the cache misses of a large hash table
    inline_categories: int  # past this many, a join to a dictionary beats `category_code`
    most_rows_in_an_array = 0  # up to which to sort values into one beats counting each
    scans_lists = False  # IN compares with each item of a list, so `bits_by_key` beats it

    def generator(self, **options: Any) -> Generator:
        return sqlglot.Dialect.get_or_raise(self.name).generator(**options)

    def render(self, tree: Expr, pretty: bool = False) -> str:
        try:
            return self.generator(pretty=pretty, unsupported_level=ErrorLevel.RAISE).generate(
                tree, copy=False
            )
        except UnsupportedError as error:
            raise InputError(f"{self.name} cannot run this: {error}") from error

    def untemplated(self, text: str) -> str:
        """SQL whose strings are cut in two wherever Jinja, and so dbt, would see a tag open."""
        if not _TAG.search(text):
            return text
        pieces, done = [], 0
        for token in sqlglot.tokenize(text, self.name):
            written = text[token.start : token.end + 1]
            if token.token_type is TokenType.STRING and _TAG.search(written):
                pieces += [text[done : token.start], f"({_TAG.sub("{' || '", written)})"]
                done = token.end + 1
        if _TAG.search(text := "".join(pieces) + text[done:]):
            log.remark("A name in this SQL holds {{, {% or {#; in dbt, put it in a raw block.")
        return text

    def rendered(self, tree: Expr) -> Expr:
        """An expression as its text, which takes a hundredth of the memory. It must need no
        brackets around it."""
        return exp.Var(this=self.render(tree))

    def text(self, text: str) -> Expr:
        return sql.string(text)

    def double(self, number: float) -> Expr:
        # Through text, since a bare 0.1 is a decimal, and infinity has no bare form.
        return sql.cast(sql.string(repr(float(number))), DOUBLE)

    def literal(self, kind: ColumnType, text: str) -> Expr:
        """A value that a model stores, in its column's type, to compare with `comparable`."""
        if kind.kind is Kind.TEXT:
            return self.text(text)
        if kind.kind is Kind.BOOLEAN:
            return exp.Boolean(this=text == "true")
        if kind.kind is Kind.INTEGER and abs(int(text)) < 2**63:
            return sql.value(int(text))
        return self.ordered_literal(kind, text)

    def short_decimal(self, text: str) -> Expr:
        """A literal, where decimals have a fixed scale and a limit on their digits."""
        whole, _, part = text.lstrip("-0").partition(".")
        digits = max(1, len(whole) + len(part))
        if digits > _DECIMAL_DIGITS or whole == "infinity":
            raise InputError(f"the decimals of {self.name} cannot hold {text}")
        return sql.cast(sql.string(text), f"decimal({digits}, {len(part)})")

    def check_bitmaps(self) -> None:
        """Refuse, if the engine has no bit strings."""
        return

    def comparable(self, column: Expr, kind: ColumnType) -> Expr:
        """The column as a tree sees it: NaN is missing, and text compares byte for byte."""
        if kind.kind is Kind.TEXT:
            return self.label(column)
        if kind.kind in FLOATS:
            return sql.call("nullif", column, self.ordered_literal(kind, "NaN"))
        return column

    def label(self, column: Expr) -> Expr:
        return exp.Collate(this=sql.cast(column, "text"), expression=sql.name("C"))

    def zipped(self, columns: Mapping[str, NDArray[Any]]) -> Expr:
        """A query whose columns hold the given numbers."""
        return sql.select({k: sql.call("unnest", self.numbers(v)) for k, v in columns.items()})

    def numbers(self, array: NDArray[Any], whole: str = "bigint") -> Expr:
        element = DOUBLE if array.dtype.kind == "f" else whole
        text = self.array_text(",".join(map(repr, array.tolist())))
        return sql.cast(sql.string(text), f"{element}[]")

    def texts(self, texts: Sequence[str]) -> Expr:
        return exp.Array(expressions=[self.text(text) for text in texts])

    def member(self, index: Expr, chosen: NDArray[np.bool_]) -> Expr:
        """Whether `chosen[index]` is true, in constant time."""
        bits = (chosen.astype(np.uint8) + ord("0")).tobytes().decode()
        return sql.equal(sql.call("get_bit", sql.cast(sql.string(bits), self.bit_string), index), 1)

    def switch(self, index: Expr, keys: NDArray[np.int64], branches: Mapping[int, Expr]) -> Expr:
        """The branch of `keys[index]`. The last is taken for any key that has none."""
        *others, (_, last) = branches.items()
        return sql.case(others, last, sql.item(self.numbers(keys, "integer"), sql.add(index, 1)))

    def bits_by_key(
        self, value: Expr, keys: Sequence[Expr], places: Sequence[list[int]], length: int
    ) -> Expr:
        """A bit string in which the places of the value's key are set; NULL if the value is."""
        raise NotImplementedError

    def bits_set(self, number: Expr) -> Expr:
        """How many of a bigint's are."""
        return sql.call("bit_count", number)

    def steps(self, column: Expr, kind: ColumnType, places: int) -> Expr:
        """A finite value, as a whole number of units of its last decimal place."""
        scaled = sql.multiply(self.position(column, kind), self.double(10**places))
        return sql.cast(scaled, "bigint")  # which rounds

    def truncated(self, double: Expr) -> Expr:
        """A double of any size with its fraction cut off, toward zero. It stays a double."""
        return sql.call("trunc", double)

    def summable(self, exact: Expr) -> Expr:
        """An integer or a decimal, in a type whose `sum` neither rounds nor overflows."""
        return exact

    def in_memory(self, array: Expr) -> Expr:
        """A long stored array, read once and not at each place where it is used."""
        return array

    def fence(self, query: exp.Select) -> exp.Select:
        """Keep the planner from computing the query's columns again at each place they are used."""
        return query

    def unestimated(self, condition: Expr) -> Expr:
        """Keep the planner from guessing that one row passes, and running a subquery for each."""
        return condition

    def whole_type(self, count: int) -> str:
        """The narrowest type for so many numbers from 0. Arithmetic in it may overflow."""
        return next(name for name, size in self.whole_types.items() if count <= size)

    def combined(self, fields: Sequence[tuple[Expr, int]]) -> Expr:
        """One number for several, each below its size. All sizes but the first are powers of 2.

        Its type may be the narrowest that holds it, in which arithmetic may overflow.
        """
        (number, _), *others = fields
        if math.prod(size for _, size in fields) >= 2**31:
            number = sql.cast(number, "bigint")
        for field, size in others:
            number = sql.add(sql.multiply(number, size), field)
        return number

    def group_by_each(
        self,
        rows: Expr,
        keys: Mapping[int, tuple[Expr, int]],
        places: int,
        sums: Mapping[str, Expr],
        length: int,
    ) -> exp.Select:
        """Aggregates of about `length` rows, grouped by each key apart.

        `keys` gives each key and its number of values by its place. The first column is the key's
        value times `places`, plus its place.
        """
        named = {f"set_{i}": key for i, (key, _) in keys.items()}
        # Seeing the arithmetic, a planner expects millions of groups.
        keyed = self.fence(sql.select(named | sql.columns_in(sums.values()), rows))
        sets = list(sql.columns(named).values())
        key = sql.coalesce(*(sql.placed(own, i, places) for i, own in zip(keys, sets, strict=True)))
        return sql.select({"key": key, **sums}, keyed, group=sql.each_of(sets))

    def value_code(self, position: Expr, values: NDArray[np.float64], rows: int) -> Expr:
        """A position's place among the rising values, from 1. Any other may be given any code."""
        return self.bin_code(position, np.append(-np.inf, values[1:]), rows)

    def place_in(self, position: Expr, rising: Expr) -> Expr:
        """Where `most_rows_in_an_array` allows: how many of an array's doubles are not above it."""
        raise NotImplementedError

    def probes(self, rows: exp.Select, parts: int, reach: int) -> exp.Select:
        """Where `most_rows_in_an_array` allows: a row for each end of so many equal parts of each
        column's sorted doubles. It has the column's length; how many values are below the one
        there, looking `reach` rows back, and how many are not above it; and that value between
        its two neighbours."""
        raise NotImplementedError

    def extended(self, rows: Expr, kept: Sequence[str], new: Mapping[str, Expr]) -> exp.Select:
        """Some of a query's columns, and new ones that are computed once for each row. Unlike a
        fence, it lets a filter on the kept columns through to the tables."""
        return sql.select({**sql.columns(kept), **new}, rows)

    @abstractmethod
    def array_text(self, items: str) -> str: ...

    @abstractmethod
    def ordered_literal(self, kind: ColumnType, text: str) -> Expr: ...

    @abstractmethod
    def position(self, column: Expr, kind: ColumnType) -> Expr:
        """An ordered value as a double in its natural unit; NULL if it is missing."""

    @abstractmethod
    def exact_number(self, column: Expr, kind: ColumnType) -> Expr:
        """An ordered value in its natural unit, as decimal text with no digit lost."""

    @abstractmethod
    def places(self, column: Expr, kind: ColumnType) -> Expr:
        """The decimal places that a value uses."""

    @abstractmethod
    def bin_code(self, position: Expr, edges: NDArray[np.float64], rows: int) -> Expr:
        """How many of the rising edges are at or below the position. The first is -infinity.

        It will be asked of about so many `rows`.
        """

    @abstractmethod
    def piece(self, position: Expr, start: Expr, stop: Expr, pieces: Expr) -> Expr:
        """Which of so many equal pieces holds the position, from 1; outside, 0 or pieces + 1."""

    @abstractmethod
    def category_code(self, label: Expr, categories: Sequence[str]) -> Expr:
        """The label's place among the categories, from 1; NULL if it is not there."""

    @abstractmethod
    def bit_slices(
        self, rows: exp.Select, words: Mapping[str, int], block_rows: int, most_rows: int
    ) -> exp.Select:
        """(kind, slices) for chunks of rows that share a `kind`, of `block_rows` rows at most.

        No kind has over `most_rows`. `words` names columns of non-negative 64-bit integers, with
        how many of their top bits are used. `slices` is an array of 64 bitmaps for each word, from
        its top bit down, and may stop at the last that is used. The very first marks the places
        that hold a row.
        """

    @abstractmethod
    def row_hash(self, values: Sequence[tuple[Expr, ColumnType]]) -> Expr:
        """A 64-bit hash of `comparable` values, mixed so well that a sum over rows changes when
        two rows trade a value. It is the engine's own, and no session setting changes it."""

    @abstractmethod
    def digest(self, text: Expr) -> Expr:
        """The first 60 bits of the MD5 of the text's UTF-8, as a bigint."""

    @abstractmethod
    def double_bits(self, double: Expr) -> Expr:
        """A double's 64 bits, as a bigint."""

    @abstractmethod
    def each_present(self, operands: Sequence[Expr]) -> Expr:
        """A column that repeats its row for each of the operands that is not NULL."""

    @abstractmethod
    def series(self, first: Operand, last: Operand) -> Expr:
        """A column that repeats its row for each number from the first to the last."""

    @abstractmethod
    def quotient(self, dividend: Expr, divisor: Expr) -> Expr:
        """Whole-number division of integers that are not negative."""
