"""Work on several threads, results in order."""

import contextlib
import itertools
import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
MAX_THREADS = 16  # one learner cannot take batches faster than this many threads make them
AHEAD = 2  # results that each thread may hold ready


def usable_threads(requested: int | None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(requested or cores or 1, MAX_THREADS)


def in_order(work: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R, None, None]:
    """`map`, in bounded memory. Errors surface in their turn, and closing it stops the threads.

    The threads also draw the items, one at a time, so reading overlaps with the caller's own work.
    """
    items = iter(items)
    yield from map(work, itertools.islice(items, 1 if threads > 1 else None))
    second = list(itertools.islice(items, 1))
    if second:  # a job of one item starts no thread
        yield from _on_threads(work, itertools.chain(second, items), threads)


def _on_threads(work: Callable[[T], R], items: Iterator[T], threads: int) -> Iterator[R]:
    turns: queue.SimpleQueue[queue.SimpleQueue[tuple[Any, Any]]] = queue.SimpleQueue()
    room = threading.Semaphore(AHEAD * threads)
    drawing, stopped = threading.Lock(), threading.Event()

    def serve() -> None:
        while room.acquire() and not stopped.is_set():
            turn: queue.SimpleQueue[tuple[Any, Any]] = queue.SimpleQueue()
            try:
                with drawing:
                    turns.put(turn)
                    item = next(items)
                turn.put((work(item), None))
                del item
            except BaseException as error:
                return turn.put((None, error))

    # Daemons, because a thread that waits on a silent pipe cannot be stopped.
    workers = [threading.Thread(target=serve, daemon=True) for _ in range(threads)]
    try:
        for worker in workers:
            worker.start()
        while True:
            result, error = turns.get().get()
            if isinstance(error, StopIteration):
                return
            if error is not None:
                raise error
            room.release()
            yield result
    finally:
        stopped.set()
        room.release(threads)
        with contextlib.suppress(RuntimeError):  # the collector may close this from a worker
            for worker in workers:
                worker.join(0.4 / threads)
