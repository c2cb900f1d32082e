"""Decision trees learned inside a database, from tables linked by foreign keys."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stardt.errors import DatabaseError, InputError, StardtError

if TYPE_CHECKING:
    from stardt.api.installing import install
    from stardt.api.learners import DecisionTree
    from stardt.api.model import Model, load
    from stardt.api.star import Star

__all__ = [
    "DatabaseError",
    "DecisionTree",
    "InputError",
    "Model",
    "Star",
    "StardtError",
    "install",
    "load",
]

# Imported on first use, so that `stardt --help` does not wait for numpy and sqlglot.
_HOMES = {
    "DecisionTree": "learners",
    "Model": "model",
    "install": "installing",
    "load": "model",
    "Star": "star",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stardt' has no attribute {name!r}")
    return getattr(import_module(f"stardt.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
