"""A row's features in blocks of vector lanes.

A block holds several features of one setting, or one feature of several settings. Scoring a row
gathers its cells and stashes them; stepping updates the stash and scatters it.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastlogreg.jit import Lanes, Memory, Value, Var, for_range
from fastlogreg.optim.optimizers import Rule, Step
from fastlogreg.optim.step_state import Clock, Knob, step_of

BLOCK_BYTES = 64
SHORT_BLOCK = 4  # features; what is left of a row goes in these
AHEAD = 256  # entries between a slot's prefetch and its use; a whole row, if that is longer
DENSE_AHEAD = 512
CENTER, SCALE, PENALTY = range(3)  # the rows of `frame`
INPUTS, WEIGHTS, CELLS = range(3)  # the rows of a stash; the cells take several


class State(NamedTuple):
    table: Any  # [slot, cell, setting]
    linear: Any  # the same for the linear terms, then the intercept, padded to whole blocks
    frame: Any  # for each of those, how to standardise it and its penalty's factor
    scales: Any  # None, or [slot, (scale, penalty factor)]
    crosses: Any  # None, or the first and the end of their places in a row
    knobs: Any
    clock: Any
    losses: Any  # the sum for each setting, then the sum of the row weights
    stash: Any
    linear_stash: Any


class Part:
    """The hashed or the linear features of a row."""

    count: Lanes

    def __init__(self, rule: Rule, lanes: int, state: State, memory: Memory, stash: Memory) -> None:
        self.rule, self.lanes, self.state = rule, lanes, state
        self.memory, self.stash, self.dtype = memory, stash, memory.dtype
        self.width = max(BLOCK_BYTES // self.dtype.itemsize, lanes)
        self.features = self.width // lanes
        self.record = rule.cells * lanes
        self.knobs = [state.knobs.load(row * lanes, lanes).astype(self.dtype) for row in Knob]

    def read_clock(self) -> None:
        self.clock = [self.state.clock[place].astype(self.dtype) for place in Clock]

    def timing(self, penalty: Value) -> Step:
        return step_of(self.knobs, self.clock, penalty)

    def each(self, lanes: Lanes) -> Lanes:
        """From a value for each feature to one for each lane."""
        return lanes.astype(self.dtype).repeat(self.lanes)

    def stashed(self, row: int, index: Lanes) -> Lanes:
        return self.stash.shape[1] * row + index * self.lanes

    def score(self, index: Lanes, records: Lanes, inputs: Lanes, step: Step) -> Lanes:
        places = np.arange(len(records)).reshape(-1, self.rule.cells, self.lanes)
        cells = tuple(records[places[:, cell].ravel().tolist()] for cell in range(self.rule.cells))
        weights = self.rule.weight(cells, step)
        for row, lanes in enumerate((inputs, weights, *cells)):
            self.stash.store(self.stashed(row, index), lanes)
        return weights * inputs

    def descend(self, index: Lanes, features: int, slope: Lanes, step: Step) -> Value:
        """The new records of a block."""
        width = features * self.lanes
        rows = range(CELLS + self.rule.cells)
        inputs, weights, *cells = (self.stash.load(self.stashed(row, index), width) for row in rows)
        updated = self.rule.update(tuple(cells), weights, inputs * slope, step)
        places = np.arange(self.rule.cells * width).reshape(-1, features, self.lanes)
        joined = np.concatenate([cell.tile(width) for cell in updated])
        return joined[places.swapaxes(0, 1).ravel().tolist()]

    def squares(self) -> Lanes:
        """The squared length of the stashed inputs."""
        total = Var(self.memory.zeros(self.lanes))
        for index in for_range(0, self.count):
            inputs = self.stash.load(self.stashed(INPUTS, index), self.lanes)
            total.add(inputs * inputs)
        return total.get().astype(np.float64)


class Hashed(Part):
    def __init__(self, rule: Rule, lanes: int, state: State) -> None:
        super().__init__(rule, lanes, state, state.table, state.stash)
        self.short = min(SHORT_BLOCK, self.features)

    def of(self, slots: Memory, start: Lanes, end: Lanes) -> "Hashed":
        self.slots = slots
        self.start = start
        self.end = end
        self.count = end - start
        return self

    def blocks(self) -> Iterator[tuple[Lanes, list[Lanes], Lanes | None]]:
        """Each block's index and slots; for a short one, also how many features are left.

        Its spare lanes repeat the last slot, and are stored first, so that the real update stands.
        """
        whole = self.count & -self.features
        for index in for_range(0, whole, self.features):
            yield index, [self._slot(self.start + index + i) for i in range(self.features)], None
        for index in for_range(whole, self.count, self.short) if self.features > 1 else ():
            own = [np.minimum(self.start + index + i, self.end - 1) for i in range(self.short)]
            yield index, list(map(self._slot, own)), self.count - index

    def _slot(self, entry: Lanes) -> Lanes:
        return self.slots[entry].astype(np.uint32).astype(np.int64)

    def _scales(self, slots: list[Lanes]) -> tuple[Value, Value]:
        if self.state.scales is None:
            return 1.0, 1.0
        pairs = self.state.scales.gather([slot * 2 for slot in slots], 2)
        return self.each(pairs[::2]), self.each(pairs[1::2])

    def margins(self, values: Memory | None) -> Lanes:
        self.read_clock()
        wide = Var(self.memory.zeros(self.width))
        short = Var(self.memory.zeros(self.short * self.lanes))
        for index, slots, left in self.blocks():
            at, count = self.start + index, len(slots)
            if values is None:
                inputs = self.memory.zeros(count) + 1 if left is None else Memory.first(left, count)
            else:
                for line in range(0, count, 8):
                    values.prefetch(at + line + DENSE_AHEAD)
                inputs = (
                    values.load(at, count) if left is None else values.load_some(at, count, left)
                )
            records = self.memory.gather([slot * self.record for slot in slots], self.record)
            scale, penalty = self._scales(slots)
            shares = self.score(index, records, self.each(inputs) * scale, self.timing(penalty))
            (wide if left is None else short).add(shares)
        return (wide.get().fold(self.short * self.lanes) + short.get()).fold(self.lanes)

    def step(self, slope: Lanes) -> None:
        self.read_clock()
        for index, slots, _ in self.blocks():
            step = self.timing(self._scales(slots)[1])
            step = step._replace(gain=self._gains(index, len(slots), step.gain))
            records = self.descend(index, len(slots), slope.astype(self.dtype), step)
            self.memory.scatter([slot * self.record for slot in slots], records)

    def _gains(self, index: Lanes, count: int, gain: Lanes) -> Value:
        if (crosses := self.state.crosses) is None:
            return gain
        places = self.each(index.constant(range(count)) + index)
        is_cross = (places >= crosses[0]) & (places < crosses[1])
        return np.where(is_cross, gain * self.clock[Clock.CROSS_GAIN], gain)

    def prefetch(self) -> None:
        """Whole eights of entries, each for the row in which it starts."""
        ahead = np.maximum(self.count, AHEAD)
        end = np.minimum(self.end + ahead, self.slots.size - 7)
        for entry in for_range((self.start + ahead + 7) & -8, end, 8):
            for index in range(8):
                self.memory.prefetch(self._slot(entry + index) * self.record)


class Linear(Part):
    def __init__(self, rule: Rule, lanes: int, state: State, terms: Lanes | None) -> None:
        super().__init__(rule, lanes, state, state.linear, state.linear_stash)
        if terms is None:  # each row waits for the intercept's step, which is quicker alone
            self.width, self.features = lanes, 1
        self.count = state.linear.size.constant([1]) if terms is None else terms + 1

    def _frame(self, row: int, index: Lanes) -> Lanes:
        frame = self.state.frame
        return frame.load(frame.shape[1] * row + index, self.features)

    def _timing(self, index: Lanes) -> Step:
        return self.timing(self.each(self._frame(PENALTY, index)))

    def margins(self, dense: Memory, row: Value) -> Lanes:
        self.read_clock()
        total = Var(self.memory.zeros(self.width))
        terms = self.count - 1
        for index in for_range(0, self.count, self.features):
            dense.prefetch(terms * row + index + DENSE_AHEAD)
            # Past the row's terms come ones: the intercept's, then padding with a scale of zero.
            raw = dense.load_some(terms * row + index, self.features, terms - index, 1)
            centered = raw.astype(np.float64) - self._frame(CENTER, index)
            inputs = self.each(centered * self._frame(SCALE, index))
            records = self.memory.load(index * self.record, self.features * self.record)
            total.add(self.score(index, records, inputs, self._timing(index)))
        return total.get().fold(self.lanes)

    def step(self, slope: Lanes) -> None:
        self.read_clock()
        for index in for_range(0, self.count, self.features):
            step = self._timing(index)
            records = self.descend(index, self.features, slope.astype(self.dtype), step)
            self.memory.store(index * self.record, records)
