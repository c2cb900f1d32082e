"""Making a table of a file, through DuckDB's readers."""

import glob
import gzip
import re
import shutil
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

from sqlglot import exp

from stardt import files, log, names, sql
from stardt.engines.catalog import TableName
from stardt.engines.duckdb.engine import DuckDBEngine
from stardt.engines.duckdb.files.columns import MOST_MISFITS, Cells, Reading, read_columns
from stardt.engines.duckdb.files.layout import BYTE_ORDER_MARK, Layout, find_layout, is_word
from stardt.engines.duckdb.files.totals import check_no_totals
from stardt.errors import InputError, StardtError
from stardt.sql import Expr
from stardt.values import NUMBERS, Kind

# Columns beside a file's own, only where its rows are copied out: `SELECT *` would show them.
ROW_NUMBER, WRITTEN = "stardt: row", "stardt: written "
MOST_EMPTY_ROWS = 100_000  # of those that have too few or too many separators

_TEXT, _REJECTS, _SCANS = "stardt_text", "stardt_rejects", "stardt_scans"
_FAULTS = {
    "MISSING COLUMNS": "has fewer cells than the header's {}; fill it out or delete it",
    "TOO MANY COLUMNS": "has more cells than the header's {}; quote any that holds the separator",
    "UNQUOTED VALUE": "has a stray quote; inside a quoted cell, write each quote twice",
    "LINE SIZE OVER MAXIMUM": "is longer than 2 MB, or has a quote that never ends",
}


def load_parquet(
    engine: DuckDBEngine, name: TableName, path: Path, expected: Mapping[str, Kind], copied: bool
) -> None:
    """A view, so that only the columns in use are ever read."""
    rows = _parquet_rows(path)
    columns = sql.columns(_parquet_names(engine, path))
    for typed, kind in expected.items():  # a writer gives any type to a column with no values
        if own := names.lookup(typed, columns):
            filled = sql.select([1], rows, where=sql.not_null(sql.column(own)), limit=1)
            if not engine.rows(filled):
                columns[own] = sql.cast(exp.Null(), "double" if kind in NUMBERS else kind.value)
    if copied:
        part = sql.shift_left(sql.cast(sql.column("file_index"), "bigint"), 40)
        columns[ROW_NUMBER] = sql.add(part, sql.column("file_row_number"))
    query = sql.select(columns, rows)
    engine.execute(exp.Create(this=name.sql(), kind="VIEW", expression=query, replace=True))


def _parquet_rows(path: Path) -> Expr:
    pattern = glob.escape(str(path.absolute())) + "/**/*.parquet" * path.is_dir()
    parted = exp.Boolean(this=path.is_dir())
    return _reader("read_parquet", pattern, hive_partitioning=parted, union_by_name=parted)


def _parquet_names(engine: DuckDBEngine, path: Path) -> list[str]:
    try:
        columns = engine.columns_of(sql.select([sql.everything()], _parquet_rows(path)))
    except StardtError as error:
        raise InputError(f"cannot read {path} as Parquet: {error}") from error
    return [name for name, _ in columns]


def first_name(engine: DuckDBEngine, path: Path) -> str:
    """A glance at a file's first column. What is wrong with the file is said when it is loaded."""
    with suppress(InputError):
        if files.is_parquet(path):
            return _parquet_names(engine, path)[0]
        with _opened(path) as content:
            start = content.read(200).replace(b"\0", b"").decode(errors="ignore")
        return next(iter(re.findall(r"\w[\w ]*", start)), "")
    return ""


def load_csv(
    engine: DuckDBEngine,
    name: TableName,
    path: Path,
    expected: Mapping[str, Kind],
    coded: Collection[str],
    copied: bool,
) -> dict[str, Reading]:
    """Return how each column was read. Those that are `coded` name things, and measure nothing."""
    log.progress(f"Reading {path}")
    _drop_cells(engine)  # those of a file that was refused
    with TemporaryDirectory(prefix="stardt-") as folder:
        _copy_as_utf8(path, text := Path(folder, "text.csv"))
        layout = find_layout(text, path.name)
        _store_cells(engine, text, layout)
    _check_rejects(engine, layout, path.name)
    _drop_repeated_header(engine, layout, path.name)
    if layout.separator == "\t":
        _check_unmerged(engine, layout, path.name)
    places = zip(_places(layout), layout.names, layout.examples, strict=True)
    columns = [Cells(engine, sql.table(_TEXT, "temp"), *place) for place in places]
    kinds = {
        own: kind for typed, kind in expected.items() if (own := names.lookup(typed, layout.names))
    }
    readings = dict(
        zip(columns, read_columns(columns, layout, kinds, coded, path.name), strict=True)
    )
    values = {cells.name: cells.value(r, layout.quotes_all) for cells, r in readings.items()}
    numbers = [values[cells.name] for cells, r in readings.items() if r.kind in NUMBERS]
    check_no_totals(engine, sql.table(_TEXT, "temp"), _places(layout), numbers, path.name)
    if copied:
        values[ROW_NUMBER] = sql.column("rowid")
        values |= {WRITTEN + cells.name: cells.cell for cells in columns}
    query = sql.select(values, sql.table(_TEXT, "temp"))
    engine.execute(exp.Create(this=name.sql(), kind="TABLE", expression=query, replace=True))
    _drop_cells(engine)
    return {cells.name: reading for cells, reading in readings.items()}


