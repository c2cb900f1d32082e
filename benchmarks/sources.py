"""The databases that hold the workloads, filled on first use and kept in a folder."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psycopg2

from benchmarks.cases import SPARK_SETTINGS
from benchmarks.measure import RunError
from benchmarks.workloads import Workload
from tests.support.server import postgres_server
from tests.support.spark_server import connect_server


@dataclass(frozen=True)
class Source:
    engine: str
    address: str  # stardt's SOURCE.
    temp_files: list[tuple[Path, str]]
    folder: Path  # For what is kept beside the data.


@dataclass(frozen=True)
class Engine:
    name: str
    description: str
    folder: Path
    url: str | None = None

    def source(self, workload: Workload, scale: float) -> Source:
        files = None
        if self.name == "spark":
            files = self.folder / workload.name
            source = Source(
                self.name,
                self.url,
                [(self.folder, "local/**/*"), (self.folder, "warehouse/**/*")],
                self.folder,
            )
        elif self.url:
            # The files of temporary tables, then those of sorts and hashes that spill.
            patterns = ["base/*/t[0-9]*", "base/pgsql_tmp/**/*"]
            source = Source(
                self.name, self.url, [(self.folder, glob) for glob in patterns], self.folder
            )
        else:
            path = self.folder / f"{workload.name}.duckdb"
            source = Source(
                self.name, str(path), [(self.folder, f"{path.name}.tmp/*")], self.folder
            )

        # Written last, so that an interrupted load is done again.
        loaded = self.folder / f"{workload.name}.loaded"
        if not loaded.exists():
            print(f"Making {workload.name} in {self.name}", file=sys.stderr)
            _prepare("datasets", workload.name, files or source.address, scale)
            loaded.touch()
        if files:  # A new server's catalog is empty.
            _prepare("spark_tables", workload.name, source.address, files)
        return source


def _prepare(module: str, *arguments: object) -> None:
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    if subprocess.run(command, stdout=sys.stderr, cwd=Path(__file__).parents[1]).returncode:
        raise RunError("the data could not be made")


@contextmanager
def open_engine(name: str, folder: Path, settings: dict[str, str]) -> Iterator[Engine]:
    folder /= name
    if name == "spark":
        folder.mkdir(parents=True, exist_ok=True)
        with connect_server(folder, SPARK_SETTINGS) as url:
            yield Engine(name, f"Spark {version('pyspark')}, local, through Connect", folder, url)
        return
    if name == "duckdb":
        folder.mkdir(parents=True, exist_ok=True)
        yield Engine(name, f"DuckDB {version('duckdb')}", folder)
        return
    with postgres_server(settings, folder) as url:
        with closing(psycopg2.connect(url)) as connection:
            major, minor = divmod(connection.server_version, 10000)
        changed = ", ".join(f"{setting}={value}" for setting, value in settings.items())
        yield Engine(name, f"PostgreSQL {major}.{minor} ({changed or 'stock'})", folder, url)
