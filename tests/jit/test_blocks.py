"""Blocks that would compile to something other than what they read as."""

import contextlib

import numpy as np
import pytest

from fastlogreg.jit import Var, for_range, if_, traced_kernel

VALUES = np.array([3.0, -1.0, 4.0, -2.0])


def continue_in_a_branch(values, total):
    for at in for_range(0, values.size):
        with if_(values[at] < 0):
            continue
        total.add(values[at])


def break_in_a_branch(values, total):
    for at in range(4):
        with if_(
            values[at] < 0,
        ):
            break
        total.add(values[at])


def return_in_a_branch(values, total):
    with if_(values[0] < 0):
        for _ in range(2):
            return
    total.add(values[0])


def break_in_a_loop(values, total):
    for at in for_range(0, values.size):
        total.add(values[at])
        break


def each(values):
    for at in for_range(0, values.size):
        yield values[at]


def return_in_a_generators_loop(values, total):
    for _, value in enumerate(each(values)):
        return total.add(value)


@contextlib.contextmanager
def if_negative(value):
    with if_(value < 0):
        yield


def continue_in_a_wrapped_branch(values, total):
    for value in each(values):
        with if_negative(value):
            continue
        total.add(value)


def sign_after_a_branch(values, total):
    sign = 1
    with if_(values[0] < 0):
        sign = -1
    total.add(values[0] * sign)


def at_on_the_next_step(values, total):
    at = 0
    for _ in for_range(0, values.size):
        total.add(values[at])
        at += 1  # noqa: SIM113


def last_after_a_loop(values, total):
    for value in each(values):
        last = value
    total.add(sum(last for _ in range(2)))


def index_after_its_loop(values, total):
    for index in for_range(0, values.size - 1):
        total.add(values[index])
    total.add(values[index])


def sign_on_the_next_unrolled_step(values, total):
    sign = 1
    for at in range(4):
        total.add(values[at] * sign)
        with if_(values[at] < 0):
            sign = -1


def attribute_on_the_next_step(values, total):
    total.at = values.size * 0
    for _ in for_range(0, values.size):
        total.add(values[total.at])
        total.at = total.at + 1


def item_on_the_next_step(values, total):
    places = [0]
    for _ in for_range(0, values.size):
        total.add(values[places[0]])
        places[0] += 1


def run(body):
    @traced_kernel(np.float64, body.__name__)
    def summed(values):
        total = Var(values.zeros(1))
        body(values, total)
        return total.get()

    return summed(VALUES)


@pytest.mark.parametrize(
    ("body", "word"),
    [
        (continue_in_a_branch, "continue"),
        (break_in_a_branch, "break"),
        (return_in_a_branch, "return"),
        (break_in_a_loop, "break"),
        (return_in_a_generators_loop, "return"),
        (continue_in_a_wrapped_branch, "continue"),
        (sign_after_a_branch, "sign"),
        (at_on_the_next_step, "at"),
        (last_after_a_loop, "last"),
        (index_after_its_loop, "index"),
        (sign_on_the_next_unrolled_step, "sign"),
        (attribute_on_the_next_step, "total.at"),
        (item_on_the_next_step, r"places\[0\]"),
    ],
)
def test_a_misused_block_is_refused(body, word):
    with pytest.raises(SyntaxError, match=rf"^`{word}` .*test_blocks\.py, line"):
        run(body)


def test_reused_names_and_jumps_at_compile_time_are_allowed():
    def body(values, total):
        step = 1
        for at in for_range(0, values.size):
            value = values[at]
            with if_(value > 0):
                for times in range(9):
                    if times == 2:
                        break
                    total.add(value * sum(step for step in range(3)))
            if step:
                continue
            total.add(value)
        for at in for_range(1, values.size, 2):
            value = [values[at]]
            value[0] *= step
            total.add(value[0])

    assert run(body) == (3 + 4) * 2 * 3 - 1 - 2
