"""The counting interface, over the working tables of one star."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from stardt import log, sql
from stardt.counting import propagation
from stardt.counting.encoding import encode
from stardt.counting.histograms import count_histograms
from stardt.counting.layout import NODE, Layout, key_name
from stardt.counting.partition import Partition
from stardt.counting.planner import Planner, parts_of_a_bin
from stardt.counting.propagation import Dimension
from stardt.counting.refinement import Focus
from stardt.counting.routing import Splits
from stardt.counts import Histogram, Ranges
from stardt.engines.base import Engine
from stardt.star.definition import Definition
from stardt.star.roles import ROOT
from stardt.survey.census import Census

# The root's table is written again, with only its live rows, when either is passed, and at
# every level once the tree is wide.
LEAST_LIVE_SHARE = 0.5
MOST_PENDING_LEVELS = 8


class StarCounter:
    def __init__(
        self, engine: Engine, definition: Definition, layout: Layout, census: Census, strategy: str
    ) -> None:
        self._parts = max(
            1, parts_of_a_bin(engine.dialect.costs, len(layout.features), [census.rows])
        )
        layout = layout.divided(int(self._parts))
        self._engine, self._layout, self.grid = engine, layout, layout.grid
        self._planner = Planner(strategy, engine.dialect.costs, definition.roles, layout, census)
        self._rows_when_written = census.rows
        self._pending_levels = 0
        log.progress(f"Encoding {log.counted(len(layout.features), 'feature')}")
        tables = encode(
            engine,
            definition,
            layout,
            census,
            self._planner.plan(definition.multiplicity is not None),
        )

        def behind(role: int) -> list[Dimension]:
            held = [r for r in tables if r != role and key_name(r) in tables[role].columns]
            return [Dimension(r, tables[r], behind(r)) for r in sorted(held)]

        self.root = Partition(engine.dialect, layout, tables[ROOT], [0])
        self.dimensions = behind(ROOT)
        for dimension in self.dimensions:
            propagation.fact_to_dimension(engine, self.root, dimension, [0])

    @property
    def partitions(self) -> list[Partition]:
        return [self.root, *(d.star for outer in self.dimensions for d in outer.walk())]

    def count(self, nodes: Mapping[int, int]) -> list[Histogram]:
        return count_histograms(self._engine, self._layout, self.partitions, nodes)

    @contextmanager
    def focus(self, ranges: Ranges) -> Iterator[Focus]:
        focus = Focus(self._engine, self._layout, self.partitions, ranges)
        yield focus
        self._engine.release(focus.table)

    def advance(self, splits: Splits, live: Mapping[int, int]) -> None:
        engine = self._engine
        merging = int(
            self._parts
            / parts_of_a_bin(engine.dialect.costs, len(self.grid.features), live.values())
        )
        if merging > self._layout.merging:
            self._layout = self._layout.merged(merging)
            self.grid = self._layout.grid
        splits = {node: step for node, step in splits.items() if any(c in live for c in step[1])}
        live_share = sum(live.values()) / self._rows_when_written
        fact_rows = int(self.root.table.rows * live_share)
        folded = [
            d
            for d in self.dimensions
            if self._planner.should_fold(
                [f for inner in d.walk() for f in inner.star.features], fact_rows, d.star.table.rows
            )
        ]
        stale = [partition.table for partition in self.partitions[1:]]
        self.dimensions = [
            d for outer in self.dimensions for d in (outer.children if outer in folded else [outer])
        ]
        held = {f for p in [self.root, *(d.star for d in folded)] for f in p.features}
        local = {node: step for node, step in splits.items() if step[0].feature in held}
        due = live_share < LEAST_LIVE_SHARE or self._pending_levels == MOST_PENDING_LEVELS
        in_place = engine.dialect.updates_in_place
        if folded or (due if in_place else len(local) < len(splits)):
            self._rewrite_root(splits, local, folded)
            due = False
        elif len(local) < len(splits):
            self._update_from_dimensions(splits, local)
        self.root.pending.update(local)
        self._pending_levels += 1
        if in_place:
            self._update_root(live)
        elif due or self.root.is_wide:
            self._settle_root(live)
        for table in [*stale, *(d.codes for d in folded)]:
            engine.release(table)
        for dimension in self.dimensions:
            propagation.fact_to_dimension(engine, self.root, dimension, list(live))

    def _update_from_dimensions(self, splits: Splits, local: Splits) -> None:
        engine, root = self._engine, self.root
        indexes = propagation.d2f_indexes(engine, self.dimensions, splits)
        for join, child in zip(*propagation.follow(indexes), strict=True):
            engine.execute(sql.update(root.table.sql("t"), {NODE: child}, join))
        moved = (child for node, step in splits.items() if node not in local for child in step[1])
        root.nodes = [*root.nodes, *moved]
        for index in indexes.values():
            engine.release(index)

    def _update_root(self, live: Mapping[int, int]) -> None:
        """Give each live row its present node, and the others one that is never asked about."""
        root, finished = self.root, min(live) - 1
        if root.pending:
            present = sql.coalesce(root.tag({node: node for node in live}), finished)
            self._engine.execute(sql.update(root.table.sql(), {NODE: present}))
            root.nodes, root.pending = [finished, *live], {}
        self._pending_levels = 0

    def _settle_root(self, live: Mapping[int, int]) -> None:
        """Keep only the live rows, each with its present node."""
        engine, old = self._engine, self.root
        if not old.pending:
            return
        rows = old.rows({node: node for node in live}, old.carried)
        if in_order := engine.dialect.sorts_to_count:
            rows.order_by(sql.column(NODE), copy=False)
        table = engine.store("root", rows)
        self.root = Partition(engine.dialect, self._layout, table, list(live), in_order=in_order)
        self._rows_when_written, self._pending_levels = sum(live.values()), 0
        engine.release(old.table)

    def _rewrite_root(self, splits: Splits, local: Splits, folded: list[Dimension]) -> None:
        """Keep the rows of the split nodes, and send on those whose split is in a dimension."""
        engine, old = self._engine, self.root
        rows = old.rows({node: node for node in splits}, old.carried)
        for dimension in folded:
            rows = dimension.join_codes(
                rows,
                [n for n in rows.named_selects if n != key_name(dimension.role)],
                engine.dialect,
            )
        indexes = propagation.d2f_indexes(engine, self.dimensions, splits)
        joins, children = propagation.follow(indexes)
        moved = sql.columns(rows.named_selects, "t")
        moved[NODE] = sql.coalesce(*children, moved[NODE])
        table = engine.store("root", sql.select(moved, rows, joins=joins))
        nodes = [n for node, step in splits.items() for n in ([node] if node in local else step[1])]
        self.root = Partition(engine.dialect, self._layout, table, nodes)
        self._rows_when_written = sum(int(split.stats[0].sum()) for split, _ in splits.values())
        self._pending_levels = 0
        for used in [old.table, *indexes.values()]:
            engine.release(used)
