"""`DecisionTree`: the learner's options, and `fit`."""

import os
import time
from dataclasses import replace
from pathlib import Path

from stardt.api.model import Model, Training
from stardt.api.star import Star
from stardt.api.training import train, train_on_index
from stardt.counting.planner import STRATEGIES
from stardt.engines.base import Access
from stardt.errors import InputError
from stardt.files import check_writable
from stardt.learning.settings import ALGORITHMS, Settings, check_choice, check_whole
from stardt.star.holdout import HoldoutSpec

MOST_JOBS = 64


class DecisionTree:
    """A classification tree. The parameters are the command line's options of the same names."""

    def __init__(
        self,
        *,
        algorithm: str = "cart",
        task: str | None = None,
        criterion: str | None = None,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        min_samples_leaf: float = 1,
        min_samples_split: float = 2,
        min_gain: float = 0.0,
        prune: str | None = None,
        max_bins: int | None = None,
        holdout: float | None = None,
        holdout_by: str | None = None,
        holdout_where: str | None = None,
        seed: int = 0,
        strategy: str = "auto",
        index: str | None = None,
        jobs: int | None = None,
    ) -> None:
        check_choice("algorithm", algorithm, list(ALGORITHMS))
        defaults = ALGORITHMS[algorithm]
        check_choice("task", task or "classification", ["classification"])
        check_choice("strategy", strategy, STRATEGIES)
        if index is not None and strategy not in ("auto", "bitmap"):
            raise InputError(f"--index counts bitmaps, so it cannot serve --strategy {strategy}")
        check_whole("jobs", jobs, 1, MOST_JOBS)
        self.settings = Settings(
            algorithm,
            criterion or defaults.criterion,
            max_depth,
            max_leaves,
            min_samples_leaf,
            min_samples_split,
            min_gain,
            prune or defaults.prune,
            max_bins,
        )
        self.holdout, self.seed = HoldoutSpec.of(holdout, holdout_by, holdout_where, seed), seed
        self.task, self.strategy, self.index, self.jobs = task, strategy, index, jobs

    def fit(
        self, star: Star, out: str | os.PathLike[str] | None = None, name: str | None = None
    ) -> Model:
        """Learn a tree from the star. Save it to `out`, and register it as `name`, if given."""
        if name is not None:
            from stardt.api.registering import fit_and_register

            return fit_and_register(self, star, out, name)
        start = time.perf_counter()
        if out is not None:
            check_writable(Path(out), star.source)
        with star.session(Access.WORK) as engine:
            asked = (engine, replace(star.spec, holdout=self.holdout), self.settings, self.task)
            if self.index is None:
                fitted, remarks = train(*asked, self.strategy, self.jobs)
            else:
                fitted, remarks = train_on_index(*asked, self.index, self.jobs)
            if self.holdout:
                from stardt.api.evaluating import with_evaluation

                fitted = with_evaluation(engine, fitted, remarks)
        model = Model(fitted, Training(time.perf_counter() - start, engine.statements, remarks))
        if out is not None:
            model.save(out)
        return model
