"""Aggregates of the events before a moment, for many pairs of a key and a moment at once.

Where each key comes with few moments, they are joined to its events and grouped. With many, that
join would be quadratic, so questions and events are sorted into one stream for each key, and each
question reads a running aggregate. For a recent window, time is cut into blocks of its length: a
window is then the start of one block and the end of the block before, which serves a minimum as
well as a sum.
"""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from sqlglot import exp

from stardt import sql
from stardt.engines.dialect import Dialect
from stardt.sql import Expr

MOMENT, AT = "moment", "at"  # columns: of a question, and of an event
DISTINCT = "distinct"
ASKED = "asked"  # the alias of the questions
_SIDE = "side"
_EVENT, _NOW, _THEN = 0, 1, 2  # a row of a stream: an event, or the end or start of a window


class Part(Struct, frozen=True):
    """One aggregate. Its value for no events may be NULL, even of a count."""

    function: str  # count, sum, min, max or DISTINCT
    value: Expr  # of an event's columns
    window: int | None = None  # microseconds
    clock: str = AT  # the column that says when the value became known


class Aggregator(Struct, frozen=True):
    """Each query that it makes has the columns `keys`, MOMENT if `timed`, and some parts."""

    dialect: Dialect
    keys: Sequence[str]
    timed: bool
    questions: Callable[[], exp.Select]  # distinct rows of `keys` and MOMENT
    events: Callable[[], exp.Select]  # `keys`, AT, and the columns that the parts read

    def joined(self, parts: Mapping[str, Part]) -> list[exp.Select]:
        asked = [*self.keys, *[MOMENT] * self.timed]
        events, moment = self.events(), sql.column(MOMENT)
        on = [sql.equal(sql.column(key, "t"), sql.column(key, ASKED)) for key in self.keys]
        on += [sql.less(sql.column(AT), moment)] * self.timed
        own = (name for name in events.named_selects if name not in asked)
        seen = sql.select(  # with the keys first, where a sort finds them fast
            sql.columns(asked, ASKED) | sql.columns(own, "t"),
            events,
            joins=[sql.join(sql.subquery(self.questions(), ASKED), sql.all_of(on))],
        )

        if self.dialect.sorts_to_count and any(p.function == DISTINCT for p in parts.values()):
            # It takes a sort, which only here, behind the fence, can be shared among workers.
            seen.order_by(*sql.columns(asked, ASKED).values(), copy=False)

        def aggregate(part: Part) -> Expr:
            clock, value = sql.column(part.clock), part.value
            tests = [sql.less(clock, moment)] * (part.clock != AT)
            if part.window:
                start = sql.subtract(moment, self.dialect.double(part.window))
                tests.append(sql.at_least(clock, start))
            value = sql.case([(sql.all_of(tests), value)]) if tests else value
            if part.function == DISTINCT:
                return sql.call("count", exp.Distinct(expressions=[value]))
            return sql.call(part.function, value)

        columns = sql.columns(asked) | {name: aggregate(part) for name, part in parts.items()}
        return [sql.select(columns, self.dialect.fence(seen), group=range(1, len(asked) + 1))]

    def swept(self, parts: Mapping[str, Part]) -> list[exp.Select]:
        sharing: dict[tuple[str, int | None], dict[str, Part]] = {}
        queries = []
        for name, part in parts.items():
            if part.function == DISTINCT:
                queries.append(self._distinct(name, part))
            else:
                sharing.setdefault((part.clock, part.window), {})[name] = part
        for (clock, window), some in sharing.items():
            values = {name: part.value for name, part in some.items()}
            events = self._stream(sql.column(clock), values, self._dated())
            queries.append(
                self._running([events], {n: p.function for n, p in some.items()}, window)
            )
        return queries

    def latest(self, name: str) -> exp.Select:
        """The last AT that is not after each moment."""
        at = sql.column(AT)
        events = self._stream(sql.subtract(at, 1), {name: at}, self.events())
        return self._running([events], {name: "max"}, None)

    def _dated(self) -> exp.Select:
        events = self.events()
        return sql.select(
            sql.columns(events.named_selects), events, where=sql.not_null(sql.column(AT))
        )

    def _distinct(self, name: str, part: Part) -> exp.Select:
        """An event stands for its value until the next one of that value, or the window's end."""
        at, keys = sql.column(AT), sql.columns(self.keys)
        end = sql.window(sql.call("lead", at), [*keys.values(), part.value], at)
        if part.window:
            end = sql.call("least", end, sql.add(at, self.dialect.double(part.window)))
        starts, ends = (
            sql.select({**keys, "edge": edge}, self._dated(), where=sql.not_null(part.value))
            for edge in (at, end)
        )
        steps = [
            self._stream(sql.column("edge"), {name: sql.value(step)}, edges)
            for step, edges in ((1, starts), (-1, ends))
        ]
        return self._running(steps, {name: "sum"}, None)

    def _stream(self, at: Expr, values: Mapping[str, Expr], rows: Expr) -> exp.Select:
        own = {AT: at, _SIDE: sql.value(_EVENT), MOMENT: at}
        return sql.select({**sql.columns(self.keys), **own, **values}, rows, where=sql.not_null(at))

    def _running(
        self, events: Sequence[Expr], functions: Mapping[str, str], window: int | None
    ) -> exp.Select:
        keys, dialect = sql.columns(self.keys), self.dialect
        at, side, moment = sql.column(AT), sql.column(_SIDE), sql.column(MOMENT)
        places = {_NOW: moment}
        blocks: list[Expr] = []
        if window:
            places[_THEN] = sql.subtract(moment, dialect.double(window))
            blocks = [sql.call("floor", sql.divide(at, dialect.double(window)))]
        stream = sql.union_all(events)
        for kind, place in places.items():  # added last, so that their NULLs take the events' types
            own: dict[str, sql.Operand] = {**keys, AT: place, _SIDE: kind, MOMENT: moment}
            own |= {name: exp.Null() for name in functions}
            stream = sql.union_all([stream, sql.select(own, self.questions())])

        def running(name: str, sign: int) -> Expr:
            # Questions come before the events of their instant, which only a look back finds.
            order = [sql.multiply(at, sign), sql.multiply(side, -sign)]
            function = sql.call(functions[name], sql.column(name))
            return sql.window(function, [*keys.values(), *blocks], *order)

        read = {
            name: sql.case([(sql.equal(side, _NOW), running(name, 1))], running(name, -1))
            if window
            else running(name, 1)
            for name in functions
        }
        asked = {**keys, MOMENT: moment}
        merged = {
            name: sql.call("sum" if function == "count" else function, sql.column(name))
            for name, function in functions.items()
        }
        return sql.select(
            asked | merged,
            sql.select({**asked, _SIDE: side, **read}, stream),
            where=sql.greater(side, _EVENT),
            group=list(asked.values()),
        )
