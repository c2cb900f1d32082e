"""Weights of rows and of classes, as integers, since a sum of floats changes with its order."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real

from msgspec import Struct

from stardt import names, sql
from stardt.engines.base import Engine
from stardt.engines.dialect import Dialect
from stardt.errors import InputError
from stardt.sql import Expr
from stardt.star.definition import Definition
from stardt.survey.classes import Classes, class_code
from stardt.survey.scale import rounded

EXACT_BITS = 53  # sums of weights stay below this many bits, so that a double holds them
BALANCED = "balanced"

ClassWeight = str | Mapping[object, float]


class Weights(Struct, frozen=True):
    greatest: float
    doublings: int  # by which a weight becomes an integer
    whole: bool  # they are whole numbers already
    by_class: tuple[tuple[str, float], ...] = ()

    @staticmethod
    def of(
        greatest: float, whole: bool, rows: int, by_class: Sequence[tuple[str, float]] = ()
    ) -> Weights:
        spare = EXACT_BITS - math.frexp(greatest)[1] - rows.bit_length()
        whole = whole and spare >= 0
        return Weights(greatest, 0 if whole else min(spare, 1023), whole, tuple(by_class))

    @property
    def scale(self) -> float:
        return math.ldexp(1, self.doublings)

    @property
    def bits(self) -> int:
        """No weight, as an integer, is above 2**bits."""
        return math.frexp(self.greatest)[1] + self.doublings

    @property
    def are_repeats(self) -> bool:
        """Whole weights of rows stand for repeated rows. Others only say how rows compare."""
        return self.whole and not self.by_class

    def as_integer(self, definition: Definition, dialect: Dialect) -> Expr:
        weight = definition.row_weight(dialect)
        if self.by_class:
            labels, factors = zip(*self.by_class, strict=True)
            factor = class_code(definition, labels, dialect, list(map(dialect.double, factors)))
            weight = factor if weight is None else sql.multiply(weight, factor)
        assert weight
        if not self.whole:
            weight = sql.call("greatest", rounded(weight, self.doublings, dialect), 1)
        return sql.cast(weight, "bigint")


def parse_class_weight(given: ClassWeight) -> dict[str, float]:
    """Each named class's weight; none for "balanced". Text is like "yes=5,no=1"."""
    if given == BALANCED:
        return {}
    wrong = InputError(
        f'--class-weight must be "{BALANCED}", or positive weights such as "yes=5,no=1", '
        f"not {given!r}"
    )
    if isinstance(given, str):
        pairs = [item.rpartition("=") for item in names.split_outside_quotes(given, ",")]
        if not all(equals for _, equals, _ in pairs):
            raise wrong
        try:
            given = {_unquoted(label.strip()): float(weight) for label, _, weight in pairs}
        except ValueError:
            raise wrong from None
    if not isinstance(given, Mapping) or not given:
        raise wrong
    if not all(isinstance(w, Real) and 0 < float(w) < math.inf for w in given.values()):
        raise wrong
    return {str(label): float(weight) for label, weight in given.items()}


def _unquoted(label: str) -> str:
    return names.dotted_parts(label)[0] if label.startswith('"') else label


def with_classes(
    engine: Engine, rows: Definition, own: Weights | None, classes: Classes, given: ClassWeight
) -> Weights:
    """The rows' own weights, if any, times those of their classes."""
    if named := parse_class_weight(given):
        spelled = {"0": "false", "1": "true"} if classes.labels == ("false", "true") else {}
        found = {
            names.find(spelled.get(c, c), classes.labels, "class"): w for c, w in named.items()
        }
        factors = [found.get(label, 1.0) for label in classes.labels]
    else:
        masses = _masses(engine, rows, own, classes) if own else classes.rows
        factors = [sum(masses) / (len(masses) * mass) for mass in masses]
    greatest = max(factors) * (own.greatest if own else 1)
    if not 0 < greatest < math.inf:
        raise InputError("--class-weight times --weight is too large or too small to hold")
    whole = (own is None or own.whole) and all(factor.is_integer() for factor in factors)
    return Weights.of(
        greatest, whole, sum(classes.rows), list(zip(classes.labels, factors, strict=True))
    )


def _masses(engine: Engine, rows: Definition, own: Weights, classes: Classes) -> list[int]:
    dialect = engine.dialect
    columns = [class_code(rows, classes.labels, dialect), sql.total(own.as_integer(rows, dialect))]
    query = rows.rows(dialect, columns, where=[rows.trains(dialect)], group=[1])
    return [mass for _, mass in sorted(engine.rows(query))]
