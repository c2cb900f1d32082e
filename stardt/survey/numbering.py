"""Whole-number positions from 1, for ordered features whose every value a bitmap index must hold.

Integers, decimals and dates count steps from their least value, which takes one look at their
extent. Other columns, and those that span too many steps, are ranked by a sort and a join.
"""

from collections.abc import Callable, Iterable

from stardt.engines.base import Engine
from stardt.star.roles import ROOT, Roles
from stardt.star.selection import Candidate
from stardt.survey.positions import MOST_PLACES, Positions, extents
from stardt.survey.sources import RoleRows
from stardt.values import Kind

MOST_STEPS = 2**32
_EXACT_STEPS = 2**48  # within this of zero, a double times a power of ten rounds to the right step
_STEPPED = (Kind.INTEGER, Kind.DECIMAL, Kind.DATE)


def has_steps(candidate: Candidate) -> bool:
    return candidate.type.kind in _STEPPED and not candidate.categorical


def count_steps(
    engine: Engine, roles: Roles, candidates: Iterable[Candidate], rows: Callable[[int], RoleRows]
) -> dict[Candidate, tuple[Positions, int]]:
    """The positions, and the last of them, of the columns that vary and span few enough steps."""
    found = {}
    measured = extents(engine, roles, candidates, lambda role, columns: rows(role).select(columns))
    for candidate, (first, last, places) in measured.items():
        exact = places <= MOST_PLACES and -_EXACT_STEPS < first < last < _EXACT_STEPS
        if exact and last - first < MOST_STEPS - 1:
            steps = range(int(first), int(last) + 1)
            guarded = candidate.role != ROOT and rows(candidate.role).reached
            found[candidate] = Positions(candidate.type, places, None, steps, guarded), len(steps)
    return found
