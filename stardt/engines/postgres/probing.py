"""Order statistics on PostgreSQL, from a sorted array of each column's values."""

from sqlglot import exp

from stardt import sql
from stardt.engines.dialect import Dialect
from stardt.sql import Expr

_PROBE = sql.column("probe")


def probes(rows: exp.Select, parts: int, reach: int, dialect: Dialect) -> exp.Select:
    arrays = {name: sql.sorted_array(x) for name, x in sql.columns(rows.named_selects).items()}
    own = sql.columns(arrays)
    probed = sql.select(
        {"probe": sql.cast(dialect.series(0, parts), "bigint"), **own},
        sql.select(arrays, dialect.fence(rows)),
    )
    return sql.select((x for a in own.values() for x in _answers(a, parts, reach, dialect)), probed)


def _answers(array: Expr, parts: int, reach: int, dialect: Dialect) -> list[Expr]:
    length = sql.call("cardinality", array)
    passed = dialect.quotient(sql.multiply(_PROBE, length), sql.value(parts))
    place = sql.call("least", sql.add(passed, 1), length)
    value, start = sql.item(array, place), sql.call("greatest", sql.subtract(place, reach), 1)
    first = sql.call("array_position", sql.items(array, start, place), value)
    below = sql.subtract(sql.add(start, first), 2)
    through = sql.call("width_bucket", value, array)
    before, after = sql.item(array, below), sql.item(array, sql.add(through, 1))
    return [length, below, through, before, value, after]
