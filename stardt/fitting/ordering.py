"""Putting rows that trees will send the same way side by side, which changes only the time.

Neighbours then share the branches of a CASE and the groups of a count. An engine that works on
batches of rows runs fewer branches for each, and any engine misses the processor's cache less.
"""

from collections.abc import Sequence

from msgspec import Struct

from stardt import sql
from stardt.counting.grove import GroveCounter
from stardt.counts import Histogram
from stardt.engines.base import WorkTable
from stardt.fitting.problem import Problem
from stardt.learning.grower import Grower
from stardt.learning.nodes import Node
from stardt.learning.settings import Settings

FEWEST_ROWS = 100_000
ROWS_A_RUN = 1000  # of like rows; to make shorter ones gains nothing


class _OneFeatureEach(Struct, frozen=True):
    histograms: Sequence[Histogram]
    size: int = 1

    def count(self, nodes: Sequence[Node], attempt: int) -> list[Histogram]:
        return [] if attempt else [self.histograms[node.id] for node in nodes]


def ordered(
    problem: Problem, counter: GroveCounter, table: WorkTable, histogram: Histogram
) -> WorkTable:
    """The table, sorted by the best split of each of the best features in its `histogram`."""
    if table.rows < FEWEST_ROWS:
        return table
    each = histogram.by_feature()
    stumps = Node.roots([own.stats.sum(axis=-1) for own in each])
    settings = Settings(max_depth=1)
    grower = Grower(counter, stumps, settings, problem.units(), draw=_OneFeatureEach(each))
    grower.grow("Ordering the rows, depth")
    gains = {stump: stump.split.gain for stump in stumps if stump.split}
    bits = (table.rows // ROWS_A_RUN).bit_length()
    best = sorted(gains, key=gains.__getitem__)[-bits:]
    if not best:
        return table
    sides = [
        counter.grove.outcome(s.id, s.splits(), {c.id: i << bit for i, c in enumerate(s.children)})
        for bit, s in enumerate(best)
    ]
    rows = sql.select(sql.columns(table.columns), table.sql())
    result = problem.engine.store("ordered", rows.order_by(sql.added(sides), copy=False))
    problem.engine.release(table)
    return result
