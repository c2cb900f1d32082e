"""Refusing a training that is too wide for its learner or its working tables, before it starts."""

from collections.abc import Sequence

from stardt.api.request import Request
from stardt.engines.dialect import Dialect
from stardt.errors import InputError
from stardt.learning.settings import MOST_BRANCHES, Settings
from stardt.star.definition import Definition
from stardt.star.resolve import ResolvedStar
from stardt.survey.features import Feature
from stardt.survey.survey import Survey

MOST_COLUMNS = 5000
# A table that is stored by rows has 1,600 columns and 8 kB in each at most.
MOST_FEATURES_IN_A_ROW = 1500
MOST_ENSEMBLE_CLASSES = 200
COLUMNS_A_CLASS = 3  # in an ensemble: a margin, a gradient and a hessian


def check_columns(star: ResolvedStar) -> None:
    _check_width(len(star.selection.candidates), MOST_COLUMNS, "columns could be features")


def check_size(dialect: Dialect, seen: Survey, request: Request) -> None:
    classes = len(seen.census.classes.labels) if request.ensemble else 0
    if classes > MOST_ENSEMBLE_CLASSES:
        raise InputError(
            f"the target has {classes:,} classes, and --algorithm {request.settings.algorithm} "
            f"takes up to {MOST_ENSEMBLE_CLASSES}; use a single tree"
        )
    if not dialect.columnar:
        most = MOST_FEATURES_IN_A_ROW - COLUMNS_A_CLASS * classes * (classes > 2)
        _check_width(len(seen.features.kept), most, "features vary")


def check_branches(definition: Definition, features: Sequence[Feature], settings: Settings) -> None:
    traits = settings.traits
    for feature in features:
        multiway = (
            traits.multiway_categories if feature.bins.categorical else traits.multiway_ranges
        )
        if multiway and (values := len(feature.bins.low)) > MOST_BRANCHES:
            name = definition.roles.feature_name(feature.role, feature.column)
            raise InputError(
                f"{name} has {values:,} values, and {settings.algorithm} makes a branch for each, "
                f"up to {MOST_BRANCHES}; leave it out with --exclude, or use --algorithm cart"
            )


def _check_width(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(
            f"{count:,} {what}, and the limit for this training is {most:,}; "
            "choose among them with --features or --exclude"
        )
