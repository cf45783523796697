import threading

import numpy as np
import pytest

from fastlogreg.jit import for_range
from fastlogreg.jit.rounds import RoundKernel, task_orders

TASKS, ROUNDS = 5, 3000


def add_up_last_round(this_round, task, values):
    values.store((this_round + 1) * TASKS + task, task + values[(this_round + 1) * TASKS + task])
    for other in for_range(0, task * 0 + TASKS):
        place = (this_round + 1) * TASKS + task
        values.store(place, values[place] + values[this_round * TASKS + other] & 0xFFFF)


KERNEL = RoundKernel(add_up_last_round, "test")


def run(threads):
    values = np.zeros((ROUNDS + 1, TASKS), np.int64)
    KERNEL.run(ROUNDS, [1] * TASKS, threads, values)
    return values


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_each_task_runs_once_and_sees_all_of_the_round_before(threads):
    values = run(threads)
    assert (values[1:] == (values[:-1].sum(axis=1)[:, None] + np.arange(TASKS)) & 0xFFFF).all()


def test_the_caller_finishes_alone_if_no_thread_can_start(monkeypatch):
    expected = run(1)

    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert (run(4) == expected).all()


def test_tasks_are_dealt_by_cost_and_any_thread_can_take_any():
    assert task_orders([1, 3, 5, 7], 2).tolist() == [[3, 0, 1, 2], [2, 1, 0, 3]]
