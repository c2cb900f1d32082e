"""Where the table is in a CSV file: its separator, its header, and the lines above that.

DuckDB's sniffer is not asked. To make a file regular it skips all the rows above a long one, and
takes rows that start with # for comments, without a word. Told to skip nothing, it picks the wrong
separator below a title. DuckDB's reader is then given the layout, and reads every row.
"""

import csv
import math
import re
import unicodedata
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path

from msgspec import Struct

from stardt import log
from stardt.engines.duckdb.files.spellings import MISSING, looks_ordered
from stardt.errors import InputError

BYTE_ORDER_MARK = "\ufeff"
SEPARATORS = "\t;|,"  # of two that fit alike, the one that is rarer inside values
HEAD_LINES, HEAD_CHARACTERS = 20, 100_000  # at least so many of each are looked at

# The chance that a column holds its own name; or a name of one letter, as y does among y and n.
NAME_AS_VALUE, LETTER_AS_VALUE = 0.001, 0.1
STANDING_OUT = 0.1  # how much rarer a new value is if it does not even look like the others
PLAUSIBLE = 0.05  # a first line with this chance of being a row gets a remark

Record = list[str]


class Layout(Struct, frozen=True):
    separator: str
    skip: int  # the records before the first row
    header: list[str]  # as it is written
    names: list[str]
    quotes_all: bool  # so "" may be a missing value, and a bare NA is not text
    examples: list[list[str]]  # for each column, its cells in the first rows


def find_layout(text: Path, shown: str) -> Layout:
    """`text` is in UTF-8. Messages call it `shown`."""
    with text.open(encoding="utf-8") as file:
        lines = [*islice(file, HEAD_LINES), *file.readlines(HEAD_CHARACTERS)]
    if not "".join(lines).strip():
        raise InputError(f"{shown} is empty")
    if "\0" in lines[0]:
        raise InputError(f"{shown} is not text; if it is a workbook, save its sheet as CSV")
    told = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE)  # a line that is there for Excel
    try:
        readings = {s: _records(lines, s) for s in (told[1] if told else SEPARATORS)}
    except csv.Error as error:
        raise InputError(f"{shown} is not CSV, or has a quote that never ends: {error}") from error
    separator = max(readings, key=lambda s: _regularity(readings[s]))
    filled = [(i, r) for i, r in enumerate(readings[separator]) if any(r) and (i or not told)]
    if not filled:
        raise InputError(f"{shown} is empty")
    [(usual, _)] = Counter(len(r) for _, r in filled).most_common(1)
    first, top = filled[0]
    quoted = lines[first].count('"') == 2 * len(top) > 2
    if quoted and len(top) == usual - 1 and lines[first + 1].startswith('"'):
        top.insert(0, "")  # R's write.table has no heading over the names of its rows
    width = max(_reach(r) for _, r in filled if len(r) == usual)
    records = [record for _, record in filled]
    place = next((n for n, record in enumerate(records) if _spans(record, width)), 0)
    above = records[place - 1] if place else []
    if (
        len(above) >= width
        and sum(map(bool, above)) > 1
        and _value_in(*_table(records[place:], width))
    ):
        place -= 1  # a header that leaves many names blank
    start, (header, examples) = filled[place][0], _table(records[place:], width)
    if (value := _value_in(header, examples)) is not None:
        raise InputError(
            f'{shown} seems to have no header, since line {start + 1} holds the value "{value}"; '
            "put a line of column names above the rows, and have none of the names among them"
        )
    if _may_be_row(header, examples):
        log.remark(f"{shown}: line {start + 1} is taken for the header, though it may be a row.")
    if place:
        log.remark(f"{shown}: the header is on line {start + 1}; what is above it is not read.")
    quotes_all = lines[start].count('"') >= 2 * len(header) or (quoted and start == first)
    return Layout(separator, start + 1, header, _named(header, shown), quotes_all, examples)


def _records(lines: list[str], separator: str) -> list[Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip().lstrip(BYTE_ORDER_MARK) for cell in record] for record in reader]


