"""Creating, running, listing and dropping jobs."""

import os
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stardt import log, names
from stardt.api import planning, scheduling
from stardt.api.indexing import refresh_index
from stardt.api.registering import register
from stardt.api.spec import Spec, load_spec
from stardt.api.star import tracer_for
from stardt.api.versions import metric_named
from stardt.arguments import check_whole
from stardt.engines.base import Access, Engine, Tracer
from stardt.errors import InputError, StardtError
from stardt.model.tree import Fitted
from stardt.registry import routines
from stardt.registry.models import Reference, check_name, fetch, pinned
from stardt.registry.templates import Stored
from stardt.star.holdout import DEFAULT_FRACTION

MOST_NAME_BYTES = 50  # pg_cron cuts its entries' names at 63
_CRONTAB_STAYS = "Its line in your crontab is yours to remove."


class Run(Struct, frozen=True):
    """One entry in the log."""

    id: int
    job: str
    status: str  # running, succeeded, failed or abandoned
    started_at: str
    seconds: float | None
    trained: str | None  # NAME@VERSION
    promoted: bool | None
    comparison: dict[str, Any] | None  # the metrics of the "candidate" and the "promoted" version
    scored_with: str | None
    rows: int | None
    message: str | None

    def __str__(self) -> str:
        parts = [f"run {self.id} at {self.started_at}: {self.status}"]
        if self.trained:
            parts.append(f"trained {self.trained}, {'not ' * (not self.promoted)}promoted")
        if self.scored_with:
            parts.append(f"scored {log.counted(self.rows or 0, 'row')} with {self.scored_with}")
        return log.printable("; ".join([*parts, *filter(None, [self.message])]))


class Job(Struct, frozen=True):
    """A description of a job. It holds no connection."""

    name: str
    spec: dict[str, Any]
    schedule: str | None
    scheduler: str | None
    trains: str | None
    metric: str | None
    obstacle: str | None  # why stardt.run_job cannot run it
    scores: str | None
    into: str | None
    runs: list[Run]  # the latest first
    crontab: str | None = None  # the line to add, from `create_job`

    def __str__(self) -> str:
        parts = [f"trains {self.trains}, judged by {self.metric}"] if self.trains else []
        parts += [f"scores with {self.scores} into {self.into}"] if self.scores else []
        parts.append("needs `stardt job run`" if self.obstacle else "runs in SQL alone")
        parts.append(f'{self.scheduler} "{self.schedule}"' if self.schedule else "no schedule")
        head = log.printable(f"{self.name}: {'; '.join(parts)}")
        return "\n".join([head, *(f"  {run}" for run in self.runs)])


def create_job(
    source: object,
    name: str,
    spec: str | os.PathLike[str] | Mapping[str, Any],
    *,
    schedule: str | None = None,
    scheduler: str | None = None,
    metric: str | None = None,
    show_sql: bool | Tracer = False,
) -> Job:
    """Store a job, in place of any of that name, and schedule it if pg_cron is there."""
    names.check_not_url(name, "a job's name")
    if not 0 < len(name.encode()) <= MOST_NAME_BYTES or not name.isprintable() or name[0] == "-":
        raise InputError(
            f"a job's name must be 1 to {MOST_NAME_BYTES} printable bytes, and not start with -"
        )
    if scheduler is not None and schedule is None:
        raise InputError("--scheduler goes with --schedule")
    schedule = None if schedule is None else scheduling.checked_schedule(schedule)
    options, tracer = _completed(load_spec(spec), name), tracer_for(show_sql)
    star, request = options.star(source), options.learner().request()
    obstacle = planning.obstacle(star.spec, request) if options.train else None
    with routines.transaction(source, tracer) as engine:
        columns: Stored = {
            "schedule": schedule,
            "scheduler": schedule and scheduling.choose_scheduler(engine, scheduler, obstacle),
            "trains": options.train.get("name"),
            "metric": metric_named(engine, metric or options.train.get("metric")),
            "obstacle": obstacle,
            "scores": options.predict.get("model"),
        }
        model = _model_to_score(engine, columns["scores"], columns["trains"])
    if options.train:
        with routines.registry(source, Access.WORK, tracer) as engine:
            stand_in, columns["training"] = planning.plan_training(engine, star.spec, request)
            columns["metric"] = planning.metric_for(stand_in, columns["metric"])
            planning.remark_on_judging(engine, stand_in, columns["trains"])
            train = planning.pinned_options(engine, options.train, stand_in)
        options = replace(options, train=train)
        model = stand_in if columns["scores"] == columns["trains"] else model
    if options.predict:
        assert model
        with routines.registry(source, Access.READ, tracer) as engine:
            columns["scoring"] = planning.plan_scoring(engine, model, options.predict)
    with routines.transaction(source, tracer) as engine:
        columns["spec"] = {"train": options.train, "predict": options.predict}
        old = next((job for job in _jobs(engine, 0) if job.name == name), None)
        routines.call(engine, "_save_job", name, columns)
        job = _find(engine, name)
    if old and old.scheduler == "cron" and job.scheduler != "cron":
        log.remark(_CRONTAB_STAYS)
    elif old and old.schedule and not schedule:
        log.remark(f'{name} is no longer scheduled; to keep that, add --schedule "{old.schedule}".')
    if schedule and job.scheduler == "cron":
        return replace(job, crontab=scheduling.crontab_line(source, name, schedule))
    return job


