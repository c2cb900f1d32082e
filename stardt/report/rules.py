"""The pieces of which a page makes each node's rule and query.

Nodes share most of their conditions and joins, and a condition may list thousands of categories,
so each piece is stored once.
"""

from collections.abc import Iterable

from msgspec import Struct
from sqlglot import exp

from stardt.engines.dialect import Dialect
from stardt.log import printable
from stardt.model.conditions import Condition
from stardt.model.formats import LIST_WIDTH
from stardt.model.scoring import root_rows
from stardt.model.tree import Fitted
from stardt.sql import Expr
from stardt.star.definition import Definition

RULE_WIDTH = 400  # characters of categories in a rule; its SQL lists them all
SHORT_LIST = 500  # characters
ROOM_FOR_LONG_LISTS = 3_000_000


class Test(Struct, frozen=True):
    words: str
    brief: str
    sql: str | None  # None if the page has no room for it


class Query(Struct, frozen=True):
    select: str  # all before WHERE
    filters: list[str]  # which a node's tests join


class Queries(Struct, frozen=True):
    every: Query  # of the root's rows
    trained: Query | None  # only those that the node counted, where SQL can tell


class Pieces:
    def __init__(self, model: Fitted, dialect: Dialect) -> None:
        self._model, self._dialect = model, dialect
        self._room = ROOM_FOR_LONG_LISTS
        self._test_places: dict[Condition, int] = {}
        self._query_places: dict[frozenset[int], int] = {}
        self.tests: list[Test] = []
        self.queries: list[Queries] = []

    def test(self, condition: Condition) -> int:
        """Its place in `tests`."""
        if (place := self._test_places.setdefault(condition, len(self.tests))) == len(self.tests):
            words, brief = (condition.words(self._model, n) for n in (RULE_WIDTH, LIST_WIDTH))
            self.tests.append(Test(printable(words), printable(brief), self._sql(condition)))
        return place

    def query(self, features: Iterable[int]) -> int:
        """The place in `queries` of the one that joins these features' tables."""
        model, dialect = self._model, self._dialect
        roles = frozenset(model.features[feature].role for feature in features)
        if (place := self._query_places.setdefault(roles, len(self.queries))) == len(self.queries):
            # An ensemble's trees draw their rows, and a user's filter is in its own dialect.
            can_tell = not model.is_ensemble and dialect.name == model.dialect
            star = model.star
            trained = self._apart(star, roles, [star.trains(dialect)]) if can_tell else None
            self.queries.append(Queries(self._apart(Definition(star.roles), roles, []), trained))
        return place

    def _apart(self, star: Definition, roles: Iterable[int], where: list[Expr]) -> Query:
        query = root_rows(star, self._dialect, roles, where)
        whole = query.args["where"].pop().this if where else None
        filters = (
            whole.flatten(unnest=False) if isinstance(whole, exp.And) else filter(None, [whole])
        )
        return Query(self._dialect.render(query, pretty=True), list(map(self._line, filters)))

    def _line(self, test: Expr) -> str:
        """Fit to be joined to others by AND."""
        return self._dialect.render(exp.Paren(this=test) if isinstance(test, exp.Or) else test)

    def _sql(self, condition: Condition) -> str | None:
        listed = condition.seen if condition.refused is None else condition.refused
        if (size := sum(len(value) + len("'', ") for value in listed or ())) > SHORT_LIST:
            if size > self._room:
                return None
            self._room -= size
        return self._line(condition.sql(self._model, self._dialect))
