"""Make one workload's tables: `python -m benchmarks.datasets WORKLOAD SOURCE SCALE`.

Tables are generated in a scratch DuckDB database and then copied, so all engines hold the same
rows, under the same declared keys where they have any. For Spark, SOURCE is a folder for Parquet.
"""

import subprocess
import sys
import tempfile
from contextlib import closing
from graphlib import TopologicalSorter
from pathlib import Path

import duckdb
import psycopg2

from benchmarks.workloads import WORKLOADS, Workload

HERE = Path(__file__).parent


def make(workload: Workload, source: str, scale: float) -> None:
    on_postgres = source.startswith("postgresql://")
    if on_postgres:
        _execute(source, f"DROP SCHEMA IF EXISTS {workload.schema} CASCADE")
    elif source.endswith(".duckdb"):
        Path(source).unlink(missing_ok=True)
        Path(f"{source}.wal").unlink(missing_ok=True)

    if workload.name == "flights":
        from stardt.demo import flights

        flights.load(source, workload.schema)
    else:
        with tempfile.TemporaryDirectory() as name, duckdb.connect(f"{name}/scratch.duckdb") as db:
            _generate(db, workload, scale, Path(name))
            if on_postgres:
                _copy_to_postgres(db, workload, source, Path(name))
            elif source.endswith(".duckdb"):
                _copy_to_duckdb(db, workload, source)
            else:
                Path(source).mkdir(exist_ok=True)
                for table in _keys(workload):
                    db.table(table).write_parquet(f"{source}/{table}.parquet")

    if on_postgres:
        # Otherwise the first contender would pay for setting hint bits, and plan blind.
        _execute(source, "VACUUM (FREEZE, ANALYZE)")


def _execute(url: str, statement: str) -> None:
    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        connection.cursor().execute(statement)


def _generate(db: duckdb.DuckDBPyConnection, workload: Workload, scale: float, to: Path) -> None:
    if workload.name in ("tpch", "customers"):
        tables = list(_keys(workload))
        generator = Path(sys.executable).with_name("tpchgen-cli")
        options = ["--quiet", "-s", str(scale), "--tables", ",".join(tables), "-o", str(to)]
        subprocess.run([str(generator), "parquet", *options], check=True)
        for table in tables:
            db.read_parquet(str(to / f"{table}.parquet")).create_view(f"raw_{table}")
    db.execute(f"SET VARIABLE scale = {scale}::double")
    script = (HERE / f"{workload.script or workload.name}.sql").read_text()
    db.execute(f"{workload.before};{script};{workload.after}")


def _keys(workload: Workload) -> dict[str, list[str]]:
    """Each table's constraints, referenced tables first."""
    keys = {}
    for role in workload.roles:
        keys[role.table] = [f"PRIMARY KEY ({', '.join(role.key)})"] + [
            f"FOREIGN KEY ({', '.join(to.via)}) "
            f"REFERENCES {workload.schema}.{to.table} ({', '.join(to.key)})"
            for to in role.dimensions
        ]
    needs = {role.table: [to.table for to in role.dimensions] for role in workload.roles}
    return {table: keys[table] for table in TopologicalSorter(needs).static_order()}


def _view(workload: Workload) -> str:
    root = f"{workload.schema}.{workload.root.table}"
    return f"CREATE VIEW {root}_view AS SELECT * FROM {root}"


def _columns(db: duckdb.DuckDBPyConnection, table: str) -> list[str]:
    described = db.execute(f"DESCRIBE scratch.main.{table}").fetchall()
    return [f"{name} {kind.replace('DOUBLE', 'FLOAT8')}" for name, kind, *_ in described]


def _copy_to_duckdb(db: duckdb.DuckDBPyConnection, workload: Workload, path: str) -> None:
    quoted = path.replace("'", "''")
    db.execute(f"ATTACH '{quoted}' AS target; USE target; CREATE SCHEMA {workload.schema}")
    for table, keys in _keys(workload).items():
        name = f"{workload.schema}.{table}"
        db.execute(f"CREATE TABLE {name} ({', '.join(_columns(db, table) + keys)})")
        db.execute(f"INSERT INTO {name} FROM scratch.main.{table}")
    db.execute(f"{_view(workload)}; CHECKPOINT target")


def _copy_to_postgres(
    db: duckdb.DuckDBPyConnection, workload: Workload, url: str, scratch: Path
) -> None:
    csv = scratch / "rows.csv"
    with closing(psycopg2.connect(url)) as connection, connection, connection.cursor() as cursor:
        cursor.execute(f"CREATE SCHEMA {workload.schema}")
        for table, keys in _keys(workload).items():
            name = f"{workload.schema}.{table}"
            cursor.execute(f"CREATE TABLE {name} ({', '.join(_columns(db, table))})")
            db.table(table).write_csv(str(csv), header=False)
            with csv.open("rb") as rows:
                cursor.copy_expert(f"COPY {name} FROM STDIN (FORMAT csv, FREEZE)", rows, 1 << 20)
            # Keys come after the rows: one check for the table beats one for each row.
            cursor.execute(f"ALTER TABLE {name} {', '.join(f'ADD {key}' for key in keys)}")
        cursor.execute(_view(workload))


if __name__ == "__main__":
    make(WORKLOADS[sys.argv[1]], sys.argv[2], float(sys.argv[3]))
