"""Counting only the features that were drawn for each node.

The CASE that finds a row's node ends in a word that packs the node with the row's codes for that
node's features. The first field of every word is then counted as one set, the second as another,
and so on, whichever features they are.
"""

from collections.abc import Iterator, Mapping, Sequence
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
        in_a_word = min((_USABLE_BITS - nodes.bit_length()) // width, sql.SETS_IN_A_PASS)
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

        def terms(slot: int) -> Iterator[sql.Operand]:
            yield slot << codes_bits
            for i, feature in enumerate(drawn[slot, places].tolist()):
                yield sql.shift_left(codes[feature], i * width) if i else codes[feature]

        words = {node: sql.added(list(terms(slot))) for slot, node in enumerate(nodes)}
        word = sql.column(NODE)
        group = sql.add(sql.multiply(sql.shift_right(word, codes_bits), classes), sql.column(LABEL))

        def key(i: int) -> tuple[Expr, int]:
            code = sql.bit_and(sql.shift_right(word, i * width), 2**width - 1)
            return sql.add(sql.shift_left(group, width), code), len(nodes) * classes << width

        keys = {place: key(i) for i, place in enumerate(places)}
        rows = grove.rows(words, [LABEL, *grove.measures])
        return grove.dialect.group_by_each(rows, keys, size, columns.summed(grove.measures))
