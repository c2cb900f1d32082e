"""A split in terms of an index's codes: as prefixes for bitmaps, and as a test for packed rows."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator

import numpy as np

from stardt import sql
from stardt.counting.bitmaps.index import PackedRows, Sliced
from stardt.counting.routing import Splits
from stardt.counts import MISSING, Split
from stardt.engines.dialect import Dialect
from stardt.sql import Expr


def cover(split: Split, sliced: Sliced) -> Iterator[tuple[int, int, int]]:
    """The fewest prefixes, as (length, value, branch), under each of which all go one way."""
    firsts, lasts, branches = zip(*_intervals(split, sliced), strict=True)
    waiting = [(0, 0)]
    while waiting:
        length, value = waiting.pop()
        start, stop = value << (sliced.width - length), (value + 1) << (sliced.width - length)
        inside = set(branches[bisect_left(lasts, start) : bisect_right(firsts, stop - 1)])
        if len(inside) == 1:
            yield length, value, inside.pop()
        elif inside:
            waiting += [(length + 1, 2 * value), (length + 1, 2 * value + 1)]


def route(dialect: Dialect, rows: PackedRows, splits: Splits, ends: Collection[int]) -> Expr:
    """The one of the `ends` that a packed row comes to from the root; NULL if it is none."""

    def takes(split: Split, branch: int) -> Expr:
        sliced, code = rows.features[split.feature], rows.packing.fields[split.feature].read()
        own = [(first, last) for first, last, its in _intervals(split, sliced) if its == branch]
        if not split.groups:
            least = MISSING + (not split.saw_missing)
            return sql.any_of(_within(code, *each, least, sliced.last_code) for each in own)
        chosen = np.zeros(sliced.last_code + 1, bool)
        chosen[[first for first, _ in own]] = True
        return dialect.member(sql.cast(code, "integer"), chosen)

    def below(node: int) -> tuple[list[tuple[Expr, Expr]], int | None]:
        """The WHENs and the ELSE of a CASE."""
        if node in ends or node not in splits:
            return [], node if node in ends else None
        split, children = splits[node]
        cases = {branch: below(child) for branch, child in enumerate(children)}
        if all(case == ([], None) for case in cases.values()):
            return [], None
        # The longest goes on in this CASE, which keeps the nesting shallow however deep the tree.
        whens, otherwise = cases.pop(max(cases, key=lambda branch: len(cases[branch][0])))
        return [(takes(split, b), sql.case(*case)) for b, case in cases.items()] + whens, otherwise

    return sql.case(*below(0))


def _within(code: Expr, first: int, last: int, least: int, most: int) -> Expr:
    """BETWEEN would read the code twice."""
    if first == least:
        return sql.at_most(code, last)
    return sql.at_least(code, first) if last == most else sql.between(code, first, last)


def _intervals(split: Split, sliced: Sliced) -> list[tuple[int, int, int]]:
    """(first code, last code, branch), in order. The node has no row with any other code."""
    found = [(MISSING, MISSING, split.missing)] * split.saw_missing
    if split.groups:
        stored = (
            np.arange(sliced.last_code + 1) if sliced.order is None else np.argsort(sliced.order)
        )
        found += [(c, c, b) for b, group in enumerate(split.groups) for c in stored[group].tolist()]
    else:
        below, above = sliced.code(np.array(split.cuts).reshape(-1, 2).T).tolist()
        firsts, lasts = [1, *above], [*below, sliced.last_code]
        found += zip(firsts, lasts, range(len(firsts)), strict=True)
    return sorted(found)
