"""Counting by digit from the packed rows, where many narrow prefixes are asked about at once.

A bitmap count reads all of its node, however few rows have the prefix. One scan serves them all.
"""

import numpy as np

from stardt import sql
from stardt.counting import layout as columns
from stardt.counting.bitmaps.index import PackedRows
from stardt.counting.bitmaps.prefixes import Prefixes
from stardt.counting.layout import LABEL, NODE
from stardt.counts import Integers
from stardt.engines.base import Engine
from stardt.sql import Expr

# A node, a code, a digit and a lane must fit one integer.
MOST_LANES, MOST_CODE_BITS, MOST_DIGIT_BITS = 32, 32, 8


def lanes_of(prefixes: Prefixes) -> list[tuple[int, int]]:
    """Each (feature, length), since every row takes a test for each."""
    return sorted({*zip(prefixes.feature.tolist(), prefixes.length.tolist(), strict=True)})


def scan_next_digit(
    engine: Engine, rows: PackedRows, node: Expr, prefixes: Prefixes, width: int
) -> Integers:
    """As `count_next_digit`. `node` is a packed row's node."""
    dialect, lanes = engine.dialect, lanes_of(prefixes)
    near, keys, wanted = [], [], np.zeros(len(prefixes), np.int64)
    for lane, (feature, length) in enumerate(lanes):
        field = rows.packing.fields[feature]
        own = np.flatnonzero((prefixes.feature == feature) & (prefixes.length == length))
        values, rest = prefixes.value[own], field.width - length
        listed = (prefixes.node[own] << length) + values
        wanted[own] = listed * len(lanes) + lane
        least, past = int(values.min()) << rest, int(values.max()) + 1 << rest
        near.append(sql.between(field.read(), least, past - 1))
        prefix = sql.add(
            sql.shift_left(sql.column(NODE), length), sql.shift_right(field.read(), rest)
        )
        digit = sql.bit_and(
            sql.shift_right(sql.shift_left(field.read(), width), rest), 2**width - 1
        )
        key = sql.add(sql.shift_left(sql.placed(prefix, lane, len(lanes)), width), digit)
        keys.append(sql.case([(sql.one_of(prefix, listed.tolist()), key)]))

    kept = [LABEL, *columns.measures(rows.table.columns)]
    routed = {NODE: sql.cast(node, "bigint"), **sql.columns(rows.table.columns)}
    placed = dialect.fence(sql.select(routed, rows.table.sql(), where=sql.any_of(near)))
    hits = sql.select({"key": dialect.each_present(keys), **sql.columns(kept)}, placed)
    query = sql.select(sql.columns(["key", LABEL]) | columns.summed(kept), hits, group=[1, 2])
    found, label, count = engine.gather(query, [np.int64] * 3)

    order = np.argsort(wanted)
    place = order[np.searchsorted(wanted[order], found >> width)]
    counts = np.zeros((len(prefixes), rows.classes, 2**width), np.int64)
    np.add.at(counts, (place, label, found % 2**width), count)
    return counts
