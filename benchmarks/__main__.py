"""Time stardt and its peers as whole processes, and print a Markdown table.

Filters are repeatable. The exit status is 1 if a run or a check of the trees fails. A missed
target is only marked, since it depends on the machine and the scale.
"""

import argparse
import os
import platform
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.cases import CASES, MODES, PEERS, SERVER_SETTINGS, Case
from benchmarks.contenders import Result, run_peer, run_scoring, run_stardt
from benchmarks.measure import RunError
from benchmarks.report import Row, table
from benchmarks.sources import Engine, open_engine
from benchmarks.workloads import SHAPES, WORKLOADS
from tests.support.server import ServerError
lazy from benchmarks.plot import draw  # Any sooner, it would raise every memory reading.

GROUPS = {
    "titanic": [name for name in WORKLOADS if name.startswith("titanic")],
    "shapes": [shape.name for shape in SHAPES],
}


def parse() -> tuple[argparse.Namespace, list[Case]]:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("--engine", action="append", choices=["postgres", "duckdb", "spark"])
    add("--workload", action="append", choices=[*WORKLOADS, *GROUPS])
    add("--mode", action="append", choices=MODES)
    add("--peer", action="append", choices=PEERS)
    add("--only", choices=["stardt", "peers"], help="run one side, and so check no tree")
    add("--scale", type=float, default=1.0, help="of every workload but flights (default: 1)")
    add("--repeat", type=int, default=3, help="runs to take the median of (default: 3)")
    add("--max-depth", type=int, default=6, help="for every contender (default: 6)")
    add("--strategy", help="force stardt's counting strategy")
    add("--stock", action="store_true", help="leave PostgreSQL's settings at their defaults")
    add("--plot", type=Path, help="draw the ID3 cases to this SVG file")
    add("--data", type=Path, default=Path(__file__).parent / "data", help="where data is kept")
    options = parser.parse_args()
    if min(options.scale, options.repeat, options.max_depth) <= 0:
        parser.error("--scale, --repeat and --max-depth must be positive")
    if options.workload:
        options.workload = [name for word in options.workload for name in GROUPS.get(word, [word])]
    cases = CASES
    for field in ("engine", "workload", "mode", "peer"):
        if wanted := getattr(options, field):
            cases = [case for case in cases if getattr(case, field) in wanted]
    if not cases:
        parser.error("no case matches these filters")
    return options, cases


def compare(engine: Engine, cases: list[Case], options: argparse.Namespace) -> list[Row]:
    """Run the cases of one workload. A contender that several of them share runs once a round."""
    workload = WORKLOADS[cases[0].workload]
    title = f"{engine.name} {workload.name}"
    try:
        source = engine.source(workload, options.scale)
    except RunError as error:
        print(f"{title}: {error}", file=sys.stderr)
        return [Row(case, None, None) for case in cases]

    contenders: dict[str, Callable[[], Result]] = {}
    for case in cases:
        mode = MODES[case.mode]
        mode = replace(mode, strategy=options.strategy or mode.strategy)
        task = (source, workload, mode.depth or options.max_depth)
        ours, theirs = partial(run_stardt, mode), partial(run_peer, PEERS[case.peer])
        if mode.scores:
            ours, theirs = partial(run_scoring, None, mode), partial(run_scoring, case.peer, mode)
        if options.only != "peers":
            contenders[f"stardt {case.mode}"] = partial(ours, *task)
        if options.only != "stardt":
            contenders[_peer_run(case)] = partial(theirs, *task)

    # Contenders take turns, so that a slow spell of the machine falls on all of them.
    results: dict[str, list[Result] | None] = {name: [] for name in contenders}
    for _ in range(options.repeat):
        for name, contender in contenders.items():
            if (runs := results[name]) is None:
                continue
            try:
                runs.append(contender())
                print(f"{title}, {name}: {runs[-1].usage.seconds:.2f} s", file=sys.stderr)
            except RunError as error:
                results[name] = None
                print(f"{title}, {name}: {error}", file=sys.stderr)
    return [
        Row(c, results.get(f"stardt {c.mode}", []), results.get(_peer_run(c), [])) for c in cases
    ]


def _peer_run(case: Case) -> str:
    depth = MODES[case.mode].depth
    return f"{case.peer} to depth {depth}" if depth else case.peer


def main() -> int:
    options, cases = parse()
    folder = options.data.resolve() / f"scale-{options.scale:g}"
    rows, engines = [], []
    for name in dict.fromkeys(case.engine for case in cases):
        ours = [case for case in cases if case.engine == name]
        with open_engine(name, folder, {} if options.stock else SERVER_SETTINGS) as engine:
            engines.append(engine.description)
            for workload in dict.fromkeys(case.workload for case in ours):
                rows += compare(engine, [c for c in ours if c.workload == workload], options)
                folder.joinpath("so-far.md").write_text(table(rows))  # In case a run is cut short.

    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    print(
        f"Scale {options.scale:g}, depth {options.max_depth}, median of {options.repeat}, "
        f"strategy {options.strategy or 'as the mode says'}. Pairs are stardt / peer.\n"
        f"{os.cpu_count()} {platform.machine()} cores, {memory:.0f} GiB; {'; '.join(engines)}.\n\n"
        f"{table(rows)}"
    )
    if options.plot:
        draw(rows, options.plot)
    return int(any(row.failure for row in rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ServerError as error:
        sys.exit(str(error))
