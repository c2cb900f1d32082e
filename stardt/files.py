"""Users' files: which hold tables, how their text is decoded, and how one is safely replaced."""

import io
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from stardt import log
from stardt.errors import InputError

LONGEST_NAME = 255
_TABLE = re.compile(r"(?is)(.+)\.(parquet|(?:csv|tsv|txt)(?:\.gz)?)")


def holds_tables(source: Path) -> bool:
    """Whether a source is a folder, or is named like a CSV or Parquet file."""
    return _TABLE.fullmatch(source.name) is not None or os.path.isdir(source)  # noqa: PTH112


def is_parquet(path: Path) -> bool:
    """It may be a folder of parts, as Spark writes them."""
    return path.suffix.lower() == ".parquet"


def tables_in(source: Path) -> dict[str, list[Path]]:
    """The files that would be each table. A folder's notes and hidden files are none."""
    paths = [source] if source.exists() else []
    if source.is_dir() and not is_parquet(source):
        skipped = re.compile(r"(?is)(\.|~\$).*|.*\.txt")
        paths = [path for path in sorted(source.iterdir()) if not skipped.fullmatch(path.name)]
    tables: dict[str, list[Path]] = {}
    spelled: dict[str, str] = {}
    for path in paths:
        if (named := _TABLE.fullmatch(path.name)) and (is_parquet(path) or not path.is_dir()):
            tables.setdefault(spelled.setdefault(named[1].casefold(), named[1]), []).append(path)
    return tables


def decoded[T](content: Any, shown: str, read: Callable[[TextIO], T]) -> T:
    """Read a binary file as text, with any line ends: as Unicode, or else as Excel saves it."""
    unicode = json.detect_encoding(content.read(4))
    for encoding in (unicode, "windows-1252") if unicode == "utf-8" else (unicode,):
        content.seek(0)
        text = io.TextIOWrapper(content, encoding)
        try:
            result = read(text)
        except UnicodeDecodeError:
            continue
        finally:
            text.detach()
        if encoding != unicode:
            log.remark(f"{shown} is not UTF-8, so it is read as Windows-1252.")
        return result
    raise InputError(f"{shown} is not UTF-8 text; save it as that")


def check_writable(path: Path, source: object = None) -> None:
    """Refuse a bad path before the long work that would fill it."""
    if len(os.fsencode(path.name)) > LONGEST_NAME:
        raise InputError(f"cannot write {path}: its name is too long")
    if not os.path.isdir(path.parent):  # noqa: PTH112 (which would raise on a long name)
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if path.is_dir() or not os.access(path if _is_stream(path) else path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: it is a folder, or you lack permission")
    if isinstance(source, str | os.PathLike) and _is_part_of(path, Path(source)):
        raise InputError(f"cannot write {path}: it is also being read")


def _is_part_of(path: Path, source: Path) -> bool:
    if not (path.exists() and os.path.exists(source)):  # noqa: PTH110 (a URL may be too long)
        return False
    parts = [source, *(part for own in tables_in(source).values() for part in own)]
    return any(
        part.exists()
        and (path.samefile(part) or (is_parquet(part) and part.resolve() in path.resolve().parents))
        for part in parts
    )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the file's place if nothing goes wrong."""
    check_writable(path)
    if _is_stream(path):
        yield path
        return
    path = path.resolve()
    draft = path.with_name(f".stardt-{secrets.token_hex(6)}")
    try:
        draft.touch()
        if path.exists():
            shutil.copymode(path, draft)
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout or a pipe, which must be written in place."""
    return path.exists() and (not path.is_file() or str(path.parent) in ("/dev", "/dev/fd"))
