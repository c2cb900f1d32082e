"""Training from end to end: resolve, survey, count and grow, prune, freeze."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from stardt import log, sql
from stardt.api.freezing import freeze
from stardt.counting.bitmaps.building import check_unweighted, pack_rows
from stardt.counting.bitmaps.clustering import ClusteringCounter, Grow, guessed_index
from stardt.counting.counter import StarCounter
from stardt.counting.layout import Layout
from stardt.counting.planner import bitmap_choice
from stardt.counts import MASS, ROWS, Counter, Integers
from stardt.engines.base import Engine
from stardt.errors import InputError
from stardt.indexes import tables
from stardt.indexes.choosing import check_agrees, chosen_features
from stardt.indexes.contents import damaged
from stardt.indexes.opening import OpenIndex
from stardt.learning.grower import Grower, Node
from stardt.learning.pruning import prune
from stardt.learning.settings import MOST_BRANCHES, Settings
from stardt.model.tree import Fitted
from stardt.star.definition import Definition
from stardt.star.resolve import StarSpec, resolve
from stardt.survey.census import Census
from stardt.survey.classes import check_classes, class_code
from stardt.survey.features import Feature
from stardt.survey.survey import survey
from stardt.values import NUMBERS


def train(
    engine: Engine,
    spec: StarSpec,
    settings: Settings,
    task: str | None,
    strategy: str,
    jobs: int | None,
) -> tuple[Fitted, list[str]]:
    """The model, and the remarks that were made on the way."""
    if spec.table is None:
        raise InputError("name the root table with --table, or a stored index with --index")
    if spec.target is None:
        raise InputError("name what to predict with --target")
    if strategy == "bitmap":
        check_unweighted(spec.weight, "--strategy bitmap")
    settings = replace(settings, max_bins=settings.max_bins or settings.traits.max_bins)
    star = resolve(engine, spec)
    seen = survey(
        engine,
        star,
        star.used_dimensions,
        jobs=jobs,
        max_bins=settings.max_bins,
        classify_any=bool(task),
        bitmap_choice=partial(bitmap_choice, strategy, engine.dialect.costs),
    )
    census, features = seen.census, seen.features.kept
    remarks = list(remarks_on(star.definition, census, features, task))
    check_branches(star.definition, features, settings)

    def counter() -> Counter:
        layout = Layout(features, len(census.classes.labels))
        if not seen.features.for_bitmaps:
            return StarCounter(engine, seen.rows, layout, census, strategy)
        rows = pack_rows(engine, seen.rows, layout, census)
        every_bin, depth = settings.traits.multiway_ranges, settings.depth_limit
        index = guessed_index(engine, rows, every_bin, depth, guesser(settings))
        return ClusteringCounter(engine, rows, index, every_bin, depth)

    root = Node(0, 0, _root_stats(engine, star.definition, census))
    learn(root, counter, len(features), census, settings, remarks)
    return freeze(engine, star.definition, census, features, root, recorded(settings)), remarks


def train_on_index(
    engine: Engine,
    spec: StarSpec,
    settings: Settings,
    task: str | None,
    name: str,
    jobs: int | None,
) -> tuple[Fitted, list[str]]:
    """As `train`, reading nothing but the index's two tables."""
    index = tables.find(engine, name)
    if index.bits not in engine.catalog.tables:
        raise damaged(str(index), f"{index.bits} is gone")
    engine.begin(index.tables)
    contents = tables.read(engine, index)
    check_agrees(contents, spec, settings.max_bins, str(index))
    star, bins, every_bin = contents.star, contents.recipe.max_bins, settings.traits.multiway_ranges
    if every_bin and bins > MOST_BRANCHES:
        raise InputError(
            f"the index {index} has {bins:,} bins, and {settings.algorithm} makes a branch for "
            f"each, up to {MOST_BRANCHES}; build one with a smaller --max-bins"
        )
    settings = replace(settings, max_bins=bins)
    opened = OpenIndex(index, contents, chosen_features(contents, spec, str(index)))
    census, features = opened.census, opened.features
    check_classes(star, census.classes, bool(task))
    check_branches(star, features, settings)
    remarks = [f"Using the index {index}, which holds the rows as of {contents.as_of}."]
    remarks += remarks_on(star, census, features, task)

    root = Node(0, 0, _root_stats(engine, star, census))
    counter = partial(opened.counter, engine, jobs, every_bin)
    learn(root, counter, len(features), census, settings, remarks)
    learner = {**recorded(settings), "index": str(index), "index_as_of": contents.as_of}
    return freeze(engine, star, census, features, root, learner), remarks


