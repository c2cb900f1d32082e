"""Print the class counts of the leaves in the table of scores, if there is one, and drop it."""

import json
import sys
from contextlib import closing

from benchmarks.peers import two_classes

TABLE = "scores"


def connect(source: str):
    if source.startswith("postgresql://"):
        import psycopg2

        connection = psycopg2.connect(source)
        connection.autocommit = True
        return connection
    import duckdb

    return duckdb.connect(source)


if __name__ == "__main__":
    source, schema = sys.argv[1:]
    with closing(connect(source)) as connection, closing(connection.cursor()) as cursor:
        table = f"{schema}.{TABLE}"
        cursor.execute(f"CREATE TABLE IF NOT EXISTS {table} (leaf integer, p_true float8)")
        cursor.execute(f"SELECT count(*), min(p_true) FROM {table} GROUP BY leaf ORDER BY leaf")
        print(json.dumps([two_classes(*leaf) for leaf in cursor.fetchall()]))
        cursor.execute(f"DROP TABLE {table}")
