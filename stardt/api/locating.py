"""Finding a model's tables in a database, and checking that they are still fit to be scored."""

import math
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from stardt import log, names, sql
from stardt.engines.base import Engine
from stardt.engines.catalog import Catalog, Table, TableName
from stardt.errors import InputError
from stardt.model.tree import Feature, Fitted
from stardt.star.binding import Binder
from stardt.star.checks import check_columns, check_links, check_type, is_unmatched
from stardt.star.definition import Definition
from stardt.star.expressions import Expression
from stardt.star.inferred import compared_as, expect_links
from stardt.star.resolve import StarSpec, bind_filters, check_steady, checked_type
from stardt.star.roles import ROOT, Field, Roles
from stardt.values import Kind
lazy from stardt.star.derived.checks import check_present
lazy from stardt.star.derived.joining import Joiner, with_moments_counted
lazy from stardt.star.derived.options import bind_moment

# Scoring is refused when a link's share of orphans passes training's by all of these.
ORPHAN_FACTOR = 2
ORPHAN_MARGIN = 0.05
ORPHAN_DEVIATIONS = 4


class _Matched(Definition, frozen=True):
    known: frozenset[int] = frozenset()

    @property
    def matched(self) -> frozenset[int]:
        return self.known


class Located(Struct, frozen=True):
    """A model's roles, pointed at the tables that one session will read."""

    engine: Engine
    model: Fitted
    roles: Roles
    tables: dict[int, Table]  # of the roles that exist here
    redated: bool = False  # the moment is not training's

    @property
    def binder(self) -> Binder:
        return Binder(self.roles, self.tables, self.engine)

    def rows(self, spec: StarSpec) -> Definition:
        return Definition(
            self.roles, where=bind_filters(self.engine, self.roles, self.binder, spec.where)
        )

    def begin(self, roles: Iterable[int], stored: Iterable[Expression] = ()) -> list[int]:
        """Check the links to some roles, and expressions from the model; return the dimensions."""
        stored = list(stored)
        dimensions = self.roles.on_the_way({*roles, *(r for e in stored for r in e.roles)})
        self._need(place for role in dimensions for place in self.roles.link_columns(role))
        for feature in self.model.used_features:
            if not self.roles[feature.role].computed:
                self._need([(feature.role, feature.column)])
                check_type(
                    self.engine.catalog,
                    self.roles,
                    self.tables,
                    Field(feature.role, feature.column, feature.type),
                )
        if not self.roles.plain(dimensions):
            self._check_derived(dimensions)
        for expression in stored:
            check_steady(self.engine, f'the model\'s "{expression.text}"', expression)
            self.engine.catalog.load(expression.tables)
            self._need((reference.role, reference.column) for reference in expression.references)
        self.engine.begin(self.roles.sources([ROOT, *dimensions]))
        if not self.roles.plain(dimensions):  # a root that is a view may seem to have one row
            self.engine.expect_long_joins()
        check_links(self.engine, self.roles, self.tables, dimensions)
        return dimensions

    def _check_derived(self, dimensions: list[int]) -> None:
        for role in (role for role in dimensions if self.roles[role].needs_query):
            check_present(self.engine, self.roles, role)
        moment = self.roles.moment
        if moment is None or self.redated or not any(self.roles[r].timed for r in dimensions):
            return
        text = moment.expression.text
        if not self.can_run(moment.expression):
            raise InputError(f'training\'s --as-of "{text}" cannot be read here, so give --as-of')
        checked_type(
            self.engine, self.roles, "training's --as-of", moment.expression, [moment.type.kind]
        )
        if moment.is_fixed:
            log.remark(f"Scoring as of {text}, as in training; --as-of gives another moment.")

    def check_lasting(self) -> None:
        """A view or a job would go on scoring at training's date, long after any remark."""
        if (moment := self.roles.moment) and moment.is_fixed and not self.redated:
            raise InputError(
                f"the model was trained as of {moment.expression.text}, so say when a view or a "
                'job is to score: --as-of "now()", or as_of in [predict]'
            )

    def planned(self, rows: Definition, used: Iterable[int]) -> Definition:
        """The same rows, with the quicker way to each summary chosen from a look at them."""
        if not self.roles.moment:
            return rows
        joiner = Joiner(self.roles, rows.where, self.engine.dialect)
        return replace(rows, roles=with_moments_counted(self.engine, joiner, used))

    def can_run(self, expression: Expression) -> bool:
        """Whether the columns that an expression from the model names, and their keys, are here."""
        places = [(reference.role, reference.column) for reference in expression.references]
        for role in self.roles.on_the_way(expression.roles):
            places += [(self.roles.parent(role), name) for name in self.roles[role].foreign_key]
        return all(role in self.tables and c in self.tables[role].columns for role, c in places)

    def _need(self, places: Iterable[tuple[int, str]]) -> None:
        check_columns(self.roles, self.tables, places)

    def for_now(self, rows: Definition, used: Iterable[int]) -> Definition:
        """The same rows in this session's snapshot, by inner joins where those lose none."""
        roles, matched = rows.roles, {ROOT}
        if not self.engine.dialect.inner_joins_pay:
            return rows
        for role in self._enforced(used):
            # Put so, a column's statistics can answer.
            lacks_key = sql.any_of(map(sql.is_null, roles.foreign_key(role)))
            lacking = sql.select([1], roles.table(roles.parent(role)), where=lacks_key, limit=1)
            sure = roles.parent(role) in matched and not roles[role].parent_tests
            if sure and not self.engine.rows(lacking):
                matched.add(role)
        return _Matched(roles, where=rows.where, known=frozenset(matched))

    def _enforced(self, used: Iterable[int]) -> list[int]:
        """Of these roles and those on their way, the ones whose keys cannot be orphans."""
        enforced = {
            (k.source, k.target, k.keys) for k in self.engine.catalog.foreign_keys() if k.enforced
        }
        roles = self.roles
        return [
            role
            for role in roles.on_the_way(used)
            if not (roles[role].derived or self.tables[role].filtered or roles[role].tests)
            and (roles[roles.parent(role)].table, roles[role].table, roles[role].keys) in enforced
        ]

    def check_orphans(self, rows: Definition, used: Collection[int]) -> None:
        """A dimension that is not loaded yet would make its features missing, without a word."""
        roles, dialect = self.roles, self.engine.dialect
        for table in roles.summarised(used):
            if not self.engine.rows(sql.select([1], table.sql(), limit=1)):
                raise InputError(f"{table} has no rows; load it first, or give --allow-orphans")
        doubtful = sorted({*roles.on_the_way(used)} - {*self._enforced(used)})
        if not (doubtful := [role for role in doubtful if not roles[role].computed]):
            return
        counts = [sql.count(is_unmatched(roles, role, dialect)) for role in doubtful]
        [(total, *orphans)] = self.engine.rows(
            rows.rows(dialect, [sql.count(), *counts], roles=doubtful)
        )
        for role, found in zip(doubtful, orphans, strict=True):
            usual = self.model.orphans[role] / self.model.rows
            chance = ORPHAN_DEVIATIONS * math.sqrt(total * usual * (1 - usual))
            factor = min(ORPHAN_FACTOR * usual, (1 + usual) / 2)
            if found > max(total * factor, total * (usual + ORPHAN_MARGIN), total * usual + chance):
                raise InputError(
                    f"{found / total:.0%} of the rows find no match along "
                    f"{roles.describe_link(role)}, against {usual:.0%} in training; "
                    f"load {roles[role].table} first, or give --allow-orphans"
                )


