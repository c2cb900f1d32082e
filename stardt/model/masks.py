"""Finding a row's leaf with each table's tests made in that table, before the join.

Every leaf has a bit, and a test clears those under the branches that a row does not take. What is
left after all the tests is the row's leaf. An engine that works on batches of rows runs a few flat
tests sooner than a nested CASE, and a dimension has fewer rows to test than the join has. A
dimension that comes down to one number for each key may also be an array, in place of a join.
"""

import secrets
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import reduce
from itertools import starmap

from msgspec.structs import replace
from sqlglot import exp

from stardt import sql
from stardt.engines.dialect import Dialect
from stardt.model.conditions import Condition, feature_value
from stardt.model.listing import LONG
from stardt.model.tree import Fitted
from stardt.sql import Expr
from stardt.star.definition import Definition
from stardt.star.lookups import looked_up
from stardt.star.roles import ROOT
from stardt.values import Kind

FEWEST_ROWS = 500_000
MOST_LEAVES = 64  # the last has no bit: it is where a row with none left goes
TESTS_FOR_A_CASE = 2  # of each row, that cost as much as one level of the nested CASE

_ALL = 2**63 - 1
_MASK = f"stardt_mask_{secrets.token_hex(4)}"  # which stands beside all of a user's columns


class Masks:
    def __init__(self, model: Fitted, dialect: Dialect, in_arrays: Collection[int]) -> None:
        """With each role `in_arrays` come all that the tree reaches through it."""
        self._model, self._dialect, self._in_arrays = model, dialect, in_arrays
        self._roles, tree = model.star.roles, model.tree
        under = {leaf: 1 << place for place, leaf in enumerate(tree.leaves)}
        every = sum(under.values()) & _ALL
        # For each role and test, the bits that each branch keeps: that of missing values last.
        self._kept: dict[int, dict[tuple[Condition, ...], list[int]]] = {}
        for number, node in reversed(list(enumerate(tree.nodes))):
            if (split := node.split) is None:
                continue
            under[number] = sum(under[child] for child in split.children)
            order = sorted(range(len(split.children)), key=lambda b: b == split.missing)
            test = tuple(replace(Condition.of(split, b), saw_missing=False) for b in order[:-1])
            own = self._kept.setdefault(model.features[split.feature].role, {})
            kept = own.setdefault(test, [every] * len(order))
            for place, branch in enumerate(order):
                kept[place] &= ~under[number] | under[split.children[branch]]

    @staticmethod
    def can_hold(model: Fitted) -> bool:
        return not model.is_ensemble and 1 < len(model.tree.leaves) <= MOST_LEAVES

    @staticmethod
    def may_pay(rows: int) -> bool:
        return rows >= FEWEST_ROWS

    def are_quicker(self, length: Callable[[int], int]) -> bool:
        """`length` counts the rows of a role's table."""
        conditions = ((r, c) for r, own in self._kept.items() for test in own for c in test)
        work = sum(length(r) * (1 + len(c.refused or c.seen or ()) // LONG) for r, c in conditions)
        levels = len(self._model.tree.leaves).bit_length() - 1
        return work <= TESTS_FOR_A_CASE * levels * length(ROOT)

    def placed(
        self, rows: Definition, columns: Mapping[str, Expr], roles: Iterable[int], name: str
    ) -> exp.Select:
        """Columns of some roles, and the place of each row's leaf among the leaves, from 0."""
        joined = [r for r in self._roles.on_the_way(self._kept) if r not in self._in_arrays]
        query = rows.rows(self._dialect, columns, roles={*roles, *joined})
        joins = {join.this.alias: join for join in query.args.get("joins") or ()}
        masks = self._of(ROOT)
        for role in joined:
            if parts := self._of(role):
                join = joins[alias := self._roles.aliases[role]]
                own = exp.Alias(this=reduce(sql.bit_and, parts), alias=sql.name(_MASK))
                join.set(
                    "this", sql.subquery(sql.select([sql.everything(), own], join.this), alias)
                )
                mask = sql.column(_MASK, alias)
                masks.append(sql.coalesce(mask, self._unmatched(role)) if join.side else mask)
        below = sql.bit_and(sql.subtract(reduce(sql.bit_and, masks), 1), _ALL)
        place = sql.cast(self._dialect.bits_set(below), "integer")
        return query.select(exp.Alias(this=place, alias=sql.name(name)), copy=False)

    def _of(self, role: int) -> list[Expr]:
        """The masks that a row of a role's table makes, and those that it looks up."""

        def tested(test: tuple[Condition, ...], kept: list[int]) -> Expr:
            *masks, otherwise = (sql.cast(mask, "bigint") for mask in kept)
            return sql.case(zip(map(self._holds, test), masks, strict=True), otherwise)

        own = starmap(tested, self._kept.get(role, {}).items())
        return [*own, *map(self._looked_up, self._arrays_of(role))]

    def _holds(self, condition: Condition) -> Expr:
        model, dialect = self._model, self._dialect
        is_text = model.features[condition.feature].type.kind is Kind.TEXT
        if dialect.scans_lists and is_text and condition.seen and condition.refused is None:
            value = feature_value(model, condition.feature, dialect)
            return sql.not_null(dialect.category_code(value, condition.seen))
        return condition.sql(model, dialect)

    def _arrays_of(self, role: int) -> list[int]:
        return [child for child in self._roles.children(role) if child in self._in_arrays]

    def _unmatched(self, role: int) -> int:
        own = (kept[-1] for kept in self._kept.get(role, {}).values())
        return reduce(int.__and__, [*own, *map(self._unmatched, self._arrays_of(role))])

    def _looked_up(self, role: int) -> Expr:
        # The statement finds the ends itself, since it may see later rows than the one before.
        roles = self._roles
        [key], table = roles.own_key(role), roles.table(role)
        pair = {"key": key, "number": reduce(sql.bit_and, self._of(role))}
        numbers = sql.select(pair, table, where=sql.all_of(roles.tests(role)))
        least, most = (
            sql.cast(sql.subquery(sql.select([sql.call(end, key)], table)), "bigint")
            for end in ("min", "max")
        )
        return looked_up(roles, role, numbers, (least, most), self._unmatched(role))
