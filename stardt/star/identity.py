"""What tells rows apart, and a seeded hash of it that every engine computes alike.

Hold-outs and all other sampling come from this hash, so they depend on no row order, engine or
session setting, and a row keeps its lot when others arrive.
"""

import hashlib
from collections.abc import Iterable, Sequence

from msgspec import Struct
from sqlglot import exp

from stardt import names, sql
from stardt.engines.catalog import Table
from stardt.engines.dialect import Dialect
from stardt.sql import Expr
from stardt.star.expressions import Expression
from stardt.star.roles import ROOT, Roles
from stardt.values import ColumnType, Kind

HASH_RANGE = 2**31 - 1  # a hash is at least 0, and less than this

# Far from any power of two, so that keys packed from bit fields stay apart, and small enough for
# a bigint to hold their squares.
_FIRST_PRIME, _SECOND_PRIME = 2_654_435_761, 2_246_822_519


class Part(Struct, frozen=True):
    expression: Expression
    type: ColumnType | None  # None if a tree cannot split on it


class Identity(Struct, frozen=True):
    """A key, the value that names a group of rows or, if `numbered`, a whole row.

    Equal rows are then numbered from 1, so that they are hashed apart.
    """

    parts: tuple[Part, ...]
    numbered: bool = False

    @staticmethod
    def of_rows(
        roles: Roles, root: Table, key: Sequence[str], used: Iterable[Expression], dialect: Dialect
    ) -> Identity:
        """With no key, rows count as equal where neither a tree nor `used` could tell otherwise."""
        read = {r.column for expression in used for r in expression.references if r.role == ROOT}
        read.update(name for role in roles.children(ROOT) for name in roles[role].foreign_key)
        whole = (c.name for c in root.columns.values() if c.readable and (c.type or c.name in read))
        parts = (
            Part(Expression.of_column(name, dialect.name), root.columns[name].type)
            for name in key or whole
        )
        return Identity(tuple(parts), numbered=not key)

    @property
    def numbers(self) -> list[str]:
        """The columns that `numbered_root` adds."""
        taken = (part.expression.text for part in self.parts)
        return names.distinct_names(["stardt_digest", "stardt_repeat"], taken)

    def values(self, roles: Roles, dialect: Dialect) -> list[Expr]:
        """What differs between any two rows. If `numbered`, select it from `numbered_root`."""
        if self.numbered:
            return [roles.column(ROOT, name) for name in self.numbers]
        return [part.expression.sql(roles, dialect) for part in self.parts]

    def hash(self, roles: Roles, dialect: Dialect, seed: int) -> Expr:
        whole = (part.type and part.type.kind is Kind.INTEGER for part in self.parts)
        if self.numbered or all(whole):
            return mixed(self.values(roles, dialect), seed)
        return sql.remainder(self._digest(roles, dialect, seed), HASH_RANGE)

    def numbered_root(self, roles: Roles, dialect: Dialect, used: Iterable[Expression]) -> Expr:
        """A query for the root, with `numbers`. No filter comes first, so none changes them."""
        digest, repeat = self.numbers
        read = [*(part.expression for part in self.parts), *used]
        read += [roles.moment.expression] if roles.moment else []
        own = dict.fromkeys(r.column for e in read for r in e.references if r.role == ROOT)
        columns = sql.columns(own, roles.aliases[ROOT])
        columns[digest] = self._digest(roles, dialect, 0)
        number = sql.window(sql.call("row_number"), [sql.column(digest)])
        digested = dialect.fence(sql.select(columns, roles.table(ROOT)))
        return sql.select({**sql.columns(columns), repeat: number}, digested)

    def _digest(self, roles: Roles, dialect: Dialect, seed: int) -> Expr:
        texts = (_spelled(p.expression.sql(roles, dialect), p.type, dialect) for p in self.parts)
        items = [sql.string(str(seed)), *(sql.coalesce(t, sql.string("\x1e")) for t in texts)]
        joined = sql.call("array_to_string", exp.Array(expressions=items), sql.string("\x1f"))
        return dialect.digest(joined)


def mixed(integers: Sequence[Expr], seed: int) -> Expr:
    """A linear map, and then a cube, in which each product is modulo a prime of its own.

    Cubing breaks up the stripes that a linear map leaves on consecutive keys; squaring would leave
    a pattern in each four. It names its operand three times, where the usual rounds of shift and
    xor would name it eight times.
    """

    def drawn(place: int) -> int:
        return 2**29 + int.from_bytes(hashlib.sha256(f"{seed} {place}".encode()).digest()) % 2**30

    def linear() -> Expr:
        total: sql.Operand = drawn(-1)
        for place, integer in enumerate(integers):
            small = sql.cast(sql.remainder(integer, _FIRST_PRIME), "bigint")
            term = sql.multiply(sql.coalesce(small, drawn(-2)), drawn(place))
            total = sql.remainder(sql.add(term, total), _FIRST_PRIME)
        return sql.value(total)

    square = sql.remainder(sql.add(sql.multiply(linear(), linear()), drawn(-3)), _SECOND_PRIME)
    return sql.call("abs", sql.remainder(sql.multiply(square, linear()), HASH_RANGE))


def _spelled(value: Expr, kind: ColumnType | None, dialect: Dialect) -> Expr:
    """Text that is the same for equal values, on every engine."""
    if kind is None or not kind.ordered or kind.kind is Kind.INTEGER:
        return dialect.label(value)
    if kind.kind is not Kind.DECIMAL:
        number = sql.add(dialect.position(value, kind), 0)  # -0 becomes 0
        return sql.cast(dialect.double_bits(number), "text")
    # One value may print as 0.50, .50 or 0.5.
    text = sql.cast(value, "text")
    for needless, kept in ((r"^(-?)0+", r"\1"), (r"\.0*$|(\.\d*[1-9])0+$", r"\1")):
        text = sql.call("regexp_replace", text, sql.string(needless), sql.string(kept))
    return text
