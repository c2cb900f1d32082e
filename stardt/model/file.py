"""The model file: JSON with a format version and a checksum. Reading it runs no code."""

import hashlib
import json
import math
import secrets
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import ValidationError, convert, to_builtins
from msgspec.json import encode
from msgspec.structs import replace

from stardt.engines import DIALECTS
from stardt.errors import InputError
from stardt.files import replacing
from stardt.model.tree import Fitted, Node, Tree
from stardt.star import expressions
from stardt.star.definition import Definition
from stardt.values import is_text_of
lazy from stardt.star.derived.faults import faults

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
    if fault := next(_faults(model), None):
        raise InputError(f"{origin} is not a valid model: {fault}")
    return model


def _faults(model: Fitted) -> Iterator[str]:
    """What the types alone do not rule out. Each check may rely on those before it."""
    roles = model.star.roles.all
    if not roles or roles[0].parent is not None or len(model.orphans) != len(roles):
        yield "its roles do not start at a root"
    if any(
        r.parent is None or not 0 <= r.parent < i or not r.keys for i, r in enumerate(roles) if i
    ):
        yield "its roles do not form a tree"
    if not model.star.target or not model.trees or model.star.is_regression == bool(model.classes):
        yield "it needs a target, a tree, and classes unless it is a regression"
    if not _combines(model):
        yield "its trees do not make an ensemble"
    if not all(is_text_of(model.target.type, label) for label in model.classes):
        yield "a class is not of the target's type"
    if not {model.dialect, *(e.dialect for e in model.star.expressions)} <= set(DIALECTS):
        yield "its dialect is unknown"
    if not {*model.star.expression_roles, *(f.role for f in model.features)} <= set(
        range(len(roles))
    ):
        yield "it uses a role that it does not have"
    if model.star.roles.moment or any(role.derived for role in roles):
        yield from faults(model.star.roles, [(f.role, f.column) for f in model.used_features])
    if (held := model.star.holdout) and not (held.where or held.by or model.star.identity):
        yield "its hold-out has no rule"
    try:
        check_stored_sql(model.star, model.dialect)
    except InputError as error:
        yield str(error)
    for tree in model.trees:
        if not _is_tree(tree):
            yield "its nodes do not form a tree"
        yield from (
            f"node {i} is inconsistent" for i, n in enumerate(tree.nodes) if not _fits(model, n)
        )


def check_stored_sql(star: Definition, dialect: str) -> None:
    """Refuse any text that would be more than one read-only expression or type in a statement."""
    for expression in star.expressions:
        expressions.parse(expression.resolved_text(star.roles), expression.dialect)
    if star.target and star.target.type.native:
        expressions.parse_type(star.target.type.native, dialect)


def _combines(model: Fitted) -> bool:
    if not model.is_ensemble:
        return len(model.trees) == 1 and not model.start
    classes = len(model.classes)
    margins = classes if classes > 2 else 1
    boosts = len(model.start) == margins and classes != 1 and len(model.trees) % margins == 0
    return model.rows > 0 and (not model.start or (boosts and all(map(math.isfinite, model.start))))


def _is_tree(tree: Tree) -> bool:
    children = sorted(child for split in tree.splits for child in split.children)
    return (
        bool(tree.nodes)
        and children == list(range(1, len(tree.nodes)))
        and all(step.parent < child for child, step in tree.steps.items())
    )


def _fits(model: Fitted, node: Node) -> bool:
    for mass in (node.counts, node.counts if node.weights is None else node.weights):
        if len(mass) != max(len(model.classes), 1) or min(mass) < 0 or not 0 < sum(mass) < math.inf:
            return False
    has_value = node.value is not None and math.isfinite(node.value)
    if has_value != (model.is_boosted or not model.classes):
        return False
    if (split := node.split) is None:
        return True
    if not 0 <= split.gain < math.inf:
        return False
    branches = range(len(split.children))
    if not (
        0 <= split.feature < len(model.features) and {split.missing, split.unseen} <= {*branches}
    ):
        return False
    feature = model.features[split.feature]
    values = [*split.thresholds, *(value for group in split.categories for value in group)]
    if feature.categorical:
        shaped = len(split.categories) == len(branches) and not split.thresholds
    else:
        shaped = len(branches) - len(split.thresholds) in (1, 2) and not split.categories
    return shaped and len(branches) > 1 and all(is_text_of(feature.type, v) for v in values)
