"""The table of a bit-sliced index.

Rows are taken in chunks that each hold one class. An integer column is cut into digits of four
bits, from its top bit down, and each bit becomes a bitmap over the chunk's rows. The table has a
row for each chunk and digit: (chunk, label, digit, four bitmaps), with NULL for the bits that a
last digit lacks. Digit 0 has one bitmap, of the places in the chunk that hold a row.
"""

from collections.abc import Callable, Mapping

from sqlglot import exp

from stardt import sql
from stardt.sql import Expr

CHUNK_ROWS = 16_000  # four bitmaps of this length just fit in one page of PostgreSQL
DIGIT_BITS = 4
SLICES = tuple(f"slice_{i}" for i in range(DIGIT_BITS))


def digits_in(width: int) -> int:
    return -(-width // DIGIT_BITS)


def digit_arrays(
    widths: Mapping[str, int], occupied: Expr, bitmap: Callable[[Expr], Expr]
) -> dict[str, Expr]:
    """A chunk's bitmaps as one array for each slice. `bitmap` marks the rows that pass a test."""
    bitmaps: list[Expr | None] = [occupied, None, None, None]
    for name, width in widths.items():
        bitmaps += [bitmap(sql.has_bit(sql.column(name), bit)) for bit in reversed(range(width))]
        bitmaps += [None] * (-width % DIGIT_BITS)
    absent = sql.case([(exp.false(), occupied)])  # a NULL of the bitmaps' type
    arrays = {
        name: [found or absent for found in bitmaps[i::DIGIT_BITS]] for i, name in enumerate(SLICES)
    }
    digits = [sql.value(digit) for digit in range(len(bitmaps) // DIGIT_BITS)]
    return {
        name: exp.Array(expressions=items) for name, items in {"digit": digits, **arrays}.items()
    }


def unnested(chunks: exp.Select) -> exp.Select:
    """The table's rows, from a row for each chunk that has `label` and its `digit_arrays`."""
    arrays = sql.columns(["digit", *SLICES])
    own = {"chunk": sql.window(sql.call("row_number")), "label": sql.column("label")}
    spread = {name: sql.call("unnest", array) for name, array in arrays.items()}
    return sql.select(sql.columns(own) | spread, sql.select(own | arrays, chunks))
