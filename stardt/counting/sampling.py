"""Counting only the features that were drawn for each node.

Every node's first feature is counted as one set, its second as another, and so on. Where nodes are
large, the CASE that finds a row's node ends in a word that packs the node with those codes. Where
they are many and small, each node's features are looked up in arrays.
"""

from collections.abc import Mapping, Sequence
from itertools import chain, groupby

import numpy as np
from msgspec import Struct

from stardt import sql
from stardt.counting import layout as columns
from stardt.counting.grove import Grove
from stardt.counting.histograms import by_node
from stardt.counting.layout import LABEL, NODE, code_name
from stardt.counts import Histogram, Integers, Tally
from stardt.engines.base import Engine
from stardt.sql import Expr

MOST_HELD_ROWS = 500_000  # times trees: a columnar engine stores the keys before it groups them
FEWEST_ROWS_FOR_A_WORD = 5000  # of a node; with fewer, it takes longer to plan than to run
_USABLE_BITS = 62

Read = tuple[Expr, list[Expr], Expr]  # a row's slot and its drawn codes, and the rows


class GroveSampler(Struct, frozen=True):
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
        trees = len(set(map(self.grove.tree, features)))
        in_a_word = (_USABLE_BITS - (nodes * layout.classes).bit_length()) // width
        by_word = self.grove.table.rows * trees >= FEWEST_ROWS_FOR_A_WORD * nodes
        read, at_once = (self._by_word, in_a_word) if by_word else (self._by_lookup, size)
        queries = []
        for places in sql.chunks(range(size), min(at_once, sql.SETS_IN_A_PASS)):
            group, codes, rows = read(list(features), drawn[:, places], width)
            queries.append(
                self._grouped(rows, group, dict(zip(places, codes, strict=True)), width, drawn)
            )
        types = [np.int64] * (1 + len(columns.summed(self.grove.measures)))
        key, *sums = self.engine.gather(sql.union_all(queries), types)
        slot, label, code, place = np.unravel_index(key, (nodes, layout.classes, 2**width, size))
        tally = Tally(slot * grid.size + grid.first[drawn[slot, place]] + code)
        return by_node(grid, tally.keys, tally.stats(label, sums, layout.classes), nodes)

    def _by_word(self, nodes: list[int], drawn: Integers, width: int) -> Read:
        bits = width * drawn.shape[1]

        def word(slot: int) -> Expr:
            codes = [(sql.column(code_name(f)), 1 << width) for f in drawn[slot, ::-1].tolist()]
            return self.grove.dialect.combined([(sql.value(slot), len(nodes)), *codes])

        words = {node: word(slot) for slot, node in enumerate(nodes)}
        *fields, slot = (sql.shift_right(sql.column(NODE), i) for i in range(0, bits + 1, width))
        rows = self.grove.rows(words, [LABEL, *self.grove.measures])
        return slot, [sql.bit_and(field, 2**width - 1) for field in fields], rows

    def _by_lookup(self, nodes: list[int], drawn: Integers, width: int) -> Read:
        grove, slot = self.grove, sql.column(NODE)

        def code(features: Integers) -> Expr:
            own = {f: sql.column(code_name(f)) for f in np.unique(features).tolist()}
            return grove.dialect.switch(slot, features, own)

        names = [LABEL, *grove.measures, *map(code_name, np.unique(drawn).tolist())]
        rows = grove.rows({node: place for place, node in enumerate(nodes)}, names)
        return slot, list(map(code, drawn.T)), rows

    def _grouped(
        self, rows: Expr, slot: Expr, codes: Mapping[int, Expr], width: int, drawn: Integers
    ) -> Expr:
        grove, (nodes, size) = self.grove, drawn.shape
        groups = nodes * grove.layout.classes
        first = sql.multiply(sql.cast(slot, "integer"), grove.layout.classes)
        group = sql.add(first, sql.column(LABEL))
        keys = {
            p: (grove.dialect.combined([(group, groups), (code, 1 << width)]), groups << width)
            for p, code in codes.items()
        }
        summed = columns.summed(grove.measures)
        return grove.dialect.group_by_each(rows, keys, size, summed, grove.table.rows)
