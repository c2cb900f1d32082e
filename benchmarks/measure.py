"""Run a process and measure its time, memory and temporary space."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SAMPLE_SECONDS = 0.1
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class RunError(Exception):
    """A contender did not finish."""


@dataclass(frozen=True)
class Usage:
    seconds: float
    memory: int  # Peak resident bytes. With DuckDB this includes the engine.
    temp: int  # Peak bytes in temporary files, sampled, so a brief peak can be missed.


def run(command: Sequence[str], watch: Sequence[tuple[Path, str]] = ()) -> tuple[str, Usage]:
    """Return a command's output and usage. `watch` lists (folder, glob) pairs of temporary files.

    Linux starts a child's peak memory at its parent's, so the calling process must stay small:
    it makes no data and imports neither numpy nor DuckDB.
    """
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as remarks,
    ):
        watch = [*watch, (Path(scratch), "**/*")]
        environment = {
            **os.environ,
            "TMPDIR": scratch,
            "PYTHONPATH": str(Path(__file__).parents[1]),
        }
        sizes = [0]
        finished = threading.Event()

        def sample() -> None:
            while not finished.wait(SAMPLE_SECONDS):
                sizes.append(_size(watch))

        sampler = threading.Thread(target=sample, daemon=True)
        sampler.start()
        start = time.perf_counter()
        with subprocess.Popen(
            command, stdout=output, stderr=remarks, cwd=scratch, env=environment
        ) as process:
            try:
                _, status, resources = os.wait4(process.pid, 0)
                seconds = time.perf_counter() - start
            except BaseException:
                process.terminate()
                raise
            finally:
                finished.set()
                sampler.join()
        output.seek(0)
        remarks.seek(0)
        if status:
            code = os.waitstatus_to_exitcode(status)
            raise RunError(f"exit status {code}\n{remarks.read()[-2000:].strip()}")
        return output.read(), Usage(seconds, resources.ru_maxrss * MAXRSS_UNIT, max(sizes))


def _size(watch: Sequence[tuple[Path, str]]) -> int:
    total = 0
    for folder, pattern in watch:
        # Temporary files and folders vanish while they are being listed.
        with suppress(FileNotFoundError):
            for path in folder.glob(pattern):
                with suppress(FileNotFoundError):
                    total += path.stat().st_size if path.is_file() else 0
    return total
