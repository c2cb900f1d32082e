"""Looking inside the coarse bins that may hold a node's best threshold.

One pass copies the rows of those bins to a short table. Each round then cuts ranges of it into
equal pieces, or into single values once a range has few rows, and returns their counts.
"""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from stardt import sql
from stardt.counting import layout as columns
from stardt.counting.layout import LABEL, NODE, Layout, code_name
from stardt.counting.partition import Partition
from stardt.counts import Floats, Integers, Pieces, Ranges, Tally
from stardt.engines.base import Engine, WorkTable
from stardt.sql import Expr

PIECES = 8
FEW_ROWS = 20_000  # in all the ranges together: then another round costs more than their values
FEATURES_IN_A_PASS = 200
_TAME = 1e150  # positions and widths within this factor of 1 survive the engines' arithmetic


class Focus:
    def __init__(
        self, engine: Engine, layout: Layout, partitions: Sequence[Partition], ranges: Ranges
    ) -> None:
        self._engine, self._layout = engine, layout
        self._nodes, slot = np.unique(ranges.node, return_inverse=True)
        feature = layout.grid.feature[ranges.cell]
        self._stride = int(layout.grid.codes[feature].max())
        wanted = {}
        for f in np.unique(feature).tolist():
            wanted[f] = np.zeros((len(self._nodes), self._stride), bool)
            wanted[f][slot[feature == f], layout.grid.code[ranges.cell[feature == f]]] = True
        queries = [
            self._rows_in_bins(partition, {f: wanted[f] for f in some})
            for partition in partitions
            for some in sql.chunks(
                [f for f in partition.features if f in wanted], FEATURES_IN_A_PASS
            )
        ]
        rows = sql.union_all(queries)
        self.table: WorkTable = engine.store(
            "focus", sql.select(sql.columns(queries[0].named_selects), rows)
        )

    def _rows_in_bins(self, partition: Partition, wanted: dict[int, np.ndarray]) -> exp.Select:
        """(cell, position, class, measures): a row once for each feature in whose bins it lies.

        Cells are numbered by feature, then by node, then by code.
        """
        layout, dialect, node = self._layout, self._engine.dialect, sql.column(NODE)
        measures = columns.measures(partition.table.columns)
        carried = [LABEL, *measures, *dict.fromkeys(map(layout.position_name, wanted))]
        starts = {int(n): slot * self._stride for slot, n in enumerate(self._nodes)}
        firsts = [f * len(starts) * self._stride for f in wanted]
        places = [sql.add(node, layout.code(f, dialect)) for f in wanted]
        tests = list(map(dialect.member, places, map(np.ravel, wanted.values()), strict=True))
        cells = [
            sql.case([(test, sql.add(place, sql.cast(first, "bigint")))])
            for test, place, first in zip(tests, places, firsts, strict=True)
        ]
        spread = sql.select(
            {"cell": dialect.each_present(cells), **sql.columns(carried)},
            partition.rows(starts, [*carried, *map(code_name, wanted)]),
            where=sql.any_of(tests),
        )
        cell = sql.column("cell")
        position = sql.bisect(
            list(map(layout.position, wanted)), lambda i: sql.less(cell, firsts[i])
        )
        amounts = {columns.ROWS: sql.cast(1, "bigint")} | sql.columns(measures)
        return sql.select(
            {"cell": cell, "position": position, LABEL: sql.column(LABEL), **amounts}, spread
        )

    def refine(self, ranges: Ranges) -> Pieces:
        start, stop, pieces = _plan_pieces(ranges)
        grid, slot = self._layout.grid, np.searchsorted(self._nodes, ranges.node)
        first = (grid.feature[ranges.cell] * len(self._nodes) + slot) * self._stride
        asked = {
            "range": np.arange(len(start)),
            "cell": first + grid.code[ranges.cell],
            "low": ranges.low,
            "high": ranges.high,
            "start": start,
            "stop": stop,
            "pieces": pieces,
        }
        summed = columns.summed(self.table.columns)
        types = [np.int64, np.float64, np.int64, np.float64, np.float64, *[np.int64] * len(summed)]
        range_, piece, label, low, high, *sums = self._engine.gather(
            self._query(asked, summed), types
        )

        piece_rank = np.unique(piece, return_inverse=True)[1]
        tally = Tally(range_ * len(piece) + piece_rank)
        least, most = np.full(len(tally.keys), np.inf), np.full(len(tally.keys), -np.inf)
        np.minimum.at(least, tally.place, low)
        np.maximum.at(most, tally.place, high)
        stats = tally.stats(label, sums, self._layout.classes)
        return Pieces(tally.keys // max(len(piece), 1), least, most, least < most, stats)

    def _query(self, asked: dict[str, np.ndarray], summed: dict[str, Expr]) -> Expr:
        dialect, position = self._engine.dialect, sql.column("position")
        ask = sql.columns(asked, "asked")
        on = [
            sql.equal(sql.column("cell", "t"), ask["cell"]),
            sql.at_least(position, ask["low"]),
            sql.at_most(position, ask["high"]),
        ]
        numbered = dialect.piece(
            position, ask["start"], ask["stop"], sql.cast(ask["pieces"], "integer")
        )
        piece = sql.case([(sql.equal(ask["pieces"], 0), position)], numbered)
        ends = [sql.call("min", position), sql.call("max", position)]
        return sql.select(
            [ask["range"], piece, sql.column(LABEL), *ends, *summed.values()],
            self.table.sql("t"),
            joins=[sql.join(sql.subquery(dialect.zipped(asked), "asked"), sql.all_of(on))],
            group=[1, 2, 3],
        )


def _plan_pieces(ranges: Ranges) -> tuple[Floats, Floats, Integers]:
    """Where each range's equal pieces start and stop, and how many they are; 0 asks for values.

    A range too wide or too narrow for arithmetic is halved in the order of all doubles instead.
    """
    low, high = _in_order(ranges.low), _in_order(ranges.high)
    with np.errstate(over="ignore", invalid="ignore"):
        tame = (
            (ranges.low > -_TAME) & (ranges.high < _TAME) & (ranges.high - ranges.low > 1 / _TAME)
        )
    pivot = low // 2 + high // 2
    start = np.where(tame, ranges.low, _from_order(pivot))
    stop = np.where(tame, ranges.high, _from_order(pivot + 1))
    few = (
        (ranges.rows <= PIECES) | (high // 2 - low // 2 <= PIECES) | (ranges.rows.sum() <= FEW_ROWS)
    )
    start[few] = stop[few] = 0  # unused, and short to write
    return start, stop, np.where(few, 0, np.where(tame, PIECES, 1))


def _in_order(doubles: Floats) -> Integers:
    """Number all doubles in rising order, with zero at 0."""
    return np.where(doubles < 0, -1, 1) * np.abs(doubles).view(np.int64)


def _from_order(places: Integers) -> Floats:
    return np.copysign(np.abs(places).view(np.float64), places)
