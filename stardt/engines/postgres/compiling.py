"""Which statements gain from the server's JIT compiler.

Its own rule goes by a plan's cost, which on working tables is mostly a penalty for sorting. And it
would compile all of a tree's CASE, of which a row runs only one path.
"""

import re
from collections.abc import Callable

from sqlglot import exp

from stardt.engines.catalog import TableName
from stardt.sql import Expr

FEWEST_ROWS = 200_000
ROWS_A_CHARACTER = 20


def pays(query: Expr, text: str, length: Callable[[TableName], int]) -> bool:
    """`length` gives about the rows that one connection reads of a table."""
    tables = (TableName(table.db, table.name) for table in query.find_all(exp.Table))
    rows = max(map(length, tables), default=0)
    return rows >= FEWEST_ROWS and rows >= ROWS_A_CHARACTER * len(re.sub("'[^']*'", "", text))
