"""Finding a row's leaf with each table's tests made in that table, before the join.

Every leaf has a bit, and a test clears those under the branches that a row does not take. What is
left after all the tests is the row's leaf. An engine that works on batches of rows runs a few flat
tests sooner than a nested CASE, and a dimension has fewer rows to test than the join has.
"""

import secrets
from collections.abc import Callable
from functools import cache, reduce
from itertools import starmap

from msgspec.structs import replace
from sqlglot import exp

from stardt import sql
from stardt.engines.dialect import Dialect
from stardt.model.conditions import Condition
from stardt.model.listing import LONG
from stardt.model.tree import Fitted
from stardt.sql import Expr
from stardt.star.roles import ROOT

FEWEST_ROWS = 500_000
MOST_LEAVES = 64  # the last has no bit: it is where a row with none left goes
TESTS_FOR_A_CASE = 2  # of each row, that cost as much as one level of the nested CASE

_ALL = 2**63 - 1
_MASK = f"stardt_mask_{secrets.token_hex(4)}"  # which stands beside all of a user's columns


class Masks:
    def __init__(self, model: Fitted) -> None:
        self._model, tree = model, model.tree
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
    def if_quicker(model: Fitted, length: Callable[[int], int]) -> Masks | None:
        """`length` counts the rows of a role's table."""
        tree, rows = model.tree, cache(length)
        if not 1 < len(tree.leaves) <= MOST_LEAVES or rows(ROOT) < FEWEST_ROWS:
            return None
        masks = Masks(model)
        conditions = ((r, c) for r, own in masks._kept.items() for test in own for c in test)
        work = sum(rows(r) * (1 + len(c.refused or c.seen or ()) // LONG) for r, c in conditions)
        levels = len(tree.leaves).bit_length() - 1
        return masks if work <= TESTS_FOR_A_CASE * levels * rows(ROOT) else None

    def with_place(self, rows: exp.Select, name: str, dialect: Dialect) -> exp.Select:
        """Add to the joined rows the place of each one's leaf among the leaves, from 0."""
        aliases = self._model.star.roles.aliases
        joins = {join.this.alias: join for join in rows.args.get("joins") or ()}
        masks = [self._of(ROOT, dialect)] if ROOT in self._kept else []
        for role in sorted(self._kept.keys() - {ROOT}):
            join, own = (
                joins[aliases[role]],
                exp.Alias(this=self._of(role, dialect), alias=sql.name(_MASK)),
            )
            join.set(
                "this", sql.subquery(sql.select([sql.everything(), own], join.this), aliases[role])
            )
            mask = sql.column(_MASK, aliases[role])
            unmatched = reduce(int.__and__, (kept[-1] for kept in self._kept[role].values()))
            masks.append(sql.coalesce(mask, unmatched) if join.side else mask)
        below = sql.bit_and(sql.subtract(reduce(sql.bit_and, masks), 1), _ALL)
        place = sql.cast(sql.call("bit_count", below), "integer")
        return rows.select(exp.Alias(this=place, alias=sql.name(name)), copy=False)

    def _of(self, role: int, dialect: Dialect) -> Expr:
        def tested(test: tuple[Condition, ...], kept: list[int]) -> Expr:
            *masks, otherwise = (sql.cast(mask, "bigint") for mask in kept)
            conditions = (condition.sql(self._model, dialect) for condition in test)
            return sql.case(zip(conditions, masks, strict=True), otherwise)

        return reduce(sql.bit_and, starmap(tested, self._kept[role].items()))
