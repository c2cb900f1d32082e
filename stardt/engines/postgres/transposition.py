"""Bit slices on PostgreSQL, by transposing a matrix of bits.

An aggregate for each slice would cost a function call for every bit. Instead a chunk's words are
joined into one bit string, and six rounds of masks and shifts deal its bits out into 64 strings,
one for each place in the word. The rounds shuffle the chunk's rows, but alike in every slice, and
a count does not depend on their order.
"""

from collections.abc import Collection, Mapping

from sqlglot import exp

from stardt import sql
from stardt.engines.dialect import WORD_BITS, Dialect
from stardt.sql import Expr

_KIND, _PLACE, _BITS = map(sql.column, ("kind", "place", "bits"))


def transposed(
    rows: exp.Select, words: Mapping[str, int], block_rows: int, most_rows: int, dialect: Dialect
) -> exp.Select:
    strings = sql.select(
        {
            "place": sql.each([i * WORD_BITS for i in range(len(words))]),
            "bits": sql.each(sql.columns(words, "chunks").values()),
        }
    )
    used = WORD_BITS * (len(words) - 1) + [*words.values()][-1]
    for shift in (32, 16, 8, 4, 2, 1):
        dealt = _deal(strings, shift, min(block_rows, most_rows) + WORD_BITS, dialect)
        strings = sql.select([_PLACE, _BITS], dealt, where=sql.less(_PLACE, used))
    slices = sql.select([_BITS], strings).order_by(_PLACE, copy=False)
    group = [_KIND]
    if most_rows > block_rows:  # blocks of consecutive rows, parted by kind, need no sort
        block = dialect.quotient(sql.window(sql.call("row_number")), sql.value(block_rows))
        rows = dialect.fence(sql.select({"block": block, **sql.columns(["kind", *words])}, rows))
        group.append(sql.column("block"))
    chunks = sql.subquery(_joined(rows, words, group, dialect), "chunks")
    return sql.select({"kind": _KIND, "slices": exp.Array(expressions=[slices])}, chunks)


def _joined(
    rows: exp.Select, words: Collection[str], group: list[Expr], dialect: Dialect
) -> exp.Select:
    """For each chunk, each word's values end to end, padded with zeros to a multiple of 64 rows."""
    short = sql.cast(sql.bit_and(sql.subtract(0, sql.count()), WORD_BITS - 1), "integer")
    padding = sql.call("repeat", sql.string("0" * (WORD_BITS // 4)), short)

    def string(word: Expr) -> Expr:
        joined = sql.call("string_agg", sql.call("int8send", word), sql.string(""))
        return _from_hex(sql.call("encode", joined, sql.string("hex")), padding)

    columns = sql.columns(words)
    first = next(iter(words))
    columns[first] = sql.bit_or(columns[first], -(2 ** (WORD_BITS - 1)))  # marks a row
    strings = {name: string(column) for name, column in columns.items()}
    return dialect.fence(sql.select({"kind": _KIND, **strings}, rows, group=group))


def _deal(strings: exp.Select, shift: int, most_rows: int, dialect: Dialect) -> exp.Select:
    """Halve each string: one half gets the places whose `shift` bit is clear."""
    half = dialect.quotient(sql.call("length", _BITS), sql.value(2))
    pattern = int(("1" * shift + "0" * shift) * (WORD_BITS // shift // 2), 2)
    repeats = most_rows * shift // WORD_BITS + 1
    longest_mask = _from_hex(sql.call("repeat", sql.string(f"{pattern:x}"), repeats))
    halves = {
        "front": sql.call("substring", _BITS, 1, half),
        "back": sql.call("substring", _BITS, sql.add(half, 1)),
        # As a subquery the mask is not copied into each stage of the plan.
        "mask": sql.call("substring", sql.subquery(sql.select([longest_mask])), 1, half),
    }
    front, back, mask = sql.columns(halves).values()

    # The front's bits at set places trade with the back's at clear ones.
    change = sql.bit_and(sql.bit_xor(sql.shift_left(front, shift), back), mask)
    halved = dialect.fence(sql.select({"place": _PLACE, **halves}, strings))
    changed = dialect.fence(
        sql.select({"place": _PLACE, "front": front, "back": back, "change": change}, halved)
    )
    change = sql.column("change")
    dealt = [sql.bit_xor(front, sql.shift_right(change, shift)), sql.bit_xor(back, change)]
    places = sql.each([_PLACE, sql.add(_PLACE, shift)])
    return sql.select({"place": places, "bits": sql.each(dealt)}, changed)


def _from_hex(*parts: Expr) -> Expr:
    return sql.cast(sql.call("concat", sql.string("x"), *parts), "varbit")
