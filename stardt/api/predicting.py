"""`predict` and `evaluate`, both in SQL."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stardt import log, sql
from stardt.api import outputs
from stardt.api.locating import Located
from stardt.errors import InputError
from stardt.files import replacing
from stardt.model import scoring
from stardt.model.metrics import Evaluation, measure
from stardt.sql import Expr
from stardt.star.checks import check_root_key
from stardt.star.resolve import StarSpec, checked_type
from stardt.star.roles import ROOT
from stardt.survey.classes import class_code
from stardt.values import NUMBERS

_NOT_CSV = (".parquet", ".json", ".jsonl", ".xlsx", ".tsv", ".gz", ".zip", ".duckdb")


def predict_into(
    here: Located, spec: StarSpec, typed: str, view: bool, keep: Sequence[str], allow_orphans: bool
) -> int | None:
    engine = here.engine
    name = outputs.output_name(engine, typed, spec.schema)
    outputs.check_replaceable(engine, name, [table.name for table in here.tables.values()])
    outputs.publish(
        engine, name, _predictions(here, spec, keep, allow_orphans, as_text=False), view
    )
    rows = None if view else outputs.count_rows(engine, name)
    engine.commit()
    return rows


def predict_to_file(
    here: Located, spec: StarSpec, path: Path, keep: Sequence[str], allow_orphans: bool
) -> int:
    if path.suffix.lower() in _NOT_CSV:
        raise InputError(f"--out writes plain CSV, so it cannot make {path.name}")
    query = _predictions(here, spec, keep, allow_orphans, as_text=True)
    with replacing(path) as draft:
        return here.engine.write_csv(query, draft)


def _predictions(
    here: Located, spec: StarSpec, keep: Sequence[str], allow_orphans: bool, as_text: bool
) -> Expr:
    model, root = here.model, here.tables[ROOT]
    key = tuple(root.column(name).name for name in spec.key)
    trained_key = model.star.key if set(model.star.key) <= set(root.columns) else ()
    kept = [(ROOT, name) for name in key or trained_key or root.primary_key]
    for name in keep:
        if (column := here.binder.bind(name).bare_column) is None:
            raise InputError(f'--keep takes columns, and "{name}" is not one')
        kept.append((column.role, column.column))
    if not kept:
        raise InputError(
            f"{root.name} has no key, so predictions could not be matched to its rows; give --keep"
        )
    rows = here.rows(spec)
    used = scoring.used_roles(model)
    here.begin({*used, *rows.expression_roles, *(role for role, _ in kept)})
    check_root_key(here.engine, here.roles, root, key)
    if not allow_orphans:
        here.check_orphans(rows, used)
    log.progress(f"Scoring {root.name}")
    return scoring.prediction_query(
        model, rows, here.engine.dialect, list(dict.fromkeys(kept)), as_text
    )


def evaluate(here: Located, spec: StarSpec, allow_orphans: bool) -> Evaluation:
    engine, dialect, model = here.engine, here.engine.dialect, here.model
    target, rows = model.target, replace(here.rows(spec), target=model.target)
    same_table = here.roles[ROOT].table.name == model.star.roles[ROOT].table.name
    # On the training table, training's filter tells whether any of these rows were learned from.
    training_filters = [e for e in model.star.where if same_table and here.can_run(e)]
    used = scoring.used_roles(model)
    needed = here.begin({*used, *rows.expression_roles}, [target.expression, *training_filters])
    kinds = NUMBERS if target.type.kind in NUMBERS else [target.type.kind]
    checked_type(engine, here.roles, "the model's target", target.expression, kinds)
    if not allow_orphans:
        here.check_orphans(rows, used)

    log.progress(f"Scoring {here.roles[ROOT].table}")
    known = sql.coalesce(class_code(rows, model.classes, dialect), len(model.classes))
    actual = sql.case([(sql.not_null(rows.label(dialect)), known)])
    trained = sql.all_of(expression.sql(here.roles, dialect) for expression in training_filters)
    columns = [scoring.leaf(model, dialect), actual, sql.count(), sql.count(trained)]
    groups = engine.rows(rows.rows(dialect, columns, roles=needed, group=[1, 2]))
    labelled = [group for group in groups if group[1] is not None]
    if not labelled:
        raise InputError(f"no chosen row of {here.roles[ROOT].table} has a target to compare with")
    unlabelled = sum(group[2] for group in groups if group[1] is None)
    seen = same_table and any(group[3] for group in labelled)
    result = measure(model, (group[:3] for group in labelled), unlabelled, seen)
    if seen:
        log.remark("These rows may include training rows, which flatters the model.")
    if unlabelled:
        log.remark(f"Not evaluated: {log.counted(unlabelled, 'row')} whose target is NULL.")
    if result.unknown_class:
        strangers = log.counted(result.unknown_class, "row")
        log.remark(f"Counted as wrong: {strangers} of a class that is new to the model.")
    return result
