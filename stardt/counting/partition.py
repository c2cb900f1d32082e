"""A working table whose rows each belong to a node of the growing tree."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace
from sqlglot import exp

from stardt import sql
from stardt.counting.layout import NODE, Layout, code_name
from stardt.counting.routing import codes_taken, last_below, tag_by_lookup
from stardt.counts import MISSING, Split
from stardt.engines.base import WorkTable
from stardt.engines.dialect import Dialect
from stardt.sql import Expr, Operand


class Partition(Struct):
    """Splits stay pending, as a CASE over the stored node, since that is cheaper than a rewrite."""

    dialect: Dialect
    layout: Layout
    table: WorkTable
    nodes: Sequence[int]  # that the `node` column may hold
    pending: dict[int, tuple[Split, Sequence[int]]] = field(default_factory=dict)
    in_order: bool = False  # of node

    @property
    def features(self) -> list[int]:
        return self.layout.held_by(self.table)

    @property
    def carried(self) -> list[str]:
        return [name for name in self.table.columns if name != NODE]

    @property
    def is_wide(self) -> bool:
        return len(self.nodes) + len(self.pending) > self.dialect.costs.nodes_by_case

    def rows(self, tags: Mapping[int, int], names: Iterable[str]) -> exp.Select:
        """The given columns of some nodes' rows, with each node's tag in place of the node."""
        kept, node = sql.columns(names), sql.column(NODE)
        if self.pending:
            tag, before, after = self.tag(tags), None, sql.not_null(node)
        else:  # the rows of other nodes can be passed over unread
            own = [n for n in self.nodes if n in tags]
            tag, before, after = replace(self, nodes=own).tag(tags), self._is_in(own), None
        tagged = sql.select(
            {NODE: sql.cast(tag, "integer"), **kept}, self.table.sql(), where=before
        )
        return sql.select({NODE: node, **kept}, self.dialect.fence(tagged), where=after)

    def _is_in(self, nodes: Sequence[int]) -> Expr | None:
        if len(nodes) == len(self.nodes):
            return None
        first, stored = min(self.nodes), sql.column(NODE)
        chosen = np.isin(np.arange(first, max(self.nodes) + 1), nodes)
        return self.dialect.member(sql.subtract(stored, first), chosen)

    def tag(self, tags: Mapping[int, int]) -> Expr:
        """The tag of a row's node; NULL if it has none."""
        if not self.pending and all(tags.get(node) == node for node in self.nodes):
            return sql.column(NODE)
        if self.is_wide and self._has_one_binary_level():
            return tag_by_lookup(self.dialect, self.layout, self.nodes, self.pending, tags)
        routes = ((node, self._route(node, tags)) for node in sorted(self.nodes))
        firsts, outcomes = [], []
        for untagged, run in groupby(routes, key=lambda pair: pair[1] is None):
            for node, route in list(run)[: 1 if untagged else None]:
                firsts.append(node)
                outcomes.append(route or exp.Null())
        return sql.bisect(outcomes, lambda i: sql.less(sql.column(NODE), firsts[i]))

    def _has_one_binary_level(self) -> bool:
        binary = all(len(children) == 2 for _, children in self.pending.values())
        return binary and self.pending.keys() <= set(self.nodes)

    def _route(self, node: int, tags: Mapping[int, Operand]) -> Expr | None:
        if node in tags:
            return sql.value(tags[node])
        if node not in self.pending:
            return None
        split, children = self.pending[node]
        routes = {
            b: route for b, child in enumerate(children) if (route := self._route(child, tags))
        }
        last = routes.pop(len(children) - 1) if len(routes) == len(children) else None
        if not routes:
            return last
        return sql.case(((self._takes(split, b), route) for b, route in routes.items()), last)

    def _takes(self, split: Split, branch: int) -> Expr:
        """Whether a row of the split node goes down a branch."""
        bins, code = self.layout.features[split.feature].bins, sql.column(code_name(split.feature))
        if split.groups:
            return self.dialect.member(code, codes_taken(split, branch, bins))

        def is_below(cut: int) -> Expr:
            below = last_below(split.cuts[cut][0], bins)
            if bins.coarse:
                return sql.at_most(self.layout.position(split.feature), self.dialect.double(below))
            return sql.at_most(code, int(below))

        if branch > len(split.cuts):  # the branch of missing values alone
            return sql.equal(code, MISSING)
        if not branch and split.cuts:
            # A missing value's position is NULL, and its code is below all others.
            if not split.saw_missing or bool(split.missing) == bins.coarse:
                return is_below(0)
            if not bins.coarse:  # on DuckDB, an AND would take longer
                return sql.between(code, 1, int(last_below(split.cuts[0][0], bins)))
        within = [
            sql.negate(is_below(branch - 1)) if branch else None,
            is_below(branch) if branch < len(split.cuts) else None,
        ]
        if branch == split.missing:
            return sql.any_of([sql.all_of(within), sql.equal(code, MISSING)])
        return sql.all_of([*within, sql.greater(code, MISSING)])
