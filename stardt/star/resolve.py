"""From what a user typed to a star whose every name is known to exist."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from stardt import names, sql
from stardt.engines.base import Engine
from stardt.engines.catalog import TableName
from stardt.errors import InputError
from stardt.star.binding import Binder
from stardt.star.definition import Definition, Holdout, Target
from stardt.star.discovery import Discovery, check_joins_used, discover
from stardt.star.expressions import Expression
from stardt.star.holdout import HoldoutSpec, with_share
from stardt.star.identity import Identity, Part
from stardt.star.inferred import check_clear, expect_link, expect_links
from stardt.star.links import Link, declared, parse_join
from stardt.star.patterns import Patterns, patterns_of
from stardt.star.roles import ROOT, Role, Roles
from stardt.star.selection import Lists, Selection, select_features
from stardt.values import NUMBERS, ColumnType, Kind
lazy from stardt.star.derived.resolving import with_derived_roles, with_time


class StarSpec(Struct, frozen=True):
    table: str | None = None
    target: str | None = None
    key: Sequence[str] = ()
    schema: str | None = None
    join: Sequence[str] = ()
    where: Sequence[str] = ()
    weight: str | None = None
    lists: Lists = field(default_factory=Lists)
    holdout: HoldoutSpec | None = None
    hashed: bool = False  # the learner draws rows by their hash
    classifies: bool = False  # the target's values are classes, even if they look like fractions
    as_of: str | None = None
    children: Sequence[str] = ()
    windows: Sequence[str] = ()
    valid: Sequence[str] = ()

    @property
    def dead_ends(self) -> list[str]:
        return [names.unquoted(text) for text in self.lists.exclude]

    @property
    def deriving(self) -> list[str]:
        """Of the options that make derived roles, those that were given."""
        given = {"--children": self.children, "--valid": self.valid, "--windows": self.windows}
        options = [option for option in given if given[option]]
        return options if self.as_of is None else [*options, "--as-of"]


class ResolvedStar(Struct, frozen=True):
    definition: Definition
    found: Discovery
    selection: Selection
    hashed: bool = False  # if so, equal rows must stay apart

    @property
    def used_dimensions(self) -> list[int]:
        holders = {candidate.role for candidate in self.selection.candidates}
        return self.found.roles.on_the_way(holders | self.definition.expression_roles)

    def tables(self, dimensions: Iterable[int]) -> list[TableName]:
        return self.found.roles.sources([ROOT, *dimensions])


def resolve(engine: Engine, spec: StarSpec) -> ResolvedStar:
    catalog, dialect = engine.catalog, engine.dialect
    sole = catalog.sole_table()
    root = sole if spec.table is None else catalog.find(spec.table, spec.schema)
    if root is None:
        raise InputError("name the root table with --table")
    links = [declared(key) for key in catalog.foreign_keys()]
    joins = map(catalog.as_stored, spec.join)
    links += [parse_join(text, catalog, root, spec.schema, dialect.name) for text in joins]
    dead_ends = spec.dead_ends
    found = discover(catalog, root, links, dead_ends)
    if catalog.infers_types:
        _expect_codes(engine, spec, found, links)
        found = discover(catalog, root, links, dead_ends)
    table = found.tables[ROOT]
    if not any(column.readable for column in table.columns.values()):
        raise InputError(f"you may not read {root}; ask for SELECT on it, and USAGE on its schema")
    if spec.deriving:
        found = with_time(engine, spec, found)
    else:
        check_joins_used(found, links, dead_ends)

    binder = Binder(found.roles, found.tables, engine)
    target = weight = None
    if spec.target is not None:
        expression = binder.bind(spec.target)
        kind = checked_type(
            engine, found.roles, "--target", expression, [*NUMBERS, Kind.BOOLEAN, Kind.TEXT]
        )
        target = Target(expression, kind)
    if spec.weight is not None:
        weight = binder.bind(spec.weight)
        checked_type(engine, found.roles, "--weight", weight, NUMBERS)
    where = bind_filters(engine, found.roles, binder, spec.where)
    key = tuple(table.column(name).name for name in spec.key) or table.primary_key
    definition = Definition(found.roles, key, target, where, weight)
    if spec.hashed or (spec.holdout and spec.holdout.where is None and spec.holdout.by is None):
        identity = Identity.of_rows(found.roles, table, key, definition.expressions, dialect)
        definition = replace(definition, identity=identity)
    if spec.holdout:
        definition = _holding_out(engine, found, binder, definition, spec.holdout)
    if spec.deriving:
        definition, found, selection = with_derived_roles(engine, spec, found, definition, links)
    else:
        in_target = binder.columns_used(target.expression) if target else set()
        selection = select_features(found, definition, spec.lists, in_target)
    check_clear(catalog, found.roles, ((c.role, c.column) for c in selection.candidates))
    return ResolvedStar(definition, found, selection, spec.hashed)


def _expect_codes(engine: Engine, spec: StarSpec, found: Discovery, links: Sequence[Link]) -> None:
    """Tell the catalog which columns are categories, classes or keys."""
    catalog, roles = engine.catalog, found.roles
    places = patterns_of(found).matches(spec.lists.categorical) | {(ROOT, c) for c in spec.key}
    binder = Binder(roles, found.tables, engine)
    for text in (spec.target if spec.classifies else None, spec.holdout and spec.holdout.by):
        if text and (column := binder.bind(text).bare_column):
            places.add((column.role, column.column))
    for role, name in sorted(places):
        catalog.expect_codes(roles[role].table, name)
    expect_links(catalog, roles)
    for link in links if spec.children else ():  # these have no roles yet
        if isinstance(link.source, TableName):
            expect_link(catalog, link.source, link.target, link.keys)
            pair = Roles(tuple(Role(table.name, table) for table in (link.source, link.target)))
            tables = catalog.describe(pair.sources([0, 1]))
            patterns = Patterns(pair, {i: tables[own.table].columns for i, own in enumerate(pair)})
            for role, name in sorted(patterns.matches(spec.lists.categorical)):
                catalog.expect_codes(pair[role].table, name)


def _holding_out(
    engine: Engine, found: Discovery, binder: Binder, star: Definition, spec: HoldoutSpec
) -> Definition:
    if spec.where is not None:
        test = binder.bind(spec.where)
        checked_type(engine, found.roles, "--holdout-where", test, [Kind.BOOLEAN])
        return replace(star, holdout=Holdout(test))
    if spec.by is None:
        star = replace(star, holdout=Holdout(seed=spec.seed))
    else:
        group = binder.bind(spec.by)
        kind = checked_type(engine, found.roles, "--holdout-by", group, list(Kind))
        star = replace(star, holdout=Holdout(by=Identity((Part(group, kind),)), seed=spec.seed))
    assert spec.fraction
    return with_share(engine, star, spec.fraction)


def bind_filters(
    engine: Engine, roles: Roles, binder: Binder, texts: Iterable[str]
) -> tuple[Expression, ...]:
    filters = tuple(binder.bind(text) for text in texts)
    for expression in filters:
        checked_type(engine, roles, "--where", expression, [Kind.BOOLEAN])
    return filters


def checked_type(
    engine: Engine, roles: Roles, option: str, expression: Expression, allowed: Sequence[Kind]
) -> ColumnType:
    """Have the database itself check an expression, before any long work starts."""
    blamed = f'{option} "{expression.text}"'
    check_clear(engine.catalog, roles, ((r.role, r.column) for r in expression.references))
    check_steady(engine, blamed, expression)
    engine.catalog.load(expression.tables)
    if expression.spans_rows:
        raise InputError(
            f"{blamed} has an aggregate or a window function; compute it in a subquery or a view"
        )
    column = expression.sql(roles, engine.dialect)
    probe = sql.select([column], roles.table(ROOT), joins=roles.joins(expression.roles), limit=0)
    try:
        declared_type, kind = engine.type_of(probe)
    except InputError as error:
        raise InputError(f"{blamed}: {error}") from error
    if kind is None or kind.kind not in allowed:
        wanted = " or ".join(
            dict.fromkeys("a number" if k in NUMBERS else k.value for k in allowed)
        )
        raise InputError(f"{blamed} is of type {declared_type}, and must be {wanted}")
    return kind


def check_steady(engine: Engine, blamed: str, expression: Expression) -> None:
    if expression.functions and (volatile := engine.catalog.volatile(expression.functions)):
        raise InputError(
            f"{blamed} calls {volatile[0]}(), which is volatile; "
            "the rows are read several times, and must be the same each time"
        )
