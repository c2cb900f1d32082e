"""Numbering the equal rows of a root with no key once, and not at every pass over it."""

from msgspec.structs import replace

from stardt import log
from stardt.engines.base import Engine
from stardt.star.definition import Definition
from stardt.star.expressions import Expression
from stardt.star.identity import Identity, Part
from stardt.values import ColumnType, Kind


def store_numbered(engine: Engine, star: Definition) -> Definition | None:
    """The same training table, over a copy of the root that has a key; None if it needs none."""
    if not star.identity or not star.identity.numbered:
        return None
    log.progress("Numbering equal rows")
    roles, dialect = star.roles, engine.dialect
    table = engine.store("numbered", star.identity.numbered_root(roles, dialect, star.expressions))
    roles = roles.with_root(table.table_name)
    numbers = (Expression.of_column(name, dialect.name) for name in star.identity.numbers)
    key = (Part(number, ColumnType(Kind.INTEGER)) for number in numbers)
    return replace(star, roles=roles, identity=Identity(tuple(key)))