def locate(engine: Engine, model: Fitted, spec: StarSpec, copying: bool = False) -> Located:
    """`copying` says that the tables' own columns may go out beside the scores."""
    catalog, trained = engine.catalog, model.star.roles
    home = trained[ROOT].table.schema
    schema = spec.schema and names.find(spec.schema, catalog.schemas, "schema")

    def find(table: TableName) -> TableName | None:
        """Tables that were beside the root follow --schema, if they are there."""
        moved = schema and table.schema == home and catalog.lookup(table.name, schema)
        stayed = table.schema if table.schema in catalog.schemas else None
        return moved or catalog.lookup(table.name, stayed)

    plain = ((role, own) for role, own in enumerate(trained) if not own.computed)
    found = {role: name for role, own in plain if (name := find(own.table))}
    found[ROOT] = _root(catalog, trained[ROOT].table, spec, found.get(ROOT))
    roles = trained.moved(find).with_root(found[ROOT])
    if copying:
        catalog.will_copy(found.values())

    if catalog.infers_types:
        _expect_as_trained(catalog, model, found)
        for column in spec.key or model.star.key:
            catalog.expect_codes(found[ROOT], column)
        expect_links(catalog, roles)
    described = catalog.describe(set(found.values()))
    here = {role: described[found[role]] for role in sorted(found)}
    features = tuple(_as_found(feature, here.get(feature.role)) for feature in model.features)
    located = Located(engine, replace(model, features=features), roles, here)
    return located if spec.as_of is None else _redated(located, spec.as_of)


def _expect_as_trained(catalog: Catalog, model: Fitted, found: Mapping[int, TableName]) -> None:
    """Have files' columns read with the types and the codes that the model knows."""
    codes: dict[int, set[str]] = {feature: set() for feature in model.used}
    for split in (split for tree in model.trees for split in tree.splits):
        codes[split.feature].update(*split.categories)
    known = [(model.features[feature], codes[feature]) for feature in codes]
    if target := model.target.expression.bare_column:
        label = Feature(target.role, target.column, model.target.type, bool(model.classes))
        known.append((label, set(model.classes)))
    known = [(feature, its) for feature, its in known if feature.role in found]
    for feature, _ in known:
        catalog.expect(found[feature.role], {feature.column: feature.type.kind})
    for feature, its in known:
        if feature.categorical:
            spelled = its if feature.type.kind is Kind.TEXT else ()
            catalog.expect_codes(found[feature.role], feature.column, spelled)


def _redated(here: Located, as_of: str) -> Located:
    if here.roles.moment is None:
        raise InputError("the model was trained without --as-of, so it cannot score at a moment")
    moment = bind_moment(here.engine, here.roles, here.binder, as_of)
    return replace(here, roles=replace(here.roles, moment=moment), redated=True)


def _as_found(feature: Feature, table: Table | None) -> Feature:
    """Between a file and a database, a column may change its letter case or its kind of number."""
    if table is None or (name := names.lookup(feature.column, table.columns)) is None:
        return feature
    return replace(feature, column=name, type=compared_as(table.columns[name].type, feature.type))


def _root(
    catalog: Catalog, trained: TableName, spec: StarSpec, same: TableName | None
) -> TableName:
    if spec.table is None:
        if sole := catalog.sole_table():
            return sole
        return same if same and not spec.schema else catalog.find_in(trained.name, spec.schema)
    if (
        spec.schema is None
        and trained.schema in catalog.schemas
        and not catalog.lookup(spec.table, None)
    ):
        return catalog.find(spec.table, trained.schema)
    return catalog.find(spec.table, spec.schema)
