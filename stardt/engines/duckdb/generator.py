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
