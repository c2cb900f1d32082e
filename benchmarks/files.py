"""Time `stardt train` on a CSV and a Parquet file, beside pandas and scikit-learn.

Run it as `python -m benchmarks.files`. Each step is a process of its own, timed from its start.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.cases import PEERS
from benchmarks.contenders import STARDT
from benchmarks.measure import run
from benchmarks.quality import Quality, objection

TARGET = 2
ROWS = """
SELECT *, (price / 500 + score + (region < 'region 4')::int + quantity / 5000
           + month(day) / 12 + random() > 3.2)::int AS y
FROM (
    SELECT round(1000 * random(), 2) AS price, random() AS score, round(10 * random(), 1) AS weight,
           (5000 * random())::int AS quantity, (12 * random())::int AS visits,
           'region ' || (9 * random())::int AS region, 'kind ' || (20 * random())::int AS kind,
           DATE '2024-01-01' + (365 * random())::int AS day, random() < 0.3 AS member
    FROM range($rows)
)
"""


def make(path: str, rows: str) -> None:
    import duckdb

    connection = duckdb.connect(config={"threads": 1}).execute("SELECT setseed(0)")
    connection.execute(f"COPY ({ROWS}) TO $path", {"rows": int(rows), "path": path})


def peer(path: str, depth: str) -> None:
    import pandas as pd
    from sklearn.tree import DecisionTreeClassifier

    from benchmarks.peers.export_sklearn import leaves_of

    rows = pd.read_csv(path) if path.endswith(".csv") else pd.read_parquet(path)
    for name in ("region", "kind", "day"):  # As ranks, which is quicker than one-hot columns.
        rows[name] = pd.factorize(rows[name], sort=True)[0]
    label, learner = rows.pop("y"), DecisionTreeClassifier(max_depth=int(depth), random_state=0)
    print(json.dumps(leaves_of(learner.fit(rows, label))))


def step(name: str, *words: object) -> list[str]:
    script = f"import sys; from benchmarks.files import {name}; {name}(*sys.argv[1:])"
    return [sys.executable, "-c", script, *map(str, words)]


def compare(path: Path, depth: int, repeat: int) -> str:
    model = str(path.with_suffix(".json"))
    learner = ["--max-depth", str(depth), "--prune", "none", "--out", model]
    commands = [[STARDT, "train", str(path), "--target", "y", *learner], step("peer", path, depth)]
    rounds = [[run(command) for command in commands] for _ in range(repeat)]
    ours = Quality.of_nodes(run([STARDT, "show", model, "--format", "nodes"])[0])
    theirs = Quality.of_leaves(json.loads(rounds[-1][1][0]))
    if fault := objection(ours, theirs, PEERS["sklearn"], pruned=False):
        sys.exit(f"{path.name}: {fault}")
    own, other = (statistics.median(r[side][1].seconds for r in rounds) for side in (0, 1))
    return f"| {path.suffix[1:]} | {own:.2f} | {other:.2f} | {other / own:.1f} | {TARGET} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in {"--rows": 1_000_000, "--max-depth": 6, "--repeat": 3}.items():
        parser.add_argument(option, type=int, default=default)
    options = parser.parse_args()
    print("| File | stardt, s | pandas + sklearn, s | Ratio | Target |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(folder, "rows.csv"), Path(folder, "rows.parquet")):
            run(step("make", path, options.rows))
            print(compare(path, options.max_depth, options.repeat))


if __name__ == "__main__":
    main()
