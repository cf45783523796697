"""Mini-batches in the training kernel: tables that sum gradients, for one step on their mean."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlogreg.jit import Lanes, Value, Var, for_range
from fastlogreg.models.parameters import Block, BlockSum, ParameterTable
from fastlogreg.optim.step_state import StepState
from fastlogreg.optim.tables import SlotStateTable, StateTable, TermStateTable


class GradientSums(NamedTuple):
    """The gradient of a mini-batch so far."""

    by_slot: Value
    is_listed: Value  # by slot, whether it is in `slots`
    slots: Value
    by_term: Value

    @classmethod
    def zeros(cls, n_slots: int, n_terms: int) -> "GradientSums":
        by_slot, is_listed, slots = (np.zeros(n_slots + 1, kind) for kind in ("f8", "u1", "i4"))
        return cls(by_slot, is_listed, slots, np.zeros(n_terms))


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


class SlotGradients(_SummingTable):
    """Sums the slots' gradients, and lists the slots that have one."""

    table: SlotStateTable

    def apply_gradient(self, block: Block, gradient: Lanes) -> None:
        sums, step_state = self.sums, self.table.arrays.step_state
        listed = Var(step_state[StepState.BATCH_SLOTS].astype(np.int64))
        for lane, slot in enumerate(block.slots):
            sums.by_slot.store(slot, sums.by_slot[slot] + gradient[[lane]])
            sums.slots.store(listed.get(), slot)
            listed.add(1 - sums.is_listed[slot])
            sums.is_listed.store(slot, slot.constant([1]))
        step_state.store(StepState.BATCH_SLOTS, listed.get())

    def step(self, scale: Lanes) -> None:
        """Step the listed slots by their sums times `scale`, and clear those."""
        table, sums = self.table, self.sums
        listed = table.arrays.step_state[StepState.BATCH_SLOTS].astype(np.int64)
        table.select(sums.slots, None, listed * 0, listed)
        for block in table.blocks():
            table.load(block)
            gradient = sums.by_slot.gather(block.slots).astype(table.dtype)
            table.apply_gradient(block, gradient * scale.astype(table.dtype))
        for index in for_range(0, listed):
            sums.by_slot.store(sums.slots[index], sums.by_slot.zeros(1))
            sums.is_listed.store(sums.slots[index], sums.is_listed.zeros(1))


class TermGradients(_SummingTable):
    """Sums the gradients of the linear terms and the intercept."""

    table: TermStateTable

    def apply_gradient(self, block: Block, gradient: Lanes) -> None:
        sums = self.sums.by_term
        sums.store(block.first, sums.load(block.first, block.size) + gradient)

    def step(self, scale: Lanes) -> None:
        """Step all the terms by their sums times `scale`, and clear those."""
        table, sums = self.table, self.sums.by_term
        table.select(sums, 0)  # any inputs will do, since only the state is used
        for block in table.blocks():
            table.load(block)
            table.apply_gradient(block, sums.load(block.first, block.size) * scale)
            sums.store(block.first, sums.zeros(block.size))
