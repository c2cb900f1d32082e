"""Counting only the features that were drawn for each node.

The CASE that finds a row's node ends in a word that packs the node with the row's codes for that
node's features. The first field of every word is then counted as one set, the second as another,
and so on, whichever features they are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np

from stardt import sql
from stardt.counting import layout as columns
from stardt.counting.grove import Grove
from stardt.counting.histograms import by_node
from stardt.counting.layout import LABEL, NODE, code_name
from stardt.counts import Histogram, Integers, Tally
from stardt.engines.base import Engine
from stardt.sql import Expr

MOST_HELD_ROWS = 500_000  # times trees: a columnar engine stores the keys before it groups them
_USABLE_BITS = 62


@dataclass(frozen=True)
class GroveSampler:
    engine: Engine
    grove: Grove

    def count_some(self, features: Mapping[int, Sequence[int]]) -> list[Histogram]:
        grove = self.grove
        by_tree = [list(nodes) for _, nodes in groupby(features, grove.tree)]
        at_once = (
            max(1, MOST_HELD_ROWS // grove.table.rows) if grove.dialect.columnar else len(by_tree)
        )
        return [
            histogram
            for some in sql.chunks(by_tree, at_once)
            for histogram in self._count({node: features[node] for node in chain(*some)})
        ]

    def _count(self, features: Mapping[int, Sequence[int]]) -> list[Histogram]:
        layout = self.grove.layout
        grid, drawn = layout.grid, np.array(list(features.values()))
        nodes, size = drawn.shape
        width = int(grid.codes[drawn].max() - 1).bit_length()
        in_a_word = min(
            (_USABLE_BITS - (nodes * layout.classes).bit_length()) // width, sql.SETS_IN_A_PASS
        )
        queries = [
            self._query(list(features), drawn, places, width)
            for places in sql.chunks(range(size), in_a_word)
        ]
        types = [np.int64] * (1 + len(columns.summed(self.grove.measures)))
        key, *sums = self.engine.gather(sql.union_all(queries), types)
        slot, label, code, place = np.unravel_index(key, (nodes, layout.classes, 2**width, size))
        tally = Tally(slot * grid.size + grid.first[drawn[slot, place]] + code)
        return by_node(grid, tally.keys, tally.stats(label, sums, layout.classes), nodes)

    def _query(self, nodes: list[int], drawn: Integers, places: Sequence[int], width: int) -> Expr:
        grove, classes, size = self.grove, self.grove.layout.classes, drawn.shape[1]
        codes_bits = width * len(places)
        codes = [sql.cast(sql.column(code_name(f)), "bigint") for f in range(drawn.max() + 1)]

        def word(slot: int) -> Expr:
            fields = (
                sql.multiply(codes[feature], 1 << i * width) if i else codes[feature]
                for i, feature in enumerate(drawn[slot, places].tolist())
            )
            return sql.added([slot * classes << codes_bits, *fields])

        words = {node: word(slot) for slot, node in enumerate(nodes)}
        packed, cells = sql.column(NODE), len(nodes) * classes << width
        kind = grove.dialect.whole_type(max(cells, 2**width + 1))
        group = sql.add(sql.shift_right(packed, codes_bits), sql.column(LABEL))
        unpacked = {"first": sql.cast(sql.multiply(group, 2**width), kind)}
        for i, place in enumerate(places):
            shifted = sql.shift_right(packed, i * width) if i else packed
            unpacked[f"code_{place}"] = sql.cast(sql.bit_and(shifted, 2**width - 1), kind)
        rows = sql.select(
            unpacked | sql.columns(grove.measures), grove.rows(words, [LABEL, *grove.measures])
        )
        keys = {p: (sql.add(sql.column("first"), sql.column(f"code_{p}")), cells) for p in places}
        return grove.dialect.group_by_each(
            rows, keys, size, columns.summed(grove.measures), grove.table.rows
        )
