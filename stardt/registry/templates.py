"""The SQL that the registry stores, so that the database can score and compare with no Python.

A version's `scoring` knows the model, and nothing of whose rows it will score. A `source`, which a
view or a job holds, knows the rows and nothing of the model. Each has a query with gaps, as a
template for PostgreSQL's format(), and sql/scoring.sql fits one into the other.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace
from sqlglot import exp

from stardt import sql
from stardt.engines.base import Engine
from stardt.engines.catalog import TableName
from stardt.engines.dialect import Dialect
from stardt.model import scoring
from stardt.model.tree import Fitted
from stardt.sql import Expr
from stardt.star.checks import is_unmatched
from stardt.star.definition import Definition
from stardt.star.derived.checks import first_overlap, links_of
from stardt.star.derived.instants import INSTANT, moment_of
from stardt.star.derived.joining import LINKED_MOMENT
from stardt.star.expressions import Expression
from stardt.star.identity import Identity
from stardt.star.roles import ROOT, Children, Moment, Roles, Versions

Stored = dict[str, Any]

_GAP = f"stardt_gap_{secrets.token_hex(8)}"  # in no name or value of a user's


def _gap(number: int) -> Expr:
    return exp.Var(this=f"{_GAP}{number}")


def _template(query: Expr, dialect: Dialect) -> str:
    for node in list(query.find_all(exp.Table, exp.Column)):
        if node.name == _GAP:
            node.this.replace(_gap(1)) if isinstance(node, exp.Table) else node.replace(_gap(2))
    text = dialect.render(query).replace("%", "%%")
    return text.replace(f"{_GAP}1", "%1$s").replace(f"{_GAP}2", "%2$s")


def scoring_of(model: Fitted, dialect: Dialect) -> Stored:
    """`query` has gaps for the root's rows and for a list of their columns to carry along.

    It `reads` some columns of the root and uses some `features`. It gives `columns`, and `reason`.
    Derived roles rely on some `keys`, on the `summarised` tables, on links whose `orphans` a query
    counts, and on a `moment` that is added to a source that has none, and may be `fixed`.
    """
    roles = model.star.roles
    gapped = roles.with_root(TableName("", _GAP))
    derived = [role for role in scoring.used_roles(model) if not roles.plain([role])]
    if timed := any(roles[role].timed for role in roles.on_the_way(derived)):
        carried = Expression.of_column(LINKED_MOMENT, dialect.name)
        gapped = replace(gapped, moment=Moment(carried, INSTANT))
    query = scoring.prediction_query(
        model, Definition(gapped), dialect, [(ROOT, _GAP)], reason=not model.is_ensemble
    )
    if model.is_ensemble:  # a job that asks for reasons goes on if one is promoted
        query.select(exp.alias_(sql.cast(exp.Null(), "text"), "reason"), copy=False)
    columns = query.named_selects[1:-1]
    read = {c.name for c in query.find_all(exp.Column) if c.table == roles.aliases[ROOT]}
    own = {f.column for f in model.features if f.role == ROOT}
    for link in (roles[role] for role in roles.children(ROOT)):
        own.update(link.foreign_key, (test.column for test in link.parent_tests))
    return {
        "query": _template(query, dialect),
        "reads": sorted(read & own),
        "columns": columns,
        "features": [f for f in model.used if model.features[f].role not in derived],
        "keys": keys(dialect, gapped, (), derived),
        "summarised": [dialect.render(table.sql()) for table in roles.summarised(derived)],
        "orphans": _orphans(gapped, derived, dialect),
        "moment": dialect.render(_moment(roles, dialect)) if timed else None,
        "fixed": bool(timed and roles.moment and roles.moment.is_fixed),
    }


def _orphans(roles: Roles, derived: Iterable[int], dialect: Dialect) -> str | None:
    """It counts them for each link on the way to these roles, under the role's number."""
    if not (linked := [role for role in roles.on_the_way(derived) if not roles[role].computed]):
        return None
    counts = {str(role): sql.count(is_unmatched(roles, role, dialect)) for role in linked}
    query = Definition(roles).all_rows(dialect, {"total": sql.count(), **counts}, roles=linked)
    return _template(query, dialect)


