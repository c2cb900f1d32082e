"""The AVC sets of a batch of nodes, from one statement for each working table."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from stardt import sql
from stardt.counting import layout as columns
from stardt.counting.layout import LABEL, NODE, Layout, code_name
from stardt.counting.partition import Partition
from stardt.counts import Grid, Histogram, Integers, Tally
from stardt.engines.base import Engine
from stardt.sql import Expr

# Features with few codes share a grouping key, and are told apart afterwards. That pays while the
# groups stay in the processor's cache, and are far fewer than the rows.
MOST_PACKED_GROUPS = 8192
FEWEST_ROWS_A_GROUP = 64
CACHED_GROUPS = 20_000  # of all features together


def count_histograms(
    engine: Engine, layout: Layout, partitions: Sequence[Partition], nodes: Mapping[int, int]
) -> list[Histogram]:
    records = [r for p in partitions if p.features for r in _count(engine, layout, p, nodes)]
    cells, label, *measures = (np.concatenate(column) for column in zip(*records, strict=True))
    tally = Tally(cells)
    return by_node(
        layout.grid, tally.keys, tally.stats(label, measures, layout.classes), len(nodes)
    )


def by_node(grid: Grid, keys: Integers, stats: Integers, nodes: int) -> list[Histogram]:
    """Cut statistics whose rising keys run through the grid once for each node."""
    slot, cell = np.divmod(keys, grid.size)
    ends = np.searchsorted(slot, np.arange(nodes + 1))
    return [Histogram(grid, cell[a:b].copy(), stats[..., a:b].copy()) for a, b in pairwise(ends)]


def _count(
    engine: Engine, layout: Layout, partition: Partition, nodes: Mapping[int, int]
) -> Iterator[tuple[Integers, ...]]:
    """Records of (slot and cell, class, measures), a feature at a time."""
    grid = layout.grid
    measures = columns.measures(partition.table.columns)
    summed = columns.summed(measures)
    # To count the second of two classes beside the rows halves the groups, and the cache misses.
    beside = engine.dialect.sorts_to_count and layout.classes == 2 and not measures
    classes = 1 if beside else layout.classes  # in a key
    if beside:
        summed["second"] = sql.total(sql.column(LABEL))
    groups = len(nodes) * classes
    rows = min(sum(nodes.values()), partition.table.rows)
    # In order of node, rows touch one node's groups at a time.
    most_groups = groups * int(grid.codes[partition.features].sum())
    in_order = engine.dialect.sorts_to_count and len(nodes) > 2 and most_groups > CACHED_GROUPS
    at_once = classes if in_order else groups
    packs = _pack(
        layout,
        partition.features,
        min(MOST_PACKED_GROUPS // at_once, rows // FEWEST_ROWS_A_GROUP // groups),
    )
    group = sql.column(NODE)
    if classes > 1:
        group = sql.add(sql.multiply(group, classes), sql.column(LABEL))
    sizes = np.array([1 << (codes - 1).bit_length() for codes in grid.codes.tolist()])

    def key(pack: list[int]) -> tuple[Expr, int]:
        fields = [(layout.code(f, engine.dialect), int(sizes[f])) for f in pack]
        return engine.dialect.combined([(group, groups), *fields]), groups * int(sizes[pack].prod())

    slots = {node: slot for slot, node in enumerate(nodes)}
    source = partition.rows(slots, [LABEL, *measures, *map(code_name, partition.features)])
    if in_order and not partition.in_order:
        source.order_by(sql.column(NODE), copy=False)
    passes = sql.chunks(range(len(packs)), sql.SETS_IN_A_PASS)
    read = source if len(passes) == 1 else sql.table("counted")
    keys = ({number: key(packs[number]) for number in some} for some in passes)
    query = sql.union_all(
        [engine.dialect.group_by_each(read, k, len(packs), summed, rows) for k in keys]
    )
    if len(passes) > 1:
        query = sql.with_stored("counted", source, query)
    # Keys and plain counts are most of what the client holds, so they come as short as they can.
    most = [
        groups * max(int(sizes[pack].prod()) for pack in packs) * len(packs),
        sum(nodes.values()),
    ]
    types = [np.int32 if n < 2**31 else np.int64 for n in most]
    types += [types[1] if beside else np.int64] * (len(summed) - 1)
    found, *sums = engine.gather(query, types)

    packed, number = np.divmod(found, len(packs))
    order = np.argsort(number.astype(np.int16), kind="stable")
    for pack, part in zip(
        packs,
        np.split(order, np.cumsum(np.bincount(number, minlength=len(packs)))[:-1]),
        strict=True,
    ):
        slot, label, *code = np.unravel_index(packed[part], (len(nodes), classes, *sizes[pack]))
        amounts = [column[part].astype(np.int64) for column in sums]
        by_class = (
            [(label, amounts[0] - amounts[1]), (label + 1, amounts[1])]
            if beside
            else [(label, *amounts)]
        )
        for feature, own in zip(pack, code, strict=True):
            cells = slot * grid.size + grid.first[feature] + own
            yield from ((cells, *record) for record in by_class)


def _pack(layout: Layout, features: Sequence[int], most_codes: int) -> list[list[int]]:
    """Bin packing by first fit, the widest first."""
    packs: list[list[int]] = []
    widths: list[int] = []
    for feature in sorted(features, key=lambda f: -layout.grid.codes[f]):
        codes = int(layout.grid.codes[feature])
        fit = next((i for i, width in enumerate(widths) if width * codes <= most_codes), len(packs))
        if fit == len(packs):
            packs.append([])
            widths.append(1)
        packs[fit].append(feature)
        widths[fit] *= codes
    return packs
