"""The statements that Spark is sent about whole tables. A `kind` is TABLE or VIEW."""

from sqlglot import exp

from stardt import sql
from stardt.engines.catalog import MARK, TableName
from stardt.engines.spark.dialect import SparkDialect

render = SparkDialect().render


def all_rows(table: TableName) -> str:
    return render(sql.select([sql.everything()], table.sql()))


def count_rows(table: TableName) -> str:
    return render(sql.select([sql.count()], table.sql()))


def list_tables(schema: str) -> str:
    return f"SHOW TABLES IN {render(sql.name(schema))}"


def describe(table: TableName) -> str:
    return f"DESCRIBE TABLE EXTENDED {render(table.sql())}"


def create_view(view: TableName, query: str) -> str:
    return f"CREATE VIEW {render(view.sql())} COMMENT {render(sql.string(MARK))} AS {query}"


def mark(table: TableName) -> str:
    return render(exp.Comment(this=table.sql(), kind="TABLE", expression=sql.string(MARK)))


def append(table: TableName, rows: TableName) -> str:
    return f"INSERT INTO {render(table.sql())} BY NAME {all_rows(rows)}"


def rename(table: TableName, kind: str, to: TableName) -> str:
    return f"ALTER {kind} {render(table.sql())} RENAME TO {render(to.sql())}"


def drop(table: TableName, kind: str) -> str:
    return render(exp.Drop(tables=[table.sql()], kind=kind, exists=True))
