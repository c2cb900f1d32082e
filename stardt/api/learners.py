"""The learners: their options, which are the command line's of the same names, and `fit`."""

import copy
import os
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, overload

from numpy import generic
lazy from numpy.typing import NDArray

from stardt import names
from stardt.api.index_training import train_on_index
from stardt.api.model import Model, Training
from stardt.api.request import Request
from stardt.api.star import Star, check_star
from stardt.api.training import train
from stardt.arguments import check_choice
from stardt.engines.base import Access
from stardt.errors import InputError
from stardt.files import check_writable
from stardt.learning.ensembles import Boosting, Forest
from stardt.learning.settings import ALGORITHMS, COST_COMPLEXITY, DEFAULT_FOLDS, Settings
from stardt.star.holdout import HoldoutSpec
lazy from stardt.api.dry_run import TrainingPlan, plan_of
lazy from stardt.api.evaluating import with_evaluation
lazy from stardt.api.registering import fit_and_register

type _Out = str | os.PathLike[str] | None


@dataclass(kw_only=True, eq=False, repr=False)
class Learner(ABC):
    """The options that all learners share. As in scikit-learn, they are kept as they were given."""

    algorithms: ClassVar[tuple[str, ...]]

    task: str | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    min_samples_leaf: float = 1
    min_samples_split: float = 2
    min_gain: float = 0.0
    max_bins: int | None = None
    class_weight: str | dict[Any, float] | None = None
    holdout: float | None = None
    holdout_by: str | None = None
    holdout_where: str | None = None
    seed: int = 0
    strategy: str = "auto"
    jobs: int | None = None

    def __post_init__(self) -> None:
        self.request()  # which checks the options

    def request(self) -> Request:
        """The options, checked, with their defaults filled in."""
        plain = copy.copy(self)  # numpy's numbers overflow, and JSON cannot hold them
        vars(plain).update((k, v.item()) for k, v in vars(self).items() if isinstance(v, generic))
        return plain._request()

    @abstractmethod
    def _request(self) -> Request: ...

    def _asking(
        self, algorithm: str, criterion: str | None, own: dict[str, Any], **more: Any
    ) -> Request:
        """`own` holds this learner's own settings of a tree, and `more` its part of the request."""
        defaults = ALGORITHMS[algorithm]
        shared = ("max_depth", "max_leaves", "min_samples_leaf", "min_samples_split", "min_gain")
        settings = Settings(
            algorithm,
            criterion or defaults.criterion,
            max_bins=self.max_bins,
            **{"prune": defaults.prune, **own, **{name: getattr(self, name) for name in shared}},
        )
        return Request(
            settings,
            task=self.task,
            criterion=criterion,
            class_weight=self.class_weight,
            holdout=HoldoutSpec.of(self.holdout, self.holdout_by, self.holdout_where, self.seed),
            seed=self.seed,
            strategy=self.strategy,
            jobs=self.jobs,
            **more,
        )

    @overload
    def fit(
        self, star: Star, out: _Out = None, name: str | None = None, *, report: _Out = None
    ) -> Model: ...

    @overload
    def fit(self, star: Star, *, dry_run: Literal[True]) -> TrainingPlan: ...

    def fit(
        self,
        star: Star,
        out: _Out = None,
        name: str | None = None,
        *,
        report: _Out = None,
        dry_run: bool = False,
    ) -> Model | TrainingPlan:
        """Learn a model from the star. Save it to `out`, and register it as `name`, if given.

        `report` is a file for its page. A `dry_run` learns and saves nothing, and returns the plan.
        """
        check_star(star)
        if dry_run:
            with star.session(Access.WORK) as engine:
                return plan_of(engine, star.spec, self.request())
        if report is not None:
            check_writable(Path(report), star.source)
            if out is not None and Path(out).resolve() == Path(report).resolve():
                raise InputError("--out and --report name the same file")
        if name is None:
            self.model_ = self._trained(star, out)
        else:
            self.model_ = fit_and_register(self, star, out, name)
        if report is not None:
            self.model_.report(report)
        return self.model_

    def _trained(self, star: Star, out: _Out) -> Model:
        start, request = time.perf_counter(), self.request()
        if out is not None:
            check_writable(Path(out), star.source)
        with star.session(Access.WORK) as engine:
            trainer = train if request.index is None else train_on_index
            fitted, remarks = trainer(engine, request.rows_of(star.spec), request)
            if request.holdout:
                fitted = with_evaluation(engine, fitted, remarks)
        model = Model(fitted, Training(time.perf_counter() - start, engine.statements, remarks))
        if out is not None:
            model.save(out)
        return model

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Nothing changes unless all are good."""
        for name in params.keys() - self.get_params():
            raise names.unknown(name, self.get_params(), "parameter", type(self).__name__)
        vars(self).update(replace(self, **params).get_params())
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        return self.model_.classes_

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        return self.model_.feature_names_in_

    @property
    def feature_importances_(self) -> NDArray[Any]:
        return self.model_.feature_importances_

    if not TYPE_CHECKING:  # or a type checker would accept any name

        def __getattr__(self, name):
            """Only for what is missing: say where scikit-learn's users will find it."""
            if name.endswith("_") and name in vars(Learner) and "model_" not in vars(self):
                raise AttributeError(f"there is no {name} until fit(star) is called")
            if "_" not in (name[:1], name[-1:]) and name in vars(Model):
                raise AttributeError(f"{name} belongs to the Model that fit(star) returns")
            return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        given = (f.name for f in fields(self) if getattr(self, f.name) != f.default)
        return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in given)})"


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTree(Learner):
    """One tree, for classes or for a number."""

    algorithms = ("cart", "id3", "c45")

    algorithm: str = "cart"
    criterion: str | None = None
    prune: str | None = None
    ccp_alpha: float | None = None
    cp: float | None = None
    cv: int | None = None
    index: str | None = None

    def _request(self) -> Request:
        check_choice("algorithm", self.algorithm, list(ALGORITHMS))
        if self.algorithm not in self.algorithms:
            raise InputError(f"for {self.algorithm}, use {_LEARNERS[self.algorithm].__name__}")
        own: dict[str, Any] = {"ccp_alpha": self.ccp_alpha, "cp": self.cp, "cv": self.cv}
        if any(value is not None for value in own.values()):
            own["prune"] = COST_COMPLEXITY
        elif self.prune == COST_COMPLEXITY:
            own["cv"] = DEFAULT_FOLDS
        if self.prune:
            own["prune"] = self.prune
        return self._asking(self.algorithm, self.criterion, own, index=self.index)