def _reader(function: str, path: str, **options: sql.Operand) -> Expr:
    named = (exp.EQ(this=exp.Var(this=k), expression=sql.value(v)) for k, v in options.items())
    return exp.Table(this=sql.call(function, sql.string(path), *named))


def _copy_as_utf8(path: Path, copy: Path) -> None:
    """DuckDB reads neither Windows-1252 nor big-endian UTF-16, nor a mix of line ends."""

    def write(text: TextIO) -> None:
        with copy.open("w", encoding="utf-8", newline="") as out:
            shutil.copyfileobj(text, out)

    with _opened(path) as content:
        files.decoded(content, path.name, write)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as content:
            yield content
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from error


def _store_cells(engine: DuckDBEngine, text: Path, layout: Layout) -> None:
    """Store the rows that are not empty, as text and in order."""
    types = (
        exp.PropertyEQ(this=sql.name(n), expression=sql.string("text")) for n in _places(layout)
    )
    nulls = ["", "\\N", *["NA"] * layout.quotes_all]  # \N is how databases dump a NULL
    rows = _reader(
        "read_csv",
        glob.escape(str(text)),
        auto_detect=exp.false(),
        header=exp.false(),
        skip=layout.skip,
        delim=sql.string(layout.separator),
        quote=sql.string('"'),
        escape=sql.string('"'),
        nullstr=exp.Array(expressions=list(map(sql.string, nulls))),
        allow_quoted_nulls=exp.false(),
        columns=exp.Struct(expressions=list(types)),
        rejects_table=sql.string(_REJECTS),
        rejects_scan=sql.string(_SCANS),
        rejects_limit=MOST_EMPTY_ROWS,
    )
    cells = sql.columns(_places(layout)).values()
    filled = sql.any_of(sql.greater(sql.call("trim", cell), sql.string("")) for cell in cells)
    temporary = exp.Properties(expressions=[exp.TemporaryProperty()])
    query = sql.select([sql.everything()], rows, where=filled)
    engine.execute(
        exp.Create(this=sql.table(_TEXT), kind="TABLE", expression=query, properties=temporary)
    )


def _drop_cells(engine: DuckDBEngine) -> None:
    for table in (_TEXT, _REJECTS, _SCANS):
        engine.execute(exp.Drop(tables=[sql.table(table, "temp")], kind="TABLE", exists=True))


def _places(layout: Layout) -> list[str]:
    """The names of the stored cells. One of the file's own might hide rowid."""
    return [f"cell_{place}" for place in range(len(layout.names))]


def _drop_repeated_header(engine: DuckDBEngine, layout: Layout, shown: str) -> None:
    """Files that were joined end to end have it again, each perhaps after a byte-order mark."""
    padding = sql.string(f' "{BYTE_ORDER_MARK}')
    named = [
        (sql.column(place), sql.string(name))
        for place, name in zip(_places(layout), layout.header, strict=True)
        if name
    ]
    same = sql.all_of(sql.equal(sql.call("trim", c, padding.copy()), name) for c, name in named)
    # To trim every cell would be slow.
    is_header = sql.case([(sql.all_of(sql.call("contains", *pair) for pair in named[:1]), same)])
    delete = exp.Delete(this=sql.table(_TEXT, "temp"), where=exp.Where(this=is_header))
    letters = "".join(filter(is_word, layout.header))  # y, 0, 1 may be a row as well
    if min(len(letters), len(layout.header)) > 1 and (dropped := engine.rows(delete)[0][0]):
        log.remark(f"{shown}: passed over {log.counted(dropped, 'repeat')} of the header.")


def _check_unmerged(engine: DuckDBEngine, layout: Layout, shown: str) -> None:
    """Files with tabs often quote nothing, so two stray quotes would make one cell of many rows."""
    rows_inside = sql.string(r"\n[^\t]*\t|\t[^\n]*\n")
    cells = sql.columns(_places(layout)).values()
    merged = sql.case([(sql.call("regexp_matches", cell, rows_inside), cell) for cell in cells])
    query = sql.select([merged], sql.table(_TEXT, "temp"), where=sql.not_null(merged.copy()))
    for (cell,) in engine.rows(query.limit(MOST_MISFITS)):
        if cell.count("\t") == cell.count("\n") * (len(cells) - 1):
            raise InputError(
                f"{shown} has a stray quote that runs over whole rows; delete it, or quote its "
                f'cell and write it twice: "{cell.splitlines()[0][:80]}'
            )


def _check_rejects(engine: DuckDBEngine, layout: Layout, shown: str) -> None:
    columns = sql.columns(["line", "csv_line", "error_type"])
    rejects = engine.rows(sql.select(columns, sql.table(_REJECTS, "temp")))
    for line, text, kind in sorted(rejects):
        # Ctrl-Z ends the files of some old programs.
        if text.replace(layout.separator, "").strip().strip("\x1a"):
            fault = _FAULTS.get(kind, "cannot be read").format(len(layout.names))
            raise InputError(f"line {line:,} of {shown} {fault}: {text.strip()[:80]}")
    if len(rejects) >= MOST_EMPTY_ROWS:
        raise InputError(f"{shown} has too many lines of bare spaces or separators; delete them")
