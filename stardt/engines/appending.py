"""Choosing the rows to add to a table of scores."""

from collections.abc import Callable, Sequence

from sqlglot import exp

from stardt import sql
from stardt.engines.base import Row
from stardt.engines.catalog import Catalog, TableName
from stardt.errors import InputError
from stardt.sql import Expr


def rows_to_append(
    catalog: Catalog,
    columns_of: Callable[[Expr], Sequence[Row]],
    name: TableName,
    query: Expr,
    mode: str,
    key: Sequence[str],
) -> Expr:
    """`mode` is append or new, as in `publish`. `columns_of` gives names and types."""
    if catalog.comment(name)[0]:
        raise InputError(f"{name} is a view, and takes no rows")
    held, given = (
        ", ".join(f"{column} {declared}" for column, declared in sorted(columns_of(rows)))
        for rows in (sql.select([sql.everything()], name.sql()), query)
    )
    if held != given:
        raise InputError(
            f"{name} has the columns ({held}), and the new rows have ({given}); "
            "write to another table, or discard its rows with --mode replace"
        )
    if mode == "append":
        return query
    same = (exp.NullSafeEQ(this=sql.column(k, "o"), expression=sql.column(k, "t")) for k in key)
    scored = exp.Exists(this=sql.select([1], name.sql("o"), where=sql.all_of(same)))
    return sql.select([sql.everything()], query, where=sql.negate(scored))
