"""A schema on Spark that the tests of every engine can use.

They make their tables in SQL that PostgreSQL and DuckDB share. So those statements run in a DuckDB
of their own, whose tables Spark then reads as Parquet files. Queries run on Spark. It has no keys,
so `star` gives the declared ones as options, as a user would.
"""

import re
from itertools import count

import duckdb
import sqlglot

from tests.support.database import Database, quoted


def ticked(*names):
    return ".".join("`" + name.replace("`", "``") + "`" for name in names)


class Spark(Database):
    name = "spark"
    has_bitmaps = False

    def __init__(self, source, session, schema, folder):
        super().__init__(source, schema)
        self.session, self._folder, self._numbers = session, folder, count()
        self._duck, self._copied = duckdb.connect(), {}

    def __enter__(self):
        super().__enter__()
        self._duck.execute(f"USE {self.schema}")
        self.session.sql(f"USE {self.schema}")
        return self

    def sql(self, statement):
        """Run Spark's own SQL, with no table's files remembered from before."""
        for name in re.findall(r"(?:FROM|JOIN) ([\w.`]+)", statement):
            if self.session.catalog.tableExists(name):
                self.session.catalog.refreshTable(name)
        return [tuple(row) for row in self.session.sql(statement).collect()]

    def run(self, statement):
        if re.match(r"\s*(SELECT|WITH)", statement):
            ours = "`" in statement  # from `to_sql`
            return self.sql(
                statement if ours else sqlglot.transpile(statement, "duckdb", "spark")[0]
            )
        for text in (step.query for step in self._duck.extract_statements(statement)):
            try:
                self._duck.execute(text)
                on_spark = re.match(r"\s*CREATE SCHEMA", text)
            except duckdb.CatalogException:  # it names a table that stardt made
                on_spark = True
            if on_spark:
                self.sql(sqlglot.transpile(text, "duckdb", "spark")[0])
        self._copy_changes()
        return None

    def _copy_changes(self):
        duck, now = self._duck, {}
        for place in duck.sql("SELECT schema_name, table_name FROM duckdb_tables()").fetchall():
            table = duck.sql(f"FROM {'.'.join(map(quoted, place))} AS whole_row")
            contents = table.aggregate("count(*), sum(hash(*COLUMNS(*)))").fetchall()
            now[place] = (table.columns, list(map(str, table.types)), contents)
            if now[place] != self._copied.get(place):
                self._copy(table, ticked(*place))
        for place in self._copied.keys() - now.keys():
            self.sql(f"DROP TABLE {ticked(*place)}")
        self._copied = now
        views = "SELECT schema_name, view_name, sql FROM duckdb_views() WHERE NOT internal"
        for *place, text in duck.sql(views).fetchall():
            query = sqlglot.parse_one(text, "duckdb").expression.sql("spark")
            self.sql(f"CREATE OR REPLACE VIEW {ticked(*place)} AS {query}")

    def _copy(self, table, name):
        path = self._folder / str(next(self._numbers))
        path.mkdir()
        as_text = {"UUID", "ENUM"}  # which Spark would read as bytes
        columns = (
            f"{quoted(column)}{'::text' * (kind.id.upper() in as_text)} AS {quoted(column)}"
            for column, kind in zip(table.columns, table.types, strict=True)
        )
        table.project(", ".join(columns)).write_parquet(str(path / "rows.parquet"))
        self.session.sql(f"DROP TABLE IF EXISTS {name}")
        self.session.sql(f"CREATE TABLE {name} USING parquet LOCATION '{path}'")

    def star(self, table=None, target=None, **options):
        keys = self._duck.sql("""
            SELECT table_name, constraint_type, constraint_column_names,
                   referenced_table, referenced_column_names
            FROM duckdb_constraints() WHERE constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')
        """).fetchall()
        given = options.get("join", [])
        joins, reached = [given] if isinstance(given, str) else list(given), [table]
        if "children" in options:  # whose links lead toward the root
            reached = list(dict.fromkeys([table, *(owner for owner, *_ in keys)]))
        for source in reached if target or "children" in options else ():
            for owner, kind, own, other, theirs in keys:
                if owner == source == table and kind == "PRIMARY KEY":
                    options.setdefault("key", list(map(quoted, own)))
                elif owner == source and other:
                    pairs = zip(own, theirs, strict=True)
                    equal = (f"{ticked(owner, a)} = {ticked(other, b)}" for a, b in pairs)
                    joins.append(" AND ".join(equal))
                    reached += [other] * (other not in reached)
        return super().star(table, target, **options | {"join": joins})

    def columns(self, table):
        return [row[0] for row in self.sql(f"SHOW COLUMNS IN {table}")]

    def _schemas(self):
        return [schema for (schema,) in self.sql(f"SHOW SCHEMAS LIKE '{self.schema}*'")]

    def relations(self):
        found = (self.sql(f"SHOW TABLES IN {schema}") for schema in ["default", *self._schemas()])
        return sorted(row[:2] for rows in found for row in rows)

    def __exit__(self, *_):
        self._duck.close()
        self.session.sql("USE default")
        for schema in self._schemas():
            self.session.sql(f"DROP SCHEMA {schema} CASCADE")
