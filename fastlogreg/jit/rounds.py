"""Rounds of tasks, run by several threads inside one kernel call.

The tasks of a round share no memory that any of them writes, and a round starts when the last has
ended. So the result is the same whichever thread runs which. Rounds last microseconds, too short
for a lock: threads claim tasks and count them done by atomic operations, and wait by spinning.
"""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from fastlogreg.jit.kernels import Function, kernel
from fastlogreg.jit.lanes import Lanes
from fastlogreg.jit.memory import Memory
from fastlogreg.jit.tracer import traced
from fastlogreg.runtime.threads import run_together

STRIDE = 16  # between counters, so that no two share a pair of cache lines
DONE = STRIDE  # the place of the count of finished tasks. Each task's count of claims follows
SPINS = 1 << 16  # after which a thread sleeps, as the one that it waits for may have no core
SHORTEST_SLEEP, LONGEST_SLEEP = 1e-4, 4e-3  # seconds; it doubles while waking achieves little
FEW_TASKS = 64
ALL_DONE = -1
ABANDONED = 1 << 62


class RoundKernel:
    """Runs a traced function `task(round, number, *arguments)` for each task of each round."""

    def __init__(self, task: Function, variant: str) -> None:
        self.kernel = _compiled(traced()(task), variant)

    def run(self, rounds: int, costs: Sequence[int], threads: int, *arguments: object) -> None:
        """Run so many rounds. The tasks are shared among the threads by their relative `costs`."""
        counters = np.zeros(DONE + STRIDE * (len(costs) + 1), np.int64)
        orders = task_orders(costs, min(threads, len(costs)))

        ended = threading.Event()

        def work(thread: int) -> None:
            order, sleep = orders[thread], 0.0
            try:
                while (tasks := self.kernel(counters, order, rounds, *arguments)) != ALL_DONE:
                    sleep = min(sleep * 2 * (tasks < FEW_TASKS) + SHORTEST_SLEEP, LONGEST_SLEEP)
                    ended.wait(sleep)
            finally:
                counters[DONE] = ABANDONED  # or after an error the others would wait for ever
                ended.set()

        run_together(work, len(orders))


def task_orders(costs: Sequence[int], threads: int) -> np.ndarray:
    """The order in which each thread tries the tasks: its own, and then the others' last.

    A task keeps to one thread while none is late, and so finds its memory in that core's cache.
    """
    own: list[list[int]] = [[] for _ in range(threads)]
    by_cost = sorted(range(len(costs)), key=lambda task: -costs[task])
    for task in by_cost:
        min(own, key=lambda tasks: sum(costs[each] for each in tasks)).append(task)
    return np.array([tasks + [t for t in by_cost[::-1] if t not in tasks] for tasks in own])


@traced(np.int64)
def _tasks_done(counters: Memory) -> Lanes:
    return counters.atomic_load(DONE)


@traced(bool)
def _claim(counters: Memory, task: Lanes, this_round: Lanes) -> Lanes:
    return counters.atomic("max", DONE + STRIDE * (task + 1), this_round + 1) <= this_round


@traced()
def _count_done(counters: Memory, tasks: Lanes) -> None:
    counters.atomic("add", DONE, tasks)


def _compiled(task: Function, variant: str) -> Callable[..., int]:
    def run_rounds(counters: np.ndarray, order: np.ndarray, rounds: int, *rest: object) -> int:
        """Returns `ALL_DONE`; or after a long wait, how many tasks it has run."""
        tried, spins, total = -1, 0, 0
        while spins < SPINS:
            done = _tasks_done(counters)
            if done >= rounds * len(order):
                return ALL_DONE
            spins += 1
            if done >= (tried + 1) * len(order):
                tried, spins, finished = done // len(order), 0, 0
                for at in range(len(order)):
                    if _claim(counters, order[at], tried):
                        task(tried, order[at], *rest)
                        finished += 1
                if finished:
                    _count_done(counters, finished)
                    total += finished
        return total

    return kernel(run_rounds, variant)
