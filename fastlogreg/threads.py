"""Work on several threads, results in order."""

import contextlib
import itertools
import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")
MAX_THREADS = 16  # one learner cannot take batches faster than this many threads make them
END = object()


def usable_threads(requested: int | None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(requested or cores or 1, MAX_THREADS)


def in_order(
    work: Callable[[T], R], items: Iterable[T], threads: int, spare: int = 2
) -> Generator[R, None, None]:
    """`map`, in bounded memory. Errors surface in their turn, and closing it stops the threads.

    The threads also draw the items, one at a time, so reading overlaps with the caller's own work.
    The caller counts as one of them: rather than wait for a result, it works on a later item.
    Beyond one result for each thread, `spare` more may wait ready.
    """
    items = iter(items)
    # Not `map`, which would take a StopIteration from the work for the end of the items.
    yield from (work(item) for item in itertools.islice(items, 1 if threads > 1 else None))
    second = list(itertools.islice(items, 1))
    if second:  # a job of one item starts no thread
        yield from Crew(work, itertools.chain(second, items), threads, spare).results()


class Crew(Generic[T, R]):
    def __init__(
        self, work: Callable[[T], R], items: Iterator[T], threads: int, spare: int
    ) -> None:
        self.work, self.items = work, items
        self.turns: queue.SimpleQueue[queue.SimpleQueue[tuple[Any, Any]]] = queue.SimpleQueue()
        self.room = threading.Semaphore(threads + spare)
        self.drawing, self.stopped = threading.Lock(), False
        # Daemons, because a thread that waits on a silent pipe cannot be stopped.
        self.helpers = [
            threading.Thread(target=self._help, daemon=True) for _ in range(threads - 1)
        ]

    def results(self) -> Iterator[R]:
        try:
            self._start()
            while True:
                turn = self.turns.get()
                while turn.empty() and self._lend_a_hand():
                    pass
                result, error = turn.get()
                if error is END:
                    return
                if error is not None:
                    raise error
                self.room.release()
                yield result
        finally:
            self.stopped = True
            self.room.release(len(self.helpers))
            with contextlib.suppress(RuntimeError):  # the collector may close this from a helper
                for helper in self.helpers:
                    helper.join(0.4 / len(self.helpers))

    def _start(self) -> None:
        try:
            for helper in self.helpers:
                helper.start()
        except RuntimeError as error:  # no room for another stack
            raise MemoryError(error) from error

    def _help(self) -> None:
        while self.room.acquire() and not self.stopped:
            self.drawing.acquire()
            self._take_one(BaseException)

    def _lend_a_hand(self) -> bool:
        if self.stopped or not self.room.acquire(blocking=False):
            return False
        if not self.drawing.acquire(timeout=0.001):  # drawing may be the slowest stage
            self.room.release()
            return True
        self._take_one(Exception)  # Ctrl-C must not wait its turn
        return True

    def _take_one(self, caught: type[BaseException]) -> None:
        """Draw an item, let go of `drawing`, and do the work."""
        turn: queue.SimpleQueue[tuple[Any, Any]] = queue.SimpleQueue()
        try:
            try:
                self.turns.put(turn)
                item: Any = next(self.items, END)
            finally:
                self.drawing.release()
            if item is END:
                self.stopped = True
            turn.put((None, END) if item is END else (self.work(item), None))
        except caught as error:
            self.stopped = True
            turn.put((None, error))
