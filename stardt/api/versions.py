"""Listing, promoting and dropping the versions of registered models."""

from typing import Any

from msgspec import Struct

from stardt import log
from stardt.api.star import tracer_for
from stardt.engines.base import Engine, Tracer
from stardt.errors import InputError
from stardt.registry import routines
from stardt.registry.models import Reference, pinned

_SHOWN_METRICS = ("accuracy", "auc", "log_loss", "rmse", "mae", "r2")


class Version(Struct, frozen=True):
    """A description of one version of a registered model. It holds no connection."""

    name: str
    version: int
    promoted: bool
    trained_at: str
    promoted_at: str | None  # when it last was
    seconds: float
    rows: int
    spec: dict[str, Any]
    metrics: dict[str, Any] | None  # on its held-out rows

    def __str__(self) -> str:
        parts = [
            f"{self.name}@{self.version}{' (promoted)' * self.promoted}: trained {self.trained_at}",
            f"{log.counted(self.rows, 'row')} in {self.seconds:.1f} s",
        ]
        if self.metrics:
            found = ((name, self.metrics.get(name)) for name in _SHOWN_METRICS)
            figures = (f"{name} {value:.4f}" for name, value in found if value is not None)
            held = log.counted(self.metrics["rows"], "held-out row")
            parts.append(", ".join([held, *figures]))
        return log.printable("; ".join(parts))


def list_models(source: object, *, show_sql: bool | Tracer = False) -> list[Version]:
    """The promoted version of each of the role's models."""
    with routines.transaction(source, tracer_for(show_sql)) as engine:
        return _versions(engine, None)


def model_history(source: object, name: str, *, show_sql: bool | Tracer = False) -> list[Version]:
    """Every version of a model, the oldest first."""
    with routines.transaction(source, tracer_for(show_sql)) as engine:
        return _versions(engine, pinned(engine, Reference.parse(name)).name)


def promote_model(
    source: object, model: str, *, metric: str | None = None, show_sql: bool | Tracer = False
) -> Version:
    """Promote NAME@VERSION, or the latest version of NAME; given a metric, only if no worse."""
    with routines.transaction(source, tracer_for(show_sql)) as engine:
        pinned(engine, wanted := Reference.parse(model))
        routines.call(engine, "promote", wanted.name, wanted.version, metric_named(engine, metric))
        return _promoted(engine, wanted.name)


def rollback_model(source: object, name: str, *, show_sql: bool | Tracer = False) -> Version:
    """Undo the last promotion that has not been undone."""
    if Reference.parse(name).version is not None:
        raise InputError(f"rollback takes a name alone; to return to {name}, promote it")
    with routines.transaction(source, tracer_for(show_sql)) as engine:
        routines.call(engine, "roll_back", pinned(engine, Reference(name)).name)
        return _promoted(engine, name)


def drop_model(source: object, model: str, *, show_sql: bool | Tracer = False) -> None:
    """Drop NAME@VERSION, or NAME with all its versions. Tables of its scores stay."""
    with routines.transaction(source, tracer_for(show_sql)) as engine:
        pinned(engine, wanted := Reference.parse(model))
        routines.call(engine, "drop_model", wanted.name, wanted.version)


def metric_named(engine: Engine, typed: str | None) -> str | None:
    if typed is None:
        return None
    metric = typed.lower().replace("-", "_")
    routines.call(engine, "_direction", metric)  # which checks it
    return metric


def _versions(engine: Engine, name: str | None) -> list[Version]:
    return [Version(**found) for found in routines.rows(engine, "_list_versions", name)]


def _promoted(engine: Engine, name: str) -> Version:
    return next(version for version in _versions(engine, name) if version.promoted)
