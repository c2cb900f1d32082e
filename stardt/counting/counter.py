"""The counting interface, over the working tables of one star."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from stardt import log
from stardt.counting import propagation
from stardt.counting.encoding import encode
from stardt.counting.histograms import count_histograms
from stardt.counting.layout import Layout, key_name
from stardt.counting.moving import Copier, Level, Mover, Updater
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


class StarCounter:
    def __init__(
        self, engine: Engine, definition: Definition, layout: Layout, census: Census, strategy: str
    ) -> None:
        costs = engine.dialect.costs
        self._parts_for = partial(parts_of_a_bin, costs, len(layout.features))
        self._parts = max(1, int(self._parts_for([census.rows])))
        layout = layout.divided(self._parts)
        self._engine, self._layout, self.grid = engine, layout, layout.grid
        self._planner = Planner(strategy, costs, definition.roles, layout, census)
        log.progress(f"Encoding {log.counted(len(layout.features), 'feature')}")
        plan = self._planner.plan(definition.multiplicity is not None)
        tables = encode(engine, definition, layout, census, plan)

        def behind(role: int) -> list[Dimension]:
            held = [r for r in tables if r != role and key_name(r) in tables[role].columns]
            return [Dimension(r, tables[r], behind(r)) for r in sorted(held)]

        root = Partition(engine.dialect, layout, tables[ROOT], [0])
        mover = Updater if engine.dialect.updates_in_place else Copier
        self._mover: Mover = mover(engine, root, census.rows)
        self.dimensions = behind(ROOT)
        for dimension in self.dimensions:
            propagation.fact_to_dimension(engine, self.root, dimension, [0])

    @property
    def root(self) -> Partition:
        return self._mover.root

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
        if (merging := int(self._parts / self._parts_for(live.values()))) > self._layout.merging:
            self._layout = self._layout.merged(merging)
            self.grid = self._layout.grid
        splits = {node: step for node, step in splits.items() if any(c in live for c in step[1])}
        fact_rows = int(self.root.table.rows * self._mover.live_share(live))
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
        self._mover.advance(Level(splits, local, live, folded, self.dimensions))
        for table in [*stale, *(d.codes for d in folded)]:
            engine.release(table)
        for dimension in self.dimensions:
            propagation.fact_to_dimension(engine, self.root, dimension, list(live))
