"""Refusing a spreadsheet's row of totals, which would train as one more case."""

import math
import re
from collections.abc import Sequence

from stardt import sql
from stardt.engines.base import Engine
from stardt.errors import InputError
from stardt.sql import Expr

FEWEST_TERMS = 5  # fewer may add up to the last number by chance

_LABEL = re.compile(r"(?i)(grand |sub)?(total[es]?|totaal|sum|summe|somme|gesamt\w*)\b[\w :]{0,12}")


def check_no_totals(
    engine: Engine, table: Expr, columns: Sequence[str], numbers: Sequence[Expr], shown: str
) -> None:
    """The table's `columns` hold text, and `numbers` read those that can be added up."""
    place = sql.column("rowid")
    [(last,)] = engine.rows(sql.select([sql.call("max", place)], table))
    if last is None:
        return
    is_last = sql.equal(place, last)
    [row] = engine.rows(sql.select([sql.everything()], table, where=is_last))
    words = [(i, cell) for i, cell in enumerate(row) if cell and any(map(str.isalpha, cell))]
    if len(words) == 1 and _LABEL.fullmatch(words[0][1].strip()):
        alike = sql.equal(sql.column(columns[words[0][0]]), sql.string(words[0][1]))
        if engine.rows(sql.select([sql.count()], table, where=alike)) == [(1,)]:
            raise _refusal(shown, f'says "{words[0][1]}"')
    if all(row) or not numbers:  # a row of totals leaves some cell blank
        return
    doubles = [sql.cast(number, "double") for number in numbers]
    [totals] = engine.rows(sql.select(doubles, table, where=is_last))
    sums = [
        sql.call(
            "row",
            sql.call("sum", n),
            sql.call("max", sql.call("abs", n)),
            sql.count(sql.greater(n, 0)),
        )
        for n in doubles
    ]
    [above] = engine.rows(sql.select(sums, table, where=sql.negate(is_last)))
    for total, (added, largest, terms) in zip(totals, above, strict=True):
        if (
            total
            and terms >= FEWEST_TERMS
            and total > largest
            and math.isclose(total, added, rel_tol=1e-6)
        ):
            raise _refusal(shown, f"has {total:.15g}, the sum of its column")


def _refusal(shown: str, sign: str) -> InputError:
    return InputError(f"the last row of {shown} {sign}, so it seems to hold totals; delete it")
