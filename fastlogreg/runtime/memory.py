"""Reusing memory. What is told to glibc's allocator and to Linux does nothing elsewhere."""

import contextlib
import ctypes
import functools
import mmap
import os
import sys
import weakref
from collections import deque
from typing import Any

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
PR_SET_THP_DISABLE = 41
LARGEST_REUSED = 15 << 20
SPARE_BUFFERS = 3

_is_ours = False
_pools: "weakref.WeakValueDictionary[int, BufferPool]" = weakref.WeakValueDictionary()


class BufferPool:
    """Lends buffers, and takes each back once nothing refers to it. Safe on any thread.

    Left to malloc, large buffers are either cleared anew each time or leave the heap full of holes.
    """

    def __init__(self) -> None:
        self.spare: deque[mmap.mmap] = deque(maxlen=SPARE_BUFFERS)
        _pools[id(self)] = self

    def lend(self, size: int) -> Any:  # a ctypes array, which NumPy's stubs do not take
        """A buffer of so many bytes, with anything in it."""
        try:
            memory = self.spare.pop()
        except IndexError:
            memory = None
        if memory is None or len(memory) < size:
            memory = _mapped(size)
        loan = (ctypes.c_char * size).from_buffer(memory)
        weakref.finalize(loan, self.spare.append, memory)
        return loan


def _mapped(size: int) -> mmap.mmap:
    try:
        memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(error) from error
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


@functools.cache
def _glibc() -> ctypes.CDLL | None:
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


def avoid_huge_pages() -> None:
    """Turn off huge pages, in a process that is ours: a few rows use little of each one cleared."""
    if _is_ours and (libc := _glibc()):
        libc.prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def choose_arrow_allocator() -> None:
    """Before pyarrow is imported, ask it for jemalloc; its default holds twice what it uses.

    Its builds for other processors lack that, and would say so on standard error.
    """
    if sys.platform == "linux" and os.uname().machine == "x86_64":
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "jemalloc")
        os.environ.setdefault("JE_ARROW_MALLOC_CONF", "narenas:1")


def raise_thresholds() -> None:
    """Have glibc keep freed buffers in a caller's process, by freeing one large one."""
    if not _is_ours and (libc := _glibc()):
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(31 << 20)))


def release_freed() -> None:
    """Return freed memory to the system, between phases that would not reuse it."""
    for reference in _pools.valuerefs():  # a copy, which other threads cannot change
        if pool := reference():
            pool.spare.clear()
    if libc := _glibc():
        libc.malloc_trim(0)
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
