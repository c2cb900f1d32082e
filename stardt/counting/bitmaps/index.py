"""A bitmap index of a star's training rows: how it stores codes, and how it is built."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate

import numpy as np
from sqlglot import exp

from stardt import sql
from stardt.counting.encoding import encode
from stardt.counting.layout import LABEL, ROWS, Layout, code_name
from stardt.counting.planner import Plan
from stardt.counts import Bins, Floats, Integers
from stardt.engines.base import Engine, WorkTable
from stardt.engines.catalog import TableName
from stardt.engines.dialect import Dialect
from stardt.engines.slices import CHUNK_ROWS, digit_arrays, digits_in, unnested
from stardt.sql import Expr
from stardt.star.definition import Definition
from stardt.star.roles import ROOT
from stardt.survey.census import Census


@dataclass(frozen=True, eq=False)
class Sliced:
    """One feature in an index. Coarse bins mean that its codes are the ranks of its values."""

    bins: Bins
    width: int  # bits of a code
    first_digit: int
    # Categories that came after the build have later codes: each stored code's place in order.
    order: Integers | None = None

    @cached_property
    def last_code(self) -> int:
        return last_code(self.bins)

    def low(self, codes: Integers) -> Floats:
        return codes.astype(np.float64) if self.bins.coarse else self.bins.low[codes - 1]

    def high(self, codes: Integers) -> Floats:
        return codes.astype(np.float64) if self.bins.coarse else self.bins.high[codes - 1]

    def code(self, position: float) -> int:
        return int(position if self.bins.coarse else np.searchsorted(self.bins.high, position) + 1)


@dataclass(frozen=True)
class BitmapIndex:
    table: WorkTable | TableName
    features: Sequence[Sliced]
    labels: Integers  # each stored label's class


def last_code(bins: Bins) -> int:
    return int(bins.high[-1]) if bins.coarse else len(bins.low)


def first_digits(widths: Sequence[int]) -> list[int]:
    return list(accumulate(map(digits_in, widths), initial=1))[:-1]


def build_index(
    engine: Engine,
    definition: Definition,
    layout: Layout,
    census: Census,
    widths: Sequence[int] | None = None,
) -> BitmapIndex:
    """Dimensions' features are gathered onto the root's rows, which makes it a join index."""
    features = layout.features
    widths = widths or [last_code(feature.bins).bit_length() for feature in features]
    plan = Plan(definition.roles.on_the_way(feature.role for feature in features), set(), False)
    finish = partial(_sliced, engine.dialect, layout, widths)
    table = encode(engine, definition, layout, census, plan, finish)[ROOT]
    stored = map(Sliced, (feature.bins for feature in features), widths, first_digits(widths))
    return BitmapIndex(table, list(stored), np.arange(layout.classes))


def _sliced(
    dialect: Dialect, layout: Layout, widths: Sequence[int], coded: exp.Select
) -> exp.Select:
    codes: dict[str, Expr] = {
        code_name(f): sql.cast(sql.coalesce(layout.position(f), 0), "bigint")
        if feature.bins.coarse
        else sql.column(code_name(f))
        for f, feature in enumerate(layout.features)
    }
    named_widths = dict(zip(codes, widths, strict=True))
    columns = {LABEL: sql.column(LABEL), **codes}
    if ROWS not in coded.named_selects:
        return dialect.bit_slices(sql.select(columns, coded), named_widths)

    # A row that stands for many is a run of equal bits, so it fills chunks of its own.
    rows, start, ones = sql.column(ROWS), sql.column("start"), sql.column("ones")
    starts = dialect.series(0, sql.subtract(rows, 1), CHUNK_ROWS)
    runs = sql.select({**columns, ROWS: rows, "start": starts}, coded)
    length = sql.call("least", sql.subtract(rows, start), CHUNK_ROWS)
    filled = dialect.fence(sql.select({**sql.columns(columns), "ones": dialect.ones(length)}, runs))
    arrays = digit_arrays(
        named_widths, ones, lambda test: sql.case([(test, ones)], sql.bit_not(ones))
    )
    return unnested(sql.select({LABEL: sql.column(LABEL), **arrays}, filled))
