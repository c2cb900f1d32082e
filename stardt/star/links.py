"""Links between tables: those that the catalog declares, and those that `--join` adds."""

import re
from collections.abc import Iterable

from msgspec import Struct
from sqlglot import TokenType, exp, tokenize

from stardt import names, sql
from stardt.engines.catalog import Catalog, ForeignKey, TableName
from stardt.errors import InputError
from stardt.star.expressions import parse
from stardt.star.roles import Constant

_EXAMPLE = 'write it like "flights.tailnum = planes.tailnum", the referencing table on the left'


class Link(Struct, frozen=True):
    source: TableName | str  # a table in all its roles, or the name of one role
    target: TableName
    keys: tuple[tuple[str, str], ...]
    tests: tuple[Constant, ...] = ()
    source_tests: tuple[Constant, ...] = ()
    role_name: str | None = None
    enforced: bool = False  # the database lets no key be an orphan
    typed: str | None = None  # the text of a `--join`


def declared(key: ForeignKey) -> Link:
    return Link(key.source, key.target, key.keys, enforced=key.enforced)


def parse_join(
    text: str, catalog: Catalog, root: TableName, schema: str | None, dialect: str
) -> Link:
    """Read `[role:] a.x = b.y [AND ...]`. Column names stay as typed until the link is followed."""
    named = re.match(r'\s*("(?:[^"]|"")+"|[^\s:."\'=]+)\s*:(?!:)', text)
    role_name = names.dotted_parts(named[1])[0] if named else None
    condition = parse(text[named.end() if named else 0 :], dialect).unnest()
    pairs: list[tuple[exp.Column, exp.Column]] = []
    constants: list[tuple[exp.Column, str]] = []
    for part in condition.flatten() if isinstance(condition, exp.And) else [condition]:
        sides = [part.left.unnest(), part.right.unnest()] if isinstance(part, exp.EQ) else []
        columns = [side for side in sides if isinstance(side, exp.Column) and side.table]
        values = [value for side in sides if (value := _constant(side)) is not None]
        if len(columns) == 2:
            pairs.append((columns[0], columns[1]))
        elif columns and values:
            constants.append((columns[0], values[0]))
        else:
            raise InputError(f'--join "{text}" is not a list of equalities; {_EXAMPLE}')
    if any(column.catalog for column in condition.find_all(exp.Column)):
        raise InputError(f'--join "{text}" names a database, and stardt uses only SOURCE')
    if not pairs:
        raise InputError(f'--join "{text}" links no columns; {_EXAMPLE}')

    def owner(column: exp.Column) -> tuple[str, str]:
        return column.db.casefold(), column.table.casefold()

    def table(column: exp.Column) -> TableName | None:
        if column.db:
            return catalog.lookup(column.table, column.db)
        return catalog.lookup(column.table, root.schema) or catalog.lookup(column.table, schema)

    left, right = pairs[0]
    pairs = [(a, b) if owner(a) == owner(left) else (b, a) for a, b in pairs]
    if any((owner(a), owner(b)) != (owner(left), owner(right)) for a, b in pairs) or any(
        owner(column) not in (owner(left), owner(right)) for column, _ in constants
    ):
        raise InputError(
            f'--join "{text}" names more than two tables; give one --join for each link'
        )
    return Link(
        source=table(left) or left.table,
        target=table(right) or catalog.find_in(right.table, right.db or schema),
        keys=tuple((a.name, b.name) for a, b in pairs),
        tests=tuple(Constant(c.name, v) for c, v in constants if owner(c) == owner(right)),
        source_tests=tuple(Constant(c.name, v) for c, v in constants if owner(c) != owner(right)),
        role_name=role_name,
        typed=text,
    )


def _constant(tree: exp.Expr) -> str | None:
    if isinstance(tree, exp.Boolean) or tree.is_number:
        return tree.sql().lower()
    return tree.name if tree.is_string else None


def join_text(
    source: TableName, target: TableName, keys: Iterable[tuple[str, str]], schema: str, dialect: str
) -> str:
    """What `parse_join` reads as this link, in a star whose root is in `schema`."""

    def spelled(name: str) -> str:
        is_word = name.isidentifier() and tokenize(name, dialect)[0].token_type is TokenType.VAR
        return name if is_word else sql.name(name).sql(dialect)

    def column(table: TableName, name: str) -> str:
        return ".".join(
            map(spelled, [table.schema] * (table.schema != schema) + [table.name, name])
        )

    return " AND ".join(f"{column(source, a)} = {column(target, b)}" for a, b in keys)