def _moment(roles: Roles, dialect: Dialect) -> Expr:
    """A column of the root's rows, which makes its own joins."""
    assert roles.moment
    moment = moment_of(roles, dialect)
    if joins := roles.joins(roles.moment.expression.roles):
        moment = sql.subquery(sql.select([moment], sql.select([1]), joins=joins))
    return exp.alias_(moment, LINKED_MOMENT, copy=False)


def source(
    engine: Engine,
    rows: Definition,
    kept: Mapping[str, Expr],
    roles: Iterable[int] = (),
    where: Sequence[Expr] = (),
    dated: bool = False,
) -> Stored:
    """`query` has a gap for the columns that a model reads from the root, which is called `alias`.

    It carries a column for each of `names`, and was written for the search `path`. If it is
    `dated`, it also carries the moment at which to score.
    """
    carried = (
        exp.alias_(c, f"stardt_kept_{i}", copy=False) for i, c in enumerate(kept.values(), 1)
    )
    moment = [_moment(rows.roles, engine.dialect)] if dated else []
    query = rows.all_rows(engine.dialect, [_gap(1), *carried, *moment], roles=roles, where=where)
    [(path,)] = engine.rows(sql.select([sql.call("current_setting", sql.string("search_path"))]))
    return {
        "query": _template(query, engine.dialect),
        "alias": rows.roles.aliases[ROOT],
        "table": to_builtins(rows.roles[ROOT].table),
        "names": list(kept),
        "path": path,
        "dated": dated,
    }


def keys(dialect: Dialect, roles: Roles, key: Sequence[str], joined: Iterable[int]) -> list[Stored]:
    """What each run must find unique, among the rows that pass `tests`: see stardt._check_keys.

    The key of versions may repeat, so it has a query for an `overlap`, with a gap for the root.
    """

    def entry(role: int, columns: Sequence[str], tests: Iterable[Expr]) -> Stored:
        parent = roles[roles.parent(role)].table
        return {
            "parent": None if parent.name == _GAP else dialect.render(parent.sql()),
            "foreign_key": roles[role].foreign_key,
            "table": dialect.render(roles[role].table.sql()),
            "alias": roles.aliases[role],
            "columns": columns,
            "tests": dialect.render(sql.all_of(tests)),
        }

    found = [entry(ROOT, key, [])] if key else []
    for role in roles.on_the_way(joined):
        own, derived = roles[role], roles[role].derived
        present = [*map(sql.not_null, roles.own_key(role)), *roles.tests(role)]
        if isinstance(derived, Children):
            for link in links_of(derived):
                found += keys(dialect, link, (), [1])
        elif isinstance(derived, Versions):
            overlap = _template(first_overlap(roles, role, dialect), dialect)
            found.append({**entry(role, own.own_key, present), "overlap": overlap})
        elif not own.computed:
            found.append(entry(role, own.own_key, present))
    return found


def trial(engine: Engine, star: Definition, identity: Identity, existed: Expr | None) -> Stored:
    """The source on which a version is compared with others that have the same `question`.

    `existed` is false for rows that are known to have arrived after training.
    """
    dialect, roles = engine.dialect, star.roles
    star = replace(star, identity=identity)
    assert star.target
    kept = {
        "id": sql.cast(sql.call("row", *identity.values(roles, dialect)), "text"),
        "actual": star.label(dialect),
        "held": sql.all_of([*star.filters(dialect), star.held(dialect)]),
        "seen": sql.coalesce(sql.all_of([star.may_have_trained(dialect), existed]), sql.any_of([])),
    }
    everything = replace(star, where=(), holdout=None, weight=None)
    labelled = sql.not_null(star.label(dialect))
    question = [
        to_builtins(roles[ROOT].table),
        [part.expression.text for part in identity.parts],
        star.target.expression.words(roles),
    ]
    rows = source(engine, everything, kept, star.expression_roles, [labelled])
    return {**rows, "question": question}
