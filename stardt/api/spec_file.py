"""A spec as TOML: read with advice on common slips, and written with comments to choose from."""

import io
import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stardt.errors import InputError
from stardt.files import decoded
lazy from stardt.api.inspection import Inspection

BACKSLASHES = "put text that has backslashes, such as a Windows path, in 'single quotes'"
_SLIPS = {
    "[\u2018\u2019\u201c-\u201e]": "type straight quotes in place of the curly ones",
    "[\xa0\u3000]": "type plain spaces in place of the no-break ones",
    r"\\": BACKSLASHES,
}


def read(path: Path) -> dict[str, Any]:
    try:
        text = decoded(io.BytesIO(path.read_bytes()), str(path), lambda file: file.read())
    except OSError as error:
        raise InputError(f"cannot read the spec {path}: {error.strerror}") from error
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text
        advice = (f"; {fix}" for slip, fix in _SLIPS.items() if re.search(slip, line))
        raise InputError(f"{path} is not valid TOML: {error}{next(advice, '')}") from error


def as_toml(train: Mapping[str, Any], predict: Mapping[str, Any], inspection: Inspection) -> str:
    """The features are listed in a comment, since a list in force would shut out new columns."""
    own = dict(train)
    links = []
    if inspection.suggestions:
        given = own.pop("join", [])
        links = [
            "join = [",
            *(f"    {_value(j)}," for j in ([given] if isinstance(given, str) else given)),
        ]
        links.append("    # These links were suggested. Delete any that is wrong.")
        links += [*(f"    {_value(s.join)},  # {s.evidence}" for s in inspection.suggestions), "]"]
    lines = ["[train]", *_pairs(own), *links]
    if "features" not in train:
        lines += ["", "# The features found. To choose among them, uncomment the list and edit it."]
        found = (f"#     {_value(name)}," for name in inspection.root.feature_names())
        lines += ["# features = [", *found, "# ]"]
    if predict:
        lines += ["", "[predict]", *_pairs(predict)]
    return "\n".join(lines) + "\n"


def _pairs(options: Mapping[str, Any]) -> list[str]:
    return [f"{name} = {_value(value)}" for name, value in options.items()]


def _value(value: object) -> str:
    """TOML spells values as JSON does, but for tables and the character DEL."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_value(k)} = {_value(v)}" for k, v in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
