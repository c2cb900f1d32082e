"""The quantile bins of `summaries.bins_query`, read off a sorted array of every row's value.

Where most values are distinct, PostgreSQL sorts them in a third of the time that it takes to count
each and then sort the counts. The array is probed at each quantile. Values before the probed one
belong to an earlier bin and those after it to a later one, so only its own rows need a look.
"""

from collections.abc import Sequence

from sqlglot import exp

from stardt import sql
from stardt.engines.base import Row
from stardt.sql import Expr
from stardt.survey.sources import RoleRows
from stardt.survey.summaries import Summary, heavy_rows

_ANSWERS = 6  # columns, for each feature


def probes_query(
    source: RoleRows,
    values: Sequence[Expr],
    joins: Sequence[exp.Join],
    most_bins: int,
    training_rows: int,
) -> Expr:
    definition, dialect = source.definition, source.engine.dialect
    named = {f"v{i}": value for i, value in enumerate(values)}
    rows = definition.rows(
        dialect, named, roles=[source.role], joins=joins, where=[definition.trains(dialect)]
    )
    return dialect.probes(rows, most_bins, heavy_rows(most_bins, training_rows))


def read_probes(rows: Sequence[Row], training_rows: int) -> list[Summary | None]:
    """None for a column that has a heavy value, or perhaps no more values than bins."""
    columns = zip(*(sql.chunks(row, _ANSWERS) for row in rows), strict=True)
    return [_summary(probes, training_rows) for probes in columns]


def _summary(probes: Sequence[Sequence[float]], training_rows: int) -> Summary | None:
    most_bins, length = len(probes) - 1, probes[0][0]
    seen = {value for probe in probes for value in probe[3:]} - {None}
    heavy = heavy_rows(most_bins, training_rows)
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
