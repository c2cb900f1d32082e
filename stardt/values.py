"""Column types, and their values held exactly.

In Python an ordered value is a number in its type's natural unit: days for dates, seconds for
times. Floats and infinities are `float`, and all else is `Fraction`. In a model it is text.
"""

import math
import re
from decimal import Decimal
from enum import StrEnum
from fractions import Fraction

from msgspec import Struct
lazy import numpy as np

Number = Fraction | float


class Kind(StrEnum):
    INTEGER = "integer"
    DECIMAL = "decimal"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    DATE = "date"
    TIME = "time"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"
    TIMESTAMP_NS = "timestamp_ns"
    INTERVAL = "interval"
    BOOLEAN = "boolean"
    TEXT = "text"


FLOATS = (Kind.FLOAT32, Kind.FLOAT64)
NUMBERS = (Kind.INTEGER, Kind.DECIMAL, *FLOATS)


class ColumnType(Struct, frozen=True):
    kind: Kind
    digits: int | None = None  # the most significant digits of a value; None if unbounded
    scale: int | None = 0  # decimal places of the natural unit; None if unbounded
    native: str = ""  # the engine's own name, where a prediction needs it: integers, enums, uuid
    from_file: bool = False  # the next file may give the same column another type

    @property
    def ordered(self) -> bool:
        return self.kind not in (Kind.TEXT, Kind.BOOLEAN)


def parse_number(text: str) -> Number:
    number = Decimal(text)
    return Fraction(number) if number.is_finite() else float(number)


def midpoint(kind: ColumnType, below: Number, above: Number) -> Number:
    """A threshold with below <= threshold < above: the midpoint, rounded down to the type."""
    if below == -math.inf or above == math.inf:
        return below
    if kind.kind in FLOATS:
        # Halve the decimals that people see, to get 1017.35 and not 1017.3499999999999.
        half = float((Fraction(to_text(kind, below)) + Fraction(to_text(kind, above))) / 2)
        rounded = float(np.float32(half)) if kind.kind is Kind.FLOAT32 else half
        return rounded if below <= rounded < above else below
    middle = (Fraction(below) + Fraction(above)) / 2
    if kind.scale is None:
        return middle
    step = Fraction(10) ** -kind.scale
    return middle // step * step


def to_text(kind: ColumnType, value: Number) -> str:
    """The text that a model stores. It reads the same under any session setting."""
    if value in (math.inf, -math.inf):
        return "infinity" if value > 0 else "-infinity"
    match kind.kind:
        case Kind.FLOAT32:
            # numpy finds the digits, but where it starts to use an exponent varies by version.
            return repr(float(str(np.float32(value))) + 0.0)  # adding zero turns -0.0 into 0.0
        case Kind.FLOAT64:
            return repr(float(value) + 0.0)
        case Kind.INTEGER | Kind.DECIMAL:
            return _decimal(Fraction(value))
        case Kind.DATE:
            return _date(int(value))
        case Kind.TIME:
            return _clock(Fraction(value))
        case Kind.INTERVAL:
            days, seconds = divmod(abs(Fraction(value)), 86400)
            sign = "-" if value < 0 else ""
            return f"{sign}{days} days {sign}{_clock(seconds)}"
        case _:
            days, seconds = divmod(Fraction(value), 86400)
            return f"{_date(days)} {_clock(seconds)}" + "+00" * (kind.kind is Kind.TIMESTAMPTZ)


def is_text_of(kind: ColumnType, text: str) -> bool:
    """Whether the text has the form that `to_text` gives to values of this type."""
    return re.fullmatch(_FORMS[kind.kind], text, re.DOTALL | re.ASCII) is not None


def _decimal(value: Fraction) -> str:
    places = 0
    while 10**places % value.denominator:
        places += 1
    return format(Decimal(f"{int(value * 10**places)}e-{places}"), "f")


def _date(days: int) -> str:
    # numpy's calendar, unlike Python's, goes before year 1 and past 9999.
    year, month, day = str(np.datetime64(days, "D")).rsplit("-", 2)
    return f"{'-' * (int(year) < 0)}{abs(int(year)):04}-{month}-{day}"


def _clock(seconds: Fraction) -> str:
    whole, part = divmod(seconds, 1)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{_decimal(part)[1:]}"


_DAY = r"-?\d{4,}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d:\d\d(\.\d+)?"
_REAL = r"-?(infinity|\d+(\.\d+)?(e[-+]\d+)?)"
_FORMS = {
    Kind.INTEGER: r"-?\d+",
    Kind.DECIMAL: _REAL,
    Kind.FLOAT32: _REAL,
    Kind.FLOAT64: _REAL,
    Kind.DATE: rf"-?infinity|{_DAY}",
    Kind.TIME: _CLOCK,
    Kind.TIMESTAMP: rf"-?infinity|{_DAY} {_CLOCK}",
    Kind.TIMESTAMP_NS: rf"-?infinity|{_DAY} {_CLOCK}",
    Kind.TIMESTAMPTZ: rf"-?infinity|{_DAY} {_CLOCK}\+00",
    Kind.INTERVAL: rf"-?infinity|-?\d+ days -?{_CLOCK}",
    Kind.BOOLEAN: "true|false",
    Kind.TEXT: ".*",
}
