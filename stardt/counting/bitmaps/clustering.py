"""Keeping each node in few chunks.

A count reads the whole of every chunk that holds any of a node's rows, so on rows in no order each
level costs twice the one before. The index is therefore first laid out by a tree grown on a sample,
and laid out again by the true nodes once they have spread too far. A wrong guess only costs time.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from stardt import log, sql
from stardt.counting.bitmaps import scanning
from stardt.counting.bitmaps.branches import route
from stardt.counting.bitmaps.counter import BitmapCounter, DigitCounter
from stardt.counting.bitmaps.index import BitmapIndex, PackedRows
from stardt.counting.bitmaps.prefixes import Prefixes
from stardt.counting.bitmaps.queries import whole_chunks
from stardt.counting.layout import LABEL, ROWS
from stardt.counting.routing import Splits
from stardt.counts import Counter, Histogram, Integers, Pieces, Ranges, Split
from stardt.engines.base import Engine, WorkTable

# Grows a tree to a depth, from a counter and the root's statistics.
Grow = Callable[[Counter, Integers, int], None]

SAMPLE_ROWS = 100_000  # on each connection
FEWEST_SAMPLES = 5  # that the rows must amount to, for a guess to pay
GUESSED_DEPTH = 7
ROUGHNESS = 2  # in square roots of a node's rows
CLUSTERS_A_SAMPLE = 6  # of its rows: any more, and chunks would be too short to pay
SLICING_COST = 10  # in levels counted over perfect clusters
USUAL_COUNTS = 50  # for one feature at one node
FEWEST_BITS_TO_SAVE = 1_000_000
ASKING_COST = 0.026  # in slices, of one bit of a digit, with the later rounds that a scan spares
FINDING_COST = 10  # in counts, of a row that a scan finds under a prefix
MOST_SCANNED_CELLS = 500_000


class ClusteringCounter(BitmapCounter):
    """Counts from an index that it makes, and makes again, from packed rows, or from those."""

    def __init__(
        self, engine: Engine, rows: PackedRows, index: BitmapIndex, every_bin: bool, depth: int
    ) -> None:
        super().__init__(engine, index, [None], every_bin)
        self._rows = rows
        self._levels_left = depth
        self._rows_a_chunk = rows.table.rows / max(self._nodes.rows, 1)
        self._shard_share = 0.0
        self._live: Mapping[int, int] = {}
        self.splits: dict[int, tuple[Split, Sequence[int]]] = {}

    def count(self, nodes: Mapping[int, int]) -> list[Histogram]:
        if 0 in nodes:
            self._live, self._shard_share = nodes, self._rows.table.rows / nodes[0]
        return super().count(nodes)

    def _way_to_refine(self, prefixes: Prefixes, rows: int) -> tuple[int, DigitCounter]:
        width, count = super()._way_to_refine(prefixes, rows)
        costs, packed, lanes = self._engine.dialect.costs, self._rows, scanning.lanes_of(prefixes)
        nodes = prefixes.node.tolist()
        read = sum(map(self._live.__getitem__, nodes)) * self._shard_share
        by_bitmaps = read * width * ASKING_COST * costs.slice
        scanned = packed.table.rows * (2 + len(lanes)) / 4
        by_rows = (scanned + FINDING_COST * rows * self._shard_share) * costs.count
        room = (MOST_SCANNED_CELLS // (len(prefixes) * packed.classes)).bit_length() - 1
        fits = 2 * len(lanes) <= scanning.MOST_LANES and all(
            packed.features[feature].width <= scanning.MOST_CODE_BITS for feature, _ in lanes
        )
        if by_bitmaps < by_rows or room < width or not fits:
            return width, count
        node = route(self._engine.dialect, packed, self.splits, set(nodes))
        scan = partial(scanning.scan_next_digit, self._engine, packed, node)
        return min(room, scanning.MOST_DIGIT_BITS), scan

    def advance(self, splits: Splits, live: Mapping[int, int]) -> None:
        engine, rows = self._engine, self._rows
        self._live = live
        self.splits |= splits
        self._levels_left -= 1
        super().advance(splits, live)

        needed = sum(live.values()) * self._shard_share
        wasted = (self._nodes.rows * self._rows_a_chunk - needed) * min(self._levels_left, 2)
        # A label that is mostly noise needs many more counts, and each pays for the waste again.
        usual = USUAL_COUNTS * len(splits) * len(rows.features)
        wasted, self._counts_made = wasted * max(1, self._counts_made / usual), 0
        if wasted > max(SLICING_COST * (needed + rows.table.rows / 4), FEWEST_BITS_TO_SAVE):
            engine.release(self._nodes)
            assert isinstance(self._index.table, WorkTable)
            engine.release(self._index.table)
            self._index = rows.index(
                engine, route(engine.dialect, rows, self.splits, live), len(live)
            )
            nodes = whole_chunks(self._index, sql.column("cluster"))
            self._nodes = engine.store("nodes", nodes, bits=["bits"])
            self._rows_a_chunk = needed / max(self._nodes.rows, 1)


class _Guesser(ClusteringCounter):
    """Leaves a threshold as rough as the sample has made it anyway."""

    def refine(self, ranges: Ranges) -> Pieces:
        pieces = super().refine(ranges)
        whole = np.array([self._live[node] for node in ranges.node.tolist()])[pieces.range]
        is_wide = pieces.stats[0].sum(axis=0) > ROUGHNESS * np.sqrt(whole)
        return replace(pieces, open=pieces.open & is_wide)


def guessed_index(
    engine: Engine, rows: PackedRows, every_bin: bool, depth: int, grow: Grow
) -> BitmapIndex:
    """An index laid out for a tree of that depth."""
    share = SAMPLE_ROWS / max(rows.table.rows, 1)
    if share * FEWEST_SAMPLES > 1 or depth < 4 or ROWS in rows.table.columns:
        return rows.index(engine, sql.value(0), 1)
    log.progress("Guessing the tree from a sample")
    chosen = sql.less(sql.call("random"), engine.dialect.double(share))
    query = sql.select(sql.columns(rows.table.columns), rows.table.sql(), where=chosen)
    sample = replace(rows, table=engine.store("sample", query))
    by_class = sql.select([sql.column(LABEL), sql.count()], sample.table.sql(), group=[1])
    label, count = engine.gather(by_class, [np.int64] * 2)
    stats = np.zeros((1, rows.classes), np.int64)
    np.add.at(stats[0], label, count)

    # The last level's nodes are never counted.
    depth = min(depth - 1, GUESSED_DEPTH, int(CLUSTERS_A_SAMPLE / share).bit_length())
    counter = _Guesser(engine, sample, sample.index(engine, sql.value(0), 1), every_bin, 0)
    grow(counter, stats, depth)
    ends = {child for _, children in counter.splits.values() for child in children}
    ends -= counter.splits.keys()
    log.progress("Indexing")
    # The sample has not seen every value, so some rows may come to no leaf.
    cluster = sql.coalesce(route(engine.dialect, rows, counter.splits, ends), 0)
    return rows.index(engine, cluster, max(len(ends), 1))
