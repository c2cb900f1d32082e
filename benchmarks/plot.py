"""The second paper's experiment as a picture: time and client memory against rows."""

from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure

from benchmarks.cases import PEERS
from benchmarks.report import Row

OURS = {"id3": "stardt, index built in the run", "id3-index": "stardt, stored index"}


def draw(rows: list[Row], path: Path) -> None:
    lines: dict[str, dict[int, tuple[float, float]]] = {}
    for row in (row for row in rows if row.case.mode in OURS):
        sides = {OURS[row.case.mode]: row.ours, PEERS[row.case.peer].title: row.theirs}
        for name, runs in sides.items():
            if runs:
                seconds = median(run.usage.seconds for run in runs)
                megabytes = max(run.usage.memory for run in runs) / 1e6
                lines.setdefault(name, {})[runs[0].quality.rows] = seconds, megabytes

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, 2)
    for column, (axes, unit) in enumerate(zip(panels, ("Seconds", "Client MB"), strict=True)):
        for (name, points), marker in zip(sorted(lines.items()), "os^D", strict=False):
            sizes = sorted(points)
            axes.loglog(sizes, [points[size][column] for size in sizes], marker=marker, label=name)
        axes.set(xlabel="Rows", ylabel=unit)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    panels[0].legend(fontsize="small")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "stardt"}):
        figure.savefig(path, metadata={"Date": None})
