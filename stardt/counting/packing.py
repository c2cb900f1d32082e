"""Packing a row's codes into 64-bit words, which cost far less to join, store and slice."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from stardt import sql
from stardt.engines.dialect import WORD_BITS
from stardt.sql import Expr

WORD = "word_"


class Field(Struct, frozen=True):
    word: int
    place: int  # of its first bit, from the top of the word
    width: int

    @property
    def name(self) -> str:
        return f"{WORD}{self.word}"

    @property
    def shift(self) -> int:
        return WORD_BITS - self.place - self.width

    def read(self) -> Expr:
        shifted = sql.shift_right(sql.column(self.name), self.shift)
        return sql.bit_and(shifted, (1 << self.width) - 1)


class Packing:
    """The top bit of each word stays clear, so that words can be added up from their fields."""

    def __init__(self, widths: Sequence[int]) -> None:
        # In their own order a table's features share words. The widest first may need fewer.
        features = range(len(widths))
        orders = (features, sorted(features, key=lambda f: -widths[f]))
        fits = (_first_fit(widths, order) for order in orders)
        self.fields, self.used = min(fits, key=lambda fit: len(fit[1]))
        self.names = [f"{WORD}{word}" for word in range(len(self.used))]

    def words(
        self, codes: Mapping[int, Expr], parts: Sequence[tuple[str, Expr]]
    ) -> dict[str, Expr]:
        """The words that hold these features' codes, added to parts of words made before."""
        words: dict[str, Expr] = {}
        shifted = (
            (self.fields[f].name, sql.multiply(code, sql.cast(1 << self.fields[f].shift, "bigint")))
            for f, code in codes.items()
        )
        for name, part in (*parts, *shifted):
            words[name] = sql.add(words[name], part) if name in words else part
        return {name: words[name] for name in self.names if name in words}


def _first_fit(widths: Sequence[int], order: Sequence[int]) -> tuple[list[Field], list[int]]:
    """Each feature's field, and the bits used of each word."""
    used: list[int] = []
    placed = {}
    for feature in order:
        fits = (word for word, bits in enumerate(used) if bits + widths[feature] <= WORD_BITS)
        if (word := next(fits, len(used))) == len(used):
            used.append(1)
        placed[feature] = Field(word, used[word], widths[feature])
        used[word] += widths[feature]
    return [placed[feature] for feature in range(len(widths))], used
