"""`evaluate`: a model's predictions against the truth, counted in SQL."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct, to_builtins
from msgspec.structs import replace
from sqlglot import exp

from stardt import log, sql
from stardt.api.locating import Located
from stardt.engines.base import Engine
from stardt.errors import InputError
from stardt.model import estimates, scoring
from stardt.model.measuring import ACTUAL, actual_value, measure
from stardt.model.metrics import ClassEvaluation, Evaluation, Tallies, of_classes
from stardt.model.tree import Fitted
from stardt.sql import Expr, Operand
from stardt.star.definition import Definition
from stardt.star.resolve import StarSpec, checked_type
from stardt.star.roles import ROOT
from stardt.values import NUMBERS


class Trial(Struct, frozen=True):
    """Rows to test a model on, whose session has begun."""

    engine: Engine
    model: Fitted
    rows: Definition
    roles: list[int]
    chosen: Expr | None
    seen: Expr  # whether training may have learned from a row

    def select(self, columns: Mapping[str, Operand], where: Expr | None = None) -> exp.Select:
        """These columns, and ACTUAL."""
        dialect = self.engine.dialect
        columns = {**columns, ACTUAL: actual_value(self.rows, self.model.classes, dialect)}
        return self.rows.all_rows(dialect, columns, roles=self.roles, where=[self.chosen, where])

    @property
    def no_rows(self) -> InputError:
        return InputError(
            f"no chosen row of {self.rows.roles[ROOT].table} has a target to compare with"
        )


def trial(here: Located, spec: StarSpec, allow_orphans: bool, held_out: bool) -> Trial:
    engine, dialect, model = here.engine, here.engine.dialect, here.model
    target, rows = model.target, replace(here.rows(spec), target=model.target)
    same_table = here.roles[ROOT].table.name == model.star.roles[ROOT].table.name
    if held_out and not model.star.holdout:
        raise InputError("--held-out needs a model that was trained with a hold-out")
    # On the training table, training's own tests tell whether any of these rows were learned from.
    training = replace(model.star, roles=here.roles, weight=None)
    if not held_out:
        training = replace(training, where=tuple(filter(here.can_run, training.where)))
        if not all(map(here.can_run, training.expressions)):
            training = replace(training, holdout=None, identity=None)
        if not same_table:
            training = Definition(here.roles, target=target)
    used = scoring.used_roles(model)
    needed = here.begin({*used, *rows.expression_roles}, training.expressions)
    kinds = NUMBERS if target.type.kind in NUMBERS else [target.type.kind]
    checked_type(engine, here.roles, "the model's target", target.expression, kinds)
    if not allow_orphans:
        here.check_orphans(rows, used)

    log.progress(f"Scoring {here.roles[ROOT].table}")
    chosen = sql.all_of([*training.filters(dialect), training.held(dialect)]) if held_out else None
    seen = training.may_have_trained(dialect) if same_table else sql.any_of([])
    rows = replace(here.planned(rows, used), identity=training.identity)
    return Trial(engine, model, rows, needed, chosen, seen)


def remark_on_training_rows(model: Fitted) -> None:
    advice = "; --held-out takes only the others" * bool(model.star.holdout)
    log.remark(f"These rows may include training rows, which flatters the model{advice}.")


def evaluate(here: Located, spec: StarSpec, allow_orphans: bool, held_out: bool) -> Evaluation:
    if (result := _measured(test := trial(here, spec, allow_orphans, held_out))) is None:
        raise test.no_rows
    if result.may_include_training_rows:
        remark_on_training_rows(here.model)
    if result.unlabelled:
        log.remark(f"Not evaluated: {log.counted(result.unlabelled, 'row')} whose target is NULL.")
    if remark := _on_new_classes(result):
        log.remark(remark)
    return result


def _on_new_classes(result: Evaluation) -> str | None:
    if not isinstance(result, ClassEvaluation) or not result.unknown_class:
        return None
    strangers = log.counted(result.unknown_class, "row")
    return f"Counted as wrong: {strangers} of a class that is new to the model."


def with_evaluation(engine: Engine, model: Fitted, remarks: list[str]) -> Fitted:
    """Test a model on its held-out rows, in the snapshot that it was just trained in."""
    log.progress("Testing on the held-out rows")
    star, roles = model.star, sorted(scoring.used_roles(model))
    result = _measured(Trial(engine, model, star, roles, star.held(engine.dialect), sql.any_of([])))
    untested = "No row with a target was held out, so the model was not tested."
    if remark := _on_new_classes(result) if result else untested:
        remarks.append(remark)
        log.remark(remark)
    return replace(model, evaluation=None if result is None else to_builtins(result))


def _measured(test: Trial) -> Evaluation | None:
    model, engine, dialect = test.model, test.engine, test.engine.dialect
    if model.classes and not model.is_ensemble:
        return _by_leaf(test)
    rows = test.select({**estimates.feature_columns(model, dialect), "seen": test.seen})
    return measure(
        lambda query: np.array(engine.rows(query), np.float64).T,
        dialect,
        estimates.estimates(model, dialect, rows, [ACTUAL, "seen"], whole=True),
        model.classes,
        model.mean,
        sql.column("seen"),
    )


def _by_leaf(test: Trial) -> Evaluation | None:
    """A classification tree needs no more than its leaves' counts, for any number of classes."""
    model, nodes = test.model, test.model.tree.nodes
    rows = test.select({"leaf": scoring.leaf(model, test.engine.dialect), "seen": test.seen})
    columns = [sql.column("leaf"), sql.column(ACTUAL), sql.count(), sql.count(sql.column("seen"))]
    groups = test.engine.rows(sql.select(columns, rows, group=[1, 2]))
    if not (labelled := sorted(group for group in groups if group[1] is not None)):
        return None
    leaf, actual, counts, seen = np.array(labelled, np.int64).T
    masses = np.array([nodes[n].weights or nodes[n].counts for n in leaf], np.float64)
    return replace(
        of_classes(model.classes, Tallies.of_leaves(masses, actual, counts)),
        unlabelled=sum(group[2] for group in groups if group[1] is None),
        may_include_training_rows=bool(seen.any()),
    )
