"""Checks on the value of one option, from the command line, Python or a spec."""

import math
from numbers import Integral, Real

from stardt import names
from stardt.errors import InputError


def check_choice(option: str, value: str, choices: list[str]) -> None:
    if value not in choices:
        raise names.unknown(str(value), choices, f"--{option}")


def check_number(option: str, value: float, most: float = math.inf, zero: bool = True) -> None:
    if not (isinstance(value, Real) and 0 <= value <= most and math.isfinite(value)) or not (
        value or zero
    ):
        span = "from 0 up" if zero else "above 0"
        limit = "" if most == math.inf else f" and at most {most:g}"
        raise InputError(f"--{option} must be a number {span}{limit}, not {value!r}")


def check_whole(option: str, value: int | None, least: int, most: float = math.inf) -> None:
    if value is not None and not (isinstance(value, Integral) and least <= value <= most):
        span = f"{least} up" if most == math.inf else f"{least} to {most:,}"
        raise InputError(f"--{option} must be a whole number from {span}, not {value!r}")
