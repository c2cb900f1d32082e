"""The counting interface, over a bitmap index.

A node is a bitmap for each chunk that holds any of its rows. Categories are counted down to their
last digit. An ordered feature is counted by its first digit alone, which the learner takes for a
coarse bin and asks to refine only where the best threshold may lie.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from stardt import sql
from stardt.counting.bitmaps.branches import cover
from stardt.counting.bitmaps.index import BitmapIndex, Sliced
from stardt.counting.bitmaps.queries import (
    Prefix,
    children_query,
    count_next_digit,
    whole_chunks,
)
from stardt.counting.histograms import by_node
from stardt.counting.routing import Splits
from stardt.counts import MISSING, Bins, Grid, Histogram, Integers, Pieces, Ranges
from stardt.engines.base import Engine
from stardt.sql import Expr

# Bits asked about at once. A digit of n bits takes 2**n counts, and its prefix an AND for each bit.
COARSE_BITS = 6
SHORT_PREFIX, SHORT_DIGIT_BITS = 8, 2
DIGIT_BITS = 4
MOST_ASKED_AT_ONCE = 16  # prefixes; a feature with more first learns which of them have rows

DigitCounter = Callable[[Sequence[Prefix], int], Integers]


class BitmapCounter:
    def __init__(
        self, engine: Engine, index: BitmapIndex, shards: Sequence[Expr | None], every_bin: bool
    ) -> None:
        """`shards` part the index among connections. `every_bin` leaves no bin to refine."""
        self._engine, self._index = engine, index
        self._in_full = [
            every_bin or sliced.bins.categorical or sliced.width <= COARSE_BITS
            for sliced in index.features
        ]
        pairs = zip(index.features, self._in_full, strict=True)
        self.grid = Grid([_bins(s, s.width if full else COARSE_BITS) for s, full in pairs])
        self._may_be_missing = [True] * len(index.features)
        self._counts_made = 0
        roots = (whole_chunks(index, sql.value(0), shard) for shard in shards)
        self._nodes = engine.store("nodes", *roots, bits=["bits"])

    def count(self, nodes: Mapping[int, int]) -> list[Histogram]:
        slots = {node: slot for slot, node in enumerate(nodes)}
        cells, stats = [], []
        for prefix, codes, counts in (*self._count_in_full(nodes), *self._count_coarsely(nodes)):
            cells.append(
                slots[prefix.node] * self.grid.size + self.grid.first[prefix.feature] + codes
            )
            stats.append(counts)
        keys = np.concatenate(cells)
        order = np.argsort(keys)
        histograms = by_node(
            self.grid, keys[order], np.concatenate(stats, axis=-1)[None, :, order], len(nodes)
        )
        if 0 in slots:
            self._may_be_missing = np.isin(self.grid.first, histograms[0].cells).tolist()
        return histograms

    def _count_in_full(self, nodes: Iterable[int]) -> Iterator[tuple[Prefix, Integers, Integers]]:
        """The codes that occur under each prefix, with their counts by class."""
        features = [f for f, full in enumerate(self._in_full) if full]
        asked = [p for node in nodes for f in features for p in self._openings(node, f)]
        while asked:
            following = []
            bits = min(DIGIT_BITS, max(self._index.features[f].width for f in features))
            for prefix, count in zip(asked, self._ask(asked, bits)[0], strict=True):
                sliced = self._index.features[prefix.feature]
                digit = np.flatnonzero(count.any(axis=0))
                length, value = prefix.length + bits, (prefix.value << bits) + digit
                if length < sliced.width:
                    # Digits overlap where need be, so that the last one is whole.
                    kept = min(length, sliced.width - DIGIT_BITS)
                    values = np.unique(value >> (length - kept)).tolist()
                    following += [prefix._replace(length=kept, value=v) for v in values]
                else:
                    code = value >> (length - sliced.width)
                    yield (
                        prefix,
                        code if sliced.order is None else sliced.order[code],
                        count[:, digit],
                    )
            asked = following

    def _count_coarsely(self, nodes: Iterable[int]) -> Iterator[tuple[Prefix, Integers, Integers]]:
        features = [f for f, full in enumerate(self._in_full) if not full]
        if asked := [Prefix(node, feature, 0, 0) for node in nodes for feature in features]:
            counts, missing = self._ask(asked, COARSE_BITS)
            counts = np.concatenate([missing[..., None], counts], axis=-1)
            for prefix, by_bin, filled in zip(asked, counts, counts.any(axis=1), strict=True):
                [codes] = filled.nonzero()
                yield prefix, codes, by_bin[:, codes]

    def _openings(self, node: int, feature: int) -> list[Prefix]:
        sliced = self._index.features[feature]
        length = max(0, sliced.width - DIGIT_BITS)
        count = (sliced.last_code >> (sliced.width - length)) + 1
        if count <= MOST_ASKED_AT_ONCE:
            return [Prefix(node, feature, length, value) for value in range(count)]
        return [Prefix(node, feature, 0, 0)]

    def _count_digit(self, prefixes: Sequence[Prefix], width: int) -> Integers:
        self._counts_made += len(prefixes) << width
        return count_next_digit(self._engine, self._index, self._nodes, prefixes, width)

    def _way_to_refine(self, prefixes: Sequence[Prefix], rows: int) -> tuple[int, DigitCounter]:
        """The bits of the next digit under prefixes that hold so many rows, and what counts it."""
        short = min(prefix.length for prefix in prefixes) < SHORT_PREFIX
        return SHORT_DIGIT_BITS if short else DIGIT_BITS, self._count_digit

    def _ask(
        self, prefixes: list[Prefix], width: int, count: DigitCounter | None = None
    ) -> tuple[Integers, Integers]:
        """Counts by next digit. Where a digit stands for a range of an ordered feature, missing
        values are taken out of the lowest range, and returned apart."""
        features = self._index.features
        mixed = [
            i
            for i, p in enumerate(prefixes)
            if not p.value and not self._in_full[p.feature] and self._may_be_missing[p.feature]
        ]
        zeros = [prefixes[i]._replace(length=features[prefixes[i].feature].width) for i in mixed]
        counts = (count or self._count_digit)(prefixes + zeros, width)
        missing = np.zeros((len(prefixes), counts.shape[1]), np.int64)
        missing[mixed] = counts[len(prefixes) :, :, MISSING]
        counts = counts[: len(prefixes)]
        counts[:, :, 0] -= missing
        return counts, missing

    def focus(self, ranges: Ranges) -> AbstractContextManager[BitmapCounter]:
        return nullcontext(self)

    def refine(self, ranges: Ranges) -> Pieces:
        prefixes = []
        described = (ranges.node, self.grid.feature[ranges.cell], ranges.low, ranges.high)
        for node, feature, low, high in zip(*(each.tolist() for each in described), strict=True):
            sliced = self._index.features[feature]
            first, last = sliced.code(low), sliced.code(high)
            length = sliced.width - (first ^ last).bit_length()
            prefixes.append(Prefix(node, feature, length, first >> (sliced.width - length)))
        width, count = self._way_to_refine(prefixes, int(ranges.rows.sum()))
        counts, _ = self._ask(prefixes, width, count)
        range_, digit = np.nonzero(counts.any(axis=1))
        _, feature_of, length_of, value_of = np.array(prefixes)[range_].T
        low, high, is_open = np.zeros(len(digit)), np.zeros(len(digit)), np.zeros(len(digit), bool)
        for feature in np.unique(feature_of).tolist():
            some, sliced = feature_of == feature, self._index.features[feature]
            firsts, lasts = _codes(
                sliced, length_of[some] + width, (value_of[some] << width) + digit[some]
            )
            low[some], high[some], is_open[some] = (
                sliced.low(firsts),
                sliced.high(lasts),
                firsts < lasts,
            )
        return Pieces(range_, low, high, is_open, counts[range_, :, digit].T[None])

    def advance(self, splits: Splits, live: Mapping[int, int]) -> None:
        prefixes, owners = [], []
        for node, (split, children) in splits.items():
            sliced = self._index.features[split.feature]
            for length, value, branch in cover(split, sliced):
                if children[branch] in live:
                    prefixes.append(Prefix(node, split.feature, length, value))
                    owners.append(children[branch])
        query = children_query(self._engine.dialect, self._index, self._nodes, prefixes, owners)
        parents, self._nodes = self._nodes, self._engine.store("nodes", query, bits=["bits"])
        self._engine.release(parents)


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
