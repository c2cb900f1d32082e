"""Reading a number for each row of a dimension by array subscript, where that beats a hash join."""

from collections.abc import Mapping

from sqlglot import exp

from stardt import sql
from stardt.engines.catalog import Table
from stardt.sql import Expr, Operand
from stardt.star.roles import Roles
from stardt.values import Kind

MOST_ITEMS = 10_000_000
LOOKUPS_AN_ITEM = 6  # to pay for making the array
ITEMS_A_ROW = 4
# A join costs as much as one subscript while its hash table is in cache, and as several beyond.
CACHED_ROWS, MOST_ARRAYS = 30_000, 6


def has_whole_key(roles: Roles, tables: Mapping[int, Table], role: int) -> bool:
    (theirs, own), *others = roles[role].keys
    ends = (tables[roles.parent(role)].columns[theirs].type, tables[role].columns[own].type)
    return not others and all(end and end.kind is Kind.INTEGER for end in ends)


def arrays_pay(keys: range, rows: int, lookups: int, arrays: int = 1) -> bool:
    """For a dimension of so many rows, whose keys lie in that range."""
    most = min(MOST_ITEMS, lookups / LOOKUPS_AN_ITEM, ITEMS_A_ROW * rows)
    few = 0 < arrays <= (1 if rows < CACHED_ROWS else MOST_ARRAYS)
    return few and keys.stop - keys.start <= most


def looked_up(
    roles: Roles, role: int, numbers: Expr, ends: tuple[Operand, Operand], unmatched: int
) -> Expr:
    """The number of the dimension's row that a row of its parent points to.

    `numbers` is a query for each `key` and its `number`, and `ends` are the least and greatest key.
    """
    [foreign_key], place = roles.foreign_key(role), sql.column("place")
    every_key = exp.Table(
        this=sql.call("generate_series", *ends),
        alias=exp.TableAlias(this=sql.name("places"), columns=[sql.name("place")]),
    )
    # With a NULL in the array, each subscript would be a search.
    in_order = exp.Order(this=sql.coalesce(sql.column("number"), unmatched), expressions=[place])
    join = sql.left_join(sql.subquery(numbers, "numbers"), sql.equal(place, sql.column("key")))
    array = sql.subquery(sql.select([sql.call("array_agg", in_order)], every_key, joins=[join]))
    known = sql.all_of([sql.between(foreign_key, *ends), *roles.parent_tests(role)])
    item = sql.item(array, sql.add(sql.subtract(foreign_key, ends[0]), 1))
    return sql.case([(known, item)], unmatched)
