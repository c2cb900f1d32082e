"""Sending the rows of the root's working table on to their children."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from msgspec import Struct

from stardt import sql
from stardt.counting import propagation
from stardt.counting.layout import NODE, key_name
from stardt.counting.partition import Partition
from stardt.counting.propagation import Dimension
from stardt.counting.routing import Splits
from stardt.engines.base import Engine, WorkTable

LEAST_LIVE_SHARE = 0.5  # below which the table is written again, with only its live rows
MOST_PENDING_LEVELS = 8


class Level(Struct, frozen=True):
    splits: Splits
    local: Splits  # those on features that the root holds, once the `folded` are in it
    live: Mapping[int, int]
    folded: Sequence[Dimension]
    propagated: Sequence[Dimension]

    @property
    def is_local(self) -> bool:
        return len(self.local) == len(self.splits)


class Mover(ABC):
    def __init__(self, engine: Engine, root: Partition, rows: int) -> None:
        self._engine, self.root, self._rows_when_written = engine, root, rows
        self._pending_levels = 0

    def live_share(self, live: Mapping[int, int]) -> float:
        return sum(live.values()) / self._rows_when_written

    @abstractmethod
    def advance(self, level: Level) -> None: ...

    def _rewrite(self, level: Level) -> None:
        """Keep the rows of the split nodes, and send on those whose split is in a dimension."""
        engine, splits = self._engine, level.splits
        rows = self.root.rows({node: node for node in splits}, self.root.carried)
        for dimension in level.folded:
            kept = [name for name in rows.named_selects if name != key_name(dimension.role)]
            rows = dimension.join_codes(rows, kept, engine.dialect)
        indexes = propagation.d2f_indexes(engine, level.propagated, splits)
        joins, children = propagation.follow(indexes)
        moved = sql.columns(rows.named_selects, "t")
        moved[NODE] = sql.coalesce(*children, moved[NODE])
        self._replace(
            engine.store("root", sql.select(moved, rows, joins=joins)),
            [
                n
                for node, (_, to) in splits.items()
                for n in ([node] if node in level.local else to)
            ],
            sum(int(split.stats[0].sum()) for split, _ in splits.values()),
        )
        for index in indexes.values():
            engine.release(index)

    def _replace(self, table: WorkTable, nodes: Sequence[int], rows: int) -> None:
        self._engine.release(self.root.table)
        self.root = Partition(self.root.dialect, self.root.layout, table, nodes)
        self._rows_when_written, self._pending_levels = rows, 0


class Copier(Mover):
    """Splits stay pending while a CASE over them costs less than a copy of the table."""

    def advance(self, level: Level) -> None:
        if level.folded or not level.is_local:
            self._rewrite(level)
        self.root.pending.update(level.local)
        self._pending_levels += 1
        stale = self._pending_levels > MOST_PENDING_LEVELS or self.root.is_wide
        if self.root.pending and (stale or self.live_share(level.live) < LEAST_LIVE_SHARE):
            rows = self.root.rows({node: node for node in level.live}, self.root.carried)
            if in_order := self._engine.dialect.sorts_to_count:
                rows.order_by(sql.column(NODE), copy=False)
            table = self._engine.store("root", rows)
            self._replace(table, list(level.live), sum(level.live.values()))
            self.root.in_order = in_order


class Updater(Mover):
    """Each level sets the rows' node in place."""

    def advance(self, level: Level) -> None:
        if level.folded or self.live_share(level.live) < LEAST_LIVE_SHARE:
            self._rewrite(level)
        elif not level.is_local:
            self._follow_dimensions(level)
        if level.local:
            root, finished = self.root, min(level.live) - 1  # a node that is never asked about
            root.pending.update(level.local)
            present = sql.coalesce(root.tag({node: node for node in level.live}), finished)
            self._engine.execute(sql.update(root.table.sql(), {NODE: present}))
            root.nodes = [finished] * (self.live_share(level.live) < 1) + list(level.live)
            root.pending = {}

    def _follow_dimensions(self, level: Level) -> None:
        engine, root = self._engine, self.root
        indexes = propagation.d2f_indexes(engine, level.propagated, level.splits)
        for join, child in zip(*propagation.follow(indexes), strict=True):
            engine.execute(sql.update(root.table.sql("t"), {NODE: child}, join))
        remote = (to for node, (_, to) in level.splits.items() if node not in level.local)
        root.nodes = [*root.nodes, *(child for children in remote for child in children)]
        for index in indexes.values():
            engine.release(index)
