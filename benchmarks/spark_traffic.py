"""What a tree on `tpch` moves on Spark: `python -m benchmarks.spark_traffic SCALE [DATA]`.

The figures come from Spark's event log. Unlike times, they do not depend on the machine's load.
"""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.cases import MODES, SPARK_SETTINGS
from benchmarks.contenders import run_stardt
from benchmarks.sources import Engine
from benchmarks.workloads import WORKLOADS
from tests.support.spark_server import connect_server

DEPTH = 6
FIGURES = {
    "rows read": ("Input Metrics", "Records Read"),
    "bytes written": ("Output Metrics", "Bytes Written"),
    "rows shuffled": ("Shuffle Write Metrics", "Shuffle Records Written"),
    "bytes shuffled": ("Shuffle Write Metrics", "Shuffle Bytes Written"),
}


def _nodes(plan: dict) -> Iterator[dict]:
    yield plan
    for child in plan["children"]:
        yield from _nodes(child)


def _step(plan: dict) -> str:
    nodes = list(_nodes(plan))
    scans = [node["nodeName"] for node in nodes if node["nodeName"].startswith("Scan")]
    if any(node["nodeName"] == "CollectMetrics" for node in nodes):
        return "encode"
    if scans and all("stardt_work" in scan for scan in scans):
        return "count" if any(node["nodeName"] == "Generate" for node in nodes) else "encode"
    return "survey"


def traffic(events: Iterator[dict]) -> dict[str, Counter]:
    """The figures of each step."""
    steps, statement_of, figures = {}, {}, defaultdict(Counter)
    for event in events:
        if plan := event.get("sparkPlanInfo"):
            steps.setdefault(event["executionId"], _step(plan))
        if statement := event.get("Properties", {}).get("spark.sql.execution.id"):
            statement_of |= dict.fromkeys(event.get("Stage IDs", ()), int(statement))
        if (task := event.get("Task Metrics")) and event["Stage ID"] in statement_of:
            own = figures[steps[statement_of[event["Stage ID"]]]]
            own.update({name: task[group][key] for name, (group, key) in FIGURES.items()})
            own["bytes to the driver"] += task["Result Size"]
            own["task CPU milliseconds"] += task["Executor CPU Time"] // 10**6
    return figures


def main(scale: float, data: Path) -> None:
    (folder := data.resolve() / f"scale-{scale:g}" / "spark").mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as logs:
        logging = {"enabled": "true", "dir": logs, "compress": "false", "rolling.enabled": "false"}
        settings = SPARK_SETTINGS | {f"spark.eventLog.{k}": v for k, v in logging.items()}
        with connect_server(folder, settings) as url:
            source = Engine("spark", "", folder, url).source(WORKLOADS["tpch"], scale)
            result = run_stardt(MODES["binned"], source, WORKLOADS["tpch"], DEPTH)
        [log] = Path(logs).glob("[!.]*")
        with log.open(encoding="utf-8") as lines:
            figures = traffic(map(json.loads, lines))
    facts = {"rows": result.quality.rows, "statements": result.statements}
    print(json.dumps({**facts, "client bytes": result.usage.memory, **figures}, indent=2))


if __name__ == "__main__":
    main(float(sys.argv[1]), Path(sys.argv[2] if sys.argv[2:] else Path(__file__).parent / "data"))
