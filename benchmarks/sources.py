"""The databases that hold the workloads, filled on first use and kept in a folder."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psycopg2

from benchmarks.measure import RunError
from benchmarks.workloads import Workload
from tests.support.server import postgres_server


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
        if self.url:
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
            maker = [sys.executable, "-m", "benchmarks.datasets", workload.name]
            maker += [source.address, str(scale)]
            if subprocess.run(maker, stdout=sys.stderr, cwd=Path(__file__).parents[1]).returncode:
                raise RunError("the data could not be made")
            loaded.touch()
        return source


@contextmanager
def open_engine(name: str, folder: Path, settings: dict[str, str]) -> Iterator[Engine]:
    folder /= name
    if name == "duckdb":
        folder.mkdir(parents=True, exist_ok=True)
        yield Engine(name, f"DuckDB {version('duckdb')}", folder)
        return
    with postgres_server(settings, folder) as url:
        with closing(psycopg2.connect(url)) as connection:
            major, minor = divmod(connection.server_version, 10000)
        changed = ", ".join(f"{setting}={value}" for setting, value in settings.items())
        yield Engine(name, f"PostgreSQL {major}.{minor} ({changed or 'stock'})", folder, url)
