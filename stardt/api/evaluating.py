"""`evaluate`: a model's predictions against the truth, counted in SQL."""

from dataclasses import asdict, replace

from stardt import log, sql
from stardt.api.locating import Located
from stardt.engines.base import Engine
from stardt.errors import InputError
from stardt.model import scoring
from stardt.model.metrics import Evaluation, measure
from stardt.model.tree import Fitted
from stardt.sql import Expr
from stardt.star.definition import Definition
from stardt.star.resolve import StarSpec, checked_type
from stardt.star.roles import ROOT
from stardt.survey.classes import class_code
from stardt.values import NUMBERS


def evaluate(here: Located, spec: StarSpec, allow_orphans: bool, held_out: bool) -> Evaluation:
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
    result = _counted(
        engine, model, replace(rows, identity=training.identity), needed, chosen, seen
    )
    if result is None:
        raise InputError(f"no chosen row of {here.roles[ROOT].table} has a target to compare with")
    if result.may_include_training_rows:
        advice = "; --held-out takes only the others" * bool(training.holdout)
        log.remark(f"These rows may include training rows, which flatters the model{advice}.")
    if result.unlabelled:
        log.remark(f"Not evaluated: {log.counted(result.unlabelled, 'row')} whose target is NULL.")
    if result.unknown_class:
        strangers = log.counted(result.unknown_class, "row")
        log.remark(f"Counted as wrong: {strangers} of a class that is new to the model.")
    return result


def with_evaluation(engine: Engine, model: Fitted, remarks: list[str]) -> Fitted:
    """Test a model on its held-out rows, in the snapshot that it was just trained in."""
    log.progress("Testing on the held-out rows")
    star, roles = model.star, sorted(scoring.used_roles(model))
    result = _counted(engine, model, star, roles, star.held(engine.dialect), sql.any_of([]))
    if result is None:
        remarks.append("No row with a target was held out, so the model was not tested.")
        log.remark(remarks[-1])
    return replace(model, evaluation=None if result is None else asdict(result))


def _counted(
    engine: Engine,
    model: Fitted,
    rows: Definition,
    roles: list[int],
    chosen: Expr | None,
    seen: Expr,
) -> Evaluation | None:
    dialect = engine.dialect
    known = sql.coalesce(class_code(rows, model.classes, dialect), len(model.classes))
    actual = sql.case([(sql.not_null(rows.label(dialect)), known)])
    columns = [scoring.leaf(model, dialect), actual, sql.count(), sql.count(seen)]
    groups = engine.rows(rows.all_rows(dialect, columns, roles=roles, where=[chosen], group=[1, 2]))
    if not (labelled := [group for group in groups if group[1] is not None]):
        return None
    unlabelled = sum(group[2] for group in groups if group[1] is None)
    counts = (group[:3] for group in labelled)
    return measure(model, counts, unlabelled, any(group[3] for group in labelled))
