"""The two things that are asked of bitmaps: count a node's rows by digit, and make its children.

Both start from prefixes. The bitmap of one is the AND of its node's with a slice for each of its
bits, or with that slice's complement.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from sqlglot import exp

from stardt import sql
from stardt.counting.bitmaps.index import OCCUPIED, BitmapIndex
from stardt.counting.bitmaps.prefixes import Prefixes
from stardt.counts import Integers
from stardt.engines.base import Engine, WorkTable
from stardt.engines.dialect import Dialect
from stardt.sql import Expr

_CHUNK = ("chunk", "label", "repeats")
_BITS, _SLICES, _ASK, _LENGTH = map(sql.column, ("bits", "slices", "ask", "length"))


def whole_chunks(index: BitmapIndex, node: Expr, where: Expr | None = None) -> exp.Select:
    """A table of nodes' bitmaps, in which each chunk belongs to one node."""
    columns = {
        "node": sql.cast(node, "bigint"),
        **sql.columns(_CHUNK),
        "bits": sql.item(_SLICES, 1),
    }
    is_occupancy = sql.equal(sql.column("feature"), OCCUPIED)
    return sql.select(columns, index.table.sql(), where=sql.all_of([is_occupancy, where]))


def count_next_digit(
    engine: Engine, index: BitmapIndex, nodes: WorkTable, prefixes: Prefixes, width: int
) -> Integers:
    """Rows by (prefix, class, value of the next `width` bits). Bits past a code's end are zero."""
    dialect = engine.dialect
    masked = _masked(dialect, index, nodes, prefixes, range(len(prefixes)))
    halves, sums = _digit_counts(dialect, width)
    # Grouped by three columns, PostgreSQL would expect millions of groups, and make room for them.
    asked = sql.placed(sql.column("repeats"), sql.column("tag"), len(prefixes))
    key = sql.placed(asked, sql.column("label"), len(index.labels))
    keyed = dialect.fence(sql.select({"key": key, **halves}, masked))
    query = sql.select(sql.columns(["key"]) | sums, keyed, group=[1])
    keys, *found = engine.gather(query, [np.int64] * (1 + len(sums)))
    rest, label = np.divmod(keys, len(index.labels))
    repeats, tag = np.divmod(rest, len(prefixes))

    counts = np.zeros((len(prefixes), len(index.labels), len(sums)), np.int64)
    np.add.at(counts, (tag, index.labels[label]), np.stack(found, axis=-1) * repeats[:, None])
    for bit in range(width):  # inclusion and exclusion turn "at least" into "exactly"
        pairs = counts.reshape(-1, 2, 1 << bit)
        pairs[:, 0] -= pairs[:, 1]
    return counts


