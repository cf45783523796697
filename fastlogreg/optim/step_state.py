"""The numbers that a learner keeps beside its weights, by their places in two small arrays."""

from enum import IntEnum
from typing import Any

from fastlogreg.jit import Value
from fastlogreg.optim.optimizers import Step


class Knob(IntEnum):
    """Rows of `knobs`, which has a column for each setting. See `Step` for their meanings."""

    RATE = 0
    PACE = 1
    L1 = 2
    L2 = 3
    FLOOR = 4


class Clock(IntEnum):
    """Places in `clock`, which all settings share. The first six are as in `Step`."""

    CLOCK = 0
    SHARE = 1
    GAIN = 2
    FORGET = 3
    FIRST_BIAS = 4
    SECOND_BIAS = 5
    ROWS = 6
    SPREAD = 7  # the share of the penalty for one row; negative while the rows are uncounted
    DECAY = 8
    CROSS_GAIN = 9  # see `Design`
    WAITING = 10  # rows in the mini-batch so far
    LISTED = 11  # and its distinct slots


def step_of(knobs: Any, clock: Any, penalty: Value) -> Step:
    rate, pace, l1, l2, floor = knobs
    return Step(rate, pace, l1 * penalty, l2 * (penalty * penalty), floor, *clock[: Clock.ROWS])
