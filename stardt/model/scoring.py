"""The SQL that scores rows. It joins only the tables that the tree uses."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from stardt import names, sql
from stardt.engines.dialect import Dialect
from stardt.model.conditions import Condition, merged
from stardt.model.formats import rule
from stardt.model.tree import Fitted
from stardt.sql import Expr
from stardt.star.definition import Definition
from stardt.star.expressions import parse_type
from stardt.star.roles import ROOT


def used_roles(model: Fitted) -> set[int]:
    return {feature.role for feature in model.used_features}


def leaf(model: Fitted, dialect: Dialect) -> Expr:
    """The number of a row's leaf.

    The most deeply nested child is the ELSE of its parent, and joins its CASE. The nesting then
    grows with the logarithm of the leaves, however deep the tree is.
    """
    nodes = model.tree.nodes
    branches: dict[int, list[tuple[Expr, Expr]]] = {}
    last: dict[int, int] = {}
    nesting: dict[int, int] = {}
    for number in reversed(range(len(nodes))):
        if (split := nodes[number].split) is None:
            branches[number], last[number], nesting[number] = [], number, 0
            continue
        tail = max(reversed(split.children), key=nesting.__getitem__)
        others = [(b, child) for b, child in enumerate(split.children) if child != tail]
        branches[number] = [
            (Condition.of(split, b).sql(model, dialect), sql.case(branches.pop(child), last[child]))
            for b, child in others
        ] + branches.pop(tail)
        last[number] = last[tail]
        nesting[number] = max(nesting[tail], *(nesting[child] + 1 for _, child in others))
    return sql.case(branches[0], last[0])


def reaches(model: Fitted, node: int, dialect: Dialect) -> tuple[Expr, set[int]]:
    """Whether a row passes through a node, and the roles that it takes to tell."""
    conditions = merged(model.tree.path(node))
    roles = {model.features[condition.feature].role for condition in conditions}
    return sql.all_of(condition.sql(model, dialect) for condition in conditions), roles


def node_query(model: Fitted, node: int, dialect: Dialect) -> Expr:
    test, roles = reaches(model, node, dialect)
    every = exp.Column(this=sql.everything(), table=sql.name(model.star.roles.aliases[ROOT]))
    return Definition(model.star.roles).rows(dialect, [every], roles=roles, where=[test])


def prediction_query(
    model: Fitted,
    rows: Definition,
    dialect: Dialect,
    kept: Sequence[tuple[int, str]],
    as_text: bool = False,
    reason: bool = False,
    stamps: Mapping[str, Expr] | None = None,
) -> exp.Select:
    """The `kept` (role, column) pairs, then prediction, leaf and a probability for each class.

    `as_text` gives a prediction that every engine writes alike to a file. `reason` adds the leaf's
    rule, and `stamps` are further columns.
    """
    own = names.distinct_names(["prediction", "leaf", *(f"p_{label}" for label in model.classes)])
    own += ["reason"] * reason
    kept_names = names.distinct_names((column for _, column in kept), [*own, *(stamps or ())])
    columns = {
        name: rows.roles.column(*place) for name, place in zip(kept_names, kept, strict=True)
    }
    needed = used_roles(model) | {role for role, _ in kept}
    placed = rows.rows(dialect, {**columns, "leaf": leaf(model, dialect)}, roles=needed)

    nodes = model.tree.nodes
    outcomes: list[list[sql.Operand]] = []
    for number in model.tree.leaves:
        label = model.classes[nodes[number].prediction]
        prediction = dialect.text(label) if as_text else dialect.literal(model.target.type, label)
        outcomes.append([prediction, number, *map(dialect.double, nodes[number].probabilities)])
        if reason:
            outcomes[-1].append(dialect.text(rule(model, number)))
    results: Mapping[str, Expr] = {**sql.columns(own, "leaves"), **(stamps or {})}
    if not as_text:
        results = {**results, "prediction": _in_target_type(model, results["prediction"], dialect)}
    on = sql.equal(sql.column("leaf", "t"), results["leaf"])
    join = sql.join(sql.values(outcomes, "leaves", own), on)
    return sql.select({**sql.columns(kept_names, "t"), **results}, placed, joins=[join])


def _in_target_type(model: Fitted, prediction: Expr, dialect: Dialect) -> Expr:
    native = model.target.type.native
    if not native or dialect.name != model.dialect:
        return prediction
    return exp.Cast(this=prediction, to=parse_type(native, dialect.name))
