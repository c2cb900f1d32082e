"""Decision trees learned inside a database, from tables linked by foreign keys."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stardt.errors import DatabaseError, InputError, StardtError

if TYPE_CHECKING:
    from stardt.api.indexing import Index, build_index, drop_index, list_indexes, refresh_index
    from stardt.api.installing import install
    from stardt.api.learners import DecisionTree
    from stardt.api.model import Model, load
    from stardt.api.spec import Spec, load_spec
    from stardt.api.star import Star

__all__ = [
    "DatabaseError",
    "DecisionTree",
    "Index",
    "InputError",
    "Model",
    "Spec",
    "Star",
    "StardtError",
    "build_index",
    "drop_index",
    "install",
    "list_indexes",
    "load",
    "load_spec",
    "refresh_index",
]

# Imported on first use, so that `stardt --help` does not wait for numpy and sqlglot.
_HOMES = {
    "DecisionTree": "learners",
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
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stardt' has no attribute {name!r}")
    return getattr(import_module(f"stardt.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
