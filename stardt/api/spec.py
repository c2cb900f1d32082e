"""`Spec`: a set of options, whose keys are the parameters of `Star`, the learner and `predict`."""

import inspect
import os
import re
from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path
from typing import Any, get_type_hints

from msgspec import Struct, ValidationError, convert, field

from stardt import names
from stardt.api.learners import KINDS, Learner, learner
from stardt.api.model import Model
from stardt.api.star import Names, Pairs, Star
from stardt.errors import InputError
from stardt.files import check_writable, replacing
lazy from stardt.api.inspection import Inspection
lazy from stardt.api.spec_file import BACKSLASHES, as_toml, read

type Options = dict[str, Any]

_IN_TOML = {
    Names: list[str] | str,
    Pairs: list[str] | dict[str, str] | str,
    str | date | None: str,
}


def _parameters(function: Callable[..., Any]) -> Options:
    """The type of each optional parameter."""
    hints, all_ = get_type_hints(function), inspect.signature(function).parameters
    optional = (name for name, its in all_.items() if its.default is not its.empty)
    return {name: _IN_TOML.get(hints[name], hints[name]) for name in optional}


_STAR = _parameters(Star.__init__)
_LEARNER = {name: its for kind in KINDS for name, its in _parameters(kind.__init__).items()}
_OUTPUTS = {"out": str, "name": str, "report": str}
_TRAIN = {**_STAR, **_LEARNER, **_OUTPUTS, "metric": str}
del _TRAIN["show_sql"]
_PREDICT = {
    **{name: _STAR[name] for name in ("schema", "table", "key", "where", "as_of")},
    **{"model": str, "into": str, "mode": str, "keep": list[str] | str},
    **{"reason": bool, "allow_orphans": bool},
}


class Spec(Struct, frozen=True):
    """The options of training and of scoring, each by its parameter's name."""

    train: Options = field(default_factory=dict)
    predict: Options = field(default_factory=dict)

    def star(self, source: object, **overrides: Any) -> Star:
        return Star(source, **self._among(_STAR, overrides))

    def learner(self, **overrides: Any) -> Learner:
        return learner(**self._among(_LEARNER, overrides))

    def fit(self, source: object, **overrides: Any) -> Model:
        """Train as `stardt train --spec` does. Options given here win over the file's."""
        for name in overrides.keys() - {*_TRAIN, *_STAR}:
            raise names.unknown(name, _TRAIN, "option")
        star = self.star(source, **overrides)
        return self.learner(**overrides).fit(star, **self._among(_OUTPUTS, overrides))

    def inspect(
        self, source: object, out: str | os.PathLike[str] | None = None, **overrides: Any
    ) -> Inspection:
        """Inspect as `stardt inspect --spec` does. `out` gets this spec, with the overrides."""
        if out is not None:
            check_writable(Path(out), source)
        train = self._among(_TRAIN, overrides)
        inspection = self.star(source, **overrides).inspect(train.get("task"))
        if out is not None:
            with replacing(Path(out)) as draft:
                draft.write_text(as_toml(train, self.predict, inspection), "utf-8")
        return inspection

    def _among(self, wanted: Options, overrides: Options) -> Options:
        given = {name: value for name, value in overrides.items() if value not in (None, ())}
        # The hold-out is one choice, so one kind of it replaces the other.
        rivals = {"holdout", "holdout_by"} if "holdout_where" in given else set()
        rivals |= {"holdout_where"} if given.keys() & {"holdout", "holdout_by"} else set()
        own = {name: value for name, value in self.train.items() if name not in rivals}
        return {name: value for name, value in (own | given).items() if name in wanted}


def load_spec(spec: str | os.PathLike[str] | Mapping[str, Any]) -> Spec:
    """Read a TOML file, or a mapping of the same shape. Keys outside a section are [train]'s."""
    origin = "the spec" if isinstance(spec, Mapping) else str(spec)
    names.check_not_url(origin, "a spec file")
    document = dict(spec) if isinstance(spec, Mapping) else read(Path(spec))
    sections = {name: document.pop(name, {}) for name in ("train", "predict")}
    for name, value in (document | sections).items():
        if isinstance(value, Mapping) and name.replace("-", "_") not in {*sections, *_TRAIN}:
            raise names.unknown(name, sections, "section", origin)
        if name in sections and not isinstance(value, Mapping):
            raise InputError(f"in {origin}, {name} must be a section: write [{name}]")
    return Spec(
        _checked([*document.items(), *sections["train"].items()], _TRAIN, f"[train] of {origin}"),
        _checked([*sections["predict"].items()], _PREDICT, f"[predict] of {origin}"),
    )


def _checked(given: list[tuple[str, Any]], types: Options, place: str) -> Options:
    options: Options = {}
    for key, value in given:
        if (name := key.replace("-", "_")) not in types:
            raise names.unknown(key, types, "option", place)
        if name in options:
            raise InputError(f"{key} is given twice in {place}")
        if name == "out" and re.search(r"[\0-\x1f]", str(value)):  # as in "models\tree.json"
            raise InputError(f"out in {place} has a control character; {BACKSLASHES}")
        try:
            options[name] = convert(
                value.isoformat() if isinstance(value, date) else value, types[name]
            )
        except ValidationError as error:
            raise InputError(f"{key} in {place}: {str(error).lower()}") from error
    return options
