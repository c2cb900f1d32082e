"""Whether the parts of a model that was read from outside fit together."""

import math
from collections.abc import Iterator

from stardt.engines import DIALECTS
from stardt.errors import InputError
from stardt.model.tree import Fitted, Node, Tree
from stardt.star import expressions
from stardt.star.definition import Definition
from stardt.values import is_text_of
lazy from stardt.star.derived.faults import faults


def faults_of(model: Fitted) -> Iterator[str]:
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
