"""Whole-number positions from 1, for ordered features whose every value a bitmap index must hold.

Integers, decimals and dates count steps from their least value, which takes one look at their
extent. Other columns, and those that span too many steps, are ranked by a sort and a join.
"""

from collections.abc import Mapping

from stardt import sql
from stardt.engines.base import Engine
from stardt.star.roles import ROOT
from stardt.star.selection import Candidate
from stardt.survey.positions import MOST_PLACES, Positions, extent
from stardt.survey.sources import RoleRows
from stardt.values import Kind, parse_number

MOST_STEPS = 2**32
_EXACT_STEPS = 2**48  # within this of zero, a double times a power of ten rounds to the right step
_STEPPED = (Kind.INTEGER, Kind.DECIMAL, Kind.DATE)


def has_steps(candidate: Candidate) -> bool:
    return candidate.type.kind in _STEPPED and not candidate.categorical


def count_steps(
    engine: Engine, sources: Mapping[Candidate, RoleRows]
) -> dict[Candidate, tuple[Positions, int]]:
    """The positions, and the last of them, of the columns that vary and span few enough steps."""
    by_role: dict[int, list[Candidate]] = {}
    for candidate in sources:
        by_role.setdefault(candidate.role, []).append(candidate)
    passes = [some for candidates in by_role.values() for some in sql.chunks(candidates, 300)]
    queries = []
    for some in passes:
        source = sources[some[0]]
        ends = (end for c in some for end in extent(engine.dialect, source.definition.roles, c))
        queries.append(source.select({f"end_{i}": end for i, end in enumerate(ends)}))
    found = {}
    for some, [row] in zip(passes, engine.rows_of_each(queries), strict=True):
        for candidate, (least, most, places) in zip(some, sql.chunks(row, 3), strict=True):
            if least is None or (places or 0) > MOST_PLACES:
                continue
            first, last = (parse_number(end) * 10 ** (places or 0) for end in (least, most))
            if -_EXACT_STEPS < first < last < _EXACT_STEPS and last - first < MOST_STEPS - 1:
                steps, guarded = (
                    range(int(first), int(last) + 1),
                    candidate.role != ROOT and sources[candidate].reached,
                )
                positions = Positions(candidate.type, places or 0, None, steps, guarded)
                found[candidate] = positions, len(steps)
    return found
