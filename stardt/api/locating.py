"""Finding a model's tables in a database, and checking that they are still fit to be scored."""

import math
from collections.abc import Collection, Iterable

from msgspec import Struct
from msgspec.structs import replace

from stardt import names, sql
from stardt.engines.base import Engine
from stardt.engines.catalog import Catalog, Table, TableName
from stardt.engines.hints import hints
from stardt.errors import InputError
from stardt.model.tree import Feature, Fitted
from stardt.star.checks import check_links, orphan_count
from stardt.star.definition import Definition
from stardt.star.expressions import Binder, Expression
from stardt.star.inferred import check_clear, compared_as, may_stand_for, read_as_text
from stardt.star.resolve import StarSpec, bind_filters, check_steady
from stardt.star.roles import ROOT, Roles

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
        for role in dimensions:
            own = self.roles[role]
            self._need(role, [*own.own_key, *(test.column for test in own.tests)])
            self._need(
                self.roles.parent(role), [*own.foreign_key, *(t.column for t in own.parent_tests)]
            )
        for feature in self.model.used_features:
            self._need(feature.role, [feature.column])
            column = self.tables[feature.role].columns[feature.column]
            check_clear(self.engine.catalog, self.roles, [(feature.role, feature.column)])
            if column.type is None or not may_stand_for(column.type, feature.type):
                raise InputError(
                    f"{self.roles[feature.role].table}.{feature.column} is of type "
                    f"{column.declared}, and was {feature.type.kind} in training"
                )
        for expression in stored:
            check_steady(self.engine, f'the model\'s "{expression.text}"', expression)
            for reference in expression.references:
                self._need(reference.role, [reference.column])
        self.engine.begin(
            list(dict.fromkeys(self.roles[role].table for role in [ROOT, *dimensions]))
        )
        check_links(self.engine, self.roles, self.tables, dimensions)
        return dimensions

    def can_run(self, expression: Expression) -> bool:
        """Whether the columns that an expression from the model names, and their keys, are here."""
        places = [(reference.role, reference.column) for reference in expression.references]
        for role in self.roles.on_the_way(expression.roles):
            places += [(self.roles.parent(role), name) for name in self.roles[role].foreign_key]
        return all(role in self.tables and c in self.tables[role].columns for role, c in places)

    def _need(self, role: int, columns: Iterable[str]) -> None:
        if role not in self.tables:
            raise InputError(
                f"the model needs the table {self.roles[role].table}, which is not here"
            )
        table = self.tables[role]
        for name in columns:
            if name not in table.columns:
                raise InputError(f"the model needs the column {name}, which {table.name} lacks")

    def for_now(self, rows: Definition, used: Iterable[int]) -> Definition:
        """The same rows in this session's snapshot, by inner joins where those lose none."""
        roles, matched = self.roles, {ROOT}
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
            if not (self.tables[role].filtered or roles[role].tests)
            and (roles[roles.parent(role)].table, roles[role].table, roles[role].keys) in enforced
        ]

    def check_orphans(self, rows: Definition, used: Collection[int]) -> None:
        """A dimension that is not loaded yet would make its features missing, without a word."""
        roles = self.roles
        doubtful = sorted({*roles.on_the_way(used)} - {*self._enforced(used)})
        if not doubtful:
            return
        counts = [orphan_count(roles, role) for role in doubtful]
        [(total, *orphans)] = self.engine.rows(
            rows.rows(self.engine.dialect, [sql.count(), *counts], roles=doubtful)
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


def locate(engine: Engine, model: Fitted, spec: StarSpec) -> Located:
    catalog, trained = engine.catalog, model.star.roles
    home = trained[ROOT].table.schema
    schema = spec.schema and names.find(spec.schema, catalog.schemas, "schema")

    def find(table: TableName) -> TableName | None:
        """Tables that were beside the root follow --schema, if they are there."""
        moved = schema and table.schema == home and catalog.lookup(table.name, schema)
        stayed = table.schema if table.schema in catalog.schemas else None
        return moved or catalog.lookup(table.name, stayed)

    found = {role: name for role, own in enumerate(trained) if (name := find(own.table))}
    found[ROOT] = _root(catalog, trained[ROOT].table, spec, found.get(ROOT))
    roles = Roles(
        tuple(replace(own, table=found.get(i, own.table)) for i, own in enumerate(trained))
    )

    def tables() -> dict[int, Table]:
        described = catalog.describe(set(found.values()))
        return {role: described[found[role]] for role in sorted(found)}

    known = [(f.role, f.column, f.type) for f in model.used_features]
    if target := model.target.expression.bare_column:
        known.append((target.role, target.column, model.target.type))
    for role, column, kind in known:
        hints(catalog).expect(roles[role].table, {column: kind.kind})
    if read_as_text(catalog, roles, here := tables()):
        here = tables()
    features = tuple(_as_found(feature, here.get(feature.role)) for feature in model.features)
    return Located(engine, replace(model, features=features), roles, here)


def _as_found(feature: Feature, table: Table | None) -> Feature:
    """Between a file and a database, a column may change its letter case or its kind of number."""
    if table is None or (name := names.lookup(feature.column, table.columns)) is None:
        return feature
    return replace(feature, column=name, type=compared_as(table.columns[name].type, feature.type))


def _root(
    catalog: Catalog, trained: TableName, spec: StarSpec, same: TableName | None
) -> TableName:
    if spec.table is None:
        if sole := hints(catalog).sole_table():
            return sole
        return same if same and not spec.schema else catalog.find_in(trained.name, spec.schema)
    if (
        spec.schema is None
        and trained.schema in catalog.schemas
        and not catalog.lookup(spec.table, None)
    ):
        return catalog.find(spec.table, trained.schema)
    return catalog.find(spec.table, spec.schema)
