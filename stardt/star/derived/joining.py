"""The query of each derived role, and its join to the root's rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from stardt import sql
from stardt.engines.base import Engine, Share
from stardt.engines.dialect import Dialect
from stardt.sql import Expr
from stardt.star.checks import has_key
from stardt.star.derived.aggregating import ASKED, AT, MOMENT, Aggregator
from stardt.star.derived.formulas import Formulas, dated
from stardt.star.derived.instants import in_days, instant, known_at, moment_of, period
from stardt.star.expressions import Expression
from stardt.star.roles import ROOT, Age, Children, Field, Roles, Versions, joined_for

LINKED_MOMENT = "stardt_moment"  # a derived role's column
FEW_MOMENTS = 16  # of one key; up to here, to join each to the key's events beats a sort
_START = "stardt_start"


class Joiner(Struct, frozen=True):
    roles: Roles
    where: Sequence[Expression]  # no work is done for rows that fail it
    dialect: Dialect

    def joins(self, roles: Iterable[int], inner: Collection[int] = ()) -> list[exp.Join]:
        """Plain roles come first, since the moment may read them."""
        needed = self.roles.on_the_way(roles)
        plain = [role for role in needed if self.roles.plain([role])]
        later = (join for role in needed if role not in plain for join in self._joins_to(role))
        return [*self.roles.joins(plain, inner), *later]

    def rows(
        self, columns: Mapping[str, Expr], roles: Iterable[int], where: Expr | None = None
    ) -> exp.Select:
        """Of the root's rows, less those that a filter rules out with no derived role's help."""
        early = [e for e in self.where if self.roles.plain(e.roles)]
        passes = sql.all_of([*(e.sql(self.roles, self.dialect) for e in early), where])
        return sql.select(
            columns,
            self.roles.table(ROOT),
            joins=self.joins({*roles, *(role for e in early for role in e.roles)}),
            where=self.dialect.unestimated(passes) if early else passes,
        )

    def asked_by(self, role: int) -> tuple[dict[str, Expr], set[int]]:
        """The key and moment that a root row asks a role about, and the roles that hold them."""
        roles = self.roles
        asked = dict(zip(self.keys(role), roles.foreign_key(role), strict=True))
        if roles.moment and roles[role].timed:
            asked[MOMENT] = moment_of(roles, self.dialect)
            return asked, {roles.parent(role), *roles.moment.expression.roles}
        return asked, {roles.parent(role)}

    def keys(self, role: int) -> list[str]:
        return [f"key_{i}" for i in range(len(self.roles[role].keys))]

    def questions(self, role: int, share: Share | None = None) -> exp.Select:
        wanted = [has_key(self.roles, role), share and share(self.roles.foreign_key(role))]
        rows = self.rows(*self.asked_by(role), sql.all_of(wanted))
        asked = list(sql.columns(rows.named_selects).values())
        known = sql.not_null(sql.column(MOMENT)) if self.roles[role].timed else None
        return sql.select(asked, rows, where=known, group=asked)

    def events(self, role: int, columns: Mapping[str, Expr]) -> exp.Select:
        """Of a child's rows: the key, AT, and some columns."""
        own, dialect = self.roles[role], self.dialect
        children = own.derived
        assert isinstance(children, Children)
        roles, inner = children.roles, children.roles.on_the_way(children.path)
        joins = roles.joins(needed := joined_for(children), inner)
        for step, join in zip(needed, joins, strict=True):
            if roles[step].derived:  # its version is the one in force when the row happened
                start, end = period(roles, step, dialect)
                at = dated(replace(children, times=_above(children, step)), dialect)
                join.set("on", sql.all_of([roles.link(step), _within(at, start, end)]))
        keys = zip(self.keys(role), (roles.column(ROOT, c) for c in own.own_key), strict=True)
        return sql.select(
            {**dict(keys), AT: dated(children, dialect, known=True), **columns},
            roles.table(ROOT),
            joins=joins,
            where=sql.all_of(roles.tests(ROOT)),
        )

    def query(
        self, role: int, columns: Iterable[str] = (), share: Share | None = None
    ) -> exp.Select:
        """The role's rows, with its own key and LINKED_MOMENT. Of a version, some `columns`.

        Summaries can be had for a `share` of the keys, which saves work if `joins_events`.
        """
        roles, own = self.roles, self.roles[role]
        keys = sql.columns(self.keys(role), ASKED).values()
        found = dict(zip(own.own_key, keys, strict=True))
        found |= {LINKED_MOMENT: sql.column(MOMENT, ASKED)} if own.timed else {}
        source = sql.subquery(self.questions(role, share), ASKED)
        joins: list[exp.Join] = []
        if isinstance(age := own.derived, Age):
            date = instant(found[age.of.column], age.of.type, self.dialect)
            past = sql.less(known_at(date, age.of.type, self.dialect), found[LINKED_MOMENT])
            since = in_days(sql.subtract(found[LINKED_MOMENT], date), self.dialect)
            found[age.name] = sql.case([(past, since)])
        elif isinstance(own.derived, Children):
            summaries, joins = self._summaries(role, own.derived, share)
            found |= summaries
        else:
            alias, source = self._starts(role)
            found = {name: roles.column(role, name) for name in [*own.own_key, *columns]}
            found[LINKED_MOMENT] = sql.column(MOMENT, alias)
            joins = [sql.join(roles.table(role), self._in_force(role, alias))]
        named = {roles.column(role, name).name: value for name, value in found.items()}
        return sql.select(named, source, joins=joins)

    def joins_events(self, role: int) -> bool:
        """Whether a role has summaries, and so few moments for each key that they need no sweep."""
        own, moment = self.roles[role], self.roles.moment
        many = own.timed and moment and moment.expression.references and role not in moment.few
        return isinstance(own.derived, Children) and not many

    def _summaries(
        self, role: int, children: Children, share: Share | None
    ) -> tuple[dict[str, Expr], list[exp.Join]]:
        formulas = Formulas(children, self.dialect)
        summaries = {summary.name: formulas.of(summary) for summary in children.summaries}
        events, keys = partial(self.events, role, formulas.columns), self.keys(role)
        asking = partial(self.questions, role, share)
        aggregator = Aggregator(self.dialect, keys, children.timed, asking, events)
        passes = aggregator.joined if self.joins_events(role) else aggregator.swept
        joins = []
        for i, query in enumerate(passes(formulas.parts)):
            alias, asked = f"pass_{i}", [*keys, *[MOMENT] * children.timed]
            on = (sql.equal(sql.column(c, ASKED), sql.column(c, alias)) for c in asked)
            joins.append(sql.left_join(sql.subquery(query, alias), sql.all_of(on)))
        return summaries, joins

    def versions(self, role: int) -> exp.Select:
        """The key of each version that is ever in force, its start as AT, and its `end`."""
        roles = self.roles
        start, end = period(roles, role, self.dialect)
        keys = dict(zip(self.keys(role), roles.own_key(role), strict=True))
        real = [*map(sql.not_null, keys.values()), *roles.tests(role), sql.less(start, end)]
        return sql.select(
            {**keys, AT: start, "end": end}, roles.table(role), where=sql.all_of(real)
        )

    def _starts(self, role: int) -> tuple[str, Expr]:
        """For each question, when the last version to have come into force did so."""
        sources = partial(self.questions, role), partial(self.versions, role)
        latest = Aggregator(self.dialect, self.keys(role), True, *sources).latest(_START)
        alias = f"stardt_starts_{role}"
        return alias, sql.subquery(latest, alias)

    def _in_force(self, role: int, starts: str) -> Expr:
        roles = self.roles
        start, end = period(roles, role, self.dialect)
        return sql.all_of(
            [
                *map(
                    sql.equal,
                    sql.columns(self.keys(role), starts).values(),
                    roles.own_key(role),
                    strict=True,
                ),
                sql.equal(sql.column(_START, starts), start),
                sql.less(sql.column(MOMENT, starts), end),
                *roles.tests(role),
            ]
        )

    def _joins_to(self, role: int) -> list[exp.Join]:
        roles, own = self.roles, self.roles[role]
        if not own.needs_query:
            return [sql.left_join(roles.table(role), roles.link(role))]
        asked, _ = self.asked_by(role)
        if isinstance(own.derived, Versions):
            alias, starts = self._starts(role)
            on = [sql.equal(value, sql.column(name, alias)) for name, value in asked.items()]
            return [
                sql.left_join(starts, sql.all_of([*on, *roles.parent_tests(role)])),
                sql.left_join(roles.table(role), self._in_force(role, alias)),
            ]
        same = sql.equal(asked[MOMENT], roles.column(role, LINKED_MOMENT)) if own.timed else None
        source = sql.subquery(self.query(role), roles.aliases[role])
        return [sql.left_join(source, sql.all_of([roles.link(role), same]))]


def with_moments_counted(engine: Engine, joiner: Joiner, needed: Iterable[int]) -> Roles:
    """Note the summaries whose keys have few moments each."""
    roles = joiner.roles
    if not roles.moment or not roles.moment.expression.references:
        return roles
    timed = [r for r in needed if roles[r].timed and isinstance(roles[r].derived, Children)]
    crowded = [
        sql.select(
            [1],
            joiner.questions(role),
            group=list(sql.columns(joiner.keys(role)).values()),
            having=sql.greater(sql.count(), FEW_MOMENTS),
            limit=1,
        )
        for role in timed
    ]
    few = (r for r, found in zip(timed, engine.rows_of_each(crowded), strict=True) if not found)
    return replace(roles, moment=replace(roles.moment, few=tuple(few)))


def _above(children: Children, role: int) -> tuple[Field, ...]:
    """The times of the tables on the way to one of a child's dimensions."""
    way = {ROOT, *children.roles.on_the_way([role])}
    return tuple(time for time in children.times if time.role in way)


def _within(at: Expr, start: Expr, end: Expr) -> Expr:
    return sql.all_of([sql.at_most(start, at), sql.less(at, end)])
