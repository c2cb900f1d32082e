"""Which of a query's columns are CHAR(n). Spark pads them, and no SQL can ask it which they are.

A model from another engine does not know either, so they are traced back to the catalog.
"""

from collections.abc import Mapping

import sqlglot
from sqlglot import exp

from stardt.engines.catalog import TableName
from stardt.sql import Expr

Padded = Mapping[TableName, set[str]]  # of each table that has any
Scope = Mapping[str, set[str]]  # the same for each alias


def is_char(declared: str) -> bool:
    return declared.startswith("char(")


def scope_of(query: exp.Select, padded: Padded) -> Scope:
    clauses = [query.args.get("from_"), *(query.args.get("joins") or ())]
    return {c.this.alias_or_name: padded_in(c.this, padded) for c in clauses if c}


def padded_in(source: Expr, padded: Padded) -> set[str]:
    if isinstance(source, exp.Table):
        return padded.get(TableName(source.db, source.name), set())
    if isinstance(source, exp.Subquery | exp.Union):
        return padded_in(source.this, padded)
    if not isinstance(source, exp.Select) or not any((scope := scope_of(source, padded)).values()):
        return set()
    named = {c.alias_or_name for c in source.expressions if is_padded(c.unalias(), scope)}
    return named.union(*scope.values()) if source.is_star else named


def is_padded(value: Expr, scope: Scope) -> bool:
    if isinstance(value := value.unnest(), exp.Var):  # a user's expression, which is kept as text
        value = sqlglot.parse_one(value.name, "spark", error_level=sqlglot.ErrorLevel.IGNORE)
    return isinstance(value, exp.Column) and any(
        value.name in names for alias, names in scope.items() if value.table in ("", alias)
    )
