"""Writing stardt's trees as Spark SQL.

sqlglot leaves alone the functions and types that `stardt.sql` names. Where Spark lacks one of
them, or means something else by it, it is respelled here.
"""

import re
from collections.abc import Mapping
from typing import Any

from sqlglot import exp
from sqlglot.generators.spark import SparkGenerator

from stardt import sql
from stardt.engines.catalog import TableName
from stardt.engines.dialect import DOUBLE
from stardt.engines.spark.padding import Padded, Scope, is_padded, scope_of
from stardt.sql import Expr

_TYPES = {DOUBLE: "double", "text": "string"}
_FUNCTIONS = {"unnest": "explode", "array_to_string": "array_join"}
_ALL_WHOLE = "4.6e15"  # no double beyond this has a fraction
# Spark puts a setting's value in place of ${name}, even inside quotes.
_UNSAFE = re.compile(r"[\\'\x00-\x1f]|\$(?=\{)")


def _quoted(text: str) -> str:
    return "'" + _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "'"


def _calls(tree: Expr, function: str) -> bool:
    return isinstance(tree, exp.Anonymous) and tree.name == function


def is_unnest(column: Expr) -> bool:
    return _calls(column.unalias(), "unnest")


class Generator(SparkGenerator):
    def __init__(
        self, stand_ins: Mapping[TableName, TableName], padded: Padded, **options: Any
    ) -> None:
        super().__init__(dialect="spark", **options)
        self._stand_ins, self._padded = stand_ins, padded
        self._scope: Scope = {}

    def collate_sql(self, expression: exp.Collate) -> str:
        """A label has no padding, as on PostgreSQL."""
        text = expression.this
        if any(self._scope.values()) and isinstance(text, exp.Cast):
            text = sql.call("rtrim", text) if is_padded(text.this, self._scope) else text
        return super().collate_sql(exp.Collate(this=text, expression=expression.expression))

    def table_parts(self, expression: exp.Table) -> str:
        stand_in = self._stand_ins.get(TableName(expression.db, expression.name))
        return super().table_parts(stand_in.sql() if stand_in else expression)

    def literal_sql(self, expression: exp.Literal) -> str:
        return _quoted(expression.this) if expression.is_string else str(expression.this)

    def identifier_sql(self, expression: exp.Identifier) -> str:
        name = super().identifier_sql(expression)
        return f"IDENTIFIER({_quoted(name)})" if "${" in name else name

    def column_parts(self, expression: exp.Column) -> str:
        """IDENTIFIER cannot stand after a dot, so it takes the whole name."""
        if "${" not in expression.name:
            return super().column_parts(expression)
        parts = (SparkGenerator.identifier_sql(self, sql.name(p.name)) for p in expression.parts)
        return f"IDENTIFIER({_quoted('.'.join(parts))})"

    def datatype_sql(self, expression: exp.DataType) -> str:
        if not isinstance(kind := expression.args.get("kind"), str):
            return super().datatype_sql(expression)
        return _TYPES.get(kind, kind)

    def cast_sql(self, expression: exp.Cast, safe_prefix: str | None = None) -> str:
        kind = str(expression.to.args.get("kind"))
        if kind in ("integer", "bigint") and _calls(expression.this, "floor"):
            return f"CAST(floor({self.sql(expression.this.expressions[0])}) AS {kind})"
        if not kind.endswith("[]"):
            return super().cast_sql(expression, safe_prefix)
        # One string parses far faster than a literal for each item, and is split only once.
        items = f"split({self.sql(expression, 'this')}, ',')" if expression.name else "array()"
        return f"CAST({items} AS array<{_TYPES.get(kind[:-2], kind[:-2])}>)"

    def anonymous_sql(self, expression: exp.Anonymous) -> str:
        name, arguments = expression.name, list(expression.expressions)
        if name == "floor":  # Spark's gives a bigint, which overflows where a double would not
            number = self.sql(arguments[0])
            return f"IF(abs({number}) < {_ALL_WHOLE}, floor({number}), {number})"
        if name == "regexp_replace":
            arguments[2] = sql.string(arguments[2].name.replace("\\", "$"))
        return self.func(_FUNCTIONS.get(name, name), *arguments, normalize=False)

    def bracket_sql(self, expression: exp.Bracket) -> str:
        if expression.args.get("offset") != 1:
            return super().bracket_sql(expression)
        # Unlike a subscript, this gives NULL outside the array.
        place = sql.subtract(sql.cast(expression.expressions[0], "integer"), 1)
        return self.func("get", expression.this, place)

    def window_sql(self, expression: exp.Window) -> str:
        if expression.this.name == "row_number" and not expression.args.get("order"):
            expression.set("order", exp.Order(expressions=[exp.Null()]))
        return super().window_sql(expression)

    def cte_sql(self, expression: exp.CTE) -> str:
        expression.set("materialized", None)
        return super().cte_sql(expression)

    def select_sql(self, expression: exp.Select) -> str:
        outer = self._scope
        if self._padded:
            self._scope = {**outer, **scope_of(expression, self._padded)}
        text, self._scope = self._zipping(expression), outer
        return text

    def _zipping(self, expression: exp.Select) -> str:
        """Several `unnest` columns go side by side, where Spark would take every combination."""
        columns = expression.expressions
        if len(spread := list(filter(is_unnest, columns))) < 2:
            return super().select_sql(expression)
        arrays = sql.call("arrays_zip", *(column.this.expressions[0] for column in spread))
        names = [column.args["alias"] for column in spread]
        zipped = exp.Aliases(this=sql.call("inline", arrays), expressions=names)
        kept = [
            zipped if c is spread[0] else c for c in columns if c is spread[0] or not is_unnest(c)
        ]
        return super().select_sql(exp.Select(**{**expression.args, "expressions": kept}))
