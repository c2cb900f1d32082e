"""The command line: each command calls the Python API's method of the same name, and prints."""

import gc
import os

lazy from stardt.cli.app import app as _app  # `app` becomes the name of its module


def main() -> None:
    # A short run is mostly imports. Searching them for garbage, on the way and again at exit, and
    # starting threads for linear algebra that is never done, would add a quarter to it.
    gc.set_threshold(200_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        _app(prog_name="stardt")
    finally:
        gc.freeze()
