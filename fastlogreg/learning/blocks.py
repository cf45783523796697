"""A row's features in blocks of vector lanes.

A block holds several features of one setting, or one feature of several settings. Scoring a row
gathers its cells and stashes them; stepping updates the stash and scatters it.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastlogreg.jit import Lanes, Memory, Total, Value, steps
from fastlogreg.learning.clock import Clock, Knob, step_of
from fastlogreg.learning.rules import Rule, Step

BLOCK_BYTES = 64
LINEAR_BLOCK = BLOCK_BYTES // 8
AHEAD = 192  # entries between a slot's prefetch and its use
CENTER, SCALE, PENALTY = range(3)  # the rows of `frame`


class State(NamedTuple):
    table: Any  # [slot, cell, setting]
    linear: Any  # the same for the linear terms, then the intercept, padded to whole blocks
    frame: Any  # for each of those, how to standardise it and its penalty's factor
    scales: Any  # None, or [slot, (scale, penalty factor)]
    knobs: Any
    clock: Any
    losses: Any  # the sum for each setting, then the sum of the row weights
    stash: Any
    linear_stash: Any


class Part:
    """The hashed or the linear features of one row, block by block."""

    count: Lanes

    def __init__(self, rule: Rule, lanes: int, state: State, memory: Memory, stash: Memory) -> None:
        self.rule, self.lanes, self.state = rule, lanes, state
        self.memory, self.stash = memory, stash
        self.width = max(BLOCK_BYTES // memory.dtype.itemsize, lanes)
        self.features = self.width // lanes
        self.record = rule.cells * lanes

    def timing(self) -> Callable[[Value], Step]:
        """The step as it stands now, given the factor of each weight's penalty."""
        knobs = [self.widened(self.state.knobs.load(row * self.lanes, self.lanes)) for row in Knob]
        clock = [self.widened(self.state.clock[place]) for place in Clock]
        return functools.partial(step_of, knobs, clock)

    def widened(self, lanes: Lanes) -> Lanes:
        return lanes.astype(self.memory.dtype).tile(self.width)

    def each(self, lanes: Lanes) -> Lanes:
        """From a value for each feature to one for each lane."""
        return lanes.astype(self.memory.dtype).repeat(self.lanes)

    def split(self, records: Lanes) -> tuple[Lanes, ...]:
        places = np.arange(len(records)).reshape(self.features, self.rule.cells, self.lanes)
        return tuple(records[places[:, cell].ravel().tolist()] for cell in range(self.rule.cells))

    def join(self, cells: tuple[Lanes, ...]) -> Lanes:
        places = np.arange(self.rule.cells * self.width).reshape(-1, self.features, self.lanes)
        return np.concatenate(cells)[places.swapaxes(0, 1).ravel().tolist()]

    def place(self, index: Lanes, item: int) -> Lanes:
        """In the stash: a block's inputs, then its weights, then its cells."""
        return index * (self.lanes * (self.rule.cells + 2)) + item * self.width

    def score(self, index: Lanes, records: Lanes, inputs: Lanes, step: Step) -> Lanes:
        cells = self.split(records)
        weights = self.rule.weight(cells, step)
        for item, lanes in enumerate((inputs, weights, *cells)):
            self.stash.store(self.place(index, item), lanes)
        return weights * inputs

    def descend(self, index: Lanes, slope: Lanes, step: Step) -> Lanes:
        items = range(self.rule.cells + 2)
        inputs, weights, *cells = (self.stash.load(self.place(index, i), self.width) for i in items)
        return self.join(self.rule.update(tuple(cells), weights, inputs * slope, step))

    def squares(self) -> Lanes:
        """The squared length of the stashed inputs."""
        total = Total(self.memory.zeros(self.width))
        for index in steps(0, self.count, self.features):
            inputs = self.stash.load(self.place(index, 0), self.width)
            total.add(inputs * inputs)
        return total.get().fold(self.lanes).astype(np.float64)


