"""`predict`, in SQL."""

from collections.abc import Sequence
from pathlib import Path

from stardt import log
from stardt.api import outputs
from stardt.api.locating import Located
from stardt.errors import InputError
from stardt.files import replacing
from stardt.model import scoring
from stardt.sql import Expr
from stardt.star.checks import check_root_key
from stardt.star.resolve import StarSpec
from stardt.star.roles import ROOT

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
