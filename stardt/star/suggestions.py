"""Links that the data bears out, though the catalog does not declare them.

Names and types propose a link, and it is kept if the key is unique and holds the column's values.
Values alone are enough only where they could hardly match by chance, as small integers always do.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache

from msgspec import Struct

from stardt import log, names, sql
from stardt.engines.base import Engine
from stardt.engines.catalog import Column, Table, TableName
from stardt.errors import StardtError
from stardt.sql import Expr
from stardt.star import naming
from stardt.star.links import join_text
from stardt.star.naming import Likeness
from stardt.star.resolve import ResolvedStar
from stardt.star.roles import ROOT
from stardt.values import NUMBERS, Kind

SAMPLE_ROWS = 10_000
MOST_TABLES = 50  # in a larger schema, only the tables that names lead to are read
MOST_PARTNERS = 8  # the columns that are tried as the second of a key
NAMED_SHARE, UNNAMED_SHARE = 0.5, 0.9  # of the sampled rows, those that must find their key
FEWEST_CODES, FEWEST_NUMBERS = 3, 20  # distinct values, where there is no name to go by
SPARSE = 10  # then integer keys must fill no more than one in so many of their range

_EVIDENCE = {
    Likeness.NAMES_TABLE: "its name points to the table",
    Likeness.SAME_NAME: "the same name",
    Likeness.NONE: "no like name",
}

Pairs = tuple[tuple[str, str], ...]  # (referencing column, referenced column)
_End = tuple[TableName, tuple[str, ...]]  # of a link


class Suggestion(Struct, frozen=True):
    join: str  # as `--join` takes it
    names: str
    sampled: int  # referencing rows that have a key
    matched: int

    @property
    def evidence(self) -> str:
        rows = log.counted(self.sampled, "row")
        return f"{self.names}; the key is unique, and matches {self.matched:,} of {rows} tried"


class _Link(Struct, frozen=True):
    target: Table
    pairs: Pairs
    likeness: Likeness

    @property
    def end(self) -> _End:
        return self.target.name, tuple(key for _, key in self.pairs)


def suggest_links(
    engine: Engine, star: ResolvedStar, excluded: Collection[str]
) -> list[Suggestion]:
    """Nearest the root first, and on through the tables that the suggestions reach."""
    root = star.found.roles[ROOT].table
    search = _Search(engine, root, excluded)
    queue = list(naming.unlinked(star.found, star.selection).items())
    reached = {table.name for table in star.found.tables.values()}
    declared = engine.catalog.foreign_keys()
    joined = {
        (star.found.roles[r.parent].table, r.table)
        for r in star.found.roles
        if r.parent is not None
    }
    suggestions = []

    def reach(name: TableName) -> None:
        if name not in reached and (table := search.table(name)):
            reached.add(name)
            keys = [key for key in declared if key.source == name]
            joined.update((name, key.target) for key in keys)
            queue.append((name, naming.may_be_keys(table, [c for k in keys for c, _ in k.keys])))
            for key in keys:
                reach(key.target)

    for name, columns in queue:
        for link, sampled, matched in search.links_from(name, columns):
            target = link.target.name
            if len(link.pairs) == 1 or (name, target) not in joined:
                text = join_text(name, target, link.pairs, root.schema, engine.dialect.name)
                suggestions.append(Suggestion(text, _EVIDENCE[link.likeness], sampled, matched))
                reach(target)
    return suggestions


class _Search:
    def __init__(self, engine: Engine, root: TableName, excluded: Collection[str]) -> None:
        self._engine, catalog = engine, engine.catalog
        self._firsts = {
            name: first
            for name, first in catalog.first_columns(root.schema).items()
            if not names.lookup(name.name, excluded)
        }
        # For each key, the columns that lead to it. A link back to one would only go in a circle.
        self._behind: dict[_End, set[_End]] = defaultdict(set)
        self.table = cache(self._table)
        self._is_unique = cache(self._check_unique)
        # Our own tables and views, such as scores, would leak the target.
        self._is_ours = cache(catalog.is_ours)

    def _table(self, name: TableName) -> Table | None:
        """One table that cannot be read, such as a broken file or view, stops nothing else."""
        try:
            table = self._engine.catalog.describe([name])[name]
            if not naming.may_be_keys(table) or naming.holds_scores(table):
                return None
            self._engine.rows(sql.select([1], name.sql(), limit=1))
            return table
        except StardtError as error:
            log.remark(f"Not searched for links: {name.name}, since {error}")
            return None

    def links_from(self, name: TableName, columns: list[str]) -> Iterator[tuple[_Link, int, int]]:
        """The best link for each column, or set of them, with its rows sampled and matched."""
        log.progress(f"Looking for links from {name}")
        if (source := self.table(name)) is None:
            return
        near = list(self._firsts)
        if len(near) > MOST_TABLES:
            led = naming.named_by(columns, self._firsts)
            near = sorted(led, key=lambda t: not naming.names_table(led[t], t.name))[:MOST_TABLES]
        rivals: dict[tuple[str, ...], list[_Link]] = {}
        others = (other for other in near if other != name and not self._is_ours(other))
        for target in filter(None, map(self.table, [*others, name])):
            if target is not source and _is_copy(source, target):
                continue
            composite = () if target is source else self._composite(source, target)
            for link in (*_single(source, columns, target), *composite):
                rivals.setdefault(tuple(own for own, _ in link.pairs), []).append(link)
        place = {column: i for i, column in enumerate(source.columns)}
        for own in sorted(rivals, key=lambda own: [len(own), *map(place.get, own)]):
            behind = self._behind[name, own]
            for likeness in reversed(Likeness):
                alike = (k for k in rivals[own] if k.likeness is likeness and k.end not in behind)
                if held := [(k, *rows) for k in alike if (rows := self._measure(source, k))]:
                    best = max(held, key=lambda found: found[2])
                    self._behind[best[0].end] |= {(name, own), *behind}
                    yield best
                    break

    def _composite(self, source: Table, target: Table) -> Iterator[_Link]:
        """A declared key, or else the first column with one more, whose names the source has."""
        own = {naming.words(c): c for c in naming.may_be_keys(source) if not naming.is_generic(c)}
        shared = {
            key: column
            for key in naming.may_be_keys(target)
            if (column := own.get(naming.words(key)))
            and _comparable(source.columns[column], target.columns[key])
        }
        first = next(iter(target.columns), "")
        keys = [
            [c for c in target.columns if c in key] for key in target.unique_keys if len(key) > 1
        ]
        if (
            first in shared
            and not target.unique_keys
            and not self._is_unique(target.name, (first,))
        ):
            keys = [[first, other] for other in shared if other != first][:MOST_PARTNERS]
        for key in keys:
            if {*key} <= {*shared} and self._is_unique(target.name, tuple(key)):
                yield _Link(target, tuple((shared[k], k) for k in key), Likeness.SAME_NAME)
                return

    def _check_unique(self, name: TableName, key: tuple[str, ...]) -> bool:
        """A few rows are enough to rule out most columns, and so the largest tables."""
        if (table := self.table(name)) and table.is_unique(key):
            return True
        places, repeats = range(1, len(key) + 1), sql.greater(sql.count(), 1)
        return not any(
            self._engine.rows(
                sql.select(sql.columns(key), rows, group=places, having=repeats, limit=1)
            )
            for rows in (_sample(name, key), _sample(name, key, None))
        )

    def _measure(self, source: Table, link: _Link) -> tuple[int, int] | None:
        """The rows sampled and matched, if the link holds."""
        own, key = zip(*link.pairs, strict=True)
        if not self._is_unique(link.target.name, key):
            return None
        tests = (_equal(source.columns[a], link.target.columns[b]) for a, b in link.pairs)
        found = sql.not_null(sql.column(key[0], "k"))
        counted = sql.select(
            {**sql.columns(own), "stardt_rows": sql.count()},
            _sample(source.name, own),
            group=range(1, len(own) + 1),
        )
        rows = sql.column("stardt_rows", "s")
        query = sql.select(
            [sql.total(rows), sql.total(sql.case([(found, rows)], 0)), sql.count(found)],
            sql.subquery(counted, "s"),
            joins=[sql.left_join(link.target.name.sql("k"), sql.all_of(tests))],
        )
        [(sampled, matched, values)] = self._engine.rows(query)
        if not matched or matched < sampled * (NAMED_SHARE if link.likeness else UNNAMED_SHARE):
            return None
        if link.likeness or self._beats_chance(link.target, key[0], values):
            return sampled, matched
        return None

    def _beats_chance(self, table: Table, key: str, values: int) -> bool:
        column = sql.column(key)
        if _kind(table.columns[key]) is Kind.TEXT:
            codes = self._engine.rows(
                sql.select([sql.cast(column, "text")], table.name.sql(), limit=20)
            )
            return values >= FEWEST_CODES and any(
                c and len(c) > 1 and not c.isdecimal() for (c,) in codes
            )
        ends = [sql.call("min", column), sql.call("max", column), sql.count()]
        [(least, most, rows)] = self._engine.rows(sql.select(ends, table.name.sql()))
        return values >= FEWEST_NUMBERS and bool(most - least >= SPARSE * rows)


def _single(source: Table, columns: Sequence[str], target: Table) -> Iterator[_Link]:
    keys = naming.may_be_keys(target)
    # A natural key often comes second, after a number for the row.
    seconds = keys[1:2] if keys and naming.is_generic(keys[0]) else []
    codes = (k for k in seconds if _kind(target.columns[k]) is Kind.TEXT or naming.stem(k))
    leading = [*keys[:1], *codes]
    is_bridge = sum(bool(naming.stem(key)) for key in keys) > 1
    for key in keys:
        declared = target.is_unique([key])
        if not (declared or key in leading or naming.is_own_key(target, key)):
            continue
        for column in columns:
            if not _comparable(source.columns[column], target.columns[key]):
                continue
            likeness = naming.likeness(source.name, column, target.name, key)
            if naming.is_own_key(source, column):  # it leads only to more columns of the same thing
                holds = likeness and target is not source and (declared or not is_bridge)
            else:
                kind = _kind(target.columns[key])
                by_values = kind is _kind(source.columns[column]) and kind in (
                    Kind.TEXT,
                    Kind.INTEGER,
                )
                holds = likeness or (by_values and target is not source)
            if holds:
                yield _Link(target, ((column, key),), likeness)


def _is_copy(source: Table, target: Table) -> bool:
    """Another month, or a backup. Lists of ids and names are alike without being copies."""
    return len(source.columns) > 3 and source.columns.keys() == target.columns.keys()


def _kind(column: Column) -> Kind:
    assert column.type
    return column.type.kind


def _comparable(a: Column, b: Column) -> bool:
    assert a.type and b.type
    kinds = {a.type.kind, b.type.kind}
    if kinds == {Kind.TEXT, Kind.INTEGER}:  # of two files, one may have no code with a leading zero
        return a.type.from_file and b.type.from_file
    same = len(kinds) == 1 and a.type.native == b.type.native
    return same or kinds <= {*NUMBERS}


def _equal(own: Column, key: Column) -> Expr:
    sides = [sql.column(own.name, "s"), sql.column(key.name, "k")]
    if (_kind(own) is Kind.TEXT) != (_kind(key) is Kind.TEXT):
        sides = [sql.cast(side, "text") for side in sides]
    return sql.equal(*sides)


def _sample(table: TableName, columns: Sequence[str], rows: int | None = SAMPLE_ROWS) -> Expr:
    """The first rows that have all the columns."""
    named = sql.columns(columns)
    return sql.select(
        named, table.sql(), where=sql.all_of(map(sql.not_null, named.values())), limit=rows
    )
