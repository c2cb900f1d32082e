"""Bit slices on PostgreSQL, by transposing a matrix of bits.

An aggregate for each slice would cost a function call for every bit. Instead each row's codes are
packed into 64-bit words, a chunk's words are joined into one bit string, and six rounds of masks
and shifts deal its bits out into 64 strings, one for each place in the word. The rounds shuffle
the chunk's rows, but alike in every slice, and a count does not depend on their order.
"""

from collections.abc import Mapping

from sqlglot import exp

from stardt import sql
from stardt.engines.dialect import Dialect
from stardt.engines.slices import CHUNK_ROWS, DIGIT_BITS, SLICES, digits_in
from stardt.sql import Expr

WORD_BITS = 64
DIGITS_IN_A_WORD = 15  # the top four bits stay clear of the sign
_CHUNK, _LABEL, _WORD, _PLACE, _BITS = map(sql.column, ("chunk", "label", "word", "place", "bits"))


def transposed(rows: exp.Select, widths: Mapping[str, int], dialect: Dialect) -> exp.Select:
    words, homes = _pack(widths)
    strings = _joined(rows, words, dialect)
    for shift in (32, 16, 8, 4, 2, 1):
        strings = _deal(strings, shift, dialect)
    used = sql.values(homes, "home", ["word", "place", "digit", "slice"])
    on = [sql.equal(sql.column(name, "t"), sql.column(name, "home")) for name in ("word", "place")]
    slices = {
        name: exp.Filter(
            this=sql.call("bit_or", _BITS),
            expression=exp.Where(this=sql.equal(sql.column("slice"), i)),
        )
        for i, name in enumerate(SLICES)
    }
    columns = {**sql.columns(["chunk", "label", "digit"]), **slices}
    return sql.select(columns, strings, joins=[sql.join(used, sql.all_of(on))], group=[1, 2, 3])


def _pack(widths: Mapping[str, int]) -> tuple[list[Expr], list[tuple[int, int, int, int]]]:
    """The words of a row, and for each used bit: (word, place from the top, digit, slice)."""
    words: list[Expr] = []
    homes = []
    digit, free = 0, 0
    for value, width in [(sql.value(1), 1), *((sql.column(n), w) for n, w in widths.items())]:
        if digits_in(width) * DIGIT_BITS > free:
            words.append(sql.cast(0, "bigint"))
            free = DIGITS_IN_A_WORD * DIGIT_BITS
        words[-1] = sql.add(words[-1], sql.multiply(value, sql.cast(1 << (free - width), "bigint")))
        for bit in range(width):
            place = WORD_BITS - free + bit
            homes.append((len(words) - 1, place, digit + bit // DIGIT_BITS, bit % DIGIT_BITS))
        digit += digits_in(width)
        free -= digits_in(width) * DIGIT_BITS
    return words, homes


def _joined(rows: exp.Select, words: list[Expr], dialect: Dialect) -> exp.Select:
    """(chunk, label, word, place 0, bits): each word's values end to end, padded to 64 rows."""
    named = {f"word_{i}": word for i, word in enumerate(words)}
    # Blocks of consecutive rows, parted by class, need no sort.
    packed = dialect.fence(sql.select({"label": _LABEL, **named}, rows))
    block = dialect.quotient(
        sql.subtract(sql.window(sql.call("row_number")), 1), sql.value(CHUNK_ROWS)
    )
    numbered = dialect.fence(sql.select({"block": block, **sql.columns(["label", *named])}, packed))
    short = sql.cast(sql.bit_and(sql.subtract(0, sql.count()), WORD_BITS - 1), "integer")
    padding = sql.call("repeat", sql.string("0" * (WORD_BITS // 4)), short)

    def string(word: Expr) -> Expr:
        joined = sql.call("string_agg", sql.call("int8send", word), sql.string(""))
        text = sql.call(
            "concat", sql.string("x"), sql.call("encode", joined, sql.string("hex")), padding
        )
        return sql.cast(text, "varbit")

    strings = {name: string(column) for name, column in sql.columns(named).items()}
    chunks = sql.select({"label": _LABEL, **strings}, numbered, group=[sql.column("block"), _LABEL])
    own = {"chunk": sql.window(sql.call("row_number")), "label": _LABEL}
    with_ids = sql.select(own | sql.columns(named), dialect.fence(chunks))
    spread = {
        "word": _each([sql.value(i) for i in range(len(words))]),
        "place": sql.value(0),
        "bits": _each(list(sql.columns(named).values())),
    }
    return sql.select(sql.columns(own) | spread, with_ids)


def _deal(strings: exp.Select, shift: int, dialect: Dialect) -> exp.Select:
    """Halve each string: one half gets the places whose `shift` bit is clear."""
    half = dialect.quotient(sql.call("length", _BITS), sql.value(2))
    pattern = sql.string("1" * shift + "0" * shift)
    longest_mask = sql.cast(sql.call("repeat", pattern, CHUNK_ROWS // 2), "varbit")
    kept = sql.columns(["chunk", "label", "word", "place"])
    halves = {
        "front": sql.call("substring", _BITS, 1, half),
        "back": sql.call("substring", _BITS, sql.add(half, 1)),
        # As a subquery the mask is computed once.
        "mask": sql.call("substring", sql.subquery(sql.select([longest_mask])), 1, half),
    }
    front, back, mask = sql.columns(halves).values()

    def xor(left: Expr, right: Expr) -> Expr:
        return exp.BitwiseXor(this=exp.Paren(this=left), expression=exp.Paren(this=right))

    # The front's bits at set places trade with the back's at clear ones.
    change = sql.bit_and(xor(sql.shift_left(front, shift), back), mask)
    halved = dialect.fence(sql.select(kept | halves, strings))
    changed = dialect.fence(
        sql.select({**kept, "front": front, "back": back, "change": change}, halved)
    )
    change = sql.column("change")
    dealt = [xor(front, sql.shift_right(change, shift)), xor(back, change)]
    return sql.select(
        kept | {"place": _each([_PLACE, sql.add(_PLACE, shift)]), "bits": _each(dealt)}, changed
    )


def _each(items: list[Expr]) -> Expr:
    return sql.call("unnest", exp.Array(expressions=items))