@dataclass(kw_only=True, eq=False, repr=False)
class RandomForest(Learner):
    """The mean of many trees, each on its own draw of the rows and of the features at each node."""

    algorithms = ("forest",)

    trees: int = 100
    criterion: str | None = None
    max_features: int | float | str | None = None

    def _request(self) -> Request:
        forest = Forest(self.trees, self.max_features)
        return self._asking("forest", self.criterion, {}, ensemble=forest)


@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoosting(Learner):
    """A sum of small trees, each fitted to what those before it got wrong."""

    algorithms = ("boost",)

    trees: int = 100
    learning_rate: float = 0.1
    l2: float = 1.0
    subsample: float = 1.0
    early_stopping: int | None = None
    min_samples_leaf: float = 20

    def _request(self) -> Request:
        own = (self.trees, self.learning_rate, self.l2, self.subsample, self.early_stopping)
        return self._asking("boost", None, {}, ensemble=Boosting(*own))


KINDS: tuple[type[Learner], ...] = (DecisionTree, RandomForest, GradientBoosting)
_LEARNERS = {algorithm: kind for kind in KINDS for algorithm in kind.algorithms}


def learner(algorithm: str = "cart", **options: Any) -> Learner:
    """The learner that the command line's options ask for."""
    check_choice("algorithm", algorithm, list(_LEARNERS))
    kind = _LEARNERS[algorithm]
    taken = {name: {field.name for field in fields(its)} for name, its in _LEARNERS.items()}
    if options.get("prune") == "none" and "prune" not in taken[algorithm]:
        del options["prune"]  # which is what an ensemble does anyway
    for option in (option for option in options if option not in taken[algorithm]):
        if not (takers := [name for name in taken if option in taken[name]]):
            raise names.unknown(option, taken[algorithm], "option")
        raise InputError(
            f"--{option.replace('_', '-')} goes with --algorithm {' or '.join(takers)}, "
            f"not {algorithm}"
        )
    if "algorithm" in taken[algorithm]:
        options["algorithm"] = algorithm
    return kind(**options)
