"""A bit-sliced index of a star's training rows.

Rows are taken in chunks. Each bit of a feature's code is a bitmap over a chunk's rows, called a
slice. The index is a table of (chunk, cluster, label, repeats, feature, slices), where `slices` is
an array from the top bit down. Feature -1 has one slice, of the places that hold a row.

A chunk's rows are all of one class, so no count needs an AND with the class. They all stand for
the same number of `repeats`. And they are of one cluster: a node of a tree known or guessed when
the index was made, so that the nodes grown from it each lie in few chunks.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct
from sqlglot import exp

from stardt import sql
from stardt.counting.layout import LABEL, ROWS
from stardt.counting.packing import Packing
from stardt.counts import Bins, Floats, Integers
from stardt.engines.base import Engine, WorkTable
from stardt.engines.catalog import TableName
from stardt.engines.dialect import WORD_BITS, Dialect
from stardt.sql import Expr

OCCUPIED = -1
CHUNK_ROWS = 16_384  # on average
MOST_BLOCK_WORDS = 4_000_000  # bounds the chunk of a cluster that has nearly all the rows
_POWERS = 64


class Sliced(Struct, frozen=True, eq=False, dict=True):
    """One feature in an index. Coarse bins mean that its positions are its codes."""

    bins: Bins
    width: int  # bits of a code
    number: int  # in the index's `feature` column
    # Categories that came after the build have later codes: each stored code's place in order.
    order: Integers | None = None

    @cached_property
    def last_code(self) -> int:
        return last_code(self.bins)

    def low(self, codes: Integers) -> Floats:
        return codes.astype(np.float64) if self.bins.coarse else self.bins.low[codes - 1]

    def high(self, codes: Integers) -> Floats:
        return codes.astype(np.float64) if self.bins.coarse else self.bins.high[codes - 1]

    def code(self, positions: Floats) -> Integers:
        if self.bins.coarse:
            return positions.astype(np.int64)
        return np.searchsorted(self.bins.high, positions) + 1


class BitmapIndex(Struct, frozen=True):
    table: WorkTable | TableName
    features: Sequence[Sliced]
    labels: Integers  # each stored label's class


class PackedRows(Struct, frozen=True):
    """What an index is made from: (label, words), and `rows` if a row can stand for several."""

    table: WorkTable
    packing: Packing
    features: Sequence[Sliced]
    classes: int

    def index(self, engine: Engine, cluster: Expr, clusters: int) -> BitmapIndex:
        """Rows whose cluster is NULL are left out."""
        query = self._sliced(engine.dialect, cluster, clusters)
        table = engine.store("index", query, bits=["slices"])
        return BitmapIndex(table, self.features, np.arange(self.classes))

    def _sliced(self, dialect: Dialect, cluster: Expr, clusters: int) -> exp.Select:
        packing = self.packing
        block = min(CHUNK_ROWS * clusters * self.classes, MOST_BLOCK_WORDS // len(packing.names))
        chunks = dialect.bit_slices(
            self._kinds(dialect, cluster),
            dict(zip(packing.names, packing.used, strict=True)),
            block,
            self.table.rows,
        )
        kind, slices = sql.column("kind"), sql.column("slices")
        label_and_cluster = dialect.quotient(kind, sql.value(_POWERS))
        own = {
            "chunk": sql.window(sql.call("row_number")),
            "cluster": dialect.quotient(label_and_cluster, sql.value(self.classes)),
            LABEL: sql.remainder(label_and_cluster, self.classes),
            "repeats": _power(sql.cast(sql.remainder(kind, _POWERS), "integer")),
        }
        numbered = dialect.fence(sql.select({**own, "slices": slices}, dialect.fence(chunks)))

        starts = np.array([0, *(f.word * WORD_BITS + f.place for f in packing.fields)])
        ends = starts + np.array([1, *(field.width for field in packing.fields)])
        cuts = {"feature": np.arange(OCCUPIED, len(starts) - 1), "first": starts + 1, "last": ends}
        spread = {name: sql.call("unnest", dialect.numbers(cut)) for name, cut in cuts.items()}
        kept = sql.columns(own)
        each_feature = sql.select({**kept, **spread, "slices": slices}, numbered)
        part = sql.items(slices, sql.column("first"), sql.column("last"))
        return sql.select({**kept, "feature": sql.column("feature"), "slices": part}, each_feature)

    def _kinds(self, dialect: Dialect, cluster: Expr) -> exp.Select:
        """The words, with one number for all that a chunk's rows must share."""
        words = sql.columns(self.packing.names)
        kind = sql.add(sql.multiply(sql.cast(cluster, "bigint"), self.classes), sql.column(LABEL))
        columns = {"kind": sql.multiply(kind, _POWERS), **words}
        kind, power = sql.column("kind"), sql.column("power")
        tests = [sql.not_null(kind)]
        if repeated := ROWS in self.table.columns:
            # A row that stands for several is entered once for each power of two in their number.
            columns |= {ROWS: sql.column(ROWS), "power": dialect.series(0, _POWERS - 2)}
            tests.append(sql.greater(sql.bit_and(sql.column(ROWS), _power(power)), 0))
        rows = dialect.fence(sql.select(columns, self.table.sql()))
        columns = {"kind": sql.add(kind, power) if repeated else kind, **words}
        return sql.select(columns, rows, where=sql.all_of(tests))


def last_code(bins: Bins) -> int:
    return int(bins.high[-1]) if bins.coarse else len(bins.low)


def _power(exponent: Expr) -> Expr:
    return sql.shift_left(sql.cast(1, "bigint"), exponent)
