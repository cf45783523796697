"""Mini-batches in the training kernel: tables that sum gradients, for one step on their mean."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastlogreg.jit import Lanes, Memory, Value, Var, for_range
from fastlogreg.models.parameters import Block, BlockSum, ParameterTable
from fastlogreg.optim.step_state import StepState
from fastlogreg.optim.tables import SlotStateTable, StateTable, TermStateTable


class GradientSums(NamedTuple):
    """The gradient of a mini-batch so far."""

    by_slot: Value  # and by class
    is_listed: Value  # by slot, whether it is in `slots`
    slots: Value
    by_term: Value

    @classmethod
    def zeros(cls, n_slots: int, n_terms: int, width: int) -> "GradientSums":
        is_listed, slots = (np.zeros(n_slots + 1, kind) for kind in ("u1", "i4"))
        return cls(np.zeros((n_slots + 1, width)), is_listed, slots, np.zeros((n_terms, width)))

    def take_from(self, other: "GradientSums", n_slots: int, classes: slice) -> None:
        """Copy the sums of the first slots and some classes from arrays of another size."""
        own = slice(n_slots)
        self.is_listed[own], self.slots[own] = other.is_listed[own], other.slots[own]
        self.by_slot[own, classes] = other.by_slot[own, classes]
        self.by_term[:, classes] = other.by_term[:, classes]


class _SummingTable(ParameterTable):
    """Reads the weights of another table, but sums their gradient and takes no step."""

    def __init__(self, table: StateTable, sums: GradientSums) -> None:
        self.table, self.sums = table, sums

    def blocks(self) -> Iterator[Block]:
        return self.table.blocks()

    def new_sum(self) -> BlockSum:
        return self.table.new_sum()

    def load(self, block: Block) -> tuple[Lanes, Lanes]:
        return self.table.load(block)

    def inputs(self, block: Block) -> Lanes:
        return self.table.inputs(block)

    @abstractmethod
    def step(self, scale: Lanes) -> None:
        """Step the current classes' weights by their sums times `scale`, and clear those."""

    def _add(self, sums: Memory, features: Sequence[Lanes], gradient: Lanes) -> None:
        """Add a piece of the gradient at each of some features."""
        lanes = len(gradient) // len(features)
        for at, place in enumerate(self._places(sums, features)):  # a slot may come twice
            sums.store(place, sums.load(place, lanes) + gradient[at * lanes : (at + 1) * lanes])

    def _take(self, sums: Memory, features: Sequence[Lanes], block: Block) -> Lanes:
        """A block's sums, from a piece at each of some features. It clears them."""
        places = self._places(sums, features)
        taken = sums.gather(places, block.size * self.table.lanes // len(features))
        sums.scatter(places, sums.zeros(len(taken)))
        return taken

    def _places(self, sums: Memory, features: Sequence[Lanes]) -> Sequence[Lanes]:
        first = self.table.first_class
        return features if first is None else [each * sums.shape[1] + first for each in features]


class SlotGradients(_SummingTable):
    """Sums the slots' gradients, and lists the slots that have one."""

    table: SlotStateTable

    def apply_gradient(self, block: Block, gradient: Lanes) -> None:
        sums, step_state = self.sums, self.table.arrays.step_state
        listed = Var(step_state[StepState.BATCH_SLOTS].astype(np.int64))
        self._add(sums.by_slot, block.slots, gradient)
        for slot in block.slots:
            sums.slots.store(listed.get(), slot)
            listed.add(1 - sums.is_listed[slot])
            sums.is_listed.store(slot, slot.constant([1]))
        step_state.store(StepState.BATCH_SLOTS, listed.get())

    def step(self, scale: Lanes) -> None:
        table, sums = self.table, self.sums
        listed = table.arrays.step_state[StepState.BATCH_SLOTS].astype(np.int64)
        table.select(sums.slots, None, listed * 0, listed)
        for block in table.blocks():
            table.load(block)
            gradient = self._take(sums.by_slot, block.slots, block).astype(table.dtype)
            table.apply_gradient(block, gradient * scale.astype(table.dtype))
        for index in for_range(0, listed):
            sums.is_listed.store(sums.slots[index], sums.is_listed.zeros(1))


class TermGradients(_SummingTable):
    """Sums the gradients of the linear terms and the intercept."""

    table: TermStateTable

    def apply_gradient(self, block: Block, gradient: Lanes) -> None:
        self._add(self.sums.by_term, [block.first], gradient)

    def step(self, scale: Lanes) -> None:
        table, sums = self.table, self.sums.by_term
        table.select(sums, 0)  # any inputs will do, since only the state is used
        for block in table.blocks():
            table.load(block)
            table.apply_gradient(block, self._take(sums, [block.first], block) * scale)
