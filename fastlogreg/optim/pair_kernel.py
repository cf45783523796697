"""The training kernel of a model with an interaction, which any number of threads run together.

Rows go in blocks of 16. In one round, the linear model learns a block row by row, with the pairs'
margins as offsets; meanwhile each part of the interaction learns the block before it, and then
scores the block after it. So a row is scored by vectors that lack the last 16 to 31 rows.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastlogreg.jit import Lanes, Memory, Value, Var, for_range, if_, traced_kernel
from fastlogreg.jit.rounds import RoundKernel
from fastlogreg.models.interaction import LINE, Interaction
from fastlogreg.models.pair_weights import PairArrays
from fastlogreg.models.row_vectors import FieldRows, RowFields, RowVectors
from fastlogreg.optim.admission import Admission, admit
from fastlogreg.optim.kernel import BatchArrays, KernelTask, KernelVariant, RowLoop
from fastlogreg.optim.tables import LearnerArrays

BLOCK_ROWS = 16
SMALLEST = 2.0**-12  # L2 stops here: subnormal numbers are slow, and zeros could never grow again
FIELD_PENALTY = 0.25  # of the vectors' L2, on a field weight's distance from 1
LOOKAHEAD = 2  # blocks by which finding the vectors is ahead of scoring, which prefetches them


class VectorStep(NamedTuple):
    """The hyperparameters of the vectors' steps."""

    rate: Value
    l2: Value  # for each unit of a row's weight
    forgetting: Value
    epsilon: Value

    def updated(self, weights: Value, squares: Value, gradient: Value) -> tuple[Value, Value]:
        """AdaGrad (Duchi et al., 2011): the weights and their sums of squared gradients."""
        squares = squares * (1 - self.forgetting) + gradient * gradient
        return weights - gradient * self.rate / np.sqrt(squares + self.epsilon), squares


class RoundBuffers(NamedTuple):
    """What the tasks pass to those of the next round, for the pending rows and the new ones."""

    sums: Value  # [part, row]: the forward passes
    grads: Value  # by row: the loss's gradient in the sum over pairs
    weights: Value  # by row
    pending: Value  # so many rows, at the start, have been learned by the linear model already
    grad_scale: Value = 1.0  # from the gradient in the margin, which float32 may not hold


class _LearningVectors(RowVectors):
    """The vectors of one row, which its gradient steps. Their second state is AdaGrad's sum."""

    states_used = 2

    def __init__(
        self,
        kind: Interaction,
        arrays: PairArrays,
        rows: FieldRows,
        row: Lanes,
        part: Lanes,
        step: VectorStep,
    ) -> None:
        super().__init__(arrays.table, arrays.field_weights, kind.segment_width, rows, row)
        self.row, self.step = row, step
        # Entries that have no vector store here, which is quicker than a branch.
        self.spare = (arrays.table.shape[0] - 1 - part).astype(np.int32)

    def apply_gradient(self, field: Value, segment: Value, gradient: Lanes) -> None:
        table, width = self._segments(segment), self.width
        for entry in self.entries(field):
            number = self.numbers[entry]
            place = self._place(number)
            vector, squares = table.load(place, width), table.load(place + width, width)
            penalty = np.where(abs(vector) > SMALLEST, vector * self.step.l2, 0.0)
            own = self._times_value(gradient, entry) + penalty
            out = self._place(np.where(number == 0, self.spare, number))
            for index, state in enumerate(self.step.updated(vector, squares, own)):
                table.store(out + index * width, state)

    def field_weight_steps(self) -> Iterator[None]:
        """Few rows step many fields' weights, since that costs several times the rest of a row."""
        with if_((self.count <= LINE) | (self.row & BLOCK_ROWS - 1 == 0)):
            yield

    def apply_field_gradient(self, place: Lanes, gradient: Lanes) -> None:
        table = self.field_weights
        places = place, place + table.shape[1] * table.shape[2]
        weights, squares = (table.load(at, len(gradient)) for at in places)
        # Unpenalised, they would grow to let the vectors shrink. Padding has no gradient.
        pull = np.where(gradient == 0, 0.0, (weights - 1) * (self.step.l2 * FIELD_PENALTY))
        states = self.step.updated(weights, squares, gradient + pull)
        for at, state in zip(places, states, strict=True):
            table.store(at, state)


def _block(number: Lanes, first: Value, end: Lanes) -> Iterator[Lanes]:
    start = number * BLOCK_ROWS
    yield from for_range(np.maximum(start, first), np.minimum(start + BLOCK_ROWS, end))


def _step_row(
    kind: Interaction,
    arrays: PairArrays,
    rows: FieldRows,
    buffers: RoundBuffers,
    step: VectorStep,
    row: Lanes,
    part: Lanes,
) -> None:
    own = step._replace(l2=step.l2 * buffers.weights[row])
    vectors = _LearningVectors(kind, arrays, rows, row, part, own)
    kind.backward(vectors, part, buffers.grads[row])


def _linear_task(block: Lanes, loop: RowLoop, arrays: PairArrays, buffers: RoundBuffers) -> None:
    for row in _block(block, buffers.pending, buffers.grads.size):
        total = Var(arrays.scale * 0)
        for part in for_range(0, arrays.parts):
            total.add(buffers.sums[part * buffers.sums.shape[1] + row])
        offset = total.get() * arrays.scale + loop.batch.offset
        weight = loop.one_row(row - buffers.pending, offset)
        grad = (loop.outputs.gradient() * weight).astype(np.float64)
        buffers.grads.store(row, grad * buffers.grad_scale)


@functools.cache
def pair_kernel(variant: KernelVariant, kind: Interaction) -> RoundKernel:
    """The compiled rounds for a linear model and an interaction. The last task is the former's.

    That task also fills in the new rows' numbers of vectors, from their `slots`.
    """

    def task(
        this_round: Lanes,
        part: Lanes,
        linear: LearnerArrays,
        batch: BatchArrays,
        linear_task: KernelTask,
        arrays: PairArrays,
        rows: FieldRows,
        buffers: RoundBuffers,
        step: VectorStep,
        admission: Admission,
        slots: Memory,
    ) -> None:
        count, block = buffers.grads.size, this_round - LOOKAHEAD
        with if_(part == arrays.parts):
            for row in _block(this_round, buffers.pending, count):
                admit(arrays, admission, RowFields(rows, row), slots, buffers.weights[row])
            loop = RowLoop(variant, linear, batch, linear_task, None)
            _linear_task(block - 1, loop, arrays, buffers)
        # A block that has no rows yet must be scored before any later step, by the next call.
        with if_((part < arrays.parts) & (block * BLOCK_ROWS <= count)):
            for row in _block(block - 2, 0, count):
                _step_row(kind, arrays, rows, buffers, step, row, part)
            for row in _block(block, buffers.pending, count):
                width = kind.segment_width
                vectors = RowVectors(arrays.table, arrays.field_weights, width, rows, row)
                buffers.sums.store(part * buffers.sums.shape[1] + row, kind.forward(vectors, part))

    return RoundKernel(task, f"{variant.name}_{kind.variant}")


@functools.cache
def pending_kernel(kind: Interaction) -> Callable[..., None]:
    """The compiled steps of pending rows, with no rows to follow."""

    @traced_kernel(variant=kind.variant)
    def step_pending(
        arrays: PairArrays, rows: FieldRows, buffers: RoundBuffers, step: VectorStep
    ) -> None:
        for part in for_range(0, arrays.parts):
            for row in for_range(0, buffers.pending):
                _step_row(kind, arrays, rows, buffers, step, row, part)

    return step_pending
