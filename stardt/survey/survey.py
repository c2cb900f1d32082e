"""All that is read about a star before any counting, in order."""

from dataclasses import dataclass

from stardt import log
from stardt.engines.base import Engine
from stardt.star.checks import check_links, check_root_key
from stardt.star.resolve import ResolvedStar
from stardt.star.roles import ROOT
from stardt.survey.census import Census, take_census
from stardt.survey.classes import check_classes, check_not_key
from stardt.survey.features import Features, profile_features


@dataclass(frozen=True)
class Survey:
    census: Census
    features: Features


def survey(
    engine: Engine,
    star: ResolvedStar,
    dimensions: list[int],
    *,
    jobs: int | None = None,
    max_bins: int | None = None,
    classify_any: bool = True,
) -> Survey:
    """Begin the session's snapshot and look at the data, refusing what cannot be learned from."""
    definition, found = star.definition, star.found
    check_not_key(definition)
    # The clock differs between transactions, and so between connections.
    reads_clock = any(expression.reads_clock for expression in definition.expressions)
    engine.begin(star.tables(dimensions), jobs, one_transaction=reads_clock)
    log.progress(f"Checking {log.counted(1 + len(dimensions), 'table')}")
    check_links(engine, found.roles, found.tables, dimensions)
    if definition.key != found.tables[ROOT].primary_key:
        check_root_key(engine, found.roles, found.tables[ROOT], definition.key)
    census = take_census(engine, star, dimensions)
    if definition.target:
        check_classes(definition, census.classes, classify_any)
    candidates = star.selection.candidates
    log.progress(f"Profiling {log.counted(len(candidates), 'column')}")
    return Survey(census, profile_features(engine, definition, candidates, census, max_bins))
