"""Many trees over one working table, counted in the same pass.

The table holds every feature, and is never written again while the trees grow. A row is read once,
and repeated for each tree with the node that it has come to there. A columnar engine instead reads,
for each tree, the few columns that it needs.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace
from sqlglot import exp

from stardt import log, sql
from stardt.counting import layout as columns
from stardt.counting.encoding import encode
from stardt.counting.histograms import count_histograms
from stardt.counting.layout import LABEL, NODE, Layout
from stardt.counting.partition import Partition
from stardt.counting.planner import Plan
from stardt.counting.refinement import Focus
from stardt.counting.routing import Splits
from stardt.counts import Bins, Histogram, Integers, Ranges, Split
from stardt.engines.base import Engine, WorkTable
from stardt.sql import Expr, Operand
from stardt.star.definition import Definition
from stardt.star.roles import ROOT
from stardt.survey.census import Census


def encode_folded(
    engine: Engine, rows: Definition, layout: Layout, census: Census, more: Mapping[str, Expr]
) -> WorkTable:
    """A row for each training row, with every feature's code and `more` columns."""
    log.progress(f"Encoding {log.counted(len(layout.features), 'feature')}")
    plan = Plan(rows.roles.on_the_way(f.role for f in layout.features), set(), collapse=False)
    return encode(engine, rows, layout, census, plan, more=more)[ROOT]


class View(Struct, frozen=True):
    """The rows that one tree learns from, and the label and measures that they have there."""

    where: Expr | None
    columns: Mapping[str, Expr]

    @staticmethod
    def of(table: WorkTable, where: Expr | None = None) -> View:
        """With the table's own measures."""
        return View(where, sql.columns(columns.measures(table.columns)))


class Grove(Partition):
    views: Sequence[View] = ()
    tree_of: dict[int, int] = field(default_factory=dict)  # for each node but the roots
    more_leaves: Counter[int] = field(default_factory=Counter)  # than one, of each tree so far

    @property
    def measures(self) -> list[str]:
        return columns.measures(self.table.columns)

    def rows(self, tags: Mapping[int, Operand], names: Iterable[str]) -> exp.Select:
        """A tag may be an expression over the table's columns."""
        kept, tagged = sql.columns(names), Counter(map(self.tree, tags))
        selections = {}
        for tree in sorted(tagged):
            route, view = self._route(tree, tags), self.views[tree]
            assert route
            own = {
                NODE: self.dialect.rendered(route) if self.more_leaves[tree] else route,
                **{name: view.columns.get(name, kept[name]) for name in kept},
            }
            selections[tree] = own, view.where
        if self.dialect.columnar or len(selections) == 1:
            # To filter on a tag may be to compute it twice, so that is done only where needed.
            each = [
                self._only_tagged(
                    sql.select(own, self.table.sql(), where=where), tagged[t] <= self.more_leaves[t]
                )
                for t, (own, where) in selections.items()
            ]
            return sql.select(sql.columns([NODE, *kept]), sql.union_all(each))
        for own, where in selections.values():
            own[NODE] = own[NODE] if where is None else sql.case([(where, own[NODE])])
        spread = {n: _repeated([own[n] for own, _ in selections.values()]) for n in [NODE, *kept]}
        return self._only_tagged(sql.select(spread, self.table.sql()), True)

    def _only_tagged(self, rows: exp.Select, some_lack_tags: bool) -> exp.Select:
        where = sql.not_null(sql.column(NODE)) if some_lack_tags else None
        return sql.select(sql.columns(rows.named_selects), self.dialect.fence(rows), where=where)

    def split(self, splits: Splits) -> None:
        self.pending.update(splits)
        for node, (_, children) in splits.items():
            self.tree_of.update(dict.fromkeys(children, self.tree(node)))
            self.more_leaves[self.tree(node)] += len(children) - 1

    def tree(self, node: int) -> int:
        return self.tree_of.get(node, node)

    def outcome(self, root: int, splits: Splits, leaves: Mapping[int, Operand]) -> Expr:
        """What a finished tree gives for any row of the table, in its view or not."""
        steps = {node: (self._settled(split), to) for node, (split, to) in splits.items()}
        route = replace(self, pending=steps)._route(root, leaves)
        assert route
        return self.dialect.rendered(route)

    def _settled(self, split: Split) -> Split:
        """The split as the model has it, for values that its node never saw too."""
        bins = self.layout.features[split.feature].bins
        if not split.groups:
            return replace(centred(split, bins), saw_missing=True)
        groups = list(split.groups)
        unseen = np.setdiff1d(np.arange(1, bins.codes), np.concatenate(groups))
        groups[split.unseen] = np.append(groups[split.unseen], unseen)
        return replace(split, groups=tuple(groups))


def _repeated(each: Sequence[Expr]) -> Expr:
    return each[0] if all(one == each[0] for one in each) else sql.each(each)


def centred(split: Split, bins: Bins) -> Split:
    """Move each cut to the middle of its gap or, if bins are all that is known, to the edge of a
    bin there. No row of the node changes sides."""

    def middle(below: float, above: float) -> tuple[float, float]:
        half = below / 2 + above / 2
        half = half if below <= half < above else below
        if bins.coarse:
            return half, above
        last = int(np.searchsorted(bins.high, half, "right")) - 1
        return float(bins.high[last]), float(bins.low[last + 1])

    return replace(split, cuts=tuple(middle(*cut) for cut in split.cuts))


class GroveCounter:
    """The counting interface. The root of each view's tree is the node of that number."""

    def __init__(
        self, engine: Engine, layout: Layout, table: WorkTable, views: Sequence[View]
    ) -> None:
        self._engine, self._layout, self.grid = engine, layout, layout.grid
        # The table as the trees see it: with their measures in place of its own.
        kept = (name for name in table.columns if not columns.measures([name]))
        seen = replace(table, columns=(*kept, *columns.measures(views[0].columns)))
        self.grove = Grove(engine.dialect, layout, seen, range(len(views)), views=views)

    def totals(self) -> list[Integers]:
        """The statistics of each root."""
        grove, roots = self.grove, {root: root for root in self.grove.nodes}
        return self._add_up(grove.rows(roots, [LABEL, *grove.measures]), len(roots))

    def tally(self, places: Sequence[Expr], size: int, where: Expr | None = None) -> list[Integers]:
        """The table's own statistics at each of `size` places. A row counts at all its `places`."""
        grove = self.grove
        own = {NODE: _repeated(places), **sql.columns([LABEL, *grove.measures])}
        return self._add_up(sql.select(own, grove.table.sql(), where=where), size)

    def _add_up(self, rows: Expr, size: int) -> list[Integers]:
        summed = columns.summed(self.grove.measures)
        query = sql.select(sql.columns([NODE, LABEL]) | summed, rows, group=[1, 2])
        place, label, *sums = self._engine.gather(query, [np.int64] * (2 + len(summed)))
        stats = np.zeros((size, self._layout.classes, len(summed)), np.int64)
        np.add.at(stats, (place, label), np.stack(sums, axis=-1))
        return [its.T.copy() for its in stats]

    def count(self, nodes: Mapping[int, int]) -> list[Histogram]:
        return count_histograms(self._engine, self._layout, [self.grove], nodes)

    @contextmanager
    def focus(self, ranges: Ranges) -> Iterator[Focus]:
        focus = Focus(self._engine, self._layout, [self.grove], ranges)
        yield focus
        self._engine.release(focus.table)

    def advance(self, splits: Splits, live: Mapping[int, int]) -> None:
        self.grove.split(splits)
