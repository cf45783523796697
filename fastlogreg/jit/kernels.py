"""Numba's options in one place, and a disk cache that is safe to rely on.

Numba's own cache misses edits to a callee in another file, raises where no folder is writable,
shares an index file between racing processes, and spends longer loading its compiler than a small
job takes. This one keeps Numba's folders and serialisation, and changes only those four things.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, compiler_lock, config, serialize, types
from numba.core.base import BaseContext
from numba.core.codegen import Codegen
from numba.misc.appdirs import AppDirs

Function = Callable[..., Any]  # its arguments are arrays outside a kernel, and lanes inside

# Kernels never allocate, so they need no reference counts: callers own every buffer.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "no_rewrites": True}


def kernel(function: Function, variant: str = "", nogil: bool = True) -> Function:
    """Compile a function that Python calls. A closure's `variant` names what it closes over."""
    # Machine code is linked by name, so each variant needs its own.
    function.__qualname__ = f"{function.__name__}_{variant}" if variant else function.__name__
    dispatcher = numba.njit(nogil=nogil, **OPTIONS)(function)
    dispatcher._cache = KernelCache(f"{function.__module__}.{function.__qualname__}")
    return dispatcher


def helper(function: Function) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)(function)


class KernelCache(caching.NullCache):
    """A kernel's machine code on disk: a file for each signature, processor and package source."""

    def __init__(self, name: str) -> None:
        self.name = name

    def path(self, signature: tuple[types.Type, ...], codegen: Codegen) -> Path | None:
        folder = cache_folder()
        key = repr((self.name, str(signature), codegen.magic_tuple(), config.BOUNDSCHECK))
        return folder and folder / hashlib.sha256(key.encode()).hexdigest()[:32]

    def load_overload(
        self, signature: tuple[types.Type, ...], context: BaseContext
    ) -> compiler.CompileResult | None:
        path = self.path(signature, context.codegen())
        try:
            stored = path and path.read_bytes()
        except OSError:
            return None
        if not stored or hashlib.sha256(stored[32:]).digest() != stored[:32]:
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(stored[32:]))

    def save_overload(
        self, signature: tuple[types.Type, ...], result: compiler.CompileResult
    ) -> None:
        if path := self.path(signature, result.codegen):
            payload = serialize.dumps(result._reduce())
            draft = path.with_suffix(f".{os.getpid()}")
            with contextlib.suppress(OSError):
                try:
                    draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                    draft.replace(path)
                finally:
                    draft.unlink(missing_ok=True)


def source_digest() -> str:
    """A hash of Python's and Numba's versions and of the package, be it a folder or in a zip."""
    digest = hashlib.sha256(f"{sys.version} {numba.__version__}".encode())
    for module in _modules(resources.files("fastlogreg")):
        digest.update(module.read_bytes())
    return digest.hexdigest()[:16]


def _modules(folder: Traversable) -> Iterator[Traversable]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):  # an install may have only the second kind
            yield entry
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _modules(entry)


# Taken at import, so that a process that outlives an upgrade never files old code as new.
SOURCE_DIGEST = source_digest()


@functools.cache
def cache_folder() -> Path | None:
    """A folder for this source, in the first of Numba's cache folders that is writable."""
    user_wide = AppDirs("numba", appauthor=False).user_cache_dir
    places = [Path(__file__).parent / "__pycache__", Path(user_wide, "fastlogreg")]
    if config.CACHE_DIR:
        places.insert(0, Path(config.CACHE_DIR, "fastlogreg"))
    for folder in (place / SOURCE_DIGEST for place in places):
        if folder.parts[0] == "~":  # a user with no home
            continue
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            # Not `tempfile`, which on Windows answers a refusal by trying name after name.
            (probe := folder / os.urandom(8).hex()).touch()
            probe.unlink()
            return folder
    return None


def _renew_compiler_lock() -> None:
    compiler_lock.global_compiler_lock._lock = threading.RLock()


# A fork in the middle of another thread's compilation would leave the child locked out for good.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiler_lock.global_compiler_lock.acquire,
        after_in_parent=compiler_lock.global_compiler_lock.release,
        after_in_child=_renew_compiler_lock,
    )
