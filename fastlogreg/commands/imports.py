"""Importing the libraries quickly in a caller's script."""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator

BLAS_SPIN = "OPENBLAS_THREAD_TIMEOUT"  # a thread spins for 2^N cycles before it sleeps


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