def _completed(spec: Spec, job: str) -> Spec:
    """The spec with its defaults written out."""
    train, predict = dict(spec.train), dict(spec.predict)
    if not train and not predict:
        raise InputError("a job's spec needs a [train] section, a [predict] section, or both")
    for key in sorted(train.keys() & {"out", "report"}):
        raise InputError(
            f"a job keeps its models in the registry, so [train] takes name, not {key}"
        )
    if train:
        check_name(train.setdefault("name", job))
        if not train.keys() & {"holdout", "holdout_by", "holdout_where", "index"}:
            train["holdout"] = DEFAULT_FRACTION
            log.remark(
                f"Each run holds out {DEFAULT_FRACTION:.0%} of the rows, to judge its model."
            )
    if predict:
        if not train and "model" not in predict:
            raise InputError("name the model to score with, as model in [predict]")
        predict["model"] = str(Reference.parse(predict.get("model") or train.get("name", "")))
    return Spec(train, predict)


def _model_to_score(engine: Engine, scores: str | None, trains: str | None) -> Fitted | None:
    """One that the job trains itself need not exist yet."""
    if scores is None or scores == trains:
        return None
    return fetch(engine, pinned(engine, Reference.parse(scores)))


def run_job(source: object, name: str, *, show_sql: bool | Tracer = False) -> Run:
    """Run a job now, training in this process. A failure is logged, and then raised."""
    tracer = tracer_for(show_sql)
    with routines.transaction(source, tracer) as engine:
        run = routines.call(engine, "_start_run", _find(engine, name).name, None)
    try:
        with routines.transaction(source, tracer) as engine:
            log.progress(f"Waiting for any other run of {name}")
            job = routines.call(engine, "_take_turn", run)
            version = _retrain(source, engine, job, show_sql) if job["trains"] else None
            log.progress("Judging and scoring")
            routines.call(engine, "_finish_run", run, version)
            return Run(**routines.call(engine, "_logged", run))
    except (Exception, KeyboardInterrupt) as error:
        try:
            with routines.transaction(source, tracer) as engine:
                reason = str(error) if isinstance(error, StardtError) else type(error).__name__
                routines.call(engine, "_fail_run", run, reason)
        except StardtError as another:
            log.remark(f"The failure of run {run} could not be logged: {another}")
        raise


def _retrain(source: object, engine: Engine, job: Stored, show_sql: bool | Tracer) -> int | None:
    spec = Spec(job["spec"]["train"])
    if index := spec.train.get("index"):
        refresh_index(source, index, show_sql=show_sql)
    model = spec.learner().fit(spec.star(source, show_sql=show_sql))
    assert model.training
    return register(engine, model.fitted, job["trains"], spec.train, model.training.seconds).version


def list_jobs(source: object, *, runs: int = 1, show_sql: bool | Tracer = False) -> list[Job]:
    """The role's jobs, each with its last so many runs."""
    check_whole("runs", runs, 0, 1_000_000)
    with routines.transaction(source, tracer_for(show_sql)) as engine:
        return _jobs(engine, runs)


def drop_job(source: object, name: str, *, show_sql: bool | Tracer = False) -> None:
    """Drop a job and its entry in pg_cron. Its models, scores and log stay."""
    with routines.transaction(source, tracer_for(show_sql)) as engine:
        job = _find(engine, name)
        routines.call(engine, "_drop_job", job.name)
    if job.scheduler == "cron":
        log.remark(_CRONTAB_STAYS)


def _jobs(engine: Engine, runs: int) -> list[Job]:
    found = routines.rows(engine, "_list_jobs", runs)
    return [Job(**job | {"runs": [Run(**run) for run in job["runs"]]}) for job in found]


def _find(engine: Engine, name: str) -> Job:
    names.check_not_url(name, "a job's name")
    jobs = {job.name: job for job in _jobs(engine, 0)}
    if name not in jobs:
        raise names.unknown(name, jobs, "job")
    return jobs[name]
