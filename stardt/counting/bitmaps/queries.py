"""The two things that are asked of bitmaps: count a node's rows by digit, and make its children.

Both start from prefixes. A prefix is the rows of one node whose code begins with given bits, and
is the AND of the node's bitmap with each of those slices or its complement.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from stardt import sql
from stardt.counting.bitmaps.index import BitmapIndex
from stardt.counts import Integers
from stardt.engines.base import Engine, WorkTable
from stardt.engines.dialect import Dialect
from stardt.engines.slices import DIGIT_BITS, SLICES, digits_in
from stardt.sql import Expr

DIGIT_VALUES = 1 << DIGIT_BITS
_BITS = sql.column("bits")


class Prefix(NamedTuple):
    node: int
    feature: int
    length: int  # bits
    value: int


def count_next_digit(
    engine: Engine, index: BitmapIndex, nodes: WorkTable, prefixes: Sequence[Prefix]
) -> Integers:
    """Rows by (prefix, class, value of the digit that follows). Prefixes are of whole digits."""
    masked = _masked(engine.dialect, index, nodes, prefixes, range(len(prefixes)), with_next=True)
    a, b, c, d = sql.columns(SLICES).values()
    upper = {"bits": _BITS, "b": sql.bit_and(_BITS, b), "a": sql.bit_and(_BITS, a)}
    upper["ab"] = sql.bit_and(upper["a"], b)
    lower = {"d": d, "c": c, "cd": sql.bit_and(c, d)}
    kept = sql.columns(["tag", "label"])
    halves = engine.dialect.fence(sql.select(kept | upper | lower, masked))
    # Each count is of the rows with at least these bits set, which needs no complement.
    bitmaps = [
        high if low is None else sql.bit_and(high, low)
        for high in sql.columns(upper).values()
        for low in [None, *sql.columns(lower).values()]
    ]
    sums = {
        f"n{i}": sql.coalesce(sql.total(sql.call("bit_count", x)), 0) for i, x in enumerate(bitmaps)
    }
    query = sql.select(kept | sums, halves, group=[1, 2])
    tag, label, *found = engine.gather(query, [np.int64] * (2 + DIGIT_VALUES))

    counts = np.zeros((len(prefixes), len(index.labels), DIGIT_VALUES), np.int64)
    np.add.at(counts, (tag, index.labels[label]), np.stack(found, axis=-1))
    for bit in range(DIGIT_BITS):  # inclusion and exclusion turn "at least" into "exactly"
        pairs = counts.reshape(-1, 2, 1 << bit)
        pairs[:, 0] -= pairs[:, 1]
    return counts


def children_query(
    dialect: Dialect,
    index: BitmapIndex,
    nodes: WorkTable,
    prefixes: Sequence[Prefix],
    children: Sequence[int],
) -> exp.Select:
    """Each child's bitmaps: the OR of its prefixes. Chunks with none of its rows are dropped."""
    masked = _masked(dialect, index, nodes, prefixes, children, with_next=False)
    columns = {
        "node": sql.column("tag"),
        **sql.columns(["chunk", "label"]),
        "bits": sql.call("bit_or", _BITS),
    }
    return sql.select(columns, masked, group=[1, 2, 3])


def _masked(
    dialect: Dialect,
    index: BitmapIndex,
    nodes: WorkTable,
    prefixes: Sequence[Prefix],
    tags: Sequence[int],
    with_next: bool,
) -> Expr:
    """(tag, chunk, label, bits) for each prefix and chunk, and the next digit's slices if asked."""
    node, feature, length, value = np.array(prefixes, np.int64).T
    first_digit = np.array([sliced.first_digit for sliced in index.features])[feature]
    spanned = np.array([digits_in(prefix.length) for prefix in prefixes])
    queries = []
    for digits in np.unique(spanned).tolist():
        some = spanned == digits
        asked = {
            "tag": np.array(tags)[some],
            "node": node[some],
            "length": length[some],
            "value": value[some] << (digits * DIGIT_BITS - length[some]),
            **{f"digit_{i}": first_digit[some] + i for i in range(digits + with_next)},
        }
        queries.append(_masked_alike(dialect, index, nodes, asked, digits, with_next))
    return sql.union_all(queries)


def _masked_alike(
    dialect: Dialect,
    index: BitmapIndex,
    nodes: WorkTable,
    asked: dict[str, Integers],
    digits: int,
    with_next: bool,
) -> exp.Select:
    ask, own = sql.columns(asked, "asked"), sql.columns(nodes.columns, "nodes")
    joins = [
        sql.join(sql.subquery(dialect.zipped(asked), "asked"), sql.equal(ask["node"], own["node"]))
    ]
    for i in range(digits + with_next):
        chunk, digit = sql.columns(["chunk", "digit"], f"d{i}").values()
        on = [
            sql.equal(chunk, own["chunk"]),
            sql.equal(digit, ask[f"digit_{i}"]),
            sql.one_of(digit, np.unique(asked[f"digit_{i}"]).tolist()),  # spares reading the rest
        ]
        joins.append(sql.join(index.table.sql(f"d{i}"), sql.all_of(on)))

    def narrowing(place: int) -> Expr:
        slice_ = sql.column(SLICES[place % DIGIT_BITS], f"d{place // DIGIT_BITS}")
        is_set = sql.has_bit(ask["value"], digits * DIGIT_BITS - 1 - place)
        unasked = (sql.at_most(ask["length"], place), own["bits"])
        return sql.case([unasked, (is_set, slice_)], sql.bit_not(slice_))

    bits = reduce(sql.bit_and, map(narrowing, range(int(asked["length"].max()))), own["bits"])
    columns = {"tag": ask["tag"], "chunk": own["chunk"], "label": own["label"], "bits": bits}
    columns |= sql.columns(SLICES if with_next else (), f"d{digits}")
    query = sql.select(columns, nodes.sql("nodes"), joins=joins)
    if not digits:
        return query
    occupied = sql.greater(sql.call("bit_count", _BITS), 0)
    return sql.select(sql.columns(columns), dialect.fence(query), where=occupied)
