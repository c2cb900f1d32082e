"""Whole-number positions from 1, for ordered features whose every value a bitmap index must hold.

Integers, decimals and dates count steps from their least value, which takes one look at their
extent. So do floats that all stand for short decimals, as those read from text mostly do. Other
columns, and those that span too many steps, are ranked by a sort.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal

from msgspec.structs import asdict, replace

from stardt import sql
from stardt.engines.base import Engine
from stardt.star.definition import Definition
from stardt.star.roles import ROOT, Roles
from stardt.star.selection import Candidate
from stardt.survey.census import Census
from stardt.survey.looks import MOST_SORTS
from stardt.survey.positions import (
    MOST_PLACES,
    Positions,
    Ranked,
    RankedInArray,
    Stepped,
    extents,
    rank,
)
from stardt.survey.sources import RoleRows
from stardt.values import FLOATS, ColumnType, Kind, to_text

MOST_STEPS = 2**32
_EXACT_STEPS = 2**48  # within this of zero, a double times a power of ten rounds to the right step
_STEPPED = (Kind.INTEGER, Kind.DECIMAL, Kind.DATE)


def has_steps(candidate: Candidate) -> bool:
    return candidate.type.kind in _STEPPED and not candidate.categorical


def guess_places(kind: ColumnType, seen: Sequence[float]) -> int | None:
    """The decimal places of some of a float's values, if that makes few enough steps."""
    if kind.kind not in FLOATS or not all(map(math.isfinite, seen)):
        return None
    exponents = (Decimal(to_text(kind, x)).normalize().as_tuple().exponent for x in seen)
    places = max(0, *(-int(exponent) for exponent in exponents))
    few = places <= MOST_PLACES and (max(seen) - min(seen)) * 10**places < MOST_STEPS
    return places if few else None


def count_steps(
    engine: Engine,
    roles: Roles,
    candidates: Iterable[Candidate],
    guesses: Mapping[Candidate, int],
    rows: Callable[[int], RoleRows],
) -> dict[Candidate, tuple[Positions, int]]:
    """The positions, and the last of them, of the columns that vary and span few enough steps."""
    found: dict[Candidate, tuple[Positions, int]] = {}
    measured = extents(
        engine, roles, candidates, lambda role, columns: rows(role).select(columns), guesses
    )
    for candidate, (first, last, places) in measured.items():
        exact = places <= MOST_PLACES and -_EXACT_STEPS < first < last < _EXACT_STEPS
        if exact and last - first < MOST_STEPS - 1:
            steps = range(math.floor(first), math.ceil(last) + 1)
            guarded = candidate.role != ROOT and rows(candidate.role).reached
            own = Stepped(type=candidate.type, places=places, steps=steps, guarded=guarded)
            found[candidate] = own, len(steps)
    return found


def count_ranks(
    engine: Engine, definition: Definition, census: Census, plain: Mapping[Candidate, Positions]
) -> dict[Candidate, tuple[Positions, int]]:
    """As `count_steps`. To search a sorted array takes a quarter of the time of a join to a table
    of ranks, but one statement holds all of a role's arrays in memory."""
    found: dict[Candidate, tuple[Positions, int]] = {}
    for role in dict.fromkeys(c.role for c in plain):
        room = engine.dialect.most_rows_in_an_array // census.table_rows.get(role, census.rows)
        own = [c for c in plain if c.role == role and not isinstance(plain[c], Ranked)]
        for some in sql.chunks(own[:room], MOST_SORTS):
            found |= _in_arrays(RoleRows(engine, definition, role), {c: plain[c] for c in some})
    for candidate in [c for c in plain if c not in found]:
        known = plain[candidate]
        ranked = known if isinstance(known, Ranked) else rank(engine, definition.roles, candidate)
        found[candidate] = ranked, ranked.ranks.rows
    return found


def _in_arrays(
    source: RoleRows, plain: Mapping[Candidate, Positions]
) -> dict[Candidate, tuple[Positions, int]]:
    engine, dialect, roles = source.engine, source.engine.dialect, source.definition.roles
    named = {f"values_{i}": c for i, c in enumerate(plain)}
    doubles = {
        n: dialect.position(roles.column(c.role, c.column), c.type) for n, c in named.items()
    }
    arrays = {n: sql.sorted_array(x, distinct=True) for n, x in sql.columns(named).items()}
    rows = dialect.fence(source.select(doubles))
    table = engine.store("sorted", sql.select(arrays, rows), bits=list(named))
    lengths = (sql.call("cardinality", array) for array in sql.columns(named).values())
    [found] = engine.rows(sql.select(lengths, table.sql()))
    return {
        c: (RankedInArray(**asdict(plain[c]), ranks=replace(table, rows=n), array=name), n)
        for (name, c), n in zip(named.items(), found, strict=True)
    }
