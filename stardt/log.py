"""What stardt says while it works, through the standard `logging` module."""

import logging

logger = logging.getLogger("stardt")


def progress(message: str) -> None:
    """Name the step now under way."""
    logger.info(message)


def remark(message: str) -> None:
    """Say something about the data or the result that the user should know."""
    logger.warning(printable(message))


def printable(text: str) -> str:
    """Escape control characters, so that a user's value cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def cells(text: str) -> int:
    """The columns that printable text takes on a terminal."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def aligned(table: list[list[str]]) -> list[str]:
    """The lines of a table whose columns are set to the right."""
    widths = [max(map(cells, column)) for column in zip(*table, strict=True)]
    padded = ((" " * (w - cells(x)) + x for x, w in zip(row, widths, strict=True)) for row in table)
    return ["  ".join(row).rstrip() for row in padded]


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
