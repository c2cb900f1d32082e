"""The one pass over the users' tables, which turns their values into small integers.

Dimensions go first, from the farthest in. A folded one hands its codes to its parent, and a
propagated one only a dense key.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from sqlglot import exp

from stardt import sql
from stardt.counting import layout as columns
from stardt.counting.layout import LABEL, NODE, Layout, code_name, key_name
from stardt.counting.outcomes import outcome_columns
from stardt.counting.packing import WORD, Packing
from stardt.counting.planner import Plan
from stardt.counts import MISSING
from stardt.engines.base import Engine, WorkTable
from stardt.engines.dialect import Dialect
from stardt.sql import Expr
from stardt.star.checks import Gaps
from stardt.star.definition import Definition
from stardt.star.lookups import arrays_pay, looked_up
from stardt.star.roles import ROOT
from stardt.survey.census import Census
from stardt.survey.features import Feature
from stardt.survey.sources import RoleRows

MOST_SEARCHED_CATEGORIES = 1000  # numbers; more are looked up by a join


def encode(
    engine: Engine,
    definition: Definition,
    layout: Layout,
    census: Census,
    plan: Plan,
    packing: Packing | None = None,
    more: Mapping[str, Expr] | None = None,
) -> dict[int, WorkTable]:
    """The working tables of the root and of each propagated dimension.

    With a `packing`, tables hold words in place of codes and positions. The root's also gets
    the `more` columns.
    """
    return _Encoder(engine, definition, layout, census, plan, packing).encode(dict(more or {}))


class _Encoder:
    def __init__(
        self,
        engine: Engine,
        definition: Definition,
        layout: Layout,
        census: Census,
        plan: Plan,
        packing: Packing | None,
    ) -> None:
        self._engine, self._dialect = engine, engine.dialect
        self._definition, self._roles = definition, definition.roles
        self._layout, self._census, self._plan = layout, census, plan
        self._packing = packing
        self._tables: dict[int, WorkTable] = {}

    def encode(self, more: dict[str, Expr]) -> dict[int, WorkTable]:
        for role in [*reversed(self._plan.dimensions), ROOT]:
            table = self._root(more) if role == ROOT else self._dimension(role)
            for child in set(self._children(role)) - self._plan.propagated:
                self._engine.release(self._tables.pop(child))
            self._tables[role] = table
        return self._tables

    def _children(self, role: int) -> list[int]:
        return [child for child in self._roles.children(role) if child in self._tables]

    def _root(self, more: dict[str, Expr]) -> WorkTable:
        definition, census, dialect = self._definition, self._census, self._dialect
        own = {} if self._packing else {NODE: sql.cast(0, "integer")}
        own |= outcome_columns(definition, census, dialect) | more
        source = RoleRows(self._engine, definition, ROOT)
        shards = self._engine.shards(self._roles.aliases[ROOT], self._varied())
        queries = [self._coded(source, own, shard) for shard in shards]
        collapse = self._plan.collapse
        return self._engine.store("root", *map(_collapsed, queries) if collapse else queries)

    def _varied(self) -> list[Expr]:
        """A few of the root's columns, in which most of its rows differ."""
        features = (self._layout.features[f] for f in self._layout.of_role(ROOT))
        widest = sorted(features, key=lambda f: (not f.bins.coarse, -f.bins.codes))[:2]
        keys = [key for role in self._children(ROOT)[:2] for key in self._roles.foreign_key(role)]
        return [*keys, *(self._roles.column(ROOT, feature.column) for feature in widest)]

    def _dimension(self, role: int) -> WorkTable:
        links = {f"link_{i}": column for i, column in enumerate(self._roles.own_key(role))}
        own = dict(links)
        if role in self._plan.propagated:
            own[key_name(role)] = sql.cast(sql.window(sql.call("row_number")), "integer")
        mostly_unused = self._census.table_rows[role] > 2 * self._census.reached[role]
        source = RoleRows(self._engine, self._definition, role, reached=mostly_unused)
        query = self._coded(source, own, None)
        return self._engine.store(f"codes{role}", query, key=list(own))

    def _from_dimension(self, role: int) -> tuple[dict[str, Expr], list[exp.Join]]:
        """What a dimension's table hands to its parent's rows, and the joins that it takes."""
        table, alias = self._tables[role], f"stardt_codes{role}"
        foreign_key, tests = self._roles.foreign_key(role), self._roles.parent_tests(role)
        words = [name for name in table.columns if name.startswith(WORD)]
        if in_arrays := self._from_arrays(role, words):
            return in_arrays, []
        links = (sql.column(f"link_{i}", alias) for i in range(len(foreign_key)))
        on = sql.all_of([*map(sql.equal, foreign_key, links, strict=True), *tests])
        propagated = role in self._plan.propagated
        handed = [key_name(role)] if propagated else [*words, *columns.payload(table.columns)]
        if self._dialect.inner_joins_pay and self._census.gaps[role] == Gaps():
            return sql.columns(handed, alias), [sql.join(table.sql(alias), on)]
        join = sql.left_join(table.sql(alias), on)
        return columns.or_missing(handed, alias, self._dialect), [join]

    def _from_arrays(self, role: int, words: Sequence[str]) -> dict[str, Expr]:
        """A dimension's words by subscript; none, if a join is quicker."""
        census, roles, found = self._census, self._roles, {}
        keys = census.key_ranges.get(role) if self._dialect.arrays_beat_joins else None
        lookups = census.table_rows.get(roles.parent(role), census.rows)
        if keys and arrays_pay(keys, census.table_rows[role], lookups, len(words)):
            for word in words:
                pair = {"key": sql.column("link_0"), "number": sql.column(word)}
                numbers = sql.select(pair, self._tables[role].sql())
                found[word] = looked_up(roles, role, numbers, (keys[0], keys[-1]), MISSING)
        return found

    def _coded(self, source: RoleRows, own: Mapping[str, Expr], shard: Expr | None) -> exp.Select:
        read, joins, parts = dict(own), [], []
        for child in self._children(source.role):
            found, join = self._from_dimension(child)
            joins += join
            for name, column in found.items():
                if name.startswith(WORD):  # several dimensions may have a part in one word
                    parts.append((name, sql.column(f"{name}_{child}", "t")))
                    read[f"{name}_{child}"] = column
                else:
                    read[name] = column

        handed_on, codes, positions, lookups = sql.columns(read, "t"), {}, {}, []
        length = self._census.table_rows.get(source.role, self._census.rows)
        for f in self._layout.of_role(source.role):
            feature = self._layout.features[f]
            column = self._roles.column(feature.role, feature.column)
            if feature.positions:
                read[f"value_{f}"], needed = feature.positions.sql(column, self._dialect)
                joins += needed
            else:
                read[f"value_{f}"] = self._dialect.label(column)
            positions[f] = value = sql.column(f"value_{f}", "t")
            if self._packing and feature.bins.coarse:
                code = sql.cast(value, "bigint")
            else:
                code, lookup = feature_code(
                    self._dialect, feature, value, f"dictionary_{f}", length
                )
                lookups += lookup
            codes[f] = sql.coalesce(code, MISSING)
        if self._packing:
            coded = self._packing.words(codes, parts)
        else:
            types = {f: self._dialect.whole_type(int(self._layout.grid.codes[f])) for f in codes}
            coded = {code_name(f): sql.cast(codes[f], types[f]) for f in codes}
            coded |= handed_on | self._layout.position_columns(positions)
            coded = {name: coded[name] for name in columns.payload(coded)}
        rows = source.select(read, joins, [shard])
        if not self._packing:  # a position is both stored and binned
            self._dialect.fence(rows)
        return sql.select(sql.columns(own, "t") | coded, rows, joins=lookups)


def feature_code(
    dialect: Dialect, feature: Feature, value: Expr, alias: str, rows: int = 0
) -> tuple[Expr, list[exp.Join]]:
    low = feature.bins.low
    if feature.positions:
        if not feature.bins.categorical or len(low) <= MOST_SEARCHED_CATEGORIES:
            if (low == feature.bins.high).all():
                return dialect.value_code(value, low, rows), []
            return dialect.bin_code(value, np.append(-np.inf, low[1:]), rows), []
        listed = dialect.numbers(low)
    elif len(low) <= dialect.inline_categories:
        return dialect.category_code(value, feature.categories), []
    else:
        listed = dialect.texts(feature.categories)
    codes = dialect.numbers(np.arange(1, len(low) + 1))
    dictionary = sql.select(
        {"value": sql.call("unnest", listed), "code": sql.call("unnest", codes)}
    )
    on = sql.equal(value, sql.column("value", alias))
    return sql.column("code", alias), [sql.left_join(sql.subquery(dictionary, alias), on)]


def _collapsed(query: exp.Select) -> exp.Select:
    names = query.named_selects
    kept = sql.columns([NODE, LABEL, *columns.payload(names)])
    return sql.select(kept | columns.summed(names), query, group=list(kept.values()))
