"""What stardt says while it works, through the standard `logging` module."""

import logging
import re

lazy from rich.cells import cell_len

logger = logging.getLogger("stardt")

_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029"  # controls and line breaks
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u206f"  # these reorder the text around them
    r"\xad\u200b\u2060-\u2064\ufeff\ufff9-\ufffb"  # invisible, so two values would look alike
    r"\ud800-\udfff\ufffe\uffff]"  # not text
)


def progress(message: str) -> None:
    """Name the step now under way."""
    logger.info(message)


def remark(message: str) -> None:
    """Say something about the data or the result that the user should know."""
    logger.warning(printable(message))


def printable(text: str) -> str:
    """Escape what would let a user's value steer a terminal, or mislead its reader."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def cells(text: str) -> int:
    """The columns that printable text takes on a terminal."""
    if text.isascii():
        return len(text)
    return cell_len(text)


def aligned(table: list[list[str]]) -> list[str]:
    """The lines of a table whose columns are set to the right."""
    widths = [max(map(cells, column)) for column in zip(*table, strict=True)]
    padded = ((" " * (w - cells(x)) + x for x, w in zip(row, widths, strict=True)) for row in table)
    return ["  ".join(row).rstrip() for row in padded]


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def amount(number: float, digits: int = 6) -> str:
    """To so many significant digits, or to the unit: 148,893 and not 1.49e+05."""
    return f"{number:,.0f}" if 10**digits - 1 <= abs(number) < 1e15 else f"{number:,.{digits}g}"


def visible(label: str) -> str:
    """A class's name, in quotes if it is empty or has a space at either end."""
    return label if label and label == label.strip(" ") else f"'{label}'"
