"""All that is read about a star before any counting, in order."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from stardt import log
from stardt.engines.base import Engine
from stardt.engines.catalog import TableName
from stardt.star.checks import check_links, check_root_key
from stardt.star.definition import Definition
from stardt.star.resolve import ResolvedStar
from stardt.star.roles import ROOT
from stardt.survey.census import Census, take_census
from stardt.survey.classes import check_classes, check_not_key
from stardt.survey.condensing import condense
from stardt.survey.features import BitmapChoice, Features, profile_features
from stardt.survey.repeats import store_numbered
from stardt.survey.sampling import sampled, scaled_up
from stardt.survey.weights import ClassWeight, with_classes
lazy from stardt.survey.deriving import store_derived


class Survey(Struct, frozen=True):
    rows: Definition  # to read the training table by: the star's own, or its condensed equal
    census: Census
    features: Features
    share: float = 1  # of the root's rows that were looked at; the census is scaled up from them


def survey(
    engine: Engine,
    star: ResolvedStar,
    dimensions: list[int],
    *,
    jobs: int | None = None,
    max_bins: int | None = None,
    classify_any: bool = True,
    class_weight: ClassWeight | None = None,
    claim: TableName | None = None,
    bitmap_choice: Callable[[Definition, Census], BitmapChoice | None] | None = None,
    sample: int | None = None,
) -> Survey:
    """Begin the session's snapshot and look at the data, refusing what cannot be learned from.

    With a `sample` of so many rows the answer is a forecast, and unfit to train by.
    """
    engine.begin(star.tables(dimensions), claim)
    check_not_key(star.definition)
    star, share = sampled(engine, star, sample) if sample else (star, 1)
    plain = _checked(engine, star, dimensions, jobs)
    rows = (None if star.hashed else condense(engine, plain, dimensions)) or plain.definition
    if share == 1:
        _spread(engine, star, rows, jobs)
    census = take_census(engine, replace(star, found=plain.found), rows, dimensions)
    if star.definition.target and not census.scale:
        check_classes(star.definition, census.classes, classify_any)
    if class_weight is not None:
        weights = with_classes(engine, rows, census.weights, census.classes, class_weight)
        census = replace(census, weights=weights)
    candidates = star.selection.candidates
    log.progress(f"Profiling {log.counted(len(candidates), 'column')}")
    whole = scaled_up(census, star.found.roles, share)
    choice = bitmap_choice and bitmap_choice(rows, whole)
    features = profile_features(engine, rows, candidates, census, max_bins, choice, whole)
    if share < 1:  # only now, since no other connection has the sample
        _spread(engine, star, rows, jobs)
    return Survey(rows, whole, features, share)


def _checked(
    engine: Engine, star: ResolvedStar, dimensions: list[int], jobs: int | None
) -> ResolvedStar:
    """The star, once its keys are checked, with all that it would compute at each pass stored."""
    definition, found = star.definition, star.found
    log.progress(f"Checking {log.counted(1 + len(dimensions), 'table')}")
    check_links(engine, found.roles, found.tables, dimensions)
    if definition.key != found.tables[ROOT].primary_key:
        check_root_key(engine, found.roles, found.tables[ROOT], definition.key)
    star = replace(star, definition=store_numbered(engine, definition) or definition)
    if found.roles.plain(dimensions):
        return star
    return store_derived(engine, star, dimensions, jobs)


def _spread(engine: Engine, star: ResolvedStar, rows: Definition, jobs: int | None) -> None:
    """Other connections have neither this one's stored root nor its clock."""
    if rows is star.definition and not any(e.reads_clock for e in rows.expressions):
        engine.spread(jobs)
