"""Bit slices on DuckDB: 64 rows at a time become integers, which are then strung together."""

from collections.abc import Mapping

from sqlglot import exp

from stardt import sql
from stardt.engines.dialect import WORD_BITS, Dialect
from stardt.sql import Expr

MOST_CHUNK_ROWS = 8192  # DuckDB holds 2,048 chunks' bitmaps at each step of a query


def transposed(
    rows: exp.Select, words: Mapping[str, int], block_rows: int, dialect: Dialect
) -> exp.Select:
    kind, number, own_bit, run = map(sql.column, ("kind", "number", "own_bit", "run"))
    carried = sql.columns(["kind", *words])
    counted = sql.subtract(sql.window(sql.call("row_number"), [kind]), 1)
    place = sql.cast(sql.remainder(number, WORD_BITS), "ubigint")
    runs = {
        "run": dialect.quotient(number, sql.value(WORD_BITS)),
        "own_bit": sql.shift_left(sql.cast(1, "ubigint"), place),
    }
    placed = sql.select(carried | runs, sql.select({**carried, "number": counted}, rows))

    marks = {"bits_0": own_bit}
    for word, (name, used) in enumerate(words.items()):
        for bit in range(1, used):
            is_set = sql.bit_and(sql.shift_right(sql.column(name), WORD_BITS - 1 - bit), 1)
            marks[f"bits_{word * WORD_BITS + bit}"] = sql.multiply(
                sql.cast(is_set, "ubigint"), own_bit
            )
    packed = {name: sql.call("bit_or", mark) for name, mark in marks.items()}
    integers = sql.select({"kind": kind, "run": run, **packed}, placed, group=[1, 2])

    def bitmap(name: str) -> Expr:
        if name not in marks:
            return exp.Null()
        digits = sql.call("lpad", sql.call("hex", sql.column(name)), 16, sql.string("0"))
        in_order = exp.Order(this=sql.string(""), expressions=[run])
        return sql.cast(sql.call("unhex", sql.call("string_agg", digits, in_order)), "bit")

    slices = [bitmap(f"bits_{place}") for place in range(len(words) * WORD_BITS)]
    runs_in_a_chunk = max(1, min(block_rows, MOST_CHUNK_ROWS) // WORD_BITS)
    return sql.select(
        {"kind": kind, "slices": exp.Array(expressions=slices)},
        integers,
        group=[kind, dialect.quotient(run, sql.value(runs_in_a_chunk))],
    )
