"""The one row loop, generic over loss, update rule and the number of settings side by side."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlogreg.jit import Lanes, Var, for_range, if_, traced_kernel
from fastlogreg.models.losses import Loss
from fastlogreg.optim.optimizers import Rule
from fastlogreg.optim.step_state import Clock
from fastlogreg.optim.tables import Hashed, Linear, State

LEAST_GAIN = 1e-30


class Rows(NamedTuple):
    starts: Any
    slots: Any
    values: Any
    dense: Any
    labels: Any
    weights: Any  # empty if all are 1
    offset: Any


class Task(NamedTuple):
    learning: Any  # or only scoring
    batch_size: Any
    margins: Any  # filled in, unless empty
    ends: Any  # one pass ends an epoch for each of these, and leaves its sum of losses there


class Pending(NamedTuple):
    """The gradient of a mini-batch so far."""

    sums: Any  # by slot
    listed: Any  # by slot, whether it is in `slots`
    slots: Any
    linear: Any


class Sweep:
    """Emits the loop. With `pending`, it takes mini-batches, and one setting at a time."""

    def __init__(
        self,
        rule: Rule,
        loss: Loss,
        lanes: int,
        has_terms: bool,
        state: State,
        rows: Rows,
        task: Task,
        pending: Pending | None,
    ) -> None:
        self.rule, self.loss, self.lanes = rule, loss, lanes
        self.state, self.clock, self.rows = state, state.clock, rows
        self.task, self.pending = task, pending
        self.hashed = Hashed(rule, lanes, state)
        self.linear = Linear(rule, lanes, state, rows.dense.shape[1] if has_terms else None)

    def run(self) -> None:
        clock, task, count = self.clock, self.task, self.rows.labels.size
        ending = task.ends.size > 0
        for epoch in for_range(0, np.maximum(task.ends.size, 1)):
            with if_(epoch > 0):
                self.state.losses.store(0, self.state.losses.zeros(self.lanes + 1))
            if self.pending is None:
                for row in for_range(0, count):
                    self.visit(row)
            else:
                for row in for_range(0, count + 1):
                    with if_(row < count):
                        self.visit(row)
                    full = np.where((row == count) & ending, 1.0, task.batch_size)
                    with if_(clock[Clock.WAITING] >= full):
                        self.step_pending(self.pending)
            with if_(ending):
                task.ends.store(epoch, self.state.losses[0])
                gain = clock[Clock.GAIN] * clock[Clock.DECAY]
                clock.store(Clock.GAIN, np.maximum(gain, LEAST_GAIN))

    def visit(self, row: Lanes) -> None:
        """Score a row, learn it, and add up its loss."""
        rows, task, losses = self.rows, self.task, self.state.losses
        hashed = self.hashed.of(rows.slots, rows.starts[row], rows.starts[row + 1])
        margin = hashed.margins(rows.values) + (self.linear.margins(rows.dense, row) + rows.offset)
        label = rows.labels[row]
        weight = rows.weights.load_some(row, 1, rows.weights.size, 1)
        prediction = self.loss.prediction(margin)
        hashed.prefetch()
        with if_(task.learning):
            self.count_row()
            slope = self.slope(prediction - label, weight)
            if self.pending is None:
                self.step(slope)
            else:
                self.add_to(self.pending, slope)
        loss = self.loss.value(margin, label).astype(np.float64)
        losses.store(0, losses.load(0, self.lanes) + loss * weight)
        losses.store(self.lanes, losses[self.lanes] + weight)
        with if_(task.margins.size > 0):
            task.margins.store(row * self.lanes, margin)

    def count_row(self) -> None:
        """Until the rows have been counted, the penalty is spread over those seen so far."""
        clock = self.clock
        clock.store(Clock.ROWS, clock[Clock.ROWS] + 1)
        clock.store(Clock.SHARE, clock[Clock.SPREAD])
        with if_(clock[Clock.SPREAD] < 0):
            clock.store(Clock.SHARE, 1 / clock[Clock.ROWS])

    def slope(self, error: Lanes, weight: Lanes) -> Lanes:
        slope = Var(error * weight)
        if not self.rule.bounded:
            # A heavy row may move its margin about as far as its label, but no further.
            with if_(weight > self.task.batch_size):
                rate = self.state.knobs.load(0, self.lanes) * self.clock[Clock.GAIN]
                length = self.hashed.squares() + self.linear.squares()
                reach = rate * length * self.loss.most_curvature
                slope.set(slope.get() / (1 + reach * (weight / self.task.batch_size - 1)))
        return slope.get()

    def step(self, slope: Lanes) -> None:
        clock = self.clock
        for place, beta in enumerate(self.rule.betas, Clock.FIRST_BIAS):
            clock.store(place, clock[place] * beta + (1 - beta))
        self.linear.step(slope)
        self.hashed.step(slope)
        clock.store(Clock.CLOCK, clock[Clock.CLOCK] + clock[Clock.GAIN] * clock[Clock.SHARE])

    def add_to(self, pending: Pending, slope: Lanes) -> None:
        clock, hashed, linear = self.clock, self.hashed, self.linear
        clock.store(Clock.WAITING, clock[Clock.WAITING] + 1)
        listed = Var(clock[Clock.LISTED].astype(np.int64))
        for index in for_range(0, hashed.count):
            slot = hashed.slots[hashed.start + index]
            pending.sums.store(slot, pending.sums[slot] + slope * hashed.stash[index])
            pending.slots.store(listed.get(), slot)
            listed.add(1 - pending.listed[slot])
            pending.listed.store(slot, slot.constant([1]))
        clock.store(Clock.LISTED, listed.get())
        for index in for_range(0, linear.count, linear.width):
            gradient = linear.stash.load(index, linear.width) * slope
            pending.linear.store(index, pending.linear.load(index, linear.width) + gradient)

    def step_pending(self, pending: Pending) -> None:
        """Step as for one row that has the batch's slots, with their gradients as its inputs."""
        listed = self.clock[Clock.LISTED].astype(np.int64)
        linear = self.linear
        hashed = self.hashed.of(pending.slots, listed * 0, listed)
        hashed.margins(None)
        linear.margins(pending.linear, 0)
        for index in for_range(0, listed):
            slot = pending.slots[index]
            hashed.stash.store(index, pending.sums[slot])
            pending.sums.store(slot, pending.sums.zeros(1))
            pending.listed.store(slot, pending.listed.zeros(1))
        for index in for_range(0, linear.count, linear.width):
            linear.stash.store(index, pending.linear.load(index, linear.width))
            pending.linear.store(index, pending.linear.zeros(linear.width))
        self.step(1 / self.clock[Clock.WAITING])
        self.clock.store(Clock.WAITING, self.clock.zeros(2))


@functools.cache
def sweep_kernel(rule: Rule, loss: Loss, lanes: int, has_terms: bool) -> Callable[..., None]:
    @traced_kernel(variant=f"{rule.name}_{loss.name}_{lanes}_{has_terms}")
    def sweep(state: State, rows: Rows, task: Task, pending: Pending | None) -> None:
        Sweep(rule, loss, lanes, has_terms, state, rows, task, pending).run()

    return sweep
