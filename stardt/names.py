"""Matching the names that users type, and making names that a database accepts."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

from stardt.errors import InputError

NAME_BYTES = 63  # PostgreSQL silently cuts longer identifiers


def lookup(name: str, known: Iterable[str]) -> str | None:
    """Match exactly, or else in any letter case if only one name does."""
    folded = _folded(name)
    alike = {other for other in known if _folded(other) == folded}
    if name in alike:
        return name
    return alike.pop() if len(alike) == 1 else None


def _folded(name: str) -> str:
    """macOS writes an accent as a character of its own."""
    return unicodedata.normalize("NFC", name).casefold()


def find(name: str, known: Iterable[str], what: str, place: str = "") -> str:
    known = list(known)
    if (found := lookup(name, known)) is None:
        raise unknown(name, known, what, place)
    return found


def unknown(name: str, known: Iterable[str], what: str, place: str = "") -> InputError:
    """An error for a name that matches nothing, with the nearest names that exist."""
    known = sorted(set(known))
    folded = difflib.get_close_matches(name.casefold(), {k.casefold() for k in known}, n=3)
    message = f'there is no {what} "{name}"' + (f" in {place}" if place else "")
    if near := [k for close in folded for k in known if k.casefold() == close]:
        return InputError(f"{message}; did you mean {' or '.join(near)}?")
    if len(known) == 1:
        return InputError(f"{message}; there is only {known[0]}")
    if known:
        more = ", ..." if len(known) > 8 else ""
        return InputError(f"{message}; there are {', '.join(known[:8])}{more}")
    return InputError(message)


def check_not_url(name: str, what: str) -> None:
    """A source typed in the wrong place must be neither repeated in an error nor stored."""
    if re.search(r"://|:.*@(?![0-9]+$)|password\s*=", name):
        raise InputError(f"{what} was expected, and this is a database's URL")


def split_outside_quotes(text: str, separator: str) -> list[str]:
    parts = [""]
    quoted = False
    for character in text:
        quoted ^= character == '"'
        if character == separator and not quoted:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def dotted_parts(text: str) -> list[str]:
    """The parts of a dotted name, each with its SQL quotes taken off."""
    return [
        part[1:-1].replace('""', '"') if len(part) > 1 and part[0] == part[-1] == '"' else part
        for part in split_outside_quotes(text, ".")
    ]


def unquoted(text: str) -> str:
    """One name as it was typed, in which a dot is no separator."""
    return ".".join(dotted_parts(text))


def quoted_if_needed(part: str) -> str:
    return part if re.fullmatch(r"\w+", part) else '"' + part.replace('"', '""') + '"'


def schema_and_name(typed: str) -> tuple[str | None, str]:
    *qualifiers, name = dotted_parts(typed)
    if len(qualifiers) > 1:
        raise InputError(
            f"{typed} names a database, and stardt uses only SOURCE; write schema.table"
        )
    return qualifiers[0] if qualifiers else None, name


def distinct_names(wanted: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Identifiers that stay apart when cut to length, and where letter case is ignored."""
    used = {name.casefold() for name in taken}
    names = []
    for name in wanted:
        candidate, attempt = _cut(name, ""), 1
        while candidate.casefold() in used:
            attempt += 1
            candidate = _cut(name, f"_{attempt}")
        used.add(candidate.casefold())
        names.append(candidate)
    return names


def _cut(name: str, suffix: str) -> str:
    return name.encode()[: NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix
