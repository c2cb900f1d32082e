"""The counting interface, over a bitmap index.

A node is a bitmap for each chunk that holds any of its rows. Categories are counted down to their
last digit. An ordered feature is counted by its first digit alone, which the learner takes for a
coarse bin and asks to refine only where the best threshold may lie.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from msgspec.structs import replace

from stardt import sql
from stardt.counting.bitmaps.branches import cover
from stardt.counting.bitmaps.index import BitmapIndex, Sliced
from stardt.counting.bitmaps.prefixes import Prefixes
from stardt.counting.bitmaps.queries import children_query, count_next_digit, whole_chunks
from stardt.counting.histograms import by_node
from stardt.counting.routing import Splits
from stardt.counts import MISSING, Bins, Flags, Grid, Histogram, Integers, Pieces, Ranges
from stardt.engines.base import Engine
from stardt.sql import Expr

# Bits asked about at once. A digit of n bits takes 2**n counts, and its prefix an AND for each bit.
COARSE_BITS = 6
SHORT_PREFIX, SHORT_DIGIT_BITS = 8, 2
DIGIT_BITS = 4
MOST_ASKED_AT_ONCE = 16  # prefixes; a feature with more first learns which of them have rows

DigitCounter = Callable[[Prefixes, int], Integers]
Found = tuple[Prefixes, Integers, Integers]  # with each, a code in the grid and its rows by class


class BitmapCounter:
    def __init__(
        self, engine: Engine, index: BitmapIndex, shards: Sequence[Expr | None], every_bin: bool
    ) -> None:
        """`shards` part the index among connections. `every_bin` leaves no bin to refine."""
        self._engine, self._index = engine, index
        self._widths = np.array([sliced.width for sliced in index.features])
        categorical = np.array([sliced.bins.categorical for sliced in index.features])
        self._in_full = every_bin | categorical | (self._widths <= COARSE_BITS)
        lengths = np.where(self._in_full, self._widths, COARSE_BITS).tolist()
        self.grid = Grid(list(map(_bins, index.features, lengths, strict=True)))
        self._in_order = self.grid.code.copy()  # what each stored code is in the grid
        for sliced, first in zip(index.features, self.grid.first, strict=True):
            if sliced.order is not None:
                self._in_order[first : first + len(sliced.order)] = sliced.order
        self._may_be_missing = np.ones(len(index.features), bool)
        self._counts_made = 0
        roots = (whole_chunks(index, sql.value(0), shard) for shard in shards)
        self._nodes = engine.store("nodes", *roots, bits=["bits"])

    def count(self, nodes: Mapping[int, int]) -> list[Histogram]:
        ids = np.array(list(nodes))
        slots = np.zeros(ids.max() + 1, np.int64)
        slots[ids] = np.arange(len(ids))
        cells, stats = [], []
        for found, codes, counts in (*self._count_in_full(ids), *self._count_coarsely(ids)):
            cells.append(
                slots[found.node] * self.grid.size + self.grid.first[found.feature] + codes
            )
            stats.append(counts)
        keys = np.concatenate(cells)
        order = np.argsort(keys, kind="stable")  # which is quick on runs
        histograms = by_node(self.grid, keys[order], np.concatenate(stats)[order].T[None], len(ids))
        if 0 in nodes:
            self._may_be_missing = np.isin(self.grid.first, histograms[0].cells)
        return histograms

    def _count_in_full(self, nodes: Integers) -> Iterator[Found]:
        features = np.flatnonzero(self._in_full).tolist()
        openings = (each for f in features for each in _openings(f, self._index.features[f]))
        asked = Prefixes.listed(openings).at_each(nodes)
        while len(asked):
            bits = min(DIGIT_BITS, int(self._widths[features].max()))
            _, found, counts = _filled(asked, self._ask(asked, bits)[0])
            width = self._widths[found.feature]
            is_whole = found.length >= width
            codes = found.take(is_whole).cut_to(width[is_whole])
            stored = self.grid.first[codes.feature] + codes.value
            yield codes, self._in_order[stored], counts[is_whole]
            # Digits overlap where need be, so that the last one is whole.
            kept = np.minimum(found.length, width - DIGIT_BITS)[~is_whole]
            asked = found.take(~is_whole).cut_to(kept).without_repeats()

    def _count_coarsely(self, nodes: Integers) -> Iterator[Found]:
        features = np.flatnonzero(~self._in_full).tolist()
        if len(asked := Prefixes.listed((0, f, 0, 0) for f in features).at_each(nodes)):
            counts, missing = self._ask(asked, COARSE_BITS)
            counts = np.concatenate([missing[..., None], counts], axis=-1)
            ask, code = np.nonzero(counts.any(axis=1))
            yield asked.take(ask), code, counts[ask, :, code]

    def _count_digit(self, prefixes: Prefixes, width: int) -> Integers:
        self._counts_made += len(prefixes) << width
        return count_next_digit(self._engine, self._index, self._nodes, prefixes, width)

    def _way_to_refine(self, prefixes: Prefixes, rows: int) -> tuple[int, DigitCounter]:
        """The bits of the next digit under prefixes that hold so many rows, and what counts it."""
        short = prefixes.length.min() < SHORT_PREFIX
        return SHORT_DIGIT_BITS if short else DIGIT_BITS, self._count_digit

    def _ask(
        self, prefixes: Prefixes, width: int, count: DigitCounter | None = None
    ) -> tuple[Integers, Integers]:
        """Counts by next digit. Where a digit stands for a range of an ordered feature, missing
        values are taken out of the lowest range, and returned apart."""
        mixed = (prefixes.value == 0) & (self._may_be_missing & ~self._in_full)[prefixes.feature]
        zeros = replace(prefixes, length=self._widths[prefixes.feature]).take(mixed)
        counts = (count or self._count_digit)(prefixes + zeros, width)
        missing = np.zeros((len(prefixes), counts.shape[1]), np.int64)
        missing[mixed] = counts[len(prefixes) :, :, MISSING]
        counts = counts[: len(prefixes)]
        counts[:, :, 0] -= missing
        return counts, missing

    def focus(self, ranges: Ranges) -> AbstractContextManager[BitmapCounter]:
        return nullcontext(self)

    def refine(self, ranges: Ranges) -> Pieces:
        feature = self.grid.feature[ranges.cell]
        first, last = np.zeros((2, len(feature)), np.int64)
        for sliced, some in self._by_feature(feature):
            first[some], last[some] = sliced.code(ranges.low[some]), sliced.code(ranges.high[some])
        firsts, unshared = (
            Prefixes(ranges.node, feature, self._widths[feature], first),
            first ^ last,
        )
        asked = firsts.cut_to(firsts.length - np.frexp(unshared)[1])
        width, count = self._way_to_refine(asked, int(ranges.rows.sum()))
        range_, found, counts = _filled(asked, self._ask(asked, width, count)[0])
        low, high, is_open = np.zeros(len(found)), np.zeros(len(found)), np.zeros(len(found), bool)
        for sliced, some in self._by_feature(found.feature):
            least, most = _codes(sliced, found.length[some], found.value[some])
            low[some], high[some], is_open[some] = (
                sliced.low(least),
                sliced.high(most),
                least < most,
            )
        return Pieces(range_, low, high, is_open, counts.T[None])

    def _by_feature(self, features: Integers) -> Iterator[tuple[Sliced, Flags]]:
        for feature in np.flatnonzero(np.bincount(features)).tolist():
            yield self._index.features[feature], features == feature

    def advance(self, splits: Splits, live: Mapping[int, int]) -> None:
        prefixes, owners = [], []
        for node, (split, children) in splits.items():
            sliced = self._index.features[split.feature]
            for length, value, branch in cover(split, sliced):
                if children[branch] in live:
                    prefixes.append((node, split.feature, length, value))
                    owners.append(children[branch])
        query = children_query(
            self._engine.dialect, self._index, self._nodes, Prefixes.listed(prefixes), owners
        )
        parents, self._nodes = self._nodes, self._engine.store("nodes", query, bits=["bits"])
        self._engine.release(parents)


def _openings(feature: int, sliced: Sliced) -> list[tuple[int, int, int, int]]:
    """The prefixes of node 0 at which to begin counting a feature in full."""
    length = max(0, sliced.width - DIGIT_BITS)
    count = (sliced.last_code >> (sliced.width - length)) + 1
    if count > MOST_ASKED_AT_ONCE:
        length, count = 0, 1
    return [(0, feature, length, value) for value in range(count)]


def _filled(asked: Prefixes, counts: Integers) -> tuple[Integers, Prefixes, Integers]:
    """The longer prefixes that have rows, between their places in `asked` and rows by class."""
    ask, digit = np.nonzero(counts.any(axis=1))
    width = counts.shape[-1].bit_length() - 1
    return ask, asked.take(ask).extended(digit, width), counts[ask, :, digit]


def _codes(sliced: Sliced, length: Integers | int, value: Integers) -> tuple[Integers, Integers]:
    """The first and last real code under prefixes, which may run past the code's last bit."""
    # Only the net shift is made, since a 32-bit prefix shifted by its code's width would overflow.
    left, right = np.maximum(sliced.width - length, 0), np.maximum(length - sliced.width, 0)
    first = (value << left) >> right
    last = (((value + 1) << left) - 1) >> right
    return np.maximum(first, 1), np.minimum(last, sliced.last_code)


def _bins(sliced: Sliced, length: int) -> Bins:
    """A bin for each prefix of that length that has a code besides the missing one."""
    prefixes = np.arange(
        int(length == sliced.width), (sliced.last_code >> (sliced.width - length)) + 1
    )
    first, last = _codes(sliced, length, prefixes)
    return Bins(sliced.low(first), sliced.high(last), sliced.bins.categorical, first < last)
