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
_WANTED = sql.column("wanted")
MOST_PLACES = 22  # the greatest power of ten that a double holds


class Positions(Struct, frozen=True, kw_only=True):
    """The values themselves, which have so many decimal `places`."""

    type: ColumnType
    places: int = 0

    def sql(self, column: Expr, dialect: Dialect) -> tuple[Expr, list[exp.Join]]:
        """The position of a column's value, and the joins that it needs."""
        return dialect.position(column, self.type), []

    def value(self, position: float) -> Number:
        if self.type.kind in FLOATS or math.isinf(position):
            return position
        return Fraction(round(Fraction(position) * 10**self.places), 10**self.places)


class Stepped(Positions, frozen=True, kw_only=True):
    """Units of the last decimal place, numbered from 1."""

    steps: range
    guarded: bool  # rows that no training row leads to may lie outside the steps

    def sql(self, column: Expr, dialect: Dialect) -> tuple[Expr, list[exp.Join]]:
        position = sql.subtract(dialect.steps(column, self.type, self.places), self.steps[0] - 1)
        if not self.guarded:
            return position, []
        least, most = (
            dialect.literal(self.type, to_text(self.type, self.value(end)))
            for end in (1, len(self.steps))
        )
        return sql.case([(sql.between(column, least, most), position)]), []

    def value(self, position: float) -> Number:
        exact = Fraction(self.steps[int(position) - 1], 10**self.places)
        if self.type.kind is Kind.FLOAT32:
            return float(np.float32(float(exact)))
        return float(exact) if self.type.kind in FLOATS else exact


class Ranked(Positions, frozen=True, kw_only=True):
    """Places from 1 among the distinct values, which are kept in a table."""

    ranks: WorkTable

    def sql(self, column: Expr, dialect: Dialect) -> tuple[Expr, list[exp.Join]]:
        on = sql.equal(column, sql.column("value", self.ranks.name))
        join = sql.left_join(self.ranks.sql(self.ranks.name), on)
        return sql.column("position", self.ranks.name), [join]

    def texts(self, number: int, asked: Expr, dialect: Dialect) -> Expr:
        """A query for the `number`, each wanted rank, and its value as text that `parsed` reads."""
        value = sql.column("value")
        if self.type.kind in FLOATS:  # a real's own shortest text names another double
            value = sql.cast(value, DOUBLE)
        join = sql.join(asked, sql.equal(sql.column("position"), _WANTED))
        text = dialect.exact_number(value, self.type)
        return sql.select([number, _WANTED, text], self.ranks.sql(), joins=[join])

    def parsed(self, text: str) -> Number:
        return float(text) if self.type.kind in FLOATS else parse_number(text)


class RankedInArray(Ranked, frozen=True, kw_only=True):
    array: str  # the column of the table's one row that lists the distinct doubles

    def sql(self, column: Expr, dialect: Dialect) -> tuple[Expr, list[exp.Join]]:
        return dialect.place_in(dialect.position(column, self.type), self._listed(dialect)), []

    def texts(self, number: int, asked: Expr, dialect: Dialect) -> Expr:
        double = sql.item(self._listed(dialect), sql.cast(_WANTED, "integer"))
        return sql.select([number, _WANTED, dialect.exact_number(double, _DOUBLES)], asked)

    def parsed(self, text: str) -> Number:
        return self.value(float(text))

    def _listed(self, dialect: Dialect) -> Expr:
        array = dialect.in_memory(sql.column(self.array))
        return sql.subquery(sql.select([array], self.ranks.sql()))


def find_positions(
    engine: Engine, roles: Roles, candidates: Iterable[Candidate]
) -> dict[Candidate, Positions]:
    found = {
        c: Positions(type=c.type, places=c.type.scale or 0) for c in candidates if c.type.ordered
    }
    doubtful = [
        c for c in found if c.type.kind not in FLOATS and (c.type.digits or math.inf) > SAFE_DIGITS
    ]

    def whole_table(role: int, columns: Mapping[str, Expr]) -> Expr:
        return sql.select(columns, roles.table(role))

    for candidate, (first, last, places) in extents(engine, roles, doubtful, whole_table).items():
        most = _MOST_STEPS.get(candidate.type.kind, 2**52)
        if places <= MOST_PLACES and -most < first and last < most:
            found[candidate] = Positions(type=candidate.type, places=places)
        else:
            found[candidate] = rank(engine, roles, candidate)
    return found


def extents(
    engine: Engine,
    roles: Roles,
    candidates: Iterable[Candidate],
    select: Callable[[int, Mapping[str, Expr]], Expr],
    guesses: Mapping[Candidate, int] = frozendict(),
) -> dict[Candidate, tuple[Number, Number, int]]:
    """The least and greatest value of each column that has any, in steps of its last decimal
    place, and that place. The greatest is NaN if there is one: to skip it would double the time.

    A float needs a guess at its place, and if that is wrong, gets one past `MOST_PLACES`.
    """
    dialect = engine.dialect
    by_role: dict[int, list[Candidate]] = {}
    for candidate in candidates:
        by_role.setdefault(candidate.role, []).append(candidate)
    passes = [some for own in by_role.values() for some in sql.chunks(own, _COLUMNS_IN_A_PASS)]

    def aggregates(candidate: Candidate) -> Iterator[Expr]:
        value = roles.column(candidate.role, candidate.column)
        kind, places = candidate.type, dialect.places(value, candidate.type)
        if candidate in guesses:
            places = _if_they_fit(value, kind, guesses[candidate], dialect)
            value, kind = dialect.position(value, kind), _DOUBLES
        for end in ("min", "max"):
            yield dialect.exact_number(sql.call(end, value), kind)
        yield sql.call("max", places)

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


def _if_they_fit(column: Expr, kind: ColumnType, places: int, dialect: Dialect) -> Expr:
    """The places, for a float that is missing, or is the nearest to a decimal with so many."""
    steps = sql.cast(dialect.steps(column, kind, places), DOUBLE)
    decimal = sql.divide(steps, dialect.double(10**places))
    nearest = sql.cast(decimal, "real") if kind.kind is Kind.FLOAT32 else decimal
    size = sql.call("abs", dialect.position(column, kind))
    too_large = sql.greater(size, dialect.double(2**52 / 10**places))
    misfits = [too_large, sql.negate(sql.equal(nearest, column))]
    return sql.case([(misfit, MOST_PLACES + 1) for misfit in misfits], places)


def rank(engine: Engine, roles: Roles, candidate: Candidate) -> Ranked:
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
    return Ranked(type=candidate.type, ranks=engine.store("ranks", query, key=["value"]))


def values_at(
    engine: Engine, asked: Iterable[tuple[Positions | None, Iterable[float]]]
) -> dict[tuple[Positions, float], Number]:
    """The exact values at some positions. Those of ranked columns take one query in all."""
    wanted: dict[Positions, list[float]] = {}
    for positions, own in asked:
        if positions:
            wanted.setdefault(positions, []).extend(own)
    ranked = [p for p, some in wanted.items() if isinstance(p, Ranked) and some]
    values = {(p, x): p.value(x) for p in wanted if not isinstance(p, Ranked) for x in wanted[p]}
    queries = []
    for i, positions in enumerate(ranked):
        listed = engine.dialect.zipped({_WANTED.name: np.unique(wanted[positions])})
        queries.append(positions.texts(i, sql.subquery(listed, "asked"), engine.dialect))
    for i, at, text in engine.rows(sql.union_all(queries)) if ranked else ():
        values[ranked[i], at] = ranked[i].parsed(text)
    return values