@cache
def _digit_counts(dialect: Dialect, width: int) -> tuple[dict[str, Expr], dict[str, Expr]]:
    """Bitmaps for each half of a digit, and from those a count for each of its values. Each is of
    the rows with at least the value's bits set, which needs no complement."""
    digit = [sql.item(_SLICES, sql.add(_LENGTH, i + 1)) for i in range(width)]
    upper = _conjunctions(_BITS, digit[: width // 2])
    lower = _conjunctions(None, digit[width // 2 :])
    highs = {f"high_{i}": bitmap for i, bitmap in enumerate(upper) if bitmap}
    lows = {f"low_{i}": bitmap for i, bitmap in enumerate(lower) if bitmap}
    counts = (
        sql.cast(sql.call("bit_count", high if low is None else sql.bit_and(high, low)), "integer")
        for high in sql.columns(highs).values()
        for low in [None, *sql.columns(lows).values()]
    )
    sums = {f"n{i}": dialect.rendered(sql.coalesce(sql.total(n), 0)) for i, n in enumerate(counts)}
    return {name: dialect.rendered(bitmap) for name, bitmap in (highs | lows).items()}, sums


def _conjunctions(start: Expr | None, slices: Sequence[Expr]) -> list[Expr | None]:
    """The AND of the start with each subset of the slices, in the order of binary numbers."""
    found = [start]
    for slice_ in reversed(slices):
        found += [sql.bit_and(part, slice_) if part else slice_ for part in found]
    return found


def children_query(
    dialect: Dialect,
    index: BitmapIndex,
    nodes: WorkTable,
    prefixes: Prefixes,
    children: Sequence[int],
) -> exp.Select:
    """Each child's bitmaps: the OR of its prefixes. Chunks with none of its rows are dropped."""
    masked = _masked(dialect, index, nodes, prefixes, children)
    columns = {"node": sql.column("tag"), **sql.columns(_CHUNK), "bits": sql.call("bit_or", _BITS)}
    return sql.select(columns, masked, group=[1, 2, 3, 4])


def _masked(
    dialect: Dialect,
    index: BitmapIndex,
    nodes: WorkTable,
    prefixes: Prefixes,
    tags: Sequence[int],
) -> exp.Select:
    """(tag, chunk, length, bits, slices) for each prefix and chunk that have a row in common."""
    number = np.array([sliced.number for sliced in index.features])[prefixes.feature]
    order = np.lexsort((number, prefixes.node))
    asked, longest = prefixes.take(order), int(prefixes.length.max())
    value = asked.value << (longest - asked.length)
    looked_up = {"tag": np.asarray(tags)[order], "length": asked.length, "value": value}
    kept = sql.columns([*_CHUNK, "slices"])
    columns = {name: sql.item(dialect.numbers(array), _ASK) for name, array in looked_up.items()}
    asks = _asks(dialect, index, nodes, asked.node, number[order])
    described = dialect.fence(sql.select({**kept, **columns, "bits": _BITS}, asks))
    kept |= sql.columns(["tag", "length"])
    masked = dialect.fence(sql.select({**kept, "bits": _narrowed(dialect, longest)}, described))
    occupied = sql.any_of([sql.equal(_LENGTH, 0), sql.greater(sql.call("bit_count", _BITS), 0)])
    return sql.select({**kept, "bits": _BITS}, masked, where=occupied)


@cache
def _narrowed(dialect: Dialect, longest: int) -> Expr:
    bits = _BITS
    for place in reversed(range(longest)):
        slice_ = sql.item(_SLICES, place + 1)
        is_set = sql.has_bit(sql.column("value"), longest - 1 - place)
        narrowed = sql.bit_and(sql.case([(is_set, slice_)], sql.bit_not(slice_)), bits)
        bits = sql.case([(sql.greater(_LENGTH, place), narrowed)], _BITS)
    return dialect.rendered(bits)


def _asks(
    dialect: Dialect, index: BitmapIndex, nodes: WorkTable, node: Integers, feature: Integers
) -> exp.Select:
    """A row for each ask and each chunk of its node, with the node's bitmap and the slices.

    Slices are long. They are read once, after all joins, and then only handed on by reference.
    """
    starts = np.flatnonzero(np.diff(node, prepend=-1) | np.diff(feature, prepend=-1))
    pairs = {
        "asked_node": node[starts],
        "feature": feature[starts],
        "first": starts + 1,
        "last": np.append(starts[1:], len(node)),
    }
    on_node = sql.equal(sql.column("node"), sql.column("asked_node"))
    listed = sql.columns(["bits", "first", "last"])
    keys = sql.columns(["chunk", "feature"])
    work = sql.select(
        keys | {name: sql.call("array_agg", column) for name, column in listed.items()},
        nodes.sql(),
        joins=[sql.join(sql.subquery(dialect.zipped(pairs), "pairs"), on_node)],
        group=[1, 2],
    )
    on = [sql.equal(sql.column(name, "index"), sql.column(name, "t")) for name in keys]
    loaded = sql.select(
        {**sql.columns(_CHUNK, "index"), "slices": dialect.in_memory(_SLICES), **listed},
        work,
        joins=[sql.join(index.table.sql("index"), sql.all_of(on))],
    )
    kept = sql.columns([*_CHUNK, "slices"])
    each_node = {name: sql.call("unnest", column) for name, column in listed.items()}
    ask = dialect.series(listed["first"], listed["last"])
    return sql.select(
        {**kept, "bits": _BITS, "ask": ask}, sql.select(kept | each_node, dialect.fence(loaded))
    )
