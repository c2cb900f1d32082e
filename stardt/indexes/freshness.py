"""Whether an index's sources are still as it saw them: their shape, and their last key."""

from datetime import UTC, datetime
from fractions import Fraction

from stardt import sql
from stardt.engines.base import Engine
from stardt.engines.dialect import Dialect
from stardt.errors import InputError
from stardt.indexes.contents import Contents, Watermark, number, number_text
from stardt.sql import Expr
from stardt.star.definition import Definition
from stardt.star.resolve import ResolvedStar
from stardt.star.roles import ROOT
from stardt.values import FLOATS, ColumnType, to_text


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def reshaped(contents: Contents, star: ResolvedStar) -> str | None:
    """How the star's links or columns differ from those that were indexed, if they do."""
    if star.definition != contents.star:
        return "the star's links, key, target or hold-out have changed"
    types = {(c.role, c.column): c.type for c in star.selection.candidates}
    for feature in contents.features:
        if types.get((feature.role, feature.column)) != feature.type:
            name = contents.name_of(feature.role, feature.column)
            return f"{name} is gone, unreadable or of another type"
    return None


def append_key_type(star: ResolvedStar, key: str) -> ColumnType:
    column = star.found.tables[ROOT].column(key)
    if column.type is None or not column.type.ordered or column.type.kind in FLOATS:
        raise InputError(
            f"--append-key {column.name} is of type {column.declared}, "
            "and must be an integer, a decimal, a date or a time"
        )
    if any(expression.reads_clock for expression in star.definition.expressions):
        raise InputError(
            "--append-key cannot serve a target or filter that reads the clock, "
            "since old rows would then change"
        )
    return column.type


def find_watermark(engine: Engine, star: Definition, key: str, kind: ColumnType) -> Watermark:
    greatest = engine.dialect.exact_number(sql.call("max", star.roles.column(ROOT, key)), kind)
    [(text,)] = engine.rows(sql.select([greatest], star.roles.table(ROOT)))
    if text is None or not isinstance(last := number(kind, text), Fraction):
        raise InputError(f"--append-key {key} cannot rise: its greatest value is {text or 'NULL'}")
    mark = Watermark(kind, number_text(kind, last), 0)
    return Watermark(kind, mark.last, rows_at(engine, star, key, mark))


def last_key(dialect: Dialect, mark: Watermark) -> Expr:
    return literal(dialect, mark.type, mark.last)


def literal(dialect: Dialect, kind: ColumnType, stored: str) -> Expr:
    return dialect.literal(kind, to_text(kind, number(kind, stored)))


def rows_at(engine: Engine, star: Definition, key: str, mark: Watermark) -> int:
    """The rows that may still arrive, and that a test for a greater key would miss."""
    column = star.roles.column(ROOT, key)
    at = sql.any_of([sql.equal(column, last_key(engine.dialect, mark)), sql.is_null(column)])
    return int(engine.rows(sql.select([sql.count()], star.roles.table(ROOT), where=at))[0][0])
