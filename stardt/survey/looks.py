"""Running looks at columns, with one statement for all that share a look."""

import math
from collections.abc import Hashable, Mapping, Sequence

from msgspec import Struct

from stardt import sql
from stardt.engines.base import Engine, Row
from stardt.sql import Expr
from stardt.star.selection import Candidate
from stardt.survey import sorting, summaries
from stardt.survey.positions import Positions
from stardt.survey.sources import RoleRows
from stardt.survey.summaries import Summary

FEW_COMBINATIONS = 20_000
MOST_SORTS = 4  # in one statement, since each takes its own work_mem


class Look(Struct, frozen=True):
    """One way to summarise a column."""

    source: RoleRows
    most_bins: int | None  # None for text
    listed: bool = True
    limit: int | None = None
    sorts: bool = False


class Looker:
    def __init__(
        self, engine: Engine, positions: Mapping[Candidate, Positions], training_rows: int
    ) -> None:
        self._engine, self._positions, self._rows = engine, positions, training_rows
        self._distinct: dict[Candidate, int] = {}  # at the latest look
        self.sorts_at_once = min(engine.dialect.most_rows_in_an_array // training_rows, MOST_SORTS)

    def summarise(self, looks: Mapping[Candidate, Look]) -> dict[Candidate, Summary]:
        """A look that `sorts` may settle nothing, and its column is then left out."""
        sharing: dict[Hashable, tuple[Look, list[Candidate]]] = {}
        for candidate, look in looks.items():
            key = (candidate.role, look.source.reached, look.most_bins, look.sorts)
            sharing.setdefault(key, (look, []))[1].append(candidate)
        passes = [
            (look, some)
            for look, members in sharing.values()
            for some in sql.chunks(
                members, self.sorts_at_once if look.sorts else sql.SETS_IN_A_PASS
            )
        ]
        passes.sort(key=lambda its: not its[0].sorts)  # the longest first
        results = self._engine.rows_of_each([self._query(look, some) for look, some in passes])
        found = {
            candidate: summary
            for (look, some), rows in zip(passes, results, strict=True)
            for candidate, summary in zip(some, self._read(look, rows, len(some)), strict=True)
            if summary
        }
        self._distinct |= {candidate: summary.distinct for candidate, summary in found.items()}
        return found

    def _read(self, look: Look, rows: Sequence[Row], columns: int) -> Sequence[Summary | None]:
        if look.sorts:
            return sorting.read_probes(rows, self._rows)
        return summaries.read_summaries(rows, columns)

    def _query(self, look: Look, candidates: Sequence[Candidate]) -> Expr:
        dialect, source = self._engine.dialect, look.source
        columns = [source.definition.roles.column(c.role, c.column) for c in candidates]
        combinations = math.prod(self._distinct.get(c, math.inf) + 1 for c in candidates)
        jointly = combinations <= FEW_COMBINATIONS
        if look.most_bins is None:
            labels = list(map(dialect.label, columns))
            counts = summaries.value_counts(source, labels, [], look.limit, jointly)
            named = [i for i, candidate in enumerate(candidates) if candidate.named]
            return summaries.categories_query(counts, named, look.listed)
        pairs = zip(candidates, columns, strict=True)
        read = [self._positions[candidate].sql(column, dialect) for candidate, column in pairs]
        values, joins = [value for value, _ in read], [join for _, some in read for join in some]
        if look.sorts:
            return sorting.probes_query(source, values, joins, look.most_bins, self._rows)
        counts = summaries.value_counts(source, values, joins, None, jointly)
        return summaries.bins_query(counts, look.most_bins, self._rows, dialect)
