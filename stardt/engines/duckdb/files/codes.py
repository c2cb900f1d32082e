"""Codes that were saved again as numbers, so that 01234 became 1234, or 90210 became 90210.0."""

import re
from collections.abc import Iterable, Set

from stardt import log, sql
from stardt.engines.base import Engine
from stardt.engines.catalog import TableName
from stardt.sql import Expr

CODE = "code"  # the one column of a query for codes
MOST_LOOKED_AT = 100_000

_CHANGEABLE = r"[-+]?\d+(?:[.,]\d*)?|(?i:true|false)"
_NEEDLESS = ((r"^\+?(-?)0*(\d)", r"\1\2"), (r"[.,]0*$|([.,]\d*[1-9])0+$", r"\1"))
_THOUSANDS = r"\d{1,3}[.,]000"
_ROUNDED = r"\d(?:[.,]\d+)?[eE]\+\d\d"  # as a spreadsheet saves a long number


class Codes:
    """A column of text, beside the codes that it should hold."""

    def __init__(
        self, engine: Engine, table: TableName, column: str, known: Expr, whose: str
    ) -> None:
        self._engine, self._table, self._column = engine, table, column
        self._known, self._whose = known, whose
        self.changed = False

    def restore(self, shown: str, writable: bool) -> str | None:
        """Give codes their known spelling. Return why the column is unclear, if it is."""
        if self._knows(r"\d{12,}") and (rounded := self._rounded()):
            return f'holds "{rounded}", a long code that lost its digits; save it as text'
        if not (self._knows(_CHANGEABLE) and (groups := self._alike())):
            return None
        intact, whose = self._keeps_spellings(), self._whose
        restored: dict[str, str] = {}
        remarks = []
        for held, known in groups:
            new = [cell for cell in held if cell not in known]
            if not intact and len(known) > 1 and len(held) == 1:
                rivals = f'holds "{held[0]}", and {whose} has both "{known[0]}" and "{known[1]}"'
                if new:
                    return f"{rivals}; save the codes as text"
                remarks.append(f"{rivals}; if it was saved as numbers, they have become one")
            for cell in new:
                gained_point = re.fullmatch(rf"{re.escape(known[0])}[.,]0+", cell)
                likely = gained_point or (len(held) == 1 and not intact)
                if len(known) == 1 and likely and not re.fullmatch(_THOUSANDS, cell):
                    restored[cell] = known[0]
                else:
                    remarks.append(f'holds "{cell}", which is not taken for "{known[0]}"')
        if restored:
            cell, code = next(iter(restored.items()))
            change = f'holds "{cell}" where {whose} has "{code}"'
            if not writable:
                return f"{change}; write the codes alike"
            self._replace(restored)
            remarks.insert(0, f"{change}; restored {log.counted(len(restored), 'code')}")
        for remark in remarks[:2]:
            log.remark(f"{shown}: {self._column} {remark}.")
        return None

    def _sides(self, pattern: str) -> Expr:
        """Each code like the pattern, with whether it is `held` and whether it is `known`."""
        code, side = sql.column(CODE), sql.column("side")
        sides = [
            sql.select(
                {CODE: code.copy(), "side": sql.value(n)}, codes, where=_like(code.copy(), pattern)
            )
            for n, codes in enumerate((codes_in(self._table, self._column), self._known.copy()))
        ]
        held, known = (sql.call("bool_or", sql.equal(side.copy(), n)) for n in (0, 1))
        columns = {CODE: code, "held": held, "known": known}
        return sql.select(columns, sql.union_all(sides), group=[1])

    def _knows(self, pattern: str) -> bool:
        found = sql.select([1], self._known.copy(), where=_like(sql.column(CODE), pattern), limit=1)
        return bool(self._engine.rows(found))

    def _rounded(self) -> str | None:
        new = sql.negate(sql.column("known"))
        found = sql.select([sql.call("min", sql.column(CODE))], self._sides(_ROUNDED), where=new)
        [(rounded,)] = self._engine.rows(found)
        return str(rounded) if rounded else None

    def _alike(self) -> list[tuple[list[str], list[str]]]:
        """The held and the known spellings of each number that is on both sides, in several."""
        held, known = (
            sql.call(
                "list_sort", sql.call("list", sql.case([(sql.column(side), sql.column(CODE))]))
            )
            for side in ("held", "known")
        )
        query = sql.select(
            [held, known],
            self._sides(_CHANGEABLE),
            group=[_plain(sql.column(CODE))],
            having=sql.greater(sql.count(), 1),
        )
        groups = (([*filter(None, a)], [*filter(None, b)]) for a, b in self._engine.rows(query))
        return sorted(group for group in groups if all(group))

    def _keeps_spellings(self) -> bool:
        """Whether it holds a known code that would not have outlived being saved as a number."""
        fragile = sql.negate(sql.equal(sql.column(CODE), _plain(sql.column(CODE))))
        where = sql.all_of([sql.column("held"), sql.column("known"), fragile])
        found = sql.select([1], self._sides(_CHANGEABLE), where=where, limit=1)
        return bool(self._engine.rows(found))

    def _replace(self, restored: dict[str, str]) -> None:
        lists = {"cell": _each(restored), CODE: _each(restored.values())}
        same = sql.equal(sql.column(self._column, "own"), sql.column("cell", "pairs"))
        pairs = sql.join(sql.subquery(sql.select(lists), "pairs"), same)
        change = {self._column: sql.column(CODE, "pairs")}
        self._engine.execute(sql.update(self._table.sql("own"), change, pairs))
        self.changed = True


def remark_if_all_new(
    engine: Engine, table: TableName, column: str, known: Set[str], shown: str
) -> None:
    """Saving can change codes in more ways than can be undone."""
    some = sql.select([sql.column(CODE)], codes_in(table, column), limit=MOST_LOOKED_AT)
    held = {code for (code,) in engine.rows(some) if code}
    if 0 < len(held) < MOST_LOOKED_AT - 1 and held.isdisjoint(known):
        log.remark(
            f'{shown}: {column} holds only values that are new to the model, such as "{min(held)}" '
            f'where it knows "{min(known)}".'
        )


def codes_in(table: TableName, column: str) -> Expr:
    return sql.select({CODE: sql.column(column)}, table.sql(), group=[1])


def listed(codes: Iterable[str]) -> Expr | None:
    """A query for those of the codes that may have been taken for numbers, if there are any."""
    some = sorted(c for c in codes if re.fullmatch(f"{_CHANGEABLE}|{_ROUNDED}", c, re.ASCII))
    return sql.select({CODE: _each(some)}) if some else None


def _each(codes: Iterable[str]) -> Expr:
    """One literal for them all, as none holds a space."""
    joined = sql.string(" ".join(codes))
    return sql.call("unnest", sql.call("string_split", joined, sql.string(" ")))


def _like(code: Expr, pattern: str) -> Expr:
    return sql.call("regexp_full_match", code, sql.string(pattern))


def _plain(code: Expr) -> Expr:
    """What is left of a code after any program has taken it for a number or a boolean."""
    for needless, kept in _NEEDLESS:
        code = sql.call("regexp_replace", code, sql.string(needless), sql.string(kept))
    return sql.call("lower", code)
