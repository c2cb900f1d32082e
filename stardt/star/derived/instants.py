"""Dates and timestamps on one scale, which no session setting changes.

An instant is a double that holds whole microseconds since 1970. A date is its first instant, and
what has no time zone is in UTC.
"""

import math

from stardt import sql
from stardt.engines.dialect import Dialect
from stardt.sql import Expr
from stardt.star.roles import Field, Roles, Versions
from stardt.values import ColumnType, Kind

DATES = (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.TIMESTAMP_NS)
INSTANT = ColumnType(Kind.FLOAT64)  # the type of a moment that is one already
SECOND = 10**6
DAY = 86_400 * SECOND


def instant(value: Expr, kind: ColumnType, dialect: Dialect) -> Expr:
    if kind == INSTANT:
        return value
    position = dialect.position(value, kind)
    if kind.kind is Kind.DATE:
        return sql.multiply(position, dialect.double(DAY))
    scaled = sql.multiply(position, dialect.double(SECOND))
    return sql.call("floor", sql.add(scaled, dialect.double(0.5)))


def instant_of(roles: Roles, field: Field, dialect: Dialect) -> Expr:
    return instant(roles.column(field.role, field.column), field.type, dialect)


def known_at(at: Expr, kind: ColumnType, dialect: Dialect) -> Expr:
    """What has only a date may have happened as late as that day's last instant."""
    return sql.add(at, dialect.double(DAY - 1)) if kind.kind is Kind.DATE else at


def moment_of(roles: Roles, dialect: Dialect) -> Expr:
    """A root row's moment. One that is infinite is no moment."""
    assert roles.moment
    at = instant(roles.moment.expression.sql(roles, dialect), roles.moment.type, dialect)
    for end in (math.inf, -math.inf):
        at = sql.call("nullif", at, dialect.double(end))
    return at


def period(roles: Roles, role: int, dialect: Dialect) -> tuple[Expr, Expr]:
    """When a version comes into force, and when it no longer is. NULL leaves that side open."""
    versions = roles[role].derived
    assert isinstance(versions, Versions)
    start, end = (
        sql.coalesce(instant_of(roles, Field(role, *side), dialect), dialect.double(open_end))
        for side, open_end in ((versions.start, -math.inf), (versions.end, math.inf))
    )
    return start, sql.add(end, dialect.double(versions.overhang)) if versions.overhang else end


def in_days(span: Expr, dialect: Dialect) -> Expr:
    return sql.divide(span, dialect.double(DAY))
