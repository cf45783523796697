"""Time a whole process or one call, with its peak memory."""

import atexit
import gc
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median
from typing import IO, Any, TypeVar

import numpy as np

from bench.files import data_dir, files_of

T = TypeVar("T")
ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Result:
    """One measurement. Memory is a process's peak, or for a call its rise above the start."""

    seconds: float
    megabytes: float | None = None
    loss: float | None = None
    output: str = ""
    stderr: str = ""


def typical(runs: Sequence[Result]) -> Result:
    """The median time and the highest peak memory."""
    peaks = [run.megabytes for run in runs if run.megabytes is not None]
    return Result(median(run.seconds for run in runs), max(peaks, default=None), runs[-1].loss)


class CommandError(RuntimeError):
    """A measured command failed."""


@cache
def scratch() -> Path:
    """A folder for models and scores, removed when this process ends."""
    folder = tempfile.mkdtemp(prefix="scratch-", dir=data_dir())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def model_path(*plan: object) -> Path:
    """A scratch file of its own for each recipe: a program, its data and its options."""
    return scratch() / f"{zlib.crc32(repr(plan).encode()):08x}.model"


def python(
    *arguments: object, env: Mapping[str, str] | None = None, stdin: IO[bytes] | None = None
) -> Result:
    """Measure a Python process, once the files among its arguments are in the page cache."""
    for path in arguments:
        if isinstance(path, Path) and path.exists():
            _read_through(path)
    report = scratch() / "usage"
    launcher = [sys.executable, "-I", "-S", ROOT / "bench" / "launch.py", report]
    done = subprocess.run(
        [*launcher, sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env={**os.environ, **(env or {})},
        stdin=stdin or subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        command = " ".join(map(str, arguments))
        raise CommandError(f"{command} ended with {done.returncode}: {done.stderr[-600:].strip()}")
    seconds, peak = map(float, report.read_text().split())
    return Result(seconds, peak / 1e6, output=done.stdout, stderr=done.stderr)


def _read_through(data: Path) -> None:
    for path in files_of(data):
        with open(path, "rb") as file:
            while file.read(2**20):
                pass


def call(work: Callable[[], T]) -> tuple[Result, T]:
    """Measure one call in this process, and return its value too. Memory needs Linux."""
    gc.collect()
    try:
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        before = _high_water_mark()
    except OSError:
        before = None
    start = time.perf_counter()
    value = work()
    seconds = time.perf_counter() - start
    return Result(seconds, None if before is None else _high_water_mark() - before), value


def _high_water_mark() -> float:
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return int(kibibytes) * 1024 / 1e6


def latencies(function: Callable[[T], Any], inputs: Iterable[T]) -> tuple[np.ndarray, np.ndarray]:
    """The seconds that the function takes on each input, and its answers."""
    seconds, answers = [], []
    for item in inputs:
        start = time.perf_counter()
        answer = function(item)
        seconds.append(time.perf_counter() - start)
        answers.append(answer)
    return np.array(seconds), np.array(answers)


_shared: list[Any] = []


def once_a_round(measure: Callable[..., T]) -> Callable[..., T]:
    """Let every row that needs this measurement share one run of it, until `new_round`."""
    _shared.append(cache(measure))
    return _shared[-1]


def new_round() -> None:
    """Forget the shared measurements."""
    for measure in _shared:
        measure.cache_clear()