def _table(records: list[Record], width: int) -> tuple[Record, list[list[str]]]:
    """The first record as a header, and the cells under each name."""
    header = records[0][: max(width, _reach(records[0]))]
    rows = [row for row in records[1:] if len(row) >= len(header)]

    def columns(rows: list[Record]) -> list[list[str]]:
        return [[row[i] for row in rows] for i in range(len(header))]

    # Where files were joined end to end, words over numbers show that the header recurs.
    others = columns([row for row in rows if row[: len(header)] != header])
    return header, others if any(map(is_word, _ordered_heads(header, others))) else columns(rows)


def _regularity(records: list[Record]) -> int:
    """How many records are cut into the same number of cells."""
    return max(Counter(len(r) for r in records if len(r) > 1).values(), default=0)


def _reach(record: Record) -> int:
    return max(i for i, cell in enumerate(record, 1) if cell)


def _spans(record: Record, width: int) -> bool:
    """Unlike a title, a line such as "Exported,today", or a few names for groups of columns."""
    cells = sum(map(bool, record))
    return cells > (width > 2) if _reach(record) >= width else 2 * cells > max(width, 4)


def _ordered_heads(header: Record, examples: list[list[str]]) -> list[str]:
    """What is over the columns of numbers and dates."""
    return [
        name
        for name, cells in zip(header, examples, strict=True)
        if (present := [c for c in cells if c.lower() not in MISSING])
        and all(map(looks_ordered, present))
    ]


def is_word(name: str) -> bool:
    return name.lower() not in MISSING and not looks_ordered(name)


def _value_in(header: Record, examples: list[list[str]]) -> str | None:
    """A cell which shows that the first line is a row like the others."""
    heads = _ordered_heads(header, examples)
    if any(map(is_word, heads)):
        return None
    counted = [int(name) for name in heads if name.isdecimal()]
    steps = (b == a + 1 or 1800 <= a < b <= 2100 for a, b in pairwise(counted))
    if len(counted) > 2 and all(steps):  # 0, 1, 2, or years
        return None
    repeated = _repeated(header, examples)
    as_header = math.prod(NAME_AS_VALUE if name[1:] else LETTER_AS_VALUE for name in repeated)
    likelier = _chance_as_row(header, examples) > as_header
    return next(iter([*filter(looks_ordered, heads), *(repeated if likelier else ())]), None)


def _may_be_row(header: Record, examples: list[list[str]]) -> bool:
    """Among columns of text, nothing may show which it is."""
    if any(name.lower() not in MISSING for name in _ordered_heads(header, examples)):
        return False
    return bool(_repeated(header, examples)) or _chance_as_row(header, examples) > PLAUSIBLE


def _repeated(header: Record, examples: list[list[str]]) -> list[str]:
    return [name for name, cells in zip(header, examples, strict=True) if name and name in cells]


def _chance_as_row(header: Record, examples: list[list[str]]) -> float:
    """Roughly, how likely a row is to differ from the others as much as this line does.

    A value is new about as often as others occur only once (Good and Turing).
    """
    chance = 1.0
    for name, cells in zip(header, examples, strict=True):
        if name and name not in cells:
            once = sum(count == 1 for count in Counter(cells).values())
            chance *= (STANDING_OUT if _stands_out(name, cells) else 1 + once) / (1 + len(cells))
    return chance


def _stands_out(name: str, cells: list[str]) -> bool:
    """Whether the cells all look alike in some way, and the name does not."""
    own, theirs = _looks(name), {_looks(cell) for cell in cells if cell}
    ways = [{looks[way] for looks in theirs} for way in range(len(own))]
    return any(len(seen) == 1 and its not in seen for its, seen in zip(own, ways, strict=True))


def _looks(cell: str) -> tuple[object, ...]:
    return len(cell), cell.islower(), cell.isupper(), "@" in cell, any(map(str.isdigit, cell))


def _named(header: Record, shown: str) -> list[str]:
    """A first column with no name is how pandas and R write row numbers, which are no feature."""
    given = [unicodedata.normalize("NFC", name) for name in header]
    names: dict[str, str] = {}
    taken = {name.casefold() for name in given}
    for place, own in enumerate(given, 1):
        name = own
        if not own or own.casefold() in names:
            name = "row_id" if place == 1 else f"{own or 'column'}_{place}"
            while name.casefold() in taken:
                name += "_"
            taken.add(name.casefold())
            had = f'repeats the name "{own}"' if own else "has no name"
            log.remark(f"{shown}: column {place} {had}, so it is called {name}.")
        names[name.casefold()] = name
    return list(names.values())
