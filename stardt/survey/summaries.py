"""Queries that summarise many columns in one pass, and return a bounded amount for each."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct, field
from sqlglot import exp

from stardt import sql
from stardt.engines.base import Row
from stardt.engines.dialect import DOUBLE, Dialect
from stardt.sql import Expr
from stardt.star.selection import FEW_CATEGORIES, FREE_TEXT_LENGTH
from stardt.survey.sources import RoleRows

MOST_CATEGORIES = 100_000

_FEATURE, _VALUE, _ROWS = sql.column("feature"), sql.column("value"), sql.column("rows")
_DISTINCT, _TOTAL, _PLACE = sql.column("distinct"), sql.column("total"), sql.column("place")


class Summary(Struct):
    distinct: int = 0
    rows: int = 0  # that have a value
    characters: int = 0
    items: list[Any] = field(default_factory=list)  # categories, or each bin's (low, high)


def value_counts(
    source: RoleRows,
    values: Sequence[Expr],
    joins: Sequence[exp.Join],
    limit: int | None = None,
    jointly: bool = False,
) -> exp.Select:
    """(feature, value, rows) for each distinct value of each of the expressions.

    Values with few combinations are grouped `jointly` first: that takes one lookup a row, and
    unlike grouping sets, PostgreSQL can share it among its workers.
    """
    named = {f"v{i}": value for i, value in enumerate(values)}
    keys = list(sql.columns(named).values())
    if jointly:
        total = sql.total(source.multiplicity)
        rows = source.select({**named, "rows": total}, joins, group=range(1, len(named) + 1))
    else:
        rows = source.select({**named, "rows": source.multiplicity}, joins)
    if limit:
        rows.limit(limit, copy=False)
    value = sql.coalesce(*keys)
    feature = sql.case((sql.not_null(key), i) for i, key in enumerate(keys))
    columns = {"feature": feature, "value": value, "rows": sql.total(_ROWS)}
    grouped = sql.select(columns, rows, group=sql.each_of(keys))
    return sql.select(sql.columns(columns), grouped, where=sql.not_null(_VALUE))


def _over_feature(function: Expr) -> Expr:
    return sql.cast(sql.window(function, [_FEATURE]), "bigint")


def heavy_rows(most_bins: int, training_rows: int) -> int:
    """The fewest that make a value heavy: those of two bins."""
    return -(-2 * training_rows // most_bins)


def bins_query(
    counts: Expr, most_bins: int, training_rows: int, dialect: Dialect, most_values: int = 0
) -> Expr:
    """A bin for each value, or past both `most_bins` and `most_values`, for each quantile.

    A heavy value takes up just two, which leaves it alone in one. The others share the rest, each
    in the quantile that holds the middle of their rows.
    """
    heavy = sql.cast(sql.at_least(_ROWS, heavy_rows(most_bins, training_rows)), "integer")
    light = sql.multiply(_ROWS, sql.subtract(1, heavy))

    def summed(number: Expr, *through: Expr) -> Expr:
        total = sql.call("sum", sql.cast(number, DOUBLE))  # exact, and faster than one of bigints
        return sql.cast(sql.window(total, [_FEATURE], *through), "bigint")

    sums = {
        "total": summed(_ROWS),
        "heavies": summed(heavy),
        "heavies_through": summed(heavy, _VALUE),
        "light": summed(light),
        "light_through": summed(light, _VALUE),
    }
    own = {**sql.columns(["feature", "value", "rows"]), "distinct": _over_feature(sql.count())}
    _, heavies, heavies_through, all_light, light_through = sql.columns(sums).values()
    twice_middle = sql.subtract(sql.multiply(light_through, 2), light)
    quantile = dialect.quotient(
        sql.multiply(twice_middle, sql.subtract(most_bins, sql.multiply(heavies, 2))),
        sql.call("greatest", sql.multiply(all_light, 2), 1),
    )
    place = sql.add(quantile, sql.subtract(sql.multiply(heavies_through, 2), heavy))
    own_bin = sql.add(light_through, heavies_through)
    bin_ = sql.case([(sql.at_most(_DISTINCT, max(most_bins, most_values)), own_bin)], place)
    ends = [sql.call("min", _VALUE), sql.call("max", _VALUE)]
    shared = [_FEATURE, _DISTINCT, _TOTAL]
    return sql.select([*shared, 0, *ends], sql.select(own | sums, counts), group=[*shared, bin_])


def categories_query(counts: Expr, long_allowed: Collection[int] = (), listed: bool = True) -> Expr:
    """Each feature's categories, unless they are too many or too long to be worth the fetch."""
    characters = sql.column("characters")
    measured = sql.select(
        {
            **sql.columns(["feature", "value"]),
            "distinct": _over_feature(sql.count()),
            "total": _over_feature(sql.call("sum", _ROWS)),
            "characters": _over_feature(
                sql.call("sum", sql.multiply(_ROWS, sql.call("length", _VALUE)))
            ),
            "place": _over_feature(sql.call("row_number")),
        },
        counts,
    )
    short = [
        sql.at_most(_DISTINCT, FEW_CATEGORIES),
        sql.at_most(characters, sql.multiply(_TOTAL, FREE_TEXT_LENGTH)),
        sql.one_of(_FEATURE, sorted(long_allowed)),
    ]
    wanted = sql.all_of([sql.at_most(_DISTINCT, MOST_CATEGORIES), sql.any_of(short)])
    where = sql.any_of([sql.equal(_PLACE, 1), wanted if listed else None])
    return sql.select([_FEATURE, _DISTINCT, _TOTAL, characters, _VALUE], measured, where=where)


def read_summaries(rows: Sequence[Row], features: int) -> list[Summary]:
    summaries = [Summary() for _ in range(features)]
    for feature, distinct, total, characters, *item in rows:
        summary = summaries[feature]
        summary.distinct, summary.rows, summary.characters = distinct, total, characters
        summary.items.append(item[0] if len(item) == 1 else tuple(item))
    for summary in summaries:
        summary.items.sort()  # here, so that no collation has a say
    return summaries
