"""Writing SQL whose meaning no setting of a caller's DuckDB changes."""

from sqlglot import exp
from sqlglot.generators.duckdb import DuckDBGenerator


class Generator(DuckDBGenerator):
    def order_sql(self, expression: exp.Order, flat: bool = False) -> str:
        """With ASC spelled out, since `default_order` may be DESC."""
        keys = [
            k if isinstance(k, exp.Ordered) else exp.Ordered(this=k) for k in expression.expressions
        ]
        spelled = [exp.Ordered(**{**key.args, "desc": bool(key.args.get("desc"))}) for key in keys]
        return super().order_sql(exp.Order(**{**expression.args, "expressions": spelled}), flat)

    def datatype_sql(self, expression: exp.DataType) -> str:
        """Our casts spell their own types, and sqlglot's checks on each are slow."""
        spelled = expression.args.get("kind")
        return spelled if isinstance(spelled, str) else super().datatype_sql(expression)
