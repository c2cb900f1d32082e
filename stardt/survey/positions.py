"""Positions: one double for each ordered value, in the same order, with no two values merged.

Counting and learning see only positions, and so need no code for each type. Most columns convert
exactly. One whose values a double cannot tell apart is ranked in the database instead.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction

import numpy as np
from msgspec import Struct
from sqlglot import exp

from stardt import sql
from stardt.engines.base import Engine, WorkTable
from stardt.engines.dialect import DOUBLE, Dialect
from stardt.sql import Expr
from stardt.star.roles import Roles
from stardt.star.selection import Candidate
from stardt.values import FLOATS, ColumnType, Kind, Number, parse_number, to_text

SAFE_DIGITS = 15
# A whole number of steps is recovered from its double below 2**52. Decimals get one bit less,
# because an engine may round twice in converting them.
_MOST_STEPS = {Kind.DECIMAL: 2**51}
_COLUMNS_IN_A_PASS = 300
_DOUBLES = ColumnType(Kind.FLOAT64)
MOST_PLACES = 22  # the greatest power of ten that a double holds


class Positions(Struct, frozen=True):
    type: ColumnType
    places: int = 0
    ranks: WorkTable | None = None
    steps: range | None = None  # if set, positions number these units of the last decimal place
    guarded: bool = False  # rows that no training row leads to may lie outside the steps
    array: str = ""  # if set, `ranks` is one row, and this column lists the doubles to number

    def sql(self, column: Expr, dialect: Dialect) -> tuple[Expr, list[exp.Join]]:
        """The position of a column's value, and the joins that it needs."""
        if self.steps:
            position = sql.subtract(
                dialect.steps(column, self.type, self.places), self.steps[0] - 1
            )
            if not self.guarded:
                return position, []
            least, most = (
                dialect.literal(self.type, to_text(self.type, self.value(end)))
                for end in (1, len(self.steps))
            )
            return sql.case([(sql.between(column, least, most), position)]), []
        if self.ranks is None:
            return dialect.position(column, self.type), []
        if self.array:
            return dialect.place_in(dialect.position(column, self.type), self._listed(dialect)), []
        on = sql.equal(column, sql.column("value", self.ranks.name))
        join = sql.left_join(self.ranks.sql(self.ranks.name), on)
        return sql.column("position", self.ranks.name), [join]

    def _listed(self, dialect: Dialect) -> Expr:
        assert self.ranks
        return sql.subquery(
            sql.select([dialect.in_memory(sql.column(self.array))], self.ranks.sql())
        )

    def ranked_values(self, number: int, wanted: Iterable[float], dialect: Dialect) -> Expr:
        """A query for the `number`, each rank, and its value as text that `parsed` reads."""
        assert self.ranks
        asked = sql.subquery(dialect.zipped({"wanted": np.unique(list(wanted))}), "asked")
        rank, value = sql.column("wanted"), sql.column("value")
        if self.array:
            double = sql.item(self._listed(dialect), sql.cast(rank, "integer"))
            return sql.select([number, rank, dialect.exact_number(double, _DOUBLES)], asked)
        if self.type.kind in FLOATS:  # a real's own shortest text names another double
            value = sql.cast(value, DOUBLE)
        join = sql.join(asked, sql.equal(sql.column("position"), rank))
        text = dialect.exact_number(value, self.type)
        return sql.select([number, rank, text], self.ranks.sql(), joins=[join])

    def parsed(self, text: str) -> Number:
        is_double = self.array or self.type.kind in FLOATS
        return self.value(float(text)) if is_double else parse_number(text)

    def value(self, position: float) -> Number:
        if self.steps:
            return Fraction(self.steps[int(position) - 1], 10**self.places)
        if self.type.kind in FLOATS or math.isinf(position):
            return position
        return Fraction(round(Fraction(position) * 10**self.places), 10**self.places)


def find_positions(
    engine: Engine, roles: Roles, candidates: Iterable[Candidate]
) -> dict[Candidate, Positions]:
    found = {c: Positions(c.type, c.type.scale or 0) for c in candidates if c.type.ordered}
    doubtful = [
        c for c in found if c.type.kind not in FLOATS and (c.type.digits or math.inf) > SAFE_DIGITS
    ]

    def whole_table(role: int, columns: Mapping[str, Expr]) -> Expr:
        return sql.select(columns, roles.table(role))

    for candidate, (first, last, places) in extents(engine, roles, doubtful, whole_table).items():
        most = _MOST_STEPS.get(candidate.type.kind, 2**52)
        if places <= MOST_PLACES and -most < first and last < most:
            found[candidate] = Positions(candidate.type, places)
        else:
            found[candidate] = Positions(candidate.type, ranks=rank(engine, roles, candidate))
    return found


def extents(
    engine: Engine,
    roles: Roles,
    candidates: Iterable[Candidate],
    select: Callable[[int, Mapping[str, Expr]], Expr],
) -> dict[Candidate, tuple[Number, Number, int]]:
    """The least and greatest value of each column that has any, in steps of its last decimal
    place, and that place. The greatest is NaN if there is one: to skip it would double the time."""
    dialect = engine.dialect
    by_role: dict[int, list[Candidate]] = {}
    for candidate in candidates:
        by_role.setdefault(candidate.role, []).append(candidate)
    passes = [some for own in by_role.values() for some in sql.chunks(own, _COLUMNS_IN_A_PASS)]

    def aggregates(candidate: Candidate) -> Iterator[Expr]:
        value = roles.column(candidate.role, candidate.column)
        for end in ("min", "max"):
            yield dialect.exact_number(sql.call(end, value), candidate.type)
        yield sql.call("max", dialect.places(value, candidate.type))

    queries = []
    for some in passes:
        columns = (column for candidate in some for column in aggregates(candidate))
        queries.append(select(some[0].role, {f"end_{i}": x for i, x in enumerate(columns)}))
    found = {}
    for some, [row] in zip(passes, engine.rows_of_each(queries), strict=True):
        for candidate, (*ends, places) in zip(some, sql.chunks(row, 3), strict=True):
            if ends[0] is not None:
                first, last = (parse_number(e) * 10 ** min(places or 0, MOST_PLACES) for e in ends)
                found[candidate] = first, last, places or 0
    return found


def rank(engine: Engine, roles: Roles, candidate: Candidate) -> WorkTable:
    """A column's distinct values, numbered from 1 in order."""
    column = roles.column(candidate.role, candidate.column)
    present = sql.not_null(engine.dialect.comparable(column, candidate.type))
    place = sql.cast(sql.window(sql.call("row_number"), [], column), DOUBLE)
    query = sql.select(
        {"value": column, "position": place},
        roles.table(candidate.role),
        where=present,
        group=[column],
    )
    return engine.store("ranks", query, key=["value"])


def values_at(
    engine: Engine, asked: Iterable[tuple[Positions | None, Iterable[float]]]
) -> dict[tuple[Positions, float], Number]:
    """The exact values at some positions. Those of ranked columns take one query in all."""
    wanted: dict[Positions, list[float]] = {}
    for positions, own in asked:
        if positions:
            wanted.setdefault(positions, []).extend(own)
    values = {(p, x): p.value(x) for p, some in wanted.items() if not p.ranks for x in some}
    if ranked := [p for p, some in wanted.items() if p.ranks and len(some)]:
        queries = [p.ranked_values(i, wanted[p], engine.dialect) for i, p in enumerate(ranked)]
        for i, at, text in engine.rows(sql.union_all(queries)):
            values[ranked[i], at] = ranked[i].parsed(text)
    return values
