"""The SQL that combines trees' leaves into a number, or a chance for each class."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from sqlglot import exp
lazy import numpy as np

from stardt import sql
from stardt.engines.dialect import Dialect
from stardt.model.conditions import Condition, feature_value
from stardt.model.listing import Listing
from stardt.model.routing import by_leaf
from stardt.model.tree import Fitted, Tree
from stardt.sql import Expr, Operand

ESTIMATE = "stardt_estimate"
PREDICTED = "stardt_predicted"  # the place of the likeliest class
_LEAST_EXPONENT = -100  # PostgreSQL's exp() fails where it would underflow


def carried_name(name: str, place: int) -> str:
    """For a user's column on its way past this module's own, which all have this form."""
    like_ours = re.fullmatch(r"stardt_[a-z]+(_\d{1,9})?", name.casefold())
    return f"stardt_carried_{place}" if like_ours else name


def chance_names(classes: int) -> list[str]:
    return [f"stardt_chance_{label}" for label in range(classes)]


def sum_names(classes: int) -> list[str]:
    """One sum serves for a number, or for the second of two classes."""
    return [f"stardt_sum_{label}" for label in range(classes if classes > 2 else 1)]


def feature_columns(model: Fitted, dialect: Dialect) -> dict[str, Expr]:
    return {feature_name(f): feature_value(model, f, dialect) for f in model.used}


def feature_name(feature: int) -> str:
    return f"stardt_feature_{feature}"


def estimates(
    model: Fitted, dialect: Dialect, rows: Expr, kept: Sequence[str], whole: bool = False
) -> exp.Select:
    """The `kept` columns, then ESTIMATE, or else the chances and PREDICTED.

    `rows` selects the kept columns and the `feature_columns`. If the result will be read `whole`,
    no filter need reach the tables, and behind a fence the trees can be walked in parallel.
    """
    classes = len(model.classes)
    names = sum_names(classes)

    def extended(rows: Expr, new: Mapping[str, Expr]) -> exp.Select:
        if whole:
            return dialect.fence(sql.select({**sql.columns(kept), **new}, rows))
        return dialect.extended(rows, kept, new)

    def value(feature: int) -> Expr:
        return sql.column(feature_name(feature))

    @cache  # trees share their bins, and so most of their tests
    def test(condition: Condition) -> Expr:
        return dialect.rendered(condition.test(model, dialect, value(condition.feature), listing))

    @cache
    def number(output: float) -> Expr:
        return dialect.rendered(dialect.double(output))

    listing = Listing(model, dialect)
    if looked_up := listing.columns(value):
        rows = dialect.extended(rows, [*kept, *map(feature_name, model.used)], looked_up)

    def walked(tree: Tree, outcomes: Iterable[Operand]) -> Expr:
        return dialect.rendered(by_leaf(tree, test, dict(zip(tree.leaves, outcomes, strict=True))))

    def output(tree: Tree) -> Expr:
        return walked(tree, (number(tree.nodes[n].outputs[0]) for n in tree.leaves))

    if model.is_boosted:
        margins = (
            sql.add(
                sql.added(list(map(output, model.trees[k :: len(names)]))), dialect.double(start)
            )
            for k, start in enumerate(model.start)
        )
        summed = extended(rows, dict(zip(names, margins, strict=True)))
        return from_margins(summed, kept, classes, dialect)
    if len(names) == 1:
        sums = [sql.added(list(map(output, model.trees)))]
    else:  # each tree is walked once, whatever the number of classes
        places = {
            f"stardt_place_{t}": walked(tree, range(1, len(tree.leaves) + 1))
            for t, tree in enumerate(model.trees)
        }
        rows = extended(rows, places)
        sums = leaf_sums(model.trees, sql.columns(places).values(), dialect)
    means = (sql.divide(total, len(model.trees)) for total in sums)
    averaged = extended(rows, dict(zip(names, means, strict=True)))
    return from_means(averaged, kept, classes, dialect)


def leaf_sums(trees: Sequence[Tree], places: Iterable[Expr], dialect: Dialect) -> list[Expr]:
    """Add up the outputs of leaves, given each one's place in its tree from 1. The next is none."""
    outputs = ([tree.nodes[leaf].outputs for leaf in tree.leaves] for tree in trees)
    terms = [
        [sql.item(dialect.numbers(np.append(its, 0.0)), place) for its in np.array(table).T]
        for table, place in zip(outputs, places, strict=True)
    ]
    return [sql.added(same) for same in zip(*terms, strict=True)]


def from_means(rows: Expr, kept: Sequence[str], classes: int, dialect: Dialect) -> exp.Select:
    """As `estimates`, from the `sum_names`, which hold the mean outputs of a forest's trees."""
    means: list[Expr] = list(sql.columns(sum_names(classes)).values())
    if not classes:
        return sql.select({**sql.columns(kept), ESTIMATE: means[0]}, rows)
    chances = [sql.subtract(1, means[0]), means[0]] if classes == 2 else means
    return _with_prediction(rows, kept, chances)


def from_margins(rows: Expr, kept: Sequence[str], classes: int, dialect: Dialect) -> exp.Select:
    """As `estimates`, from the `sum_names`, which hold the margins of boosting."""
    if not classes:
        return from_means(rows, kept, classes, dialect)
    margins: list[Operand] = [0] * (classes == 2)
    margins += sql.columns(names := sum_names(classes)).values()
    carried = list(dict.fromkeys([*kept, *names]))
    top = sql.call("greatest", *margins)
    if classes > 2:
        rows, top = dialect.extended(rows, carried, {"stardt_top": top}), sql.column("stardt_top")
    powers: Mapping[str, Expr] = {
        f"stardt_power_{k}": sql.call(
            "exp", sql.call("greatest", sql.subtract(m, top), _LEAST_EXPONENT)
        )
        for k, m in enumerate(margins)
    }
    rows = dialect.extended(rows, kept, powers)
    powers = sql.columns(powers)
    total = sql.added(list(powers.values()))
    if classes > 2:
        rows, total = (
            dialect.extended(rows, [*kept, *powers], {"stardt_all": total}),
            sql.column("stardt_all"),
        )
    return _with_prediction(rows, kept, [sql.divide(power, total) for power in powers.values()])


def _with_prediction(rows: Expr, kept: Sequence[str], chances: Sequence[Expr]) -> exp.Select:
    named = dict(zip(chance_names(len(chances)), chances, strict=True))
    rows = sql.select(sql.columns(kept) | named, rows)
    own = list(sql.columns(named).values())
    first_best = sql.case(((c, k) for k, c in enumerate(own)), subject=sql.call("greatest", *own))
    return sql.select({**sql.columns([*kept, *named]), PREDICTED: first_best}, rows)
