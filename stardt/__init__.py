"""Decision trees learned inside a database, from tables linked by foreign keys."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stardt.errors import DatabaseError, InputError, StardtError

if TYPE_CHECKING:
    from stardt.api.indexing import Index, build_index, drop_index, list_indexes, refresh_index
    from stardt.api.installing import install
    from stardt.api.jobs import Job, Run, create_job, drop_job, list_jobs, run_job
    from stardt.api.learners import DecisionTree, GradientBoosting, RandomForest
    from stardt.api.model import Model, load
    from stardt.api.spec import Spec, load_spec
    from stardt.api.star import Star
    from stardt.api.versions import (
        Version,
        drop_model,
        list_models,
        model_history,
        promote_model,
        rollback_model,
    )

__all__ = [
    "DatabaseError",
    "DecisionTree",
    "GradientBoosting",
    "Index",
    "InputError",
    "Job",
    "Model",
    "RandomForest",
    "Run",
    "Spec",
    "Star",
    "StardtError",
    "Version",
    "build_index",
    "create_job",
    "drop_index",
    "drop_job",
    "drop_model",
    "install",
    "list_indexes",
    "list_jobs",
    "list_models",
    "load",
    "load_spec",
    "model_history",
    "promote_model",
    "refresh_index",
    "rollback_model",
    "run_job",
]

# Imported on first use, so that `stardt --help` does not wait for numpy and sqlglot.
_HOMES = {
    "DecisionTree": "learners",
    "GradientBoosting": "learners",
    "RandomForest": "learners",
    "Model": "model",
    "install": "installing",
    "load": "model",
    "Star": "star",
    "Spec": "spec",
    "load_spec": "spec",
    "Index": "indexing",
    "build_index": "indexing",
    "drop_index": "indexing",
    "list_indexes": "indexing",
    "refresh_index": "indexing",
    "Version": "versions",
    "drop_model": "versions",
    "list_models": "versions",
    "model_history": "versions",
    "promote_model": "versions",
    "rollback_model": "versions",
    "Job": "jobs",
    "Run": "jobs",
    "create_job": "jobs",
    "drop_job": "jobs",
    "list_jobs": "jobs",
    "run_job": "jobs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stardt' has no attribute {name!r}")
    return getattr(import_module(f"stardt.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
