"""An optimizer's state as the parameter tables of a model kind, in the training kernel.

A block holds several features of one candidate, or one feature of several candidates. The forward
pass gathers a block's state and keeps it in scratch memory; the backward pass updates it there
and scatters it. In a multiclass model the lanes hold classes, and the kernel takes as many *class
groups* in turn as it needs.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastlogreg.jit import Lanes, Memory, Value, Var, for_range, if_
from fastlogreg.models.parameters import Block, BlockSum, Parameters, ParameterTable
from fastlogreg.optim.optimizers import Optimizer
from fastlogreg.optim.step_state import Hyper, Step, StepState

BLOCK_BYTES = 64
TAIL_BLOCK = 4  # features
SLOT_PREFETCH, CLASS_PREFETCH = 256, 48  # entries ahead
VALUE_PREFETCH = 512
CENTER, SCALE, PENALTY = range(3)  # the rows of `term_scaling`
INPUTS, WEIGHTS, STATE = range(3)  # the rows of scratch memory; the state takes several


class LearnerArrays(NamedTuple):
    """A learner's arrays as the kernel takes them, where each is a `Memory`."""

    slot_state: Value  # [slot, state, candidate or class]
    term_state: Value  # the same for the linear terms and the intercept, padded to whole blocks
    term_scaling: Value  # the `Standardization` of those
    slot_scaling: Value  # and of the slots, or None
    crosses: Value  # None, or the first and the end of their places in a row
    hyperparams: Value
    step_state: Value
    loss_sums: Value  # one for each candidate, then the sum of the row weights
    slot_scratch: Value  # [class group, row of scratch, feature and lane]
    term_scratch: Value
    class_margins: Value  # scratch for a row's margins and probabilities; None without classes


