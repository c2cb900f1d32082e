"""The quantile bins of `summaries.bins_query`, read off a sorted array of every row's value.

Where most values are distinct, PostgreSQL sorts them in a third of the time that it takes to count
each and then sort the counts. The array is probed at each quantile. Values before the probed one
belong to an earlier bin and those after it to a later one, so only its own rows need a look.
"""

from collections.abc import Sequence

from sqlglot import exp

from stardt import sql
from stardt.engines.base import Row
from stardt.engines.dialect import Dialect
from stardt.sql import Expr
from stardt.survey.sources import RoleRows
from stardt.survey.summaries import Summary

_PROBE = sql.column("probe")
_ANSWERS = 6  # columns, for each feature


def probes_query(
    source: RoleRows,
    values: Sequence[Expr],
    joins: Sequence[exp.Join],
    most_bins: int,
    training_rows: int,
) -> Expr:
    """For each probe, in order, what `_answers` gives for each of the values."""
    definition, dialect = source.definition, source.engine.dialect
    named = {f"v{i}": value for i, value in enumerate(values)}
    rows = definition.rows(
        dialect, named, roles=[source.role], joins=joins, where=[definition.trains(dialect)]
    )
    arrays = {
        name: exp.Filter(
            this=sql.call("array_agg", exp.Order(this=column, expressions=[column])),
            expression=exp.Where(this=sql.not_null(column)),
        )
        for name, column in sql.columns(named).items()
    }
    own = sql.columns(arrays)
    probed = sql.select(
        {"probe": sql.cast(dialect.series(0, most_bins), "bigint"), **own},
        sql.select(arrays, dialect.fence(rows)),
    )
    heavy = _heavy_rows(most_bins, training_rows)
    answers = (x for array in own.values() for x in _answers(array, most_bins, heavy, dialect))
    return sql.select(answers, probed)


def _heavy_rows(most_bins: int, training_rows: int) -> int:
    return -(-2 * training_rows // most_bins)


def _answers(array: Expr, most_bins: int, heavy: int, dialect: Dialect) -> list[Expr]:
    """The length; how many values are below the probed one, and how many are not above it; and
    the value between its two neighbours. The search back ends once the value has proved heavy."""
    length = sql.call("cardinality", array)
    passed = dialect.quotient(sql.multiply(_PROBE, length), sql.value(most_bins))
    place = sql.call("least", sql.add(passed, 1), length)
    value, start = sql.item(array, place), sql.call("greatest", sql.subtract(place, heavy), 1)
    first = sql.call("array_position", sql.items(array, start, place), value)
    below = sql.subtract(sql.add(start, first), 2)
    through = sql.call("width_bucket", value, array)
    before, after = sql.item(array, below), sql.item(array, sql.add(through, 1))
    return [length, below, through, before, value, after]


def read_probes(rows: Sequence[Row], training_rows: int) -> list[Summary | None]:
    """None for a column that has a heavy value, or perhaps no more values than bins."""
    columns = zip(*(sql.chunks(row, _ANSWERS) for row in rows), strict=True)
    return [_summary(probes, training_rows) for probes in columns]


def _summary(probes: Sequence[Sequence[float]], training_rows: int) -> Summary | None:
    most_bins, length = len(probes) - 1, probes[0][0]
    seen = {value for probe in probes for value in probe[3:]} - {None}
    heavy = _heavy_rows(most_bins, training_rows)
    if len(seen) <= most_bins or any(through - below >= heavy for _, below, through, *_ in probes):
        return None
    cuts = {}  # by the rows below each
    for number, (_, below, through, before, value, after) in enumerate(probes[1:-1], 1):
        if (below + through) * most_bins >= 2 * length * number:
            cuts[below] = before, value
        else:
            cuts[through] = value, after
    inner = [end for rows in sorted(cuts) if 0 < rows < length for end in cuts[rows]]
    ends = [probes[0][4], *inner, probes[-1][4]]
    return Summary(len(seen), int(length), items=list(map(tuple, sql.chunks(ends, 2))))
