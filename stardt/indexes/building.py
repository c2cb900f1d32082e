"""Indexing all of a star's rows, in the session's one transaction."""

from collections.abc import Sequence

from msgspec.structs import replace

from stardt import log
from stardt.counting.bitmaps.building import check_unweighted, pack_rows
from stardt.counting.bitmaps.clustering import Grow, guessed_index
from stardt.counting.bitmaps.index import BitmapIndex
from stardt.counting.layout import Layout
from stardt.engines.base import Engine
from stardt.engines.catalog import TableName
from stardt.errors import InputError
from stardt.indexes import freshness, tables
from stardt.indexes.choosing import check_plain
from stardt.indexes.contents import Contents, IndexedFeature, Recipe, number_text
from stardt.learning.settings import DEFAULT_DEPTH
from stardt.star.checks import Gaps
from stardt.star.resolve import resolve
from stardt.star.roles import ROOT
from stardt.survey import fingerprints
from stardt.survey.features import Feature
from stardt.survey.positions import values_at
from stardt.survey.survey import survey

UNVARYING = ("constant", "always missing")


def index_star(
    engine: Engine, recipe: Recipe, claim: TableName | None, guess: Grow
) -> tuple[BitmapIndex, Contents]:
    """A working index, and what is to be stored with it."""
    if recipe.spec.target is None:
        raise InputError("name what to predict with --target")
    check_unweighted(recipe.spec.weight, "an index")
    check_plain(recipe.spec)
    star = resolve(engine, recipe.spec)
    definition, root = star.definition, star.found.tables[ROOT]
    key = root.column(recipe.append_key).name if recipe.append_key is not None else None
    key_type = freshness.append_key_type(star, key) if key else None

    as_of = freshness.now()
    seen = survey(engine, star, star.used_dimensions, max_bins=recipe.max_bins, claim=claim)
    census, kept = seen.census, seen.features.kept
    if not kept:
        raise InputError(
            "no usable column varies, so there is nothing to index; `stardt inspect` says why"
        )
    mark = freshness.find_watermark(engine, definition, key, key_type) if key and key_type else None
    features = _indexed(engine, kept, growing=mark is not None)
    log.progress("Taking the sources' fingerprint")
    fingerprint = fingerprints.fingerprint(engine, definition, features)
    layout = Layout(kept, len(census.classes.labels))
    rows = pack_rows(engine, seen.rows, layout, census, [feature.width for feature in features])
    made = guessed_index(engine, rows, False, DEFAULT_DEPTH, guess)

    # A refresh must find the same root, whatever its search path.
    spec = replace(recipe.spec, table=engine.dialect.render(root.name.sql()))
    described = star.found.tables
    return made, Contents(
        recipe=Recipe(spec, recipe.max_bins, key),
        dialect=engine.dialect.name,
        star=definition,
        columns=tuple(tuple(table.columns) for table in described.values()),
        unvarying=tuple(
            tuple(c for c in table.columns if seen.features.left_out.get((role, c)) in UNVARYING)
            for role, table in described.items()
        ),
        features=features,
        classes=census.classes.labels,
        class_rows=census.classes.rows,
        unlabelled=census.unlabelled,
        gaps=tuple(census.gaps.get(role, Gaps()) for role in described),
        places=rows.table.rows,
        chunks=tables.last_chunk(engine, made),
        fingerprint=fingerprint,
        watermark=mark,
        built=as_of,
        as_of=as_of,
    )


def _indexed(
    engine: Engine, features: Sequence[Feature], growing: bool
) -> tuple[IndexedFeature, ...]:
    """Positions mean nothing once the session ends, so each bin keeps its real values."""
    wanted = ((f.positions, [*f.bins.low.tolist(), *f.bins.high.tolist()]) for f in features)
    values = values_at(engine, wanted)

    def indexed(feature: Feature) -> IndexedFeature:
        bins, kind = feature.bins, feature.type
        low, high = feature.categories, tuple[str, ...]()
        if at := feature.positions:
            low, high = (
                tuple(number_text(kind, values[at, position]) for position in ends.tolist())
                for ends in (bins.low, bins.high)
            )
        # A spare bit leaves room for at least as many categories again.
        width = len(low).bit_length() + (growing and bins.categorical)
        high = () if bins.categorical else high
        return IndexedFeature(
            feature.role, feature.column, kind, bins.categorical, width, low, high
        )

    return tuple(map(indexed, features))
