"""Refusing a training that is too wide for its working tables, before any is made."""

from stardt.api.request import Request
from stardt.engines.dialect import Dialect
from stardt.errors import InputError
from stardt.star.resolve import ResolvedStar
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


def _check_width(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(
            f"{count:,} {what}, and the limit for this training is {most:,}; "
            "choose among them with --features or --exclude"
        )