class StateTable(ParameterTable):
    """What the sparse and the dense table share: scratch memory, and calling the optimizer."""

    count: Lanes  # of the row's features

    def __init__(
        self,
        optimizer: Optimizer,
        lanes: int,
        arrays: LearnerArrays,
        state: Memory,
        scratch: Memory,
    ) -> None:
        """`lanes` is the number of candidates, or of the classes in a group."""
        self.optimizer, self.lanes, self.arrays = optimizer, lanes, arrays
        self.state, self.dtype = state, state.dtype
        self.scratch = self.all_scratch = scratch
        self.first_class: Value = None
        self.block_size = max(BLOCK_BYTES // self.dtype.itemsize // lanes, 1)
        self.stride = optimizer.state_size * lanes
        hyperparams = (arrays.hyperparams.load(row * lanes, lanes) for row in Hyper)
        self.hyperparams = [each.astype(self.dtype) for each in hyperparams]

    def select_classes(self, group: Lanes) -> None:
        """Make this the current group of classes."""
        _, rows, room = self.all_scratch.shape
        self.first_class = group * self.lanes
        self.scratch = self.all_scratch.after(group * rows * room)

    def inputs(self, block: Block) -> Lanes:
        return self._saved(INPUTS, block)

    def squared_norm(self) -> Lanes:
        """The sum of the squared inputs of the row that was last loaded."""
        total = Var(self.state.zeros(self.lanes))
        for index in for_range(0, self.count):
            inputs = self.inputs(Block(index, 1))
            total.add(inputs * inputs)
        return total.get().astype(np.float64)

    def _read_step_state(self) -> None:
        self.step_state = [self.arrays.step_state[at].astype(self.dtype) for at in StepState]

    def _step(self, penalty: Value) -> Step:
        return Step.of(self.hyperparams, self.step_state, penalty)

    def _for_each_candidate(self, by_feature: Lanes) -> Lanes:
        return by_feature.astype(self.dtype).repeat(self.lanes)

    def _place(self, row: int, block: Block) -> Lanes:
        return self.all_scratch.shape[2] * row + block.first * self.lanes

    def _state_places(self, features: Sequence[Lanes]) -> tuple[list[Lanes], int]:
        """Where the pieces of some features' state are, and the length of a piece."""
        if self.first_class is None:
            return [feature * self.stride for feature in features], self.stride
        size, width = self.optimizer.state_size, self.state.shape[2]
        rows = (feature * size + at for feature in features for at in range(size))
        return [row * width + self.first_class for row in rows], self.lanes

    def _store_state(self, places: Sequence[Lanes], state: Lanes) -> None:
        """Lanes past the last class hold whatever lies next in memory, and are not stored."""
        if self.first_class is None:
            self.state.scatter(places, state)
            return
        count = self.arrays.class_margins.shape[1] - self.first_class
        for at, place in reversed(list(enumerate(places))):
            self.state.store_some(place, state[at * self.lanes : (at + 1) * self.lanes], count)

    def _saved(self, row: int, block: Block) -> Lanes:
        return self.scratch.load(self._place(row, block), block.size * self.lanes)

    def _weights(self, block: Block, stored: Lanes, inputs: Lanes, step: Step) -> Lanes:
        """The weights of a block's stored state. It saves all that `_updated` will need."""
        places = np.arange(len(stored)).reshape(block.size, -1, self.lanes).swapaxes(0, 1)
        state = tuple(stored[own.ravel().tolist()] for own in places)
        weights = self.optimizer.weight(state, step)
        for row, values in enumerate((inputs, weights, *state)):
            self.scratch.store(self._place(row, block), values)
        return weights

    def _updated(self, block: Block, gradient: Lanes, step: Step) -> Lanes:
        """A block's state after a step, in the order in which it is stored."""
        state = tuple(self._saved(STATE + at, block) for at in range(self.optimizer.state_size))
        updated = self.optimizer.update(state, self._saved(WEIGHTS, block), gradient, step)
        joined: Value = np.concatenate([part.tile(len(gradient)) for part in updated])
        places = np.arange(len(joined)).reshape(-1, block.size, self.lanes)
        return joined[places.swapaxes(0, 1).ravel().tolist()]


class SlotStateTable(StateTable):
    """The state of the slots that a row has."""

    def __init__(self, optimizer: Optimizer, lanes: int, arrays: LearnerArrays) -> None:
        super().__init__(optimizer, lanes, arrays, arrays.slot_state, arrays.slot_scratch)
        self.tail_size = min(TAIL_BLOCK, self.block_size)

    def select(self, slots: Memory, values: Memory | None, start: Lanes, end: Lanes) -> None:
        """Make these entries the current row."""
        self.slots, self.values = slots, values
        self.start, self.end, self.count = start, end, end - start

    def blocks(self) -> Iterator[Block]:
        """Spare lanes of a tail repeat the last slot. They are stored first, so they do no harm."""
        self._read_step_state()
        size, whole = self.block_size, self.count & -self.block_size
        for index in for_range(0, whole, size):
            yield Block(index, size, [self._slot(self.start + index + i) for i in range(size)])
        for index in for_range(whole, self.count, self.tail_size) if size > 1 else ():
            entries = (self.start + index + i for i in range(self.tail_size))
            slots = [self._slot(np.minimum(entry, self.end - 1)) for entry in entries]
            yield Block(index, self.tail_size, slots, is_tail=True)

    def new_sum(self) -> BlockSum:
        return BlockSum(
            *(self.state.zeros(n * self.lanes) for n in (self.block_size, self.tail_size))
        )

    def load(self, block: Block) -> tuple[Lanes, Lanes]:
        raw = self._raw_inputs(block)
        self._prefetch(block)
        stored = self.state.gather(*self._state_places(block.slots))
        scale, penalty = self._scaling(block.slots)
        inputs = self._for_each_candidate(raw) * scale
        return self._weights(block, stored, inputs, self._step(penalty)), inputs

    def apply_gradient(self, block: Block, gradient: Lanes) -> None:
        step = self._step(self._scaling(block.slots)[1])
        step = step._replace(rate_scale=self._rate_scales(block, step.rate_scale))
        places, _ = self._state_places(block.slots)
        self._store_state(places, self._updated(block, gradient, step))

    def _prefetch(self, block: Block) -> None:
        """Each block asks for a later one's state, so that the waits overlap the arithmetic."""
        has_classes = self.first_class is not None
        ahead = self.start + block.first + (CLASS_PREFETCH if has_classes else SLOT_PREFETCH)
        with if_(ahead + block.size <= self.slots.size):
            places, _ = self._state_places([self._slot(ahead + at) for at in range(block.size)])
            for place in [*places, places[-1] + self.lanes] if has_classes else places:
                self.state.prefetch(place)

    def _slot(self, entry: Lanes) -> Lanes:
        return self.slots[entry].astype(np.uint32).astype(np.int64)

    def _raw_inputs(self, block: Block) -> Lanes:
        at, count, left = self.start + block.first, block.size, self.count - block.first
        if self.values is None:
            return Memory.first(left, count) if block.is_tail else self.state.zeros(count) + 1
        for line in range(0, count, 8):
            self.values.prefetch(at + line + VALUE_PREFETCH)
        if block.is_tail:
            return self.values.load_some(at, count, left)
        return self.values.load(at, count)

    def _scaling(self, slots: Sequence[Lanes]) -> tuple[Value, Value]:
        if self.arrays.slot_scaling is None:
            return 1.0, 1.0
        pairs = self.arrays.slot_scaling.gather([slot * 2 for slot in slots], 2)
        return self._for_each_candidate(pairs[::2]), self._for_each_candidate(pairs[1::2])

    def _rate_scales(self, block: Block, usual: Lanes) -> Value:
        if (crosses := self.arrays.crosses) is None:
            return usual
        places = self._for_each_candidate(block.first.constant(range(block.size)) + block.first)
        first, end = (crosses[at].astype(self.dtype) for at in range(2))
        scaled = usual * self.step_state[StepState.CROSS_RATE_SCALE]
        return np.where((places >= first) & (places < end), scaled, usual)


class TermStateTable(StateTable):
    """The state of the linear terms, and last of the intercept."""

    def __init__(
        self, optimizer: Optimizer, lanes: int, arrays: LearnerArrays, n_terms: Lanes | None
    ) -> None:
        super().__init__(optimizer, lanes, arrays, arrays.term_state, arrays.term_scratch)
        if n_terms is None:  # each row waits for the intercept's step, which is quicker alone
            self.block_size = 1
        self.count = self.state.size.constant([1]) if n_terms is None else n_terms + 1

    def select(self, dense: Memory, row: Lanes | int) -> None:
        """Make this the current row."""
        self.values, self.start = dense, (self.count - 1) * row

    def blocks(self) -> Iterator[Block]:
        self._read_step_state()
        for index in for_range(0, self.count, self.block_size):
            yield Block(index, self.block_size)

    def new_sum(self) -> BlockSum:
        return BlockSum(self.state.zeros(self.block_size * self.lanes))

    def load(self, block: Block) -> tuple[Lanes, Lanes]:
        at = self.start + block.first
        self.values.prefetch(at + VALUE_PREFETCH)
        # Past the row's terms come ones: the intercept's, then padding with a scale of zero.
        raw = self.values.load_some(at, block.size, self.count - 1 - block.first, 1)
        centered = raw.astype(np.float64) - self._scaling(CENTER, block)
        inputs = self._for_each_candidate(centered * self._scaling(SCALE, block))
        stored = self.state.gather(*self._block_places(block))
        return self._weights(block, stored, inputs, self._block_step(block)), inputs

    def apply_gradient(self, block: Block, gradient: Lanes) -> None:
        updated = self._updated(block, gradient, self._block_step(block))
        self._store_state(self._block_places(block)[0], updated)

    def _block_places(self, block: Block) -> tuple[list[Lanes], int]:
        if self.first_class is None:  # it is all one piece
            return [block.first * self.stride], block.size * self.stride
        return self._state_places([block.first + at for at in range(block.size)])

    def _scaling(self, row: int, block: Block) -> Lanes:
        scaling = self.arrays.term_scaling
        return scaling.load(scaling.shape[1] * row + block.first, block.size)

    def _block_step(self, block: Block) -> Step:
        return self._step(self._for_each_candidate(self._scaling(PENALTY, block)))


class StateParameters(Parameters):
    """The two tables of a learner. The intercept is the last linear term."""

    def __init__(
        self, sparse: ParameterTable, dense: ParameterTable, lanes: int, offset: Lanes
    ) -> None:
        self.sparse, self.dense, self.lanes, self.offset = sparse, dense, lanes, offset

    def with_intercept(self, sparse: BlockSum, dense: BlockSum) -> Lanes:
        slots, terms = sparse.total(self.lanes), dense.total(self.lanes)
        return slots + (terms + self.offset.astype(terms.dtype)).astype(slots.dtype)
