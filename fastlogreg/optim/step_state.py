"""The scalars that an optimizer needs beside each weight's state, and their places in arrays."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from fastlogreg.jit import Value


class Hyper(IntEnum):
    """Rows of a learner's `hyperparams`, which has a column for each candidate."""

    RATE = 0
    INV_RATE = 1
    L1 = 2
    L2 = 3
    BETA = 4


class StepState(IntEnum):
    """Places in a learner's `step_state`, which its candidates share. The model file stores it."""

    PENALTY_TIME = 0  # the first six are as in `Step`
    PENALTY_STEP = 1
    RATE_SCALE = 2
    FORGETTING = 3
    BIAS1 = 4
    BIAS2 = 5
    ROWS = 6
    PENALTY_PER_ROW = 7  # negative while the number of rows is unknown
    DECAY = 8
    CROSS_RATE_SCALE = 9
    BATCH_ROWS = 10  # in the mini-batch so far
    BATCH_SLOTS = 11  # the distinct slots of those rows


class Step(NamedTuple):
    """The hyperparameters and counters of one optimizer step."""

    rate: Value
    inv_rate: Value
    l1: Value
    l2: Value
    beta: Value  # added to the root of the squared gradients: FTRL's beta, Adam's epsilon
    penalty_time: Value  # how many times the penalties have been charged; one for each epoch
    penalty_step: Value  # how far this step advances that, before `rate_scale`
    rate_scale: Value  # the decay of the rate so far
    forgetting: Value  # the fraction of the squared gradients that a step forgets
    bias1: Value  # Adam's 1 - beta1^steps
    bias2: Value

    @classmethod
    def of(cls, hyperparams: Sequence[Value], state: Sequence[Value], penalty: Value) -> "Step":
        """`penalty` is the factor on the weight inside the L1 and L2 terms."""
        rate, inv_rate, l1, l2, beta = hyperparams
        l1, l2 = l1 * penalty, l2 * (penalty * penalty)
        return cls(rate, inv_rate, l1, l2, beta, *state[: StepState.ROWS])
