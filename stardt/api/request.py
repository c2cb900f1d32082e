"""All that a learner asks of one training, and the options that make no sense together."""

from numbers import Real

from msgspec import Struct
from msgspec.structs import asdict, replace

from stardt.arguments import check_choice, check_whole
from stardt.counting.planner import STRATEGIES
from stardt.errors import InputError
from stardt.learning.ensembles import Boosting, Forest
from stardt.learning.settings import SQUARED_ERROR, Settings
from stardt.star.holdout import HoldoutSpec
from stardt.star.resolve import StarSpec
from stardt.survey.scale import TASKS
from stardt.survey.weights import ClassWeight, parse_class_weight

MOST_JOBS = 64
_UNRECORDED_IF_NONE = ("ccp_alpha", "cp", "cv")


class Request(Struct, frozen=True):
    settings: Settings
    task: str | None
    criterion: str | None  # as it was given
    class_weight: ClassWeight | None
    holdout: HoldoutSpec | None
    seed: int
    strategy: str
    jobs: int | None
    index: str | None = None
    ensemble: Forest | Boosting | None = None

    def __post_init__(self) -> None:
        check_choice("task", self.task or TASKS[0], TASKS)
        check_choice("strategy", self.strategy, STRATEGIES)
        check_whole("jobs", self.jobs, 1, MOST_JOBS)
        if self.class_weight is not None:
            parse_class_weight(self.class_weight)
            self._refuse_bitmaps("--class-weight")
        if self.index is not None and self.strategy not in ("auto", "bitmap"):
            raise InputError(
                f"--index counts bitmaps, so it cannot serve --strategy {self.strategy}"
            )
        if self.criterion == SQUARED_ERROR and self.task == "classification":
            raise InputError(
                "--criterion squared_error is for regression, not --task classification"
            )
        if self.ensemble or self.settings.cv:
            option = f"--algorithm {self.settings.algorithm}" if self.ensemble else "--cv"
            self._refuse_bitmaps(option)
            if self.strategy == "propagate":
                raise InputError(
                    f"--strategy propagate counts for one tree, so it cannot serve {option}"
                )
        if self.asked_task == "regression":
            self.for_regression()

    @property
    def asked_task(self) -> str | None:
        return "regression" if self.criterion == SQUARED_ERROR else self.task

    @property
    def draws_rows(self) -> bool:
        """Whether it deals rows to trees by their hash, or at least needs each row apart."""
        return bool(self.ensemble or self.settings.cv)

    def rows_of(self, spec: StarSpec) -> StarSpec:
        classifies = self.task == "classification"
        return replace(spec, holdout=self.holdout, hashed=self.draws_rows, classifies=classifies)

    def for_regression(self) -> Settings:
        self._refuse_bitmaps("regression")
        for option, unfit in (
            (f"--criterion {self.criterion}", self.criterion not in (None, SQUARED_ERROR)),
            ("--class-weight", self.class_weight is not None),
            (f"--algorithm {self.settings.algorithm}", self.settings.traits.multiway_categories),
            ("--prune pessimistic", self.settings.prune == "pessimistic"),
        ):
            if unfit:
                advice = "" if self.asked_task else "; for classes, give --task classification"
                raise InputError(f"{option} is for classification, and this is regression{advice}")
        return replace(self.settings, criterion=SQUARED_ERROR)

    def _refuse_bitmaps(self, option: str) -> None:
        if self.index is not None or self.strategy == "bitmap":
            blamed = "--strategy bitmap" if self.index is None else "--index"
            raise InputError(f"{blamed} only counts rows for one tree, so it cannot serve {option}")

    def recorded(self, settings: Settings) -> dict[str, str | int | float | None]:
        """The options that shaped the model, for its file."""
        options = {**asdict(settings), "max_depth": settings.depth_limit}
        options |= asdict(self.ensemble) if self.ensemble else {}
        options |= {"seed": self.seed} if self.draws_rows else {}
        if (given := self.class_weight) is not None:
            pairs = (f"{label}={weight}" for label, weight in parse_class_weight(given).items())
            options["class_weight"] = ",".join(pairs) or given
        return {
            name: value if name == "max_features" else _plain(value)  # 1 is one, and 1.0 is all
            for name, value in options.items()
            if value is not None or name not in _UNRECORDED_IF_NONE
        }


def _plain(value: object) -> str | int | float | None:
    """One spelling for a number, however it was typed."""
    if isinstance(value, Real):
        return int(float(value)) if float(value).is_integer() else float(value)
    return None if value is None else str(value)
