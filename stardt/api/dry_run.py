"""`train --dry-run`: how a training would go about its work, judged from a sample of the root."""

from msgspec import Struct

from stardt.api.index_training import open_index
from stardt.api.request import Request
from stardt.api.training import open_star, survey_star
from stardt.counting.layout import Layout
from stardt.counting.planner import WORTH_COLLAPSING, Planner
from stardt.engines.base import Engine
from stardt.fitting.space import Space
from stardt.log import counted, printable
from stardt.star.resolve import StarSpec
from stardt.star.roles import ROOT

SAMPLE_ROWS = 100_000  # enough to send the survey down the paths of a long table


class PlannedTable(Struct, frozen=True):
    role: str
    table: str
    rows: int  # for the root, those that would train
    features: int
    strategy: str  # scan for the root's own rows; else fold, propagate, bitmap or index

    def __str__(self) -> str:
        sizes = f"{counted(self.rows, 'row')}, {counted(self.features, 'feature')}"
        return f"{self.role} ({self.table}): {sizes}; {self.strategy}"


class TrainingPlan(Struct, frozen=True):
    algorithm: str
    task: str
    tables: list[PlannedTable]
    connections: int
    temp_bytes: int
    sampled_share: float = 1  # of the root's rows, from which the rest was judged

    def __str__(self) -> str:
        lines = [
            f"Would train {self.algorithm} for {self.task}, from:",
            *(f"  {table}" for table in self.tables),
            f"Connections: {self.connections}",
            f"Temp space: about {max(self.temp_bytes / 1e6, 1):,.0f} MB",
        ]
        if self.sampled_share < 1:
            lines.append(f"Estimated from {100 * self.sampled_share:.2g}% of the root's rows.")
        return "\n".join(map(printable, lines))

    __repr__ = __str__


def plan_of(engine: Engine, spec: StarSpec, request: Request) -> TrainingPlan:
    spec = request.rows_of(spec)
    if request.index is not None:
        return _on_index(engine, spec, request)
    star, settings = open_star(engine, spec, request)
    seen = survey_star(engine, star, settings, request, SAMPLE_ROWS)
    census, features, bitmaps = seen.census, seen.features.kept, seen.features.for_bitmaps
    roles, layout = star.definition.roles, Layout(features, len(census.classes.labels))
    strategy = "fold" if bitmaps or request.draws_rows else request.strategy
    condensed = seen.rows.multiplicity is not None
    plan = Planner(strategy, engine.dialect.costs, roles, layout, census).plan(condensed)

    rows = census.rows
    if condensed:
        rows = engine.estimate_rows(seen.rows.roles[ROOT].table)
    elif plan.collapse and not (bitmaps or request.draws_rows):
        rows //= WORTH_COLLAPSING
    connections = len(engine.shards(roles.aliases[ROOT]))
    space = Space(engine.dialect, seen, settings, plan)
    size = space.total(rows, connections, request.draws_rows) + space.stored(star.definition)

    def planned(role: int) -> PlannedTable:
        way = "scan" if role == ROOT else "propagate" if role in plan.propagated else "fold"
        return PlannedTable(
            roles[role].name,
            str(roles[role].table),
            census.table_rows.get(role, census.rows),
            len(layout.of_role(role)),
            "bitmap" if bitmaps else way,
        )

    task = "regression" if census.scale else "classification"
    tables = list(map(planned, [ROOT, *plan.dimensions]))
    return TrainingPlan(settings.algorithm, task, tables, connections, size, seen.share)


def _on_index(engine: Engine, spec: StarSpec, request: Request) -> TrainingPlan:
    opened, settings = open_index(engine, spec, request)
    root, rows = opened.contents.star.roles[ROOT].name, opened.census.rows
    table = PlannedTable(root, str(opened.name.bits), rows, len(opened.features), "index")
    # The bitmaps of two levels, in which at worst every node has a bit for every row.
    space = rows * min(2**settings.depth_limit, rows) * 3 // 32
    connections = len(opened.spread(engine, request.jobs))
    return TrainingPlan(settings.algorithm, "classification", [table], connections, space)
