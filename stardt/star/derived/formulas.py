"""Each summary as a formula over aggregates whose results no order of rows can change."""

import math

from stardt import sql
from stardt.engines.dialect import DOUBLE, Dialect
from stardt.sql import Expr
from stardt.star.derived.aggregating import ASKED, AT, DISTINCT, MOMENT, Part
from stardt.star.derived.instants import DATES, SECOND, in_days, instant_of, known_at
from stardt.star.roles import Children, Field, Summary
from stardt.values import FLOATS, ColumnType, Kind

# A float is summed as three whole numbers: its bits in these ranges of powers of two.
_LIMB_BITS, _LOWEST_BITS = 62, (31, -31, -93)
_HUGE, _TINY = 2.0**93, 2.0**-93

_WHOLE, _REAL = ColumnType(Kind.INTEGER, 15), ColumnType(Kind.FLOAT64)


def type_of(summary: Summary) -> ColumnType:
    if summary.of and summary.function in ("min", "max"):
        return summary.of.type
    return _WHOLE if summary.function in ("count", "distinct", "pending") else _REAL


class Formulas:
    """Collects the `parts` that its formulas need, and the `columns` of events that those read."""

    def __init__(self, children: Children, dialect: Dialect) -> None:
        self._children, self._dialect = children, dialect
        self._names: dict[object, str] = {}
        self.parts: dict[str, Part] = {}
        self.columns: dict[str, Expr] = {}

    def of(self, summary: Summary) -> Expr:
        dialect, field, function = self._dialect, summary.of, summary.function
        window = summary.window and summary.window * SECOND
        if field is None:
            if function == "count":
                return self._count(sql.value(1), window)
            return self._since("min" if function == "first" else "max", self._happened(), window)
        if function in ("pending", "latest", "wait"):
            return self._of_later_date(function, field)
        value = self._column(field)
        match function:
            case "distinct":
                return self._count(value, window, function=DISTINCT)
            case "share":
                has = sql.equal(value, dialect.literal(field.type, str(summary.category)))
                some = sql.cast(self._count(sql.case([(has, 1)]), window), DOUBLE)
                return _per(some, self._count(sql.value(1), window))
            case "sum":
                return self._sum(value, field.type, window)
            case "mean":
                return _per(self._sum(value, field.type, window), self._count(value, window))
            case "min":
                return self._part("min", value, window)
            case _:
                return self._part("max", value, window)

    def _happened(self) -> Expr:
        if all(time.type.kind is not Kind.DATE for time in self._children.times):
            return sql.column(AT)
        self.columns["happened"] = dated(self._children, self._dialect)
        return sql.column("happened")

    def _of_later_date(self, function: str, field: Field) -> Expr:
        """A date such as a rental's return is missing until both it and its row have come."""
        children, dialect, name = self._children, self._dialect, self._name("date", field)
        self.columns[name] = own = instant_of(children.roles, field, dialect)
        date, clock = sql.column(name), f"{name}_known"
        both = known_at(own, field.type, dialect), dated(children, dialect, known=True)
        self.columns[clock] = sql.case([(sql.not_null(own), sql.call("greatest", *both))])
        if function == "latest":
            return self._since("max", date, None, clock)
        known = self._count(date, None, clock)
        if function == "pending":
            return sql.subtract(self._count(sql.value(1), None), known)
        waited = self._sum(sql.subtract(date, self._happened()), _REAL, None, clock)
        return in_days(_per(waited, known), dialect)

    def _column(self, field: Field) -> Expr:
        assert not (self._children.timed and field.type.kind in DATES)
        name, roles = self._name("value", field), self._children.roles
        column = roles.column(field.role, field.column)
        self.columns[name] = self._dialect.comparable(column, field.type)
        return sql.column(name)

    def _name(self, kind: str, identity: object) -> str:
        return self._names.setdefault((kind, identity), f"{kind}_{len(self._names)}")

    def _part(self, function: str, value: Expr, window: int | None, clock: str = AT) -> Expr:
        name = self._name("part", (function, self._dialect.render(value), window, clock))
        self.parts[name] = Part(function, value, window, clock)
        return sql.column(name)

    def _count(
        self, value: Expr, window: int | None, clock: str = AT, function: str = "count"
    ) -> Expr:
        return sql.cast(sql.coalesce(self._part(function, value, window, clock), 0), "bigint")

    def _since(self, end: str, date: Expr, window: int | None, clock: str = AT) -> Expr:
        moment = sql.column(MOMENT, ASKED)
        return in_days(sql.subtract(moment, self._part(end, date, window, clock)), self._dialect)

    def _sum(self, value: Expr, kind: ColumnType, window: int | None, clock: str = AT) -> Expr:
        dialect, double = self._dialect, self._dialect.double

        def exact(number: Expr) -> Expr:
            total = self._part("sum", dialect.summable(number), window, clock)
            # Through text, since engines round a long decimal to a double in different ways.
            return sql.coalesce(sql.cast(sql.cast(total, "text"), DOUBLE), double(0))

        if kind.kind not in FLOATS:
            return exact(value)
        value = sql.cast(value, DOUBLE)
        size = sql.call("abs", value)
        fits = sql.all_of([sql.at_least(size, double(_TINY)), sql.less(size, double(_HUGE))])

        def units(bit: int) -> Expr:
            return dialect.truncated(sql.multiply(value, double(2.0**-bit)))

        limbs = []
        for bit in _LOWEST_BITS:
            above = sql.multiply(units(bit + _LIMB_BITS), double(2.0**_LIMB_BITS))
            limb = sql.case([(fits, sql.cast(sql.subtract(units(bit), above), "bigint"))])
            limbs.append(sql.multiply(exact(limb), double(2.0**bit)))
        # What is too large for the limbs is infinite, and NaN, which is missing, if of both signs.
        overflows = [
            sql.case([(test(self._part(end, value, window, clock), double(edge)), infinite)], 0)
            for end, test, edge, infinite in (
                ("max", sql.at_least, _HUGE, double(math.inf)),
                ("min", sql.at_most, -_HUGE, double(-math.inf)),
            )
        ]
        return sql.added([*limbs, *overflows])


def dated(children: Children, dialect: Dialect, known: bool = False) -> Expr:
    """When a child's row happened, or was surely `known`. Long ago if the child has no dates."""
    times = []
    for time in children.times:
        at = instant_of(children.roles, time, dialect)
        times.append(known_at(at, time.type, dialect) if known else at)
    if len(times) < 2:
        return times[0] if times else dialect.double(-math.inf)
    given = (sql.not_null(children.roles.column(t.role, t.column)) for t in children.times)
    return sql.case([(sql.all_of(given), sql.call("greatest", *times))])


def _per(total: Expr, count: Expr) -> Expr:
    return sql.divide(total, sql.call("nullif", count, 0))
