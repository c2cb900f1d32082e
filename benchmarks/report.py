"""The Markdown table of results."""

from dataclasses import dataclass
from statistics import median

from benchmarks.cases import MODES, PEERS, Case
from benchmarks.contenders import Result
from benchmarks.quality import objection

COLUMNS = (
    *("Engine", "Workload", "Mode", "Peer", "Seconds", "Ratio", "Target"),
    *("Client MB", "Temp MB", "Statements", "Gini", "Log loss", "Check"),
)


@dataclass(frozen=True)
class Row:
    """A case's runs. A side is None if it failed, and empty if it was left out."""

    case: Case
    ours: list[Result] | None
    theirs: list[Result] | None

    @property
    def failure(self) -> str | None:
        if self.ours is None and self.theirs is None:
            return "neither side finished"
        if self.ours is None or self.theirs is None:
            return f"{'stardt' if self.ours is None else 'the peer'} did not finish"
        if len({result.quality for result in self.ours}) > 1:
            return "stardt's runs gave different trees"
        if self.ours and self.theirs:
            peer, pruned = PEERS[self.case.peer], MODES[self.case.mode].defaults
            return objection(self.ours[0].quality, self.theirs[0].quality, peer, pruned)
        return None


def table(rows: list[Row]) -> str:
    lines = [COLUMNS, ("---",) * len(COLUMNS), *map(_cells, rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _seconds(results: list[Result]) -> float:
    return median(result.usage.seconds for result in results)


def _figures(results: list[Result] | None) -> tuple[str, ...]:
    if not results:
        return ("-",) * 5
    return (
        f"{_seconds(results):.2f}",
        f"{max(result.usage.memory for result in results) / 1e6:,.0f}",
        f"{max(result.usage.temp for result in results) / 1e6:,.0f}",
        f"{results[0].quality.gini:.5f}",
        "-" if (loss := results[0].quality.log_loss) is None else f"{loss:.5f}",
    )


def _cells(row: Row) -> tuple[str, ...]:
    case = row.case
    pairs = zip(_figures(row.ours), _figures(row.theirs), strict=True)
    seconds, memory, temp, gini, log_loss = map(" / ".join, pairs)
    ratio, check = "-", "-"
    target = f"{case.target:g}x" if case.target else "-"
    if row.ours and row.theirs:
        times = _seconds(row.theirs) / _seconds(row.ours)
        ratio, check = f"{times:.2f}x", "ok"
        if case.target and times < case.target:
            target += " (missed)"
    if row.failure:
        check = f"FAILED: {row.failure}"
    statements = str(row.ours[0].statements or "-") if row.ours else "-"
    return (
        *(case.engine, case.workload, case.mode, PEERS[case.peer].title, seconds, ratio, target),
        *(memory, temp, statements, gini, log_loss, check),
    )
