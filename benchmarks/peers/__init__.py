"""The other learners. Each runs as `python -m benchmarks.peers.NAME SOURCE WORKLOAD DEPTH`.

Each prints the class counts of its tree's leaves, read from the fitted tree so that checking it
costs no pass over the rows. An ensemble prints its `Quality`.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict

from benchmarks.quality import Quality
from benchmarks.workloads import WORKLOADS, Workload

Leaves = list[list[int]]


def main(fit: Callable[[str, Workload, int], Leaves | Quality]) -> None:
    source, workload, depth = sys.argv[1:]
    print(json.dumps(fit(source, WORKLOADS[workload], int(depth)), default=asdict))


def two_classes(rows: int, share: float) -> list[int]:
    """The class counts of a leaf in which `share` of the rows are positive."""
    positive = round(rows * share)
    return [rows - positive, positive]
