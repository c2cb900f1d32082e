"""The SQL that scores rows. It joins only the tables that the model uses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from sqlglot import exp

from stardt import names, sql
from stardt.engines.dialect import Dialect
from stardt.errors import InputError
from stardt.model import estimates
from stardt.model.conditions import feature_value, merged
from stardt.model.formats import rule
from stardt.model.listing import Listing
from stardt.model.masks import Masks
from stardt.model.routing import by_leaf
from stardt.model.tree import Fitted
from stardt.sql import Expr
from stardt.star.definition import Definition
from stardt.star.expressions import parse_type
from stardt.star.roles import ROOT


class Delivery(Struct, frozen=True):
    """What the place that scores go to asks of their query."""

    as_text: bool = False  # a prediction that every engine writes alike to a file
    stamps: Mapping[str, Expr] = frozendict()  # further columns
    whole: bool = False  # read once and in full: faster, but no filter on it can use an index
    masks: Masks | None = None  # a quicker way to the leaves than the CASE


AS_A_VIEW = Delivery()


def used_roles(model: Fitted) -> set[int]:
    return {feature.role for feature in model.used_features}


def leaf(model: Fitted, dialect: Dialect) -> Expr:
    """The number of a row's leaf."""
    numbers = {number: number for number in model.tree.leaves}
    listing = Listing(model, dialect)
    walked = by_leaf(model.tree, lambda condition: condition.sql(model, dialect, listing), numbers)
    if looked_up := listing.columns(lambda feature: feature_value(model, feature, dialect)):
        once = sql.subquery(sql.select(looked_up), "stardt_bits")
        return sql.subquery(sql.select([walked], once))
    return walked


def reaches(model: Fitted, node: int, dialect: Dialect) -> tuple[Expr, set[int]]:
    """Whether a row passes through a node, and the roles that it takes to tell."""
    conditions = merged(model.tree.path(node))
    roles = {model.features[condition.feature].role for condition in conditions}
    return sql.all_of(condition.sql(model, dialect) for condition in conditions), roles


def node_query(model: Fitted, node: int, dialect: Dialect) -> Expr:
    test, roles = reaches(model, node, dialect)
    return root_rows(Definition(model.star.roles), dialect, roles, [test])


def root_rows(star: Definition, dialect: Dialect, roles: Iterable[int], where: list[Expr]) -> Expr:
    every = exp.Column(this=sql.everything(), table=sql.name(star.roles.aliases[ROOT]))
    return star.rows(dialect, [every], roles=roles, where=where)


def prediction_query(
    model: Fitted,
    rows: Definition,
    dialect: Dialect,
    kept: Sequence[tuple[int, str]],
    *,
    reason: bool = False,
    delivery: Delivery = AS_A_VIEW,
) -> exp.Select:
    """The `kept` (role, column) pairs, then prediction, leaf and a probability for each class.

    `reason` adds the leaf's rule. An ensemble has no leaf and no rule.
    """
    as_text, stamps, whole = delivery.as_text, delivery.stamps, delivery.whole
    if reason and model.is_ensemble:
        raise InputError("--reason gives the rule of one leaf, so it needs a single tree")
    chances = (f"p_{label}" for label in model.classes)
    own = names.distinct_names(["prediction", *["leaf"] * (not model.is_ensemble), *chances])
    own += ["reason"] * reason
    kept_names = names.distinct_names((column for _, column in kept), [*own, *stamps])
    columns = {
        estimates.carried_name(name, i): rows.roles.column(*kept[i])
        for i, name in enumerate(kept_names)
    }
    results = dict(zip(kept_names, sql.columns(columns).values(), strict=True))
    needed = used_roles(model) | {role for role, _ in kept}
    if model.is_ensemble:
        read = rows.rows(dialect, columns | estimates.feature_columns(model, dialect), roles=needed)
        source, joins = estimates.estimates(model, dialect, read, list(columns), whole), []
        results |= zip(own, _combined(model, dialect, as_text), strict=True)
    else:
        described, key = _leaves(model, dialect, as_text, reason), "leaf"
        results |= sql.columns(own, "leaves")
        if delivery.masks:
            own.append(key := "stardt_place")
            described = ([*row, place] for place, row in enumerate(described))
            source = delivery.masks.placed(rows, columns, (role for role, _ in kept), key)
        else:
            source = rows.rows(dialect, {**columns, key: leaf(model, dialect)}, roles=needed)
        if whole:  # or the join would walk the tree twice: to hash the leaf, and to compare it
            source = dialect.fence(source)
        on = sql.equal(sql.column(key, "t"), sql.column(key, "leaves"))
        joins = [sql.join(sql.values(described, "leaves", own), on)]
    if model.classes and not as_text:
        results["prediction"] = _in_target_type(model, results["prediction"], dialect)
    return sql.select({**results, **stamps}, source, joins=joins)


def _leaves(
    model: Fitted, dialect: Dialect, as_text: bool, reason: bool
) -> Iterator[list[sql.Operand]]:
    for number in model.tree.leaves:
        node = model.tree.nodes[number]
        rules = [dialect.text(rule(model, number))] if reason else []
        if node.value is not None:
            yield [dialect.double(node.value), number, *rules]
        else:
            prediction = _label(model, node.prediction, dialect, as_text)
            yield [prediction, number, *map(dialect.double, node.probabilities), *rules]


def _combined(model: Fitted, dialect: Dialect, as_text: bool) -> list[Expr]:
    """An ensemble's prediction and probabilities, from its estimates."""
    if not model.classes:
        return [sql.column(estimates.ESTIMATE)]
    labels = ((k, _label(model, k, dialect, as_text)) for k in range(len(model.classes)))
    chances = sql.columns(estimates.chance_names(len(model.classes)))
    return [sql.case(labels, subject=sql.column(estimates.PREDICTED)), *chances.values()]


def _label(model: Fitted, place: int, dialect: Dialect, as_text: bool) -> Expr:
    label = model.classes[place]
    return dialect.text(label) if as_text else dialect.literal(model.target.type, label)


def _in_target_type(model: Fitted, prediction: Expr, dialect: Dialect) -> Expr:
    native = model.target.type.native
    if not native or dialect.name != model.dialect:
        return prediction
    return exp.Cast(this=prediction, to=parse_type(native, dialect.name))
