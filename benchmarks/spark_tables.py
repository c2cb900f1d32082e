"""Put Parquet files in the catalog: `python -m benchmarks.spark_tables WORKLOAD URL FOLDER`."""

import sys
from pathlib import Path

from benchmarks.workloads import WORKLOADS
from tests.support.spark_server import session_at


def register(url: str, schema: str, folder: Path) -> None:
    with session_at(url) as spark:
        spark.sql(f"CREATE SCHEMA {schema}")
        for path in folder.glob("*.parquet"):
            # Through Connect, `catalog.createTable` would also fetch every row.
            spark.sql(f"CREATE TABLE {schema}.{path.stem} USING parquet LOCATION ?", [str(path)])


if __name__ == "__main__":
    register(sys.argv[2], WORKLOADS[sys.argv[1]].schema, Path(sys.argv[3]))
