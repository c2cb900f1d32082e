"""Storing a wide working table's small integers several to a word.

Parquet takes about as long for a value of one byte as for one of eight, to write and to read.
"""

from typing import Any

from sqlglot import exp

from stardt import sql
from stardt.engines.catalog import TableName
from stardt.sql import Expr

FEWEST_COLUMNS = 8  # with fewer, packing saves less than its two further statements cost

_BITS = {"tinyint": 8, "smallint": 16}


class Words:
    def __init__(self, frame: Any) -> None:
        """For the columns of a data frame. Those that may be NULL stay as they are."""
        self._names = [field.name for field in frame.schema]
        types = {f.name: f.dataType.simpleString() for f in frame.schema if not f.nullable}
        # For each packed column: its word, its first bit there, and its type.
        self.fields: dict[str, tuple[str, int, str]] = {}
        used = 0
        for kind in sorted(_BITS, key=lambda kind: -_BITS[kind]):  # so that none straddles words
            for name in (name for name in types if types[name] == kind):
                self.fields[name] = f"stardt_word_{used // 64}", used % 64, kind
                used += _BITS[kind]

    def packed(self, query: Expr) -> exp.Select:
        words: dict[str, Expr] = {}
        for name, (word, shift, kind) in self.fields.items():
            bits = sql.bit_and(sql.cast(sql.column(name), "bigint"), 2 ** _BITS[kind] - 1)
            part = sql.shift_left(bits, shift)
            words[word] = sql.bit_or(words[word], part) if word in words else part
        others = (name for name in self._names if name not in self.fields)
        return sql.select(sql.columns(others) | words, query)

    def unpacked(self, table: TableName) -> exp.Select:
        columns = sql.columns(self._names)
        for name, (word, shift, kind) in self.fields.items():
            # Parquet forgets that there is no NULL. The second shift brings back the sign.
            spare = 64 - _BITS[kind]
            at_top = sql.shift_left(sql.coalesce(sql.column(word), 0), spare - shift)
            columns[name] = sql.cast(sql.shift_right(at_top, spare), kind)
        return sql.select(columns, table.sql())
