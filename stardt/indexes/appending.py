"""Adding the rows past an index's last key, as new chunks under the stored bins and codes.

The new rows are joined once, into a working table. All else is learned from that table.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from sqlglot import exp

from stardt import log, sql
from stardt.counting.bitmaps.index import PackedRows
from stardt.counting.encoding import feature_code
from stardt.counting.layout import LABEL
from stardt.counting.packing import Packing
from stardt.counts import MISSING, Bins
from stardt.engines.base import Engine, Row, WorkTable
from stardt.engines.dialect import Dialect
from stardt.indexes import freshness, tables
from stardt.indexes.contents import Contents, IndexedFeature, number, number_text
from stardt.indexes.tables import IndexName
from stardt.sql import Expr
from stardt.star.checks import Gaps, check_links, is_orphan, lacks_key
from stardt.star.resolve import ResolvedStar
from stardt.star.roles import ROOT
from stardt.survey import fingerprints
from stardt.survey.classes import MOST_CLASSES
from stardt.survey.features import Feature
from stardt.survey.summaries import MOST_CATEGORIES
from stardt.values import ColumnType, Kind

MOST_FEATURES = 400  # a row of PostgreSQL holds 8 kB, and the new rows are stored whole
_NULL_KEY, _ORPHAN = 1, 2
_LABEL, _HASH = sql.column(LABEL), sql.column("hash")
_TRAINS = sql.not_null(_LABEL)

Code = tuple[Expr, list[exp.Join]]  # of each new row, with the joins that it needs


class NeedsRebuild(Exception):
    """The new rows cannot be added as they are. The message says why."""


def append(engine: Engine, index: IndexName, old: Contents, star: ResolvedStar) -> Contents:
    key, mark = old.recipe.append_key, old.watermark
    assert key and mark
    if index.bits not in engine.catalog.tables:
        raise NeedsRebuild(f"{index.bits} is gone")
    if reason := freshness.reshaped(old, star):
        raise NeedsRebuild(reason)
    if (column := star.found.tables[ROOT].columns.get(key)) is None or column.type != mark.type:
        raise NeedsRebuild(f"the append key {key} is gone or of another type")
    if len(old.features) > MOST_FEATURES:
        raise NeedsRebuild(f"rows are appended only for up to {MOST_FEATURES} features")
    if freshness.rows_at(engine, old.star, key, mark) != mark.rows:
        raise NeedsRebuild(f"the rows whose {key} is the last one indexed, or NULL, have changed")
    check_links(engine, old.star.roles, star.found.tables, old.dimensions)

    log.progress("Reading the new rows")
    new = replace(old, watermark=freshness.find_watermark(engine, old.star, key, mark.type))
    later = sql.greater(old.star.roles.column(ROOT, key), freshness.last_key(engine.dialect, mark))
    table = engine.store_few("new", _new_rows(engine.dialect, old, later))
    [(labelled, hashes, *missed)] = engine.rows(_totals(old, table))
    gaps = list(old.gaps)
    for role, (null_keys, orphans) in zip(old.dimensions, sql.chunks(missed, 2), strict=True):
        gaps[role] = Gaps(gaps[role].null_keys + null_keys, gaps[role].orphans + orphans)
    new = replace(
        new,
        unlabelled=old.unlabelled + table.rows - labelled,
        gaps=tuple(gaps),
        places=old.places + labelled,
        fingerprint=fingerprints.added(old.fingerprint, hashes),
    )
    return _add_chunks(engine, index, new, table) if labelled else new


def _new_rows(dialect: Dialect, old: Contents, later: Expr) -> Expr:
    """Classes and categories are held as text, and other values as they are."""
    star, roles = old.star, old.star.roles

    def as_text(value: Expr, kind: ColumnType) -> Expr:
        return dialect.label(dialect.exact_number(value, kind) if kind.ordered else value)

    columns = {
        LABEL: as_text(star.label(dialect), old.target.type),
        "hash": fingerprints.row_hash(dialect, star, old.features),
    }
    for role in old.dimensions:
        gaps = [(lacks_key(roles, role), _NULL_KEY), (is_orphan(roles, role), _ORPHAN)]
        columns[f"gap_{role}"] = sql.cast(sql.case(gaps), "smallint")
    for f, feature in enumerate(old.features):
        value = dialect.comparable(roles.column(feature.role, feature.column), feature.type)
        columns[f"value_{f}"] = as_text(value, feature.type) if feature.categorical else value
    return star.rows(dialect, columns, roles=old.dimensions, where=[later])


def _totals(old: Contents, table: WorkTable) -> Expr:
    missed = [
        sql.count(sql.equal(sql.column(f"gap_{role}"), gap))
        for role in old.dimensions
        for gap in (_NULL_KEY, _ORPHAN)
    ]
    return sql.select(
        [sql.count(), fingerprints.hash_sum(_HASH), *missed], table.sql(), where=_TRAINS
    )


def _add_chunks(engine: Engine, index: IndexName, old: Contents, table: WorkTable) -> Contents:
    dialect = engine.dialect
    counted = engine.rows(_distinct(table, _LABEL, MOST_CLASSES))
    classes, labels = _extended(old.classes, old.target.type, counted, MOST_CLASSES, "the target")
    class_rows = np.zeros(len(classes), np.int64)
    class_rows[: len(old.classes)] = old.class_rows
    np.add.at(class_rows, labels, [rows for _, rows in counted])
    label, joins = _looked_up(dialect, LABEL, counted, labels)

    features, codes = [], {}
    for f, feature in enumerate(old.features):
        name = f"value_{f}"
        if feature.categorical:
            most = min(2**feature.width - 1, MOST_CATEGORIES)
            found = engine.rows(_distinct(table, sql.column(name), most))
            blamed = old.name_of(feature.role, feature.column)
            low, places = _extended(feature.low, feature.type, found, most, blamed)
            code, lookups = _looked_up(dialect, name, found, [place + 1 for place in places])
            features.append(replace(feature, low=low))
            joins += lookups
        else:
            code = _bin_code(dialect, feature, sql.column(name))
            features.append(_widened(engine, feature, table, sql.column(name), code))
        codes[f] = sql.coalesce(code, MISSING)

    log.progress("Indexing the new rows")
    packing = Packing([feature.width for feature in features])
    columns = {LABEL: sql.cast(label, "smallint"), **packing.words(codes, [])}
    packed = engine.store("root", sql.select(columns, table.sql(), joins=joins, where=_TRAINS))
    made = PackedRows(packed, packing, [], len(classes)).index(engine, sql.value(0), 1)
    tables.add_chunks(engine, index, made, after=old.chunks)
    return replace(
        old,
        features=tuple(features),
        classes=classes,
        class_rows=tuple(class_rows.tolist()),
        chunks=old.chunks + tables.last_chunk(engine, made),
    )


def _distinct(table: WorkTable, column: Expr, most: int) -> Expr:
    where = sql.all_of([_TRAINS, sql.not_null(column)])
    return sql.select([column, sql.count()], table.sql(), where=where, group=[1], limit=most + 1)


def _extended(
    known: Sequence[str], kind: ColumnType, found: Sequence[Row], most: int, blamed: str
) -> tuple[tuple[str, ...], list[int]]:
    """The known values and then the new ones, and the place among them of each that was found."""
    texts = [number_text(kind, number(kind, text)) if kind.ordered else text for text, _ in found]
    values = (*known, *sorted(set(texts) - set(known)))
    if max(len(values), len(found)) > most:
        raise NeedsRebuild(f"{blamed} has outgrown the {most:,} values that there is room for")
    places = {value: place for place, value in enumerate(values)}
    return values, [places[text] for text in texts]


def _looked_up(dialect: Dialect, name: str, found: Sequence[Row], codes: Sequence[int]) -> Code:
    if not found:
        return sql.value(MISSING), []
    texts = tuple(text for text, _ in found)
    listed = Feature(ROOT, name, ColumnType(Kind.TEXT), Bins.of_categories(len(texts)), None, texts)
    place, joins = feature_code(dialect, listed, sql.column(name), f"dictionary_{name}")
    return sql.item(dialect.numbers(np.array(codes, np.int64)), place), joins


def _bin_code(dialect: Dialect, feature: IndexedFeature, value: Expr) -> Expr:
    """A value between two bins joins the lower. Comparing in its own type loses no digit."""

    def is_before(bin_: int) -> Expr:
        return sql.less(value, freshness.literal(dialect, feature.type, feature.low[bin_]))

    return sql.case([(sql.not_null(value), sql.bisect(range(1, len(feature.low) + 1), is_before))])


def _widened(
    engine: Engine, feature: IndexedFeature, table: WorkTable, value: Expr, code: Expr
) -> IndexedFeature:
    """Thresholds fall between bins' ends, so these must take in every value that was counted."""
    kind, low, high = feature.type, list(feature.low), list(feature.high)
    ends = (engine.dialect.exact_number(sql.call(end, value), kind) for end in ("min", "max"))
    where = sql.all_of([_TRAINS, sql.not_null(value)])
    query = sql.select([code, *ends], table.sql(), where=where, group=[1])
    for own, least, most in engine.rows(query):
        bin_ = own - 1
        low[bin_] = number_text(kind, min(number(kind, least), number(kind, low[bin_])))
        high[bin_] = number_text(kind, max(number(kind, most), number(kind, high[bin_])))
    return replace(feature, low=tuple(low), high=tuple(high))
