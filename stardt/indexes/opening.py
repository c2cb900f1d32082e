"""A stored index in the terms that a survey would have given, for counting and freezing."""

from collections.abc import Sequence

import numpy as np

from stardt import sql
from stardt.counting.bitmaps.counter import BitmapCounter
from stardt.counting.bitmaps.index import BitmapIndex, Sliced
from stardt.counts import MISSING, Bins
from stardt.engines.base import Engine
from stardt.indexes.contents import Contents, IndexedFeature, number
from stardt.indexes.tables import IndexName
from stardt.star.roles import ROOT
from stardt.survey.census import Census
from stardt.survey.classes import Classes
from stardt.survey.features import Feature
from stardt.survey.positions import Positions
from stardt.values import Number, to_text


class _BinEnds(Positions, frozen=True, kw_only=True):
    """Positions 0 and 1 are the ends of the first bin, 2 and 3 those of the second, and so on."""

    ends: tuple[str, ...] = ()

    def value(self, position: float) -> Number:
        return number(self.type, self.ends[int(position)])


class OpenIndex:
    def __init__(self, name: IndexName, contents: Contents, chosen: Sequence[int]) -> None:
        self.name, self.contents, star = name, contents, contents.star
        opened = [_opened(contents.features[f], f) for f in chosen]
        self.features = [feature for feature, _ in opened]

        classes = Classes.of(star, dict(zip(contents.classes, contents.class_rows, strict=True)))
        used = star.roles.on_the_way({f.role for f in self.features} | star.expression_roles)
        gaps = {role: contents.gaps[role] for role in used}
        reached = {ROOT: sum(classes.rows)}
        self.census = Census(classes, contents.unlabelled, 0, None, {}, {}, gaps, reached)

        labels = np.array([classes.labels.index(label) for label in contents.classes])
        self._index = BitmapIndex(name.bits, [sliced for _, sliced in opened], labels)
        self._bytes = contents.places * sum(sliced.width for _, sliced in opened) // 8

    def spread(self, engine: Engine, jobs: int | None) -> list[sql.Expr]:
        """For each connection, the test for its chunks."""
        engine.spread(jobs, self._bytes)
        count = len(engine.shards("bits"))
        return [sql.equal(sql.remainder(sql.column("chunk"), count), i) for i in range(count)]

    def counter(self, engine: Engine, jobs: int | None, every_bin: bool) -> BitmapCounter:
        return BitmapCounter(engine, self._index, self.spread(engine, jobs), every_bin)


def _opened(stored: IndexedFeature, place: int) -> tuple[Feature, Sliced]:
    kind, count = stored.type, len(stored.low)
    if not stored.categorical:
        starts = np.arange(0, 2 * count, 2, dtype=np.float64)
        bins = Bins(starts, starts + 1, False, np.zeros(count, bool))
        ends = tuple(end for pair in zip(stored.low, stored.high, strict=True) for end in pair)
        feature = Feature(stored.role, stored.column, kind, bins, _BinEnds(type=kind, ends=ends))
        return feature, Sliced(bins, stored.width, place)

    # Ties between splits break by the order of categories, and appended ones are out of order.
    if kind.ordered:
        values = sorted((number(kind, text), code) for code, text in enumerate(stored.low, 1))
        listed = [(to_text(kind, value), code) for value, code in values]
    else:
        listed = sorted((text, code) for code, text in enumerate(stored.low, 1))
    categories, codes = zip(*listed, strict=True)
    bins = Bins.of_categories(count)
    feature = Feature(stored.role, stored.column, kind, bins, None, categories)
    return feature, Sliced(bins, stored.width, place, np.argsort([MISSING, *codes]))
