"""What the names of tables and columns say about links that nobody declared."""

import re
from collections.abc import Collection, Iterator, Mapping
from enum import IntEnum
from functools import lru_cache

from stardt.engines.catalog import Catalog, Table, TableName
from stardt.star.discovery import Discovery
from stardt.star.selection import Selection
from stardt.values import FLOATS, Kind

MOST_NAMED = 3  # in a remark

_KEY = re.compile(r"(?:fk|id)(?: |$)(.*)|(.*?) ?(?:id|key|code|number|\b(?:no|nr|num|fk|pk|sk|cd))")
_TABLE_PREFIX = re.compile(r"^(?:(?:dim|d|fact|fct|lkp|lu|ref|stg|t|tb|tbl) )+| (?:dim|table)$")
_GENERIC = {"", "index", "name", "row", "type", "value", "uu", "gu"}  # less "id", as in uuid
_UPWARD = {"boss", "manager", "mgr", "parent", "reports", "supervisor"}
_JOBS, _STAFF = {"clerk", "manager", "rep", "salesperson"}, {"employee", "staff"}


class Likeness(IntEnum):
    NONE = 0
    SAME_NAME = 1  # planes.tailnum, for flights.tailnum
    NAMES_TABLE = 2  # customers.id, for orders.customer_id


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """In lower case, with spaces between them, and without a prefix such as that of l_orderkey."""
    bare = re.sub(r"^(?!(?i:id|fk)_)[A-Za-z]{1,2}_(?=.{4})", "", name)
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", bare).lower()))


def stem(column: str) -> str | None:
    """What a column that is named like a key is the key of: "customer" for CustomerId."""
    return (key[1] or key[2] or "") if (key := _KEY.fullmatch(words(column))) else None


def is_generic(column: str) -> bool:
    own = stem(column)
    return (words(column) if own is None else own) in _GENERIC


def _endings(text: str) -> list[str]:
    """Each run of its last words, joined: a role may come first, as in original_language_id."""
    parts = text.split()
    return ["".join(parts[start:]) for start in range(len(parts))]


@lru_cache(maxsize=4096)
def _nouns(table: str) -> frozenset[str]:
    """Its name, and what that may be the plural of."""
    name = _TABLE_PREFIX.sub("", words(table)).replace(" ", "")
    singulars = (name.removesuffix("s"), name.removesuffix("es"), re.sub("ies$", "y", name))
    return frozenset({name, *singulars})


def names_table(column: str, table: str) -> bool:
    """As do customer, customer_id, billed_customer_id and o_custkey."""
    own, nouns = stem(column), _nouns(table)
    if own is None:
        return words(column).replace(" ", "") in nouns
    shortened = len(own) > 3 and any(noun.startswith(own) for noun in nouns)
    return not nouns.isdisjoint(_endings(own)) or (shortened and " " not in words(column))


def holds_scores(table: Table) -> bool:
    """A file of our scores has no comment to mark it, and would leak the target."""
    return "prediction" in table.columns


def is_own_key(table: Table, column: str) -> bool:
    """Whether it is there to tell the table's own rows apart, by the look of it."""
    own = stem(column)
    named = own == "" or (own is not None and own.replace(" ", "") in _nouns(table.name.name))
    return named or table.primary_key == (column,)


def likeness(source: TableName, column: str, target: TableName, key: str) -> Likeness:
    if source == target:
        named = not _UPWARD.isdisjoint(words(column).split()) or names_table(column, target.name)
        return Likeness.NAMES_TABLE if named and column != key else Likeness.NONE
    same = not is_generic(key) and words(key).replace(" ", "") in _endings(words(column))
    is_job = not (_JOBS.isdisjoint(words(column).split()) or _STAFF.isdisjoint(_nouns(target.name)))
    fits = same or not stem(key) or names_table(key, target.name)  # it is no third table's key
    if fits and (names_table(column, target.name) or (is_job and stem(column))):
        return Likeness.NAMES_TABLE
    return Likeness.SAME_NAME if same else Likeness.NONE


def unlinked(found: Discovery, selection: Selection) -> dict[TableName, list[str]]:
    """For each table in use, the columns at which a link could start and none does."""
    columns: dict[TableName, list[str]] = {}
    for role, table in found.tables.items():
        if role not in selection.roles_left_out and not found.roles[role].computed:
            own = may_be_keys(table, found.key_columns[role])
            columns[table.name] = [
                c for c in own if selection.left_out.get((role, c)) != "excluded"
            ]
    return columns


def may_be_keys(table: Table, taken: Collection[str] = ()) -> list[str]:
    return [
        name
        for name, column in table.columns.items()
        if column.readable and column.type and name not in taken
        if column.type.kind is not Kind.BOOLEAN
        if column.type.kind not in FLOATS or stem(name)  # pandas makes floats of keys with gaps
    ]


def named_by(columns: Collection[str], firsts: Mapping[TableName, str]) -> dict[TableName, str]:
    """The tables that one of the columns seems to lead to, given each table's first column.

    It compares by look-ups, to stay quick with thousands of both.
    """
    by_noun: dict[str, str] = {}
    by_name: dict[str, str] = {}
    for column in columns:
        if own := stem(column):
            by_noun |= dict.fromkeys(_endings(own), column)
        if not is_generic(column):
            by_name[words(column)] = column
    leads = {}
    for table, first in firsts.items():
        nouns = (by_noun[noun] for noun in sorted(_nouns(table.name)) if noun in by_noun)
        if lead := next(nouns, None) or by_name.get(words(first)):
            leads[table] = lead
    return leads


def remarks_on_links(catalog: Catalog, found: Discovery, selection: Selection) -> Iterator[str]:
    """From the catalog alone, since every training pays for it."""
    tables = {
        table.name: table for role, table in found.tables.items() if not found.roles[role].computed
    }
    firsts = catalog.first_columns(found.roles[0].table.schema)
    others = {name: first for name, first in firsts.items() if name not in tables}
    likely: dict[str, str] = {}
    for name, columns in unlinked(found, selection).items() if others else ():
        table = tables[name]
        foreign = [column for column in columns if not is_own_key(table, column)]
        for target, column in named_by(foreign, others).items():
            # A table that only starts with the same column is most often a copy.
            if names_table(column, target.name):
                likely[f"{name.name}.{column}"] = target.name
            elif column != next(iter(table.columns)):
                likely.setdefault(f"{name.name}.{column}", target.name)
    if likely:
        listed = [f"{column} to {target}" for column, target in likely.items()]
        more = f", and {len(listed) - MOST_NAMED} more" * (len(listed) > MOST_NAMED)
        shown = ", ".join(listed[:MOST_NAMED]) + more
        yield (
            f"Not joined, though their names suggest a link: {shown}. "
            "`stardt inspect` checks the values, and prints each --join."
        )
