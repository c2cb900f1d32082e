"""Finding the frequent categories of a child's columns, among the rows that training may see."""

from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace
from sqlglot import exp

from stardt import sql
from stardt.engines.base import Engine
from stardt.engines.catalog import Table
from stardt.engines.dialect import Dialect
from stardt.sql import Expr
from stardt.star.checks import has_key
from stardt.star.definition import Definition
from stardt.star.derived.aggregating import ASKED, AT, MOMENT
from stardt.star.derived.joining import Joiner
from stardt.star.expressions import Expression, Reference
from stardt.star.identity import Identity, Part
from stardt.star.roles import Children, Field, Roles, Summary
from stardt.values import parse_number, to_text

MOST_SHARES = 10
LEAST_SHARE = 0.01
PARENTS = 5000  # whose children are looked at: those with the least hash


class Categories(Struct):
    distinct: int = 0
    rows: int = 0
    characters: int = 0
    frequent: list[str] = field(default_factory=list)


def find_categories(
    engine: Engine, star: Definition, role: int, parent: Table, fields: Sequence[Field]
) -> dict[Field, Categories]:
    found = {own: Categories() for own in fields}
    passes = sql.chunks(fields, sql.SETS_IN_A_PASS)
    if not passes:
        return found
    parents = _parents(engine, star, role, parent)
    queries = [_query(engine.dialect, star, role, parents.copy(), some) for some in passes]
    for some, rows in zip(passes, engine.rows_of_each(queries), strict=True):
        for place, _, text, count, distinct, total, characters in sorted(rows):
            its, kind = found[some[place]], some[place].type
            its.distinct, its.rows, its.characters = distinct, total, characters
            if count >= LEAST_SHARE * total:
                its.frequent.append(to_text(kind, parse_number(text)) if kind.ordered else text)
    return found


def reading(roles: Roles, role: int, fields: Sequence[Field]) -> Roles:
    """The same roles, with a child that joins all that these columns need."""
    children = roles[role].derived
    assert isinstance(children, Children)
    children = replace(children, summaries=tuple(Summary("", "count", own) for own in fields))
    changed = (replace(own, derived=children) if i == role else own for i, own in enumerate(roles))
    return replace(roles, all=tuple(changed))


def _parents(engine: Engine, star: Definition, role: int, parent: Table) -> exp.Select:
    """Some keys of training rows, each with its last moment."""
    dialect, roles, own = engine.dialect, star.roles, star.roles[role]
    joiner = Joiner(roles, (), dialect)
    asked, holders = joiner.asked_by(role)
    keys = joiner.keys(role)
    parts = (
        Part(
            Expression(name, dialect.name, (Reference(0, len(name), roles.parent(role), name),)),
            parent.columns[name].type,
        )
        for name in own.foreign_key
    )
    asked["lot"] = Identity(tuple(parts)).hash(roles, dialect, 0)
    trains = [star.trains(dialect), has_key(roles, role)]
    rows = star.rows(dialect, asked, roles=holders, where=trains)
    last = {MOMENT: sql.call("max", sql.column(MOMENT))} if own.timed else {}
    order = list(sql.columns(["lot", *keys]).values())
    # With the LIMIT in it, PostgreSQL would read the child on one core.
    first = sql.select(order, rows, group=order, limit=PARENTS)
    first.set("order", exp.Order(expressions=order))
    [(most,)] = engine.rows(sql.select([sql.call("max", order[0])], first))
    chosen = sql.at_most(order[0], most or 0)
    return sql.select(sql.columns(keys) | last, rows, where=chosen, group=order[1:])


def _query(
    dialect: Dialect, star: Definition, role: int, parents: Expr, fields: Sequence[Field]
) -> Expr:
    """(field, rank, value, rows), then the field's distinct values, rows and characters."""
    children = star.roles[role].derived
    assert isinstance(children, Children)
    joiner = Joiner(reading(star.roles, role, fields), (), dialect)
    values = {
        f"value_{i}": dialect.comparable(children.roles.column(own.role, own.column), own.type)
        for i, own in enumerate(fields)
    }
    on = [sql.equal(sql.column(key, "t"), sql.column(key, ASKED)) for key in joiner.keys(role)]
    on += [sql.less(sql.column(AT), sql.column(MOMENT))] * children.timed
    sets = list(sql.columns(values).values())
    texts = (
        dialect.exact_number(value, own.type) if own.type.ordered else value
        for value, own in zip(sets, fields, strict=True)
    )
    which, text, rows = sql.columns(["which", "text", "rows"]).values()
    counts = sql.select(
        {
            "which": sql.case((sql.not_null(value), i) for i, value in enumerate(sets)),
            "text": sql.coalesce(*map(dialect.label, texts)),
            "rows": sql.count(),
        },
        joiner.events(role, values),
        joins=[sql.join(sql.subquery(parents, ASKED), sql.all_of(on))],
        group=sql.each_of(sets),
    )
    totals = [sql.value(1), rows, sql.multiply(rows, sql.call("length", text))]
    rank = sql.window(sql.call("row_number"), [which], sql.multiply(rows, -1), text)
    columns = {"which": which, "rank": rank, "text": text, "rows": rows}
    for i, term in enumerate(totals):
        columns[f"total_{i}"] = sql.cast(sql.window(sql.call("sum", term), [which]), "bigint")
    ranked = sql.select(columns, counts, where=sql.not_null(text))
    return sql.select(
        sql.columns(columns), ranked, where=sql.at_most(sql.column("rank"), MOST_SHARES)
    )
