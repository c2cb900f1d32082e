"""Training from end to end: resolve the star, survey it, and hand it to the way of fitting."""

from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import asdict, replace

from stardt.api.limits import check_branches, check_columns, check_size
from stardt.api.remarks import remarks_on
from stardt.api.request import Request
from stardt.api.roots import check_root_named
from stardt.counting.bitmaps.building import check_unweighted, pack_rows
from stardt.counting.bitmaps.clustering import ClusteringCounter, Grow, guessed_index
from stardt.counting.counter import StarCounter
from stardt.counting.planner import bitmap_choice
from stardt.counts import Counter, Integers
from stardt.engines.base import Engine
from stardt.errors import DatabaseError, InputError
from stardt.fitting.problem import Fit, Problem
from stardt.fitting.single import fit_tree
from stardt.learning.ensembles import Boosting, Forest
from stardt.learning.grower import Grower
from stardt.learning.nodes import Node
from stardt.learning.settings import Settings
from stardt.model import tree
from stardt.model.tree import Fitted
from stardt.star.definition import Definition
from stardt.star.naming import remarks_on_links
from stardt.star.resolve import ResolvedStar, StarSpec, resolve
from stardt.survey.scale import with_task
from stardt.survey.survey import Survey, survey
lazy from stardt.fitting.boosting import fit_boosted
lazy from stardt.fitting.folds import fit_with_folds
lazy from stardt.fitting.forest import fit_forest
lazy from stardt.survey.fingerprints import fingerprint


def open_star(engine: Engine, spec: StarSpec, request: Request) -> tuple[ResolvedStar, Settings]:
    """The star with its task decided, and the settings that follow from that."""
    check_root_named(engine, spec, ", or a stored index with --index")
    if spec.target is None:
        raise InputError("name what to predict with --target")
    if request.strategy == "bitmap":
        engine.dialect.check_bitmaps()
        check_unweighted(spec.weight, "--strategy bitmap")
    star = with_task(engine, resolve(engine, spec), request.asked_task)
    settings = request.for_regression() if star.definition.is_regression else request.settings
    return star, replace(settings, max_bins=settings.max_bins or settings.traits.max_bins)


def survey_star(
    engine: Engine,
    star: ResolvedStar,
    settings: Settings,
    request: Request,
    sample: int | None = None,
) -> Survey:
    """Look at the data, or a `sample` of so many rows, and refuse what the learner cannot take."""
    check_columns(star)
    choice = partial(bitmap_choice, request.strategy, engine, settings.depth_limit)
    seen = survey(
        engine,
        star,
        star.used_dimensions,
        jobs=request.jobs,
        max_bins=settings.max_bins,
        classify_any=bool(request.asked_task),
        class_weight=request.class_weight,
        bitmap_choice=None if request.draws_rows else choice,
        sample=sample,
    )
    check_branches(star.definition, seen.features.kept, settings)
    check_size(engine.dialect, seen, request)
    return seen


def train(engine: Engine, spec: StarSpec, request: Request) -> tuple[Fitted, list[str]]:
    """The model, and the remarks that were made on the way."""
    star, settings = open_star(engine, spec, request)
    if engine.holds_snapshot:
        return _train(engine, star, settings, request)
    rows_now = partial(fingerprint, engine, star.definition, star.selection.candidates)
    before, trained = rows_now(), _train(engine, star, settings, request)
    if rows_now() != before:
        raise DatabaseError(
            "the rows changed during training, and your open transaction is READ COMMITTED; "
            "commit it first, or make it REPEATABLE READ"
        )
    return trained


def _train(
    engine: Engine, star: ResolvedStar, settings: Settings, request: Request
) -> tuple[Fitted, list[str]]:
    unjoined = list(remarks_on_links(engine.catalog, star.found, star.selection))
    seen = survey_star(engine, star, settings, request)
    census, features = seen.census, seen.features.kept
    problem = Problem(engine, seen.rows, census, features, settings, request.seed)
    for remark in (*unjoined, *remarks_on(star.definition, census, features, request.asked_task)):
        problem.remark(remark)

    def counter() -> Counter:
        layout = problem.layout
        if not seen.features.for_bitmaps:
            return StarCounter(engine, seen.rows, layout, census, request.strategy)
        rows = pack_rows(engine, seen.rows, layout, census)
        every_bin, depth = settings.traits.multiway_ranges, settings.depth_limit
        index = guessed_index(engine, rows, every_bin, depth, guesser(settings))
        return ClusteringCounter(engine, rows, index, every_bin, depth)

    fit = _fit(problem, request, counter)
    return model_of(star.definition, problem, request, fit, {}), problem.remarks


def _fit(problem: Problem, request: Request, counter: Callable[[], Counter]) -> Fit:
    """A plain tree does not wait for the others' code to load."""
    if problem.can_split and isinstance(request.ensemble, Forest):
        return fit_forest(problem, request.ensemble)
    if problem.can_split and isinstance(request.ensemble, Boosting):
        return fit_boosted(problem, request.ensemble)
    if problem.can_split and problem.settings.cv:
        return fit_with_folds(problem, problem.settings.cv)
    return fit_tree(problem, counter)


def model_of(
    star: Definition, problem: Problem, request: Request, fit: Fit, more: Mapping[str, str]
) -> Fitted:
    """`more` is recorded beside the options."""
    census, roles = problem.census, range(len(star.roles.all))
    model = Fitted(
        dialect=problem.engine.dialect.name,
        star=star,
        orphans=tuple(census.gaps[role].orphans if role in census.gaps else 0 for role in roles),
        classes=problem.classes,
        features=tuple(
            tree.Feature(f.role, f.column, f.type, f.bins.categorical) for f in problem.features
        ),
        learner={**request.recorded(problem.settings), **more},
        counts=census.classes.rows if request.ensemble else (),
        **asdict(fit),
    )
    used = {(feature.role, feature.column) for feature in model.used_features}
    return replace(model, star=replace(star, roles=star.roles.keeping(used)))


def guesser(settings: Settings) -> Grow:
    """What grows the tree, on a sample, by which an index is laid out."""

    def guess(counter: Counter, stats: Integers, depth: int) -> None:
        rough = replace(settings, max_depth=depth, min_samples_leaf=1, min_samples_split=2)
        Grower(counter, [Node(0, 0, stats)], rough).grow()

    return guess
