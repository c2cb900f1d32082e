"""Reading a dimension's packed words by array subscript, where that beats a hash join."""

from sqlglot import exp

from stardt import sql
from stardt.counts import MISSING
from stardt.engines.base import WorkTable
from stardt.sql import Expr
from stardt.star.roles import Roles
from stardt.survey.census import Census

MOST_ITEMS = 10_000_000
LOOKUPS_AN_ITEM = 6  # to pay for making the array
ITEMS_A_ROW = 4
# A join costs as much as one subscript while its hash table is in cache, and as several beyond.
CACHED_ROWS, MOST_WORDS = 30_000, 6


def dense_keys(roles: Roles, census: Census, role: int, words: int) -> range | None:
    """The keys of a dimension that is worth making into arrays."""
    if not 0 < words <= (1 if census.table_rows[role] < CACHED_ROWS else MOST_WORDS):
        return None
    keys = census.key_ranges.get(role)
    lookups = census.table_rows.get(roles.parent(role), census.rows)
    most = min(MOST_ITEMS, lookups / LOOKUPS_AN_ITEM, ITEMS_A_ROW * census.table_rows[role])
    return keys if keys and keys.stop - keys.start <= most else None


def looked_up(roles: Roles, role: int, table: WorkTable, word: str, keys: range) -> Expr:
    """The word of the dimension's row that a row of its parent points to."""
    [foreign_key], key = roles.foreign_key(role), sql.column("key")
    every_key = exp.Table(
        this=sql.call("generate_series", keys[0], keys[-1]),
        alias=exp.TableAlias(this=sql.name("keys"), columns=[sql.name("key")]),
    )
    # With a NULL in the array, each subscript would be a search.
    in_order = exp.Order(this=sql.coalesce(sql.column(word), MISSING), expressions=[key])
    join = sql.left_join(table.sql(), sql.equal(key, sql.column("link_0")))
    array = sql.subquery(sql.select([sql.call("array_agg", in_order)], every_key, joins=[join]))
    known = sql.all_of([sql.between(foreign_key, keys[0], keys[-1]), *roles.parent_tests(role)])
    return sql.case([(known, sql.item(array, sql.add(sql.subtract(foreign_key, keys[0]), 1)))], 0)
