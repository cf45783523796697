"""Telling glibc's allocator and Linux how memory will be used. Elsewhere these do nothing."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator
from typing import Any

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
PR_SET_THP_DISABLE = 41
LARGEST_REUSED = 15 << 20

_is_ours = False


@functools.cache
def _glibc() -> Any:
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    return libc if hasattr(libc, "gnu_get_libc_version") else None


def reuse_buffers(one_heap: bool = False) -> None:
    """Keep freed buffers for the next chunk, which spares it their page faults.

    This binds the whole process, so only one that is ours calls it. With `one_heap`, what one
    thread frees serves any other, so that each does not keep a hoard of its own.
    """
    global _is_ours
    if libc := _glibc():
        _is_ours = True
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED)
        libc.mallopt(M_TRIM_THRESHOLD, 64 << 20)
        if one_heap:
            libc.mallopt(M_ARENA_MAX, 1)


@contextlib.contextmanager
def not_reusing() -> Iterator[None]:
    """While chunks are large. Kept for reuse, their buffers would leave the heap full of holes."""
    if _is_ours:
        _glibc().mallopt(M_MMAP_THRESHOLD, 4 << 20)
    try:
        yield
    finally:
        if _is_ours:
            reuse_buffers()


def raise_thresholds() -> None:
    """Much the same in any process: glibc keeps blocks as large as the largest it has unmapped."""
    if not _is_ours and (libc := _glibc()):
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(31 << 20)))


def release_freed() -> None:
    """Hand back what a phase has freed and the next will not use."""
    if libc := _glibc():
        libc.malloc_trim(0)
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()


def avoid_huge_pages() -> None:
    """For a process of ours with a few rows, which would take longer to clear its tables whole."""
    if _is_ours:
        _glibc().prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))
