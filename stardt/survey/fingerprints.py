"""A hash of the training table, which tells whether its rows have changed."""

from collections.abc import Sequence
from typing import Protocol

from stardt import sql
from stardt.engines.base import Engine
from stardt.engines.dialect import Dialect
from stardt.sql import Expr
from stardt.star.definition import Definition
from stardt.values import ColumnType


class Placed(Protocol):
    """A column of a role, whether a candidate or a stored index's feature."""

    @property
    def role(self) -> int: ...
    @property
    def column(self) -> str: ...
    @property
    def type(self) -> ColumnType: ...


def row_hash(dialect: Dialect, star: Definition, features: Sequence[Placed]) -> Expr:
    assert star.target
    values = [
        (dialect.comparable(star.roles.column(f.role, f.column), f.type), f.type) for f in features
    ]
    return dialect.row_hash([(star.label(dialect), star.target.type), *values])


def hash_sum(hashes: Expr) -> Expr:
    return sql.cast(sql.coalesce(sql.call("sum", hashes), 0), "text")


def added(fingerprint: str, hashes: str) -> str:
    """A fingerprint after more rows, given their `hash_sum`."""
    return f"{(int(fingerprint, 16) + int(hashes)) % 2**64:016x}"


def fingerprint(engine: Engine, star: Definition, features: Sequence[Placed]) -> str:
    """A sum over the training rows, so their order has no say, and new rows can be added to it."""
    dialect = engine.dialect
    total = hash_sum(row_hash(dialect, star, features))
    roles = [feature.role for feature in features]
    [(hashes,)] = engine.rows(
        star.rows(dialect, [total], roles=roles, where=[star.trains(dialect)])
    )
    return added("0", hashes)
