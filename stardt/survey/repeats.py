"""Numbering the equal rows of a root with no key once, and not at every pass over it."""

from msgspec.structs import replace

from stardt import log
from stardt.engines.base import Engine
from stardt.engines.catalog import TableName
from stardt.errors import InputError
from stardt.star.definition import Definition
from stardt.star.expressions import Expression
from stardt.star.identity import NUMBERS, Identity, Part
from stardt.values import ColumnType, Kind


def store_numbered(engine: Engine, star: Definition) -> Definition | None:
    """The same training table, over a copy of the root that has a key; None if it needs none."""
    if not star.identity or not star.identity.numbered:
        return None
    if taken := {part.expression.text for part in star.identity.parts} & {*NUMBERS}:
        raise InputError(f"stardt needs the name of the column {taken.pop()}; give --key")
    log.progress("Numbering equal rows")
    roles, dialect = star.roles, engine.dialect
    table = engine.store("numbered", star.identity.numbered_root(roles, dialect, star.expressions))
    roles = roles.with_root(TableName(table.schema, table.name))
    key = (Part(Expression.of_column(n, dialect.name), ColumnType(Kind.INTEGER)) for n in NUMBERS)
    return replace(star, roles=roles, identity=Identity(tuple(key)))