class Hashed(Part):
    def __init__(
        self, rule: Rule, lanes: int, state: State, slots: Memory, start: Lanes, end: Lanes
    ):
        super().__init__(rule, lanes, state, state.table, state.stash)
        self.slots, self.start, self.end, self.count = slots, start, end, end - start

    def blocks(self) -> Iterator[tuple[Lanes, list[Lanes], Lanes | None]]:
        """Each block's index and slots; for the last, short one also how many are its own.

        The rest repeat its last slot, and are stored first, so that its own update stands.
        """
        whole = self.count & -self.features
        for index in steps(0, whole, self.features):
            yield index, [self._slot(self.start + index + i) for i in range(self.features)], None
        for index in steps(whole, self.count, self.features) if self.features > 1 else ():
            own = [np.minimum(self.start + index + i, self.end - 1) for i in range(self.features)]
            yield index, list(map(self._slot, own)), self.count - index

    def _slot(self, entry: Lanes) -> Lanes:
        return self.slots[entry].astype(np.uint32).astype(np.int64)

    def _scales(self, slots: list[Lanes]) -> tuple[Value, Value]:
        if self.state.scales is None:
            return 1.0, 1.0
        pairs = self.state.scales.gather([slot * 2 for slot in slots], 2)
        return self.each(pairs[::2]), self.each(pairs[1::2])

    def input_at(self, index: Lanes) -> Lanes:
        return self.place(index & -self.width, 0) + (index & self.width - 1)

    def margins(self, values: Memory | None) -> Lanes:
        total, step = Total(self.memory.zeros(self.width)), self.timing()
        for index, slots, own in self.blocks():
            at = self.start + index
            if values is None:
                inputs = self.memory.zeros(self.features) + 1
                inputs = inputs if own is None else Memory.first(own, self.features)
            elif own is None:
                inputs = values.load(at, self.features)
            else:
                inputs = values.load_some(at, self.features, own)
            records = self.memory.gather([slot * self.record for slot in slots], self.record)
            scale, penalty = self._scales(slots)
            total.add(self.score(index, records, self.each(inputs) * scale, step(penalty)))
        return total.get().fold(self.lanes).astype(np.float64)

    def step(self, slope: Lanes) -> None:
        slope, step = self.widened(slope), self.timing()
        for index, slots, _ in self.blocks():
            records = self.descend(index, slope, step(self._scales(slots)[1]))
            self.memory.scatter([slot * self.record for slot in slots], records)

    def prefetch(self) -> None:
        for entry in steps(
            self.start + AHEAD, np.minimum(self.end + AHEAD, self.slots.size - 3), 4
        ):
            for index in range(4):
                self.memory.prefetch(self._slot(entry + index) * self.record)


class Linear(Part):
    def __init__(self, rule: Rule, lanes: int, state: State, terms: Lanes) -> None:
        super().__init__(rule, lanes, state, state.linear, state.linear_stash)
        self.count = terms + 1

    def _frame(self, row: int, index: Lanes) -> Lanes:
        frame = self.state.frame
        return self.each(frame.load(frame.shape[1] * row + index, self.features))

    def margins(self, dense: Memory, row: Value) -> Lanes:
        total, terms, step = Total(self.memory.zeros(self.width)), self.count - 1, self.timing()
        for index in steps(0, self.count, self.features):
            # Past the row's terms come ones: the intercept's, then padding with a scale of zero.
            raw = self.each(dense.load_some(terms * row + index, self.features, terms - index, 1))
            inputs = (raw - self._frame(CENTER, index)) * self._frame(SCALE, index)
            records = self.memory.load(index * self.record, self.features * self.record)
            total.add(self.score(index, records, inputs, step(self._frame(PENALTY, index))))
        return total.get().fold(self.lanes)

    def step(self, slope: Lanes) -> None:
        slope, step = self.widened(slope), self.timing()
        for index in steps(0, self.count, self.features):
            records = self.descend(index, slope, step(self._frame(PENALTY, index)))
            self.memory.store(index * self.record, records)