def guesser(settings: Settings) -> Grow:
    """What grows the tree, on a sample, by which an index is laid out."""

    def guess(counter: Counter, stats: Integers, depth: int) -> None:
        rough = replace(settings, max_depth=depth, min_samples_leaf=1, min_samples_split=2)
        Grower(counter, [Node(0, 0, stats)], rough).grow()

    return guess


def learn(
    root: Node,
    counter: Callable[[], Counter],
    features: int,
    census: Census,
    settings: Settings,
    remarks: list[str],
) -> None:
    """Say the remarks, then grow and prune. Nothing is counted where no split is possible."""
    for remark in remarks:
        log.remark(remark)
    if not features or len(census.classes.labels) == 1:
        return
    Grower(counter(), [root], settings).grow()
    grown = root.split is not None
    # Whole weights stand for repeated rows. Others only say how rows compare.
    repeated = census.weights is None or census.weights.whole
    per_mass = 1 if repeated else root.stats[ROWS].sum() / root.stats[MASS].sum()
    prune(root, settings, features, per_mass)
    if root.split is None:
        remarks.append(_NO_EVIDENCE if grown else _NO_SPLIT)
        log.remark(remarks[-1])


def recorded(settings: Settings) -> dict[str, object]:
    return {**asdict(settings), "max_depth": settings.depth_limit}


_NO_EVIDENCE = (
    "Pruning found too little evidence for any split, so the tree is one leaf; see --prune."
)
_NO_SPLIT = "No split meets the limits on size and gain, so the tree is one leaf."


def check_branches(definition: Definition, features: Sequence[Feature], settings: Settings) -> None:
    traits = settings.traits
    for feature in features:
        multiway = (
            traits.multiway_categories if feature.bins.categorical else traits.multiway_ranges
        )
        if multiway and (values := len(feature.bins.low)) > MOST_BRANCHES:
            name = f"{definition.roles[feature.role].name}.{feature.column}"
            raise InputError(
                f"{name} has {values:,} values, and {settings.algorithm} makes a branch for each, "
                f"up to {MOST_BRANCHES}; leave it out with --exclude, or use --algorithm cart"
            )


def _root_stats(engine: Engine, definition: Definition, census: Census) -> Integers:
    dialect, rows = engine.dialect, census.classes.rows
    if census.weights is None or (weight := definition.row_weight(dialect)) is None:
        return np.array([rows], np.int64)
    label = class_code(definition, census.classes.labels, dialect)
    total = sql.total(census.weights.as_integer(weight, dialect))
    query = definition.rows(dialect, [label, total], where=[definition.trains(dialect)], group=[1])
    return np.array([rows, [mass for _, mass in sorted(engine.rows(query))]], np.int64)


def remarks_on(
    definition: Definition, census: Census, features: Sequence[Feature], task: str | None
) -> Iterator[str]:
    roles, target = definition.roles, definition.target
    classes = len(census.classes.labels)
    if target and target.type.kind in NUMBERS and not task:
        yield f"The target's whole numbers are taken as {log.counted(classes, 'class', 'classes')}."
    if census.unlabelled:
        yield f"Left out of training: {log.counted(census.unlabelled, 'row')} whose target is NULL."
    if census.weightless:
        yield f"Left out of training: {log.counted(census.weightless, 'row')} of weight zero."
    for role, gaps in census.gaps.items():
        if gaps.orphans or gaps.null_keys:
            yield f"{roles[role].name} is missing for {gaps}; such rows stay in training."
    if classes == 1:
        yield "The target has one class, so the tree is one leaf."
    elif not features:
        yield "No usable column varies, so the tree is one leaf; `stardt inspect` says why."
