"""One timed run of stardt or of a peer."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.cases import PEERS, Mode, Peer
from benchmarks.measure import RunError, Usage, run
from benchmarks.quality import Quality
from benchmarks.scores import TABLE
from benchmarks.sources import Source
from benchmarks.workloads import Workload

STARDT = str(Path(sys.executable).with_name("stardt"))
INDEX = "benchmark"
OLDER_PYTHON = "python3.14"  # the last for which Featuretools' pandas is built


@dataclass(frozen=True)
class Result:
    usage: Usage
    quality: Quality
    statements: int | None = None


def run_peer(peer: Peer, source: Source, workload: Workload, depth: int) -> Result:
    command = [_python_for(peer, source), "-m", f"benchmarks.peers.{peer.module}"]
    output, usage = run([*command, source.address, workload.name, str(depth)], source.temp_files)
    fit = json.loads(output.splitlines()[-1])
    return Result(usage, Quality(**fit) if isinstance(fit, dict) else Quality.of_leaves(fit))


def _python_for(peer: Peer, source: Source) -> str:
    """An environment of the peer's own is made on first use, and kept beside the data."""
    if not peer.requirements:
        return sys.executable
    requirements = Path(__file__).with_name("peers") / peer.requirements
    folder = source.folder.parents[1] / f"venv-{requirements.stem}"
    python, installed = str(folder / "bin" / "python"), folder / "installed"
    if not installed.exists() or installed.read_text() != requirements.read_text():
        if not shutil.which(OLDER_PYTHON):
            raise RunError(f"{peer.title} needs {OLDER_PYTHON} on the path")
        run([OLDER_PYTHON, "-m", "venv", "--clear", str(folder)])
        run([python, "-m", "pip", "install", "--quiet", "--requirement", str(requirements)])
        installed.write_text(requirements.read_text())
    return python


def run_stardt(mode: Mode, source: Source, workload: Workload, depth: int) -> Result:
    if mode.regresses:
        workload = replace(workload, target=f"CAST({workload.target} AS integer)")
    star = _star_options(source, workload)
    if mode.bins:
        star += ["--max-bins", str(mode.bins)]
    learner = [*mode.learner]
    if not mode.defaults:
        learner += ["--max-depth", str(depth), "--prune", "none"]
    if mode.strategy:
        learner += ["--strategy", mode.strategy]
    with tempfile.TemporaryDirectory() as folder, _index(mode, source, star) as index:
        model = f"{folder}/model.json"
        program = [sys.executable, "-m", "benchmarks.api"] if mode.api else [STARDT, "train"]
        command = [*program, source.address, *star, *learner, *index]
        output, usage = run([*command, "--out", model, "--json"], source.temp_files)
        facts = json.loads(output)
        if mode.regresses:
            tested = json.loads(run([STARDT, "evaluate", source.address, model, "--json"])[0])
            quality = Quality.of_squared_error(tested["rows"], tested["rmse"] ** 2)
        else:
            quality = Quality.of_nodes(run([STARDT, "show", model, "--format", "nodes"])[0])
    rows = facts["rows"] if facts["trees"] > 1 else quality.rows
    return Result(usage, replace(quality, rows=rows), facts["statements"])


def run_scoring(
    peer: str | None, mode: Mode, source: Source, workload: Workload, depth: int
) -> Result:
    """Score every row into a new table: with stardt, or with the peer of that name."""
    model = source.folder / f"{workload.name}-depth-{depth}.json"
    if not model.exists():
        learner = ["--max-bins", str(mode.bins), "--max-depth", str(depth), "--prune", "none"]
        star = _star_options(source, workload)
        run([STARDT, "train", source.address, *star, *learner, "--out", str(model)])
    if peer is None:
        command = [
            STARDT,
            "predict",
            source.address,
            str(model),
            "--into",
            f"{workload.schema}.{TABLE}",
        ]
    else:
        module = f"benchmarks.peers.{PEERS[peer].module}"
        command = [sys.executable, "-m", module, source.address, workload.name, str(model), peer]
    count_and_drop = [sys.executable, "-m", "benchmarks.scores", source.address, workload.schema]
    run(count_and_drop)  # A run that was killed may have left one.
    _, usage = run(command, source.temp_files)
    return Result(usage, Quality.of_leaves(json.loads(run(count_and_drop)[0])))


def _star_options(source: Source, workload: Workload) -> list[str]:
    root = workload.root
    names = (
        f"{workload.root_name if role is root else role.name or role.table}.{column}"
        for role in workload.roles
        for column in role.features
    )
    *children, top = workload.roles
    options = ["--schema", workload.schema]
    options += ["--table", top.table if workload.as_of else workload.root_name]
    if workload.as_of:
        options += ["--as-of", workload.as_of]
        options += [f"--children={role.table}={role.dates[0]}" for role in children]
    options += ["--target", workload.target, "--features", ",".join(dict.fromkeys(names))]
    for role in root.dimensions if workload.through_view else ():
        options += ["--join", f"{workload.root_name}.{role.via[0]} = {role.table}.{role.key[0]}"]
    if source.engine == "spark":  # which has no foreign keys
        joins = (f"{a.table}.{b.via[0]} = {b.table}.{b.key[0]}" for a, b in root.links())
        options += [word for join in dict.fromkeys(joins) for word in ("--join", join)]
    if (workload.name, source.engine) == ("flights", "duckdb"):
        # DuckDB cannot declare keys that the rows violate. Another process fetches the joins
        # because importing stardt here would raise every later memory reading.
        script = "from stardt.demo.flights import JOINS; print(*JOINS, sep='\\n')"
        joins, _ = run([sys.executable, "-c", script])
        options += [word for join in joins.splitlines() for word in ("--join", join)]
    return options


@contextmanager
def _index(mode: Mode, source: Source, star: list[str]) -> Iterator[list[str]]:
    """Yield the options that name a fresh stored index, if the mode has one."""
    if not mode.stored_index:
        yield []
        return
    drop = [STARDT, "index", "drop", source.address, INDEX]
    with suppress(RunError):  # There is one only after a run that was killed.
        run(drop)
    run([STARDT, "index", "build", source.address, INDEX, *star])
    try:
        yield ["--index", INDEX]
    finally:
        run(drop)
