"""`predict`, in SQL: into a table, a view, a file or a data frame."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec import Struct

from stardt import log, names, sql
from stardt.api import outputs
from stardt.api.locating import Located
from stardt.engines.catalog import TableName
from stardt.errors import InputError
from stardt.files import replacing
from stardt.model import scoring
from stardt.sql import Expr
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
    kept: list[tuple[int, str]]  # (role, column), the key's first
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
    query, key = _predictions(here, request, stamps=stamps)
    rows = engine.publish(name, query, request.mode, key)
    engine.commit()
    return rows


def into_view(here: Located, request: Request, typed: str) -> None:
    name = output_for(here, request, typed)
    here.engine.publish(name, _predictions(here, request, lasting=True)[0], "view")
    here.engine.commit()


def into_file(here: Located, request: Request, path: Path) -> int:
    if path.suffix.lower() in _NOT_CSV:
        raise InputError(f"--out writes plain CSV, so it cannot make {path.name}")
    query, _ = _predictions(here, request, as_text=True)
    with replacing(path) as draft:
        return here.engine.write_csv(query, draft)


def into_frame(here: Located, request: Request, frame: str) -> Any:
    package = FRAMES[names.find(frame, FRAMES, "kind of frame")]
    if missing := [name for name in dict.fromkeys(["pyarrow", package]) if not find_spec(name)]:
        raise InputError(
            f"this frame needs a package that is missing: pip install {' '.join(missing)}"
        )
    table = here.engine.arrow(_predictions(here, request)[0])
    if package == "polars":
        return import_module(package).from_arrow(table)
    return table.to_pandas() if package == "pandas" else table


def _predictions(
    here: Located,
    request: Request,
    as_text: bool = False,
    stamps: Mapping[str, Expr] | None = None,
    lasting: bool = False,
) -> tuple[Expr, list[str]]:
    """The query, and its names for the columns of the key. A `lasting` one will be run again."""
    chosen = choose(here, request)
    rows = chosen.rows if lasting else here.for_now(chosen.rows, scoring.used_roles(here.model))
    log.progress(f"Scoring {here.roles[ROOT].table}")
    number = here.engine.catalog.row_number
    # A file's cells go into a file as they came: typed, +0123 would be 123, and 1.10 would be 1.1.
    written = {
        place: (role, own)
        for place, (role, name) in enumerate(chosen.kept)
        if as_text and not here.roles[role].derived
        if (own := here.tables[role].columns[name].written)
    }
    hidden = [*written.values(), (ROOT, number)] if number else []
    kept = [*chosen.kept, *hidden]
    query = scoring.prediction_query(
        here.model, rows, here.engine.dialect, kept, as_text, request.reason, stamps, not lasting
    )
    if number:  # a file's rows stay in their order
        made, start = query.named_selects, len(chosen.kept)
        shown = sql.columns([*made[:start], *made[len(kept) :]])
        for place, copy in zip(written, made[start:], strict=False):
            shown[made[place]] = sql.column(copy)
        query = sql.select(shown, query).order_by(sql.column(number), copy=False)
    return query, query.named_selects[: len(chosen.key)]
