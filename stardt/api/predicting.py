"""`predict`, in SQL: into a table, a view, a file or a data frame."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp
lazy import polars

from stardt import log, names, sql
from stardt.api import outputs
from stardt.api.locating import Located
from stardt.api.masking import masks_for
from stardt.engines.catalog import TableName
from stardt.errors import InputError
from stardt.files import replacing
from stardt.model import scoring
from stardt.model.scoring import AS_A_VIEW, Delivery
from stardt.sql import Expr
from stardt.star import Place
from stardt.star.checks import check_root_key
from stardt.star.definition import Definition
from stardt.star.resolve import StarSpec
from stardt.star.roles import ROOT

MODES = ("replace", "append", "new")
FRAMES = {"arrow": "pyarrow", "pandas": "pandas", "polars": "polars"}  # and their packages
_NOT_CSV = (".parquet", ".json", ".jsonl", ".xlsx", ".tsv", ".gz", ".zip", ".duckdb")


class Request(Struct, frozen=True):
    """Which rows to score, and with what beside each score."""

    spec: StarSpec
    keep: Sequence[str] = ()
    reason: bool = False
    allow_orphans: bool = False
    mode: str = "replace"

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise names.unknown(str(self.mode), MODES, "--mode")


class Chosen(Struct, frozen=True):
    rows: Definition
    kept: list[Place]  # the key's first
    key: tuple[str, ...]


def choose(here: Located, request: Request) -> Chosen:
    """Begin the session, and check that the rows can be scored."""
    model, root = here.model, here.tables[ROOT]
    given = tuple(root.column(name).name for name in request.spec.key)
    trained = model.star.key if set(model.star.key) <= set(root.columns) else ()
    key = tuple(dict.fromkeys(given or trained or root.primary_key))
    kept = [(ROOT, name) for name in key]
    for name in request.keep:
        if (column := here.binder.bind(name).bare_column) is None:
            raise InputError(f'--keep takes columns, and "{name}" is not one')
        kept.append((column.role, column.column))
    if request.mode == "new" and not key:
        raise InputError(f"{root.name} has no key to tell new rows by; give --key")
    if not kept and here.engine.catalog.row_number:
        kept = [(ROOT, name) for name in root.columns]
    if not kept:
        raise InputError(
            f"{root.name} has no key, so predictions could not be matched to its rows; give --keep"
        )
    rows, used = here.rows(request.spec), scoring.used_roles(model)
    here.begin({*used, *rows.expression_roles, *(role for role, _ in kept)})
    check_root_key(here.engine, here.roles, root, given)
    if not request.allow_orphans:
        here.check_orphans(rows, used)
    return Chosen(here.planned(rows, used), list(dict.fromkeys(kept)), key)


def output_for(here: Located, request: Request, typed: str) -> TableName:
    name = outputs.output_name(here.engine, typed, request.spec.schema)
    outputs.check_replaceable(here.engine, name, [table.name for table in here.tables.values()])
    return name


def into_table(here: Located, request: Request, typed: str, version: str) -> int:
    engine, name = here.engine, output_for(here, request, typed)
    stamps = {"model_version": sql.cast(sql.string(version), "text"), "scored_at": sql.call("now")}
    query, key = _predictions(here, request, Delivery(stamps=stamps, whole=True))
    rows = engine.publish(name, query, request.mode, key)
    engine.commit()
    return rows


def into_view(here: Located, request: Request, typed: str) -> None:
    name = output_for(here, request, typed)
    here.check_lasting()
    here.engine.publish(name, _predictions(here, request, AS_A_VIEW)[0], "view")
    here.engine.commit()


def into_file(here: Located, request: Request, path: Path) -> int:
    if path.suffix.lower() in _NOT_CSV:
        raise InputError(f"--out writes plain CSV, so it cannot make {path.name}")
    query, _ = _predictions(here, request, Delivery(as_text=True, whole=True))
    with replacing(path) as draft:
        return here.engine.write_csv(query, draft)


def into_frame(here: Located, request: Request, frame: str) -> Any:
    package = FRAMES[names.find(frame, FRAMES, "kind of frame")]
    if missing := [name for name in dict.fromkeys(["pyarrow", package]) if not find_spec(name)]:
        raise InputError(
            f"this frame needs a package that is missing: pip install {' '.join(missing)}"
        )
    table = here.engine.arrow(_predictions(here, request, Delivery(whole=True))[0])
    if package == "polars":
        return polars.from_arrow(table)
    return table.to_pandas() if package == "pandas" else table


def _predictions(here: Located, request: Request, delivery: Delivery) -> tuple[Expr, list[str]]:
    """The query, and its names for the columns of the key."""
    chosen, used = choose(here, request), scoring.used_roles(here.model)
    rows = chosen.rows
    if delivery.whole:
        rows, delivery = here.for_now(rows, used), replace(delivery, masks=masks_for(here, rows))
    log.progress(f"Scoring {here.roles[ROOT].table}")

    def scores(kept: Sequence[Place]) -> exp.Select:
        dialect = here.engine.dialect
        return scoring.prediction_query(
            here.model, rows, dialect, kept, reason=request.reason, delivery=delivery
        )

    if number := here.engine.catalog.row_number:
        query = _like_the_file(here, scores, chosen.kept, number, delivery.as_text)
    else:
        query = scores(chosen.kept)
    return query, query.named_selects[: len(chosen.key)]


def _like_the_file(
    here: Located,
    scores: Callable[[Sequence[Place]], exp.Select],
    kept: Sequence[Place],
    number: str,
    as_text: bool,
) -> exp.Select:
    """With a file's order of rows, its whole names however long, and as text its own spellings.

    Through their types, the phone number +0123 would be 123, and version 1.10 would be 1.1.
    """
    spelled = []
    for role, name in kept:
        written = here.tables[role].columns[name].written
        spelled.append((role, written if written and as_text else name))
    query = scores([(ROOT, number), *spelled])
    made = query.named_selects[1:]
    added = made[len(kept) :]
    apart = names.distinct_names((name for _, name in kept), added)
    own = [
        name if role == ROOT and len(name.encode()) > names.NAME_BYTES else short
        for (role, name), short in zip(kept, apart, strict=True)
    ]
    shown = dict(zip([*own, *added], map(sql.column, made), strict=True))
    return sql.select(shown, query).order_by(sql.column(number), copy=False)
