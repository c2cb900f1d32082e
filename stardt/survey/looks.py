"""Running looks at columns, with one statement for all that share a look."""

import math
from collections.abc import Hashable, Mapping, Sequence

from msgspec import Struct
from sqlglot import exp

from stardt import sql
from stardt.engines.base import Engine, Row
from stardt.sql import Expr
from stardt.star.selection import Candidate
from stardt.survey import summaries
from stardt.survey.positions import Positions
from stardt.survey.sources import RoleRows
from stardt.survey.summaries import Summary
lazy from stardt.survey import sieving, sorting

FEW_COMBINATIONS = 20_000
MOST_SORTS = 4  # in one statement, since each takes its own work_mem


class Look(Struct, frozen=True):
    """One way to summarise a column."""

    source: RoleRows
    most_bins: int | None  # None for text
    listed: bool = True
    limit: int | None = None
    sorts: bool = False
    most_values: int = 0  # that each get a bin, if more than `most_bins`


class Looker:
    def __init__(
        self, engine: Engine, positions: Mapping[Candidate, Positions], training_rows: int
    ) -> None:
        self._engine, self._positions, self._rows = engine, positions, training_rows
        self._distinct: dict[Candidate, int] = {}  # at the latest look
        self._sieves: dict[Candidate, sieving.Sieve | None] = {}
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

    def sift(self, source: RoleRows, samples: Mapping[Candidate, Summary], most_bins: int) -> None:
        """Count these columns in cells, so that a later look for their bins has less to do."""
        cells = {
            c: grid for c, its in samples.items() if (grid := sieving.Cells.over(its, most_bins))
        }
        at_once = max(1, sieving.CELLS_IN_A_PASS // (sieving.CELLS_FOR_A_BIN * most_bins))
        for some in sql.chunks(list(cells), min(at_once, sql.SETS_IN_A_PASS)):
            own = [cells[c] for c in some]
            query = sieving.cells_query(source, *self._positions_of(some, source), own, self._rows)
            sieves = sieving.read_sieves(self._engine.rows(query), own, most_bins, self._rows)
            self._sieves.update(zip(some, sieves, strict=True))

    def _positions_of(
        self, candidates: Sequence[Candidate], source: RoleRows
    ) -> tuple[list[Expr], list[exp.Join]]:
        roles, dialect = source.definition.roles, self._engine.dialect
        read = [self._positions[c].sql(roles.column(c.role, c.column), dialect) for c in candidates]
        return [value for value, _ in read], [join for _, some in read for join in some]

    def _read(self, look: Look, rows: Sequence[Row], columns: int) -> Sequence[Summary | None]:
        if look.sorts:
            return sorting.read_probes(rows, self._rows)
        return summaries.read_summaries(rows, columns)

    def _query(self, look: Look, candidates: Sequence[Candidate]) -> Expr:
        dialect, source = self._engine.dialect, look.source
        combinations = math.prod(self._distinct.get(c, math.inf) + 1 for c in candidates)
        jointly = combinations <= FEW_COMBINATIONS
        if look.most_bins is None:
            roles = source.definition.roles
            labels = [dialect.label(roles.column(c.role, c.column)) for c in candidates]
            counts = summaries.value_counts(source, labels, [], look.limit, jointly)
            named = [i for i, candidate in enumerate(candidates) if candidate.named]
            return summaries.categories_query(counts, named, look.listed)
        values, joins = self._positions_of(candidates, source)
        if look.sorts:
            return sorting.probes_query(source, values, joins, look.most_bins, self._rows)
        sieves = {i: own for i, c in enumerate(candidates) if (own := self._sieves.get(c))}
        for i, sieve in sieves.items():
            values[i] = sieve.passed(values[i], dialect)
        counts = summaries.value_counts(source, values, joins, None, jointly)
        runs = [sieve.runs(i, dialect) for i, sieve in sieves.items()]
        return summaries.bins_query(
            sql.union_all([counts, *runs]), look.most_bins, self._rows, dialect, look.most_values
        )
