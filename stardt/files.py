"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stardt.errors import InputError


def check_writable(path: Path, source: object = None) -> None:
    """Refuse a bad path before the long work that would fill it."""
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if path.is_dir() or not os.access(path if _is_stream(path) else path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: it is a folder, or you lack permission")
    if isinstance(source, str | os.PathLike) and os.path.realpath(source) == os.path.realpath(path):
        raise InputError(f"cannot write {path}: it is also being read")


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
