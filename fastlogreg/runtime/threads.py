"""Work on several threads, results in order."""

import contextlib
import functools
import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from fastlogreg.runtime.cores import usable_cores

T = TypeVar("T")
R = TypeVar("R")
MAX_THREADS = 16  # one learner cannot take batches faster than this many threads make them
SPARE = 1  # results that may wait ready, beyond one for each thread
END = object()
Task = Callable[[type[BaseException]], None]  # it is told which errors to keep for their turn


def usable_threads(requested: int | None) -> int:
    """The number of threads for a job: as requested, or else one for each usable core."""
    return min(requested or usable_cores(), MAX_THREADS)


def ordered_map(
    work: Callable[[T], R], items: Iterable[T], threads: int
) -> Generator[R, None, None]:
    """`map`, in bounded memory. Errors surface in their turn, and closing it stops the threads.

    The threads also draw the items, one at a time, so reading overlaps with the caller's own work.
    The caller counts as one of them: rather than wait for a result, it works on a later item.
    If the system refuses a thread, the others do its work.
    """
    items = iter(items)
    # Not `map`, which would take a StopIteration from the work for the end of the items.
    yield from (work(item) for item in itertools.islice(items, 1 if threads > 1 else None))
    second = list(itertools.islice(items, 1))
    if second:  # a job of one item starts no thread
        yield from OrderedPool(work, itertools.chain(second, items), threads).results()


def run_together(work: Callable[[int], None], threads: int) -> None:
    """Call `work` with each number below `threads`, each on a thread; 0 on the caller's own.

    If the system refuses a thread, its call is not made, so any one call must be able to finish.
    """
    errors: list[BaseException] = []

    def call(number: int) -> None:
        try:
            work(number)
        except BaseException as error:
            errors.append(error)

    helpers = []
    with contextlib.suppress(RuntimeError):
        for number in range(1, threads):
            (helper := threading.Thread(target=call, args=[number], daemon=True)).start()
            helpers.append(helper)
    try:
        work(0)
    finally:
        for helper in helpers:
            helper.join()
    if errors:
        raise errors[0]


class BackgroundTask:
    """Calls made one at a time on another thread, while the caller goes on. Leaving it waits."""

    def __init__(self, has_core: bool) -> None:
        self.pool = futures.ThreadPoolExecutor(1) if has_core else None
        self.result: Callable[[], Any] = lambda: None  # waits for the last call, and may raise

    def call(self, work: Callable[..., Any], *arguments: object) -> None:
        """Wait for the last call, then start this one. Without a thread, it runs here and now."""
        self.result()
        if self.pool:
            try:
                self.result = self.pool.submit(work, *arguments).result
                return
            except RuntimeError:  # the system refuses its thread
                self.pool = None
        value = work(*arguments)
        self.result = lambda: value

    def __enter__(self) -> "BackgroundTask":
        return self

    def __exit__(self, *_: object) -> None:
        if self.pool:
            self.pool.shutdown()


@dataclass
class Turn:
    """An item, and later its result or its error."""

    value: Any
    error: BaseException | None = None
    is_done: bool = False


class OrderedPool(Generic[T, R]):
    """The threads of one `ordered_map`.

    Not `ThreadPoolExecutor`, whose threads Python waits for at exit: one that is reading a silent
    pipe or a stalled download would hang a script after Ctrl-C. These are daemons. And as the
    caller works too, a job needs no more threads than cores, and finishes even if none can start.

    Helpers draw before they work, since only one can draw and that may be the slowest stage.
    """

    def __init__(self, work: Callable[[T], R], items: Iterator[T], threads: int) -> None:
        self.work, self.items, self.room = work, items, threads + SPARE
        self.turns: deque[Turn] = deque()
        self.unstarted: deque[Turn] = deque()
        self.changed = threading.Condition()
        self.is_drawing = self.is_drawn = self.is_stopped = False
        self.helpers = [
            threading.Thread(target=self._help, daemon=True) for _ in range(threads - 1)
        ]

    def results(self) -> Iterator[R]:
        """Start the threads, and yield each item's result in order."""
        try:
            with contextlib.suppress(RuntimeError):  # the system refuses any more
                for helper in self.helpers:
                    helper.start()
            while True:
                with self.changed:
                    task = self.changed.wait_for(self._task_of_caller)
                if callable(task):
                    task(Exception)  # Ctrl-C must not wait its turn
                elif self.turns[0].value is END:
                    return
                else:
                    yield self._next_result()
        finally:
            with self._changing():
                self.is_stopped = True
            # A helper may never have started, or be the thread on which the collector closes this.
            with contextlib.suppress(RuntimeError):
                for helper in self.helpers:
                    helper.join(0.4 / len(self.helpers))

    def _help(self) -> None:
        while True:
            with self.changed:
                task = self.changed.wait_for(self._task_of_helper)
            if not callable(task):
                return
            task(BaseException)

    def _task_of_caller(self) -> Task | Literal[True] | None:
        is_ready = bool(self.turns) and self.turns[0].is_done
        return is_ready or self._claim_work() or self._claim_drawing()

    def _task_of_helper(self) -> Task | Literal[True] | None:
        return self.is_stopped or self._claim_drawing() or self._claim_work()

    def _claim_drawing(self) -> Task | None:
        if self.is_drawing or self.is_drawn or len(self.turns) >= self.room:
            return None
        self.is_drawing = True
        return self._draw

    def _claim_work(self) -> Task | None:
        return functools.partial(self._work, self.unstarted.popleft()) if self.unstarted else None

    def _draw(self, caught: type[BaseException]) -> None:
        try:
            turn = Turn(next(self.items, END))
        except caught as error:
            turn = Turn(None, error)
        with self._changing():
            self.is_drawing = False
            self.turns.append(turn)
            if turn.value is END or turn.error:
                self.is_drawn = turn.is_done = True
            else:
                self.unstarted.append(turn)

    def _work(self, turn: Turn, caught: type[BaseException]) -> None:
        try:
            turn.value = self.work(turn.value)
        except caught as error:
            turn.error, self.is_drawn = error, True
        with self._changing():
            turn.is_done = True

    def _next_result(self) -> R:
        with self._changing():
            turn = self.turns.popleft()
        if turn.error:
            raise turn.error
        result, turn.value = turn.value, None  # a helper may still hold the turn
        return result

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self.changed:
            yield
            self.changed.notify_all()
