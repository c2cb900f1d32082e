"""Training from a stored index, with no look at the tables that it was built from."""

from functools import partial

from msgspec.structs import replace

from stardt.api.limits import check_branches
from stardt.api.remarks import remarks_on
from stardt.api.request import Request
from stardt.api.training import model_of
from stardt.engines.base import Engine
from stardt.errors import InputError
from stardt.fitting.problem import Problem
from stardt.fitting.single import fit_tree
from stardt.indexes import tables
from stardt.indexes.choosing import check_agrees, chosen_features
from stardt.indexes.contents import damaged
from stardt.indexes.opening import OpenIndex
from stardt.learning.settings import MOST_BRANCHES, Settings
from stardt.model.tree import Fitted
from stardt.star.resolve import StarSpec
from stardt.survey.classes import check_classes


def open_index(engine: Engine, spec: StarSpec, request: Request) -> tuple[OpenIndex, Settings]:
    """As `open_star` and `survey_star`, from what the index says of itself."""
    settings = request.settings
    index = tables.find(engine, str(request.index))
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
    check_classes(star, opened.census.classes, bool(request.task))
    check_branches(star, opened.features, settings)
    return opened, settings


def train_on_index(engine: Engine, spec: StarSpec, request: Request) -> tuple[Fitted, list[str]]:
    """As `train`, reading nothing but the index's two tables."""
    opened, settings = open_index(engine, spec, request)
    index, contents, every_bin = opened.name, opened.contents, settings.traits.multiway_ranges
    star, census, features = contents.star, opened.census, opened.features
    problem = Problem(engine, star, census, features, settings)
    problem.remark(f"Using the index {index}, which holds the rows as of {contents.as_of}.")
    for remark in remarks_on(star, census, features, request.task):
        problem.remark(remark)
    fit = fit_tree(problem, partial(opened.counter, engine, request.jobs, every_bin))
    more = {"index": str(index), "index_as_of": contents.as_of}
    return model_of(star, problem, request, fit, more), problem.remarks
