"""Getting memory ready for training, before the libraries are imported and while they are."""

import contextlib
import gc
import math
import os
import sys
from collections.abc import Iterator
from typing import Any

from fastlogreg.io.paths import find_files
from fastlogreg.options import FIELDS
from fastlogreg.runtime.memory import avoid_huge_pages, warming
from fastlogreg.runtime.threads import usable_threads

TINY_BYTES = 1 << 19
BYTES_PER_SLOT = 40  # its weight and sketch, and about its share of the first batches
MOST_WARMED = 160 << 20
BLAS_SPIN = "OPENBLAS_THREAD_TIMEOUT"  # a thread spins for 2^N cycles before it sleeps


def prepare_memory(arguments: dict[str, Any]) -> contextlib.AbstractContextManager[None]:
    """A context, for the imports, in which memory gets ready for a new model on this machine.

    It replaces the names in `data` with their files, so that they are listed only once.
    """
    is_training = arguments["command"] in ("train", "tune")
    if is_training and not arguments.get("resume") and "scheduler" not in arguments:
        files = arguments["data"] = find_files(arguments["data"])
        if sum(math.inf if file.size is None else file.size for file in files) < TINY_BYTES:
            avoid_huge_pages()
        elif usable_threads(arguments.get("n_jobs")) > 1:
            bits = arguments.get("bits", FIELDS["bits"].default)
            return warming(min(BYTES_PER_SLOT << bits, MOST_WARMED))
    return contextlib.nullcontext()


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """A context in which a script first imports the libraries.

    They make many objects that live on. Looking for garbage among those, then and at exit, would
    take a good part of a short job. So would the spinning of OpenBLAS's new, idle threads.
    """
    if "numba" in sys.modules or not gc.isenabled():
        yield
        return
    is_unset = BLAS_SPIN not in os.environ
    os.environ.setdefault(BLAS_SPIN, "20")
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        if is_unset:
            del os.environ[BLAS_SPIN]
