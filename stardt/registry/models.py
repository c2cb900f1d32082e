"""Reading the models that the database stores."""

import json
import re

from msgspec import Struct

from stardt import names, sql
from stardt.engines.base import Engine
from stardt.errors import InputError
from stardt.model import file
from stardt.model.tree import Fitted
from stardt.registry import routines


class Reference(Struct, frozen=True):
    name: str
    version: int | None = None  # None for whichever is promoted

    @staticmethod
    def parse(typed: str) -> Reference:
        names.check_not_url(typed, "a model's name")
        found = re.fullmatch(r"(.*)@([0-9]+)", typed, re.DOTALL)
        return Reference(found[1], int(found[2])) if found else Reference(typed)

    def __str__(self) -> str:
        return self.name if self.version is None else f"{self.name}@{self.version}"


def check_name(name: str) -> None:
    """Refuse a bad name before the training that would fill it."""
    if not name or Reference.parse(name).version is not None:
        raise InputError("the model needs a name, and one that does not end in @ and a number")


def pinned(engine: Engine, reference: Reference, what: str = "model") -> Reference:
    """The version that a reference means now, or an error with the nearest ones that exist."""
    versions = routines.rows(engine, "_list_versions", reference.name)
    if not versions:
        known = (model["name"] for model in routines.rows(engine, "_list_versions", None))
        raise names.unknown(reference.name, known, what)
    for own in versions:
        if own["promoted"] if reference.version is None else own["version"] == reference.version:
            return Reference(reference.name, own["version"])
    raise InputError(f"there is no version {reference}; `stardt models history` lists them")


def fetch(engine: Engine, version: Reference) -> Fitted:
    """One of the current role's models, checked as a model file is."""
    stored = sql.call("stardt._version", sql.string(str(version)))
    columns = [sql.column("format_version"), sql.cast(sql.column("model"), "text")]
    [(format_version, body)] = engine.rows(sql.select(columns, stored))
    origin = f'the stored model "{version}"'
    file.check_version(format_version, origin)
    return file.validated(json.loads(body), origin)
