"""A forest's working table: how often each tree drew each row, and the votes of those that did not.

Drawing with replacement needs all rows at hand. A Poisson count for each row, from its hash, comes
to the same thing on all but tiny tables (Oza and Russell).
"""

import math
from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from stardt import sql
from stardt.counting.grove import Grove, View
from stardt.counting.layout import NODE
from stardt.counting.outcomes import times
from stardt.engines.base import WorkTable
from stardt.fitting.problem import LOT, Problem
from stardt.learning.nodes import Node
from stardt.model.estimates import from_means, leaf_sums, sum_names
from stardt.model.measuring import ACTUAL, measure
from stardt.model.metrics import Evaluation
from stardt.model.tree import Tree
from stardt.sql import Expr
from stardt.star.identity import mixed

MOST_TREES = 20  # whose counts fit one integer
_COUNT_BITS = 3
_DRAW_BITS, _DRAWS_A_HASH = 10, 3
_BAG, _VOTES = "bag", "votes"

_AT_MOST = np.cumsum([1 / (math.e * math.factorial(k)) for k in range(2**_COUNT_BITS)])
POISSON = np.searchsorted(_AT_MOST, (np.arange(2**_DRAW_BITS) + 0.5) / 2**_DRAW_BITS)


class Bags:
    def __init__(self, problem: Problem, table: WorkTable) -> None:
        self._problem, self._dialect, self.table = problem, problem.engine.dialect, table
        self._kept = [name for name in table.columns if name != NODE]
        self._sums = sum_names(len(problem.classes))
        self._voted: exp.Select | None = None  # the table, with the votes of every tree so far

    def draw(self, trees: range) -> list[View]:
        """Write the table again, with the counts of the next trees."""
        dialect, engine = self._dialect, self._problem.engine
        kept = self._kept + [*self._sums, _VOTES] * (self._voted is not None)
        hashes = {
            f"hash_{number}": mixed([sql.column(LOT)], self._problem.seed_of(number))
            for number in sorted({tree // _DRAWS_A_HASH for tree in trees})
        }
        counts = []
        for place, tree in enumerate(trees):
            number, part = divmod(tree, _DRAWS_A_HASH)
            draw = _field(f"hash_{number}", part, _DRAW_BITS)
            count = sql.item(dialect.numbers(POISSON), sql.add(draw, 1))
            counts.append(sql.multiply(count, 1 << place * _COUNT_BITS))
        rows = self._voted or sql.select(sql.columns(kept), self.table.sql())
        query = sql.select(
            {**sql.columns(kept), _BAG: sql.added(counts)}, dialect.extended(rows, kept, hashes)
        )
        old, self.table = self.table, engine.store("bags", query)
        engine.release(old)
        repeats = [sql.cast(_field(_BAG, i, _COUNT_BITS), "smallint") for i in range(len(trees))]
        return [View(sql.greater(count, 0), times(kept, count)) for count in repeats]

    def vote(self, grove: Grove, roots: Sequence[Node], trees: Sequence[Tree]) -> None:
        """Let the trees of the last draw predict the rows that they left out."""
        places, nones = {}, []
        for root in roots:
            leaves = {leaf.id: place for place, leaf in enumerate(root.leaves(), 1)}
            left_out = sql.equal(_field(_BAG, root.id, _COUNT_BITS), 0)
            place = grove.outcome(root.id, root.splits(), leaves)
            places[f"place_{root.id}"] = sql.case([(left_out, place)], len(leaves) + 1)
            nones.append(len(leaves) + 1)
        names, earlier = [*self._sums, _VOTES], self._voted is not None
        whole = sql.select(sql.columns(self.table.columns), self.table.sql())
        rows = self._dialect.extended(whole, self._kept + names * earlier, places)
        own = sql.columns(places).values()
        voted = map(sql.less, own, nones, strict=True)
        votes = sql.added([sql.cast(vote, "integer") for vote in voted])
        sums = zip(names, [*leaf_sums(trees, own, self._dialect), votes], strict=True)
        added = {name: sql.add(sql.column(name), new) if earlier else new for name, new in sums}
        self._voted = self._dialect.extended(rows, self._kept, added)

    def out_of_bag(self) -> Evaluation | None:
        """None if every tree drew every row."""
        problem, votes = self._problem, sql.column(_VOTES)
        means = {name: sql.divide(sql.column(name), votes) for name in self._sums}
        rows = sql.select(sql.columns([ACTUAL]) | means, self._voted, where=sql.greater(votes, 0))
        estimated = from_means(rows, [ACTUAL], len(problem.classes), self._dialect)
        return measure(problem.fetch, self._dialect, estimated, problem.classes, problem.centre)


def _field(column: str, place: int, bits: int) -> Expr:
    return sql.bit_and(sql.shift_right(sql.column(column), place * bits), 2**bits - 1)
