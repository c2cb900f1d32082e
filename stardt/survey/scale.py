"""Whether a target is a quantity, and if so, how its values become integers that add exactly."""

import math

from msgspec import Struct
from msgspec.structs import replace

from stardt import sql
from stardt.counts import Units
from stardt.engines.base import Engine
from stardt.engines.dialect import Dialect
from stardt.errors import InputError
from stardt.sql import Expr
from stardt.star.definition import Definition
from stardt.star.resolve import ResolvedStar
from stardt.values import NUMBERS, Kind

TASKS = ["classification", "regression"]
SUM_BITS = 60  # leaves room in 64 for the repeats of a bootstrap
_DOUBLE_BITS = 52
LARGEST = 1e140  # squares of values, and their sums, must fit a double


def with_task(engine: Engine, star: ResolvedStar, task: str | None) -> ResolvedStar:
    """Mark the target as one to regress on, if `task` says so, or else if it has fractions."""
    definition, dialect = star.definition, engine.dialect
    if (target := definition.target) is None or task == "classification":
        return star
    if task and target.type.kind not in NUMBERS:
        raise InputError(
            f'regression needs a number, and the target "{target.expression.text}" is '
            f"{target.type.kind}"
        )
    if not task:
        if target.type.kind not in NUMBERS or target.type.kind is Kind.INTEGER:
            return star
        value = definition.label(dialect)
        fraction = sql.less(sql.call("floor", value), value)
        if not engine.rows(definition.rows(dialect, [1], where=[fraction]).limit(1, copy=False)):
            return star
    return replace(star, definition=replace(definition, target=replace(target, regression=True)))


class Scale(Struct, frozen=True):
    """A value less the centre is under 2**exponent, and is counted in 2**bits steps of that."""

    least: float
    greatest: float
    bits: int

    @property
    def centre(self) -> float:
        """Zero, or the value nearest to it, so that whole numbers stay exact."""
        return min(max(0.0, self.least), self.greatest)

    @property
    def exponent(self) -> int:
        return math.frexp(max(self.greatest - self.centre, self.centre - self.least))[1]

    def units(self, weight_bits: int) -> Units:
        step = math.ldexp(1, self.exponent + weight_bits - self.bits)
        return Units(self.centre, step, math.ldexp(1, self.bits - weight_bits))

    def steps(self, value: Expr, dialect: Dialect) -> Expr:
        """A double, as a whole number of steps from the centre."""
        centred = sql.subtract(value, dialect.double(self.centre))
        return rounded(centred, self.bits - self.exponent, dialect)


def measure_scale(engine: Engine, definition: Definition, rows: int) -> Scale:
    assert definition.target
    dialect = engine.dialect
    ends = [sql.call(end, definition.quantity(dialect)) for end in ("min", "max")]
    [(least, greatest)] = engine.rows(
        definition.rows(dialect, ends, where=[definition.trains(dialect)])
    )
    if max(-least, greatest) > LARGEST or 0 < greatest - least < 1 / LARGEST:
        raise InputError(
            f'the target "{definition.target.expression.text}" runs from {least:g} to '
            f"{greatest:g}, which cannot be squared; scale it, or leave rows out with --where"
        )
    return Scale(least, greatest, min(_DOUBLE_BITS, SUM_BITS - rows.bit_length()))


def rounded(number: Expr, doublings: int, dialect: Dialect) -> Expr:
    """The whole double nearest to number * 2**doublings. Engines' casts differ on halves."""
    if doublings:
        number = sql.multiply(number, dialect.double(math.ldexp(1, doublings)))
    return sql.call("floor", sql.add(number, dialect.double(0.5)))
