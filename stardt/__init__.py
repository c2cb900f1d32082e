"""Decision trees learned inside a database, from tables linked by foreign keys."""

from stardt.errors import DatabaseError, InputError, StardtError
lazy from stardt.api.indexing import Index, build_index, drop_index, list_indexes, refresh_index
lazy from stardt.api.installing import install
lazy from stardt.api.jobs import Job, Run, create_job, drop_job, list_jobs, run_job
lazy from stardt.api.learners import DecisionTree, GradientBoosting, RandomForest
lazy from stardt.api.model import Model, load
lazy from stardt.api.spec import Spec, load_spec
lazy from stardt.api.star import Star
lazy from stardt.api.versions import (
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
