"""The model file: JSON with a format version and a checksum. Reading it runs no code."""

import hashlib
import json
import secrets
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import ValidationError, convert, to_builtins
from msgspec.json import encode
from msgspec.structs import replace

from stardt.errors import InputError
from stardt.files import replacing
from stardt.model.tree import Fitted
lazy from stardt.model.validity import faults_of

FORMAT = "stardt-model"
VERSION = 1


def save(model: Fitted, path: Path) -> None:
    head = json.dumps({"format": FORMAT, "version": VERSION, "sha256": checksum_of(model)})
    dumps = partial(json.dumps, ensure_ascii=False, allow_nan=False)
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(f'{head.removesuffix("}")}, "model": ')
        file.writelines(_pieces(_fields(model), map(to_builtins, model.trees), dumps))
        file.write("}\n")


def checksum_of(model: Fitted) -> str:
    return _digest(_pieces(_fields(model), map(to_builtins, model.trees), _canonical))


def checksum(body: Any) -> str:
    """Of the content, so that a tool may indent the file, sort its keys, or write 2.0 as 2."""
    if isinstance(body, dict) and isinstance(body.get("trees"), list):
        return _digest(_pieces(body, body["trees"], _canonical))
    return _digest([_canonical(body)])


def _canonical(content: Any) -> str:
    return json.dumps(json.loads(json.dumps(content), parse_int=float), sort_keys=True)


def _digest(pieces: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece.encode())
    return digest.hexdigest()


def _fields(model: Fitted) -> dict[str, Any]:
    return dict(to_builtins(replace(model, trees=())))


def _pieces(
    fields: dict[str, Any], trees: Iterable[Any], dumps: Callable[[Any], str]
) -> Iterator[str]:
    """A model's JSON, a tree at a time: all of a forest at once would take hundreds of MB."""
    gap = secrets.token_hex()
    head, tail = dumps({**fields, "trees": [gap]}).split(f'"{gap}"')
    yield head
    yield from (", " * bool(place) + dumps(tree) for place, tree in enumerate(trees))
    yield tail


def load(path: Path) -> Fitted:
    try:
        document = json.loads(path.read_bytes())
        encode(document)  # which refuses half of a character, such as \ud800
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and error.doc and not error.pos:
            raise InputError(
                f"{path} is not a stardt model file; `train --out` makes one"
            ) from error
        raise InputError(f"{path} is not a whole model file: {error}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a stardt model file")
    check_version(document.get("version"), str(path))
    if document.get("sha256") != checksum(document.get("model")):
        raise InputError(f"{path} was edited or damaged: its checksum does not match")
    return validated(document.get("model"), str(path))


def check_version(version: object, origin: str) -> None:
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{origin} was edited or damaged: its format version is {version!r}")
    if version != VERSION:
        raise InputError(
            f"{origin} has format version {version}, and this stardt reads version {VERSION}; "
            "a newer model needs a newer stardt"
        )


def validated(body: object, origin: str) -> Fitted:
    """The model that some parsed JSON describes. `origin` names it in errors."""
    try:
        model = convert(body, Fitted, strict=False)
    except ValidationError as error:
        raise InputError(f"{origin} is not a valid model: {error}") from error
    if fault := next(faults_of(model), None):
        raise InputError(f"{origin} is not a valid model: {fault}")
    return model
