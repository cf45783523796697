"""The training kernel: one row loop for every model kind, loss and optimizer."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlogreg.jit import Lanes, Value, Var, for_range, if_, traced_kernel
from fastlogreg.models.kind import ModelKind
from fastlogreg.models.losses import Loss
from fastlogreg.optim.minibatch import GradientSums, SlotGradients, TermGradients
from fastlogreg.optim.optimizers import Optimizer
from fastlogreg.optim.row_outputs import CandidateOutputs, ClassOutputs, RowOutputs
from fastlogreg.optim.step_state import Hyper, StepState
from fastlogreg.optim.tables import LearnerArrays, SlotStateTable, StateParameters, TermStateTable

MIN_RATE_SCALE = 1e-30


class KernelVariant(NamedTuple):
    """What a kernel is compiled for, beside the types of its arguments."""

    kind: ModelKind
    loss: Loss
    optimizer: Optimizer
    lanes: int  # candidates, or classes, side by side
    has_terms: bool

    @property
    def name(self) -> str:
        """What tells its machine code from that of other variants."""
        return "_".join(str(getattr(part, "name", part)) for part in self)


class BatchArrays(NamedTuple):
    """A `Batch` as the kernel takes it."""

    starts: Value
    slots: Value
    values: Value
    dense: Value
    labels: Value
    weights: Value  # empty if all are 1
    offset: Value  # added to every margin
    offsets: Value  # and these to each row's, unless they are None


class KernelTask(NamedTuple):
    """What one call of the kernel does with its batch."""

    learns: Value  # or only scores
    batch_size: Value
    margins: Value  # filled in, unless empty
    epoch_losses: Value  # for each of these the batch is run to end an epoch, whose loss goes here


class RowLoop:
    """Emits the kernel. With `sums` it takes mini-batches, and one candidate at a time."""

    def __init__(
        self,
        variant: KernelVariant,
        arrays: LearnerArrays,
        batch: BatchArrays,
        task: KernelTask,
        sums: GradientSums | None,
    ) -> None:
        self.kind, self.loss, self.optimizer, self.lanes, has_terms = variant
        self.arrays, self.step_state = arrays, arrays.step_state
        self.batch, self.task = batch, task
        n_terms = batch.dense.shape[1] if has_terms else None
        self.slots = SlotStateTable(self.optimizer, self.lanes, arrays)
        self.terms = TermStateTable(self.optimizer, self.lanes, arrays, n_terms)
        self.summing = sums and (SlotGradients(self.slots, sums), TermGradients(self.terms, sums))
        self.outputs: RowOutputs = (
            ClassOutputs(self.lanes, arrays.class_margins, (self.slots, self.terms))
            if self.loss.is_multiclass
            else CandidateOutputs(self.loss, self.lanes)
        )

    def emit(self) -> None:
        """Emit the loop over the epochs and their rows."""
        state, task, losses = self.step_state, self.task, self.arrays.loss_sums
        ends_epoch = task.epoch_losses.size > 0
        for epoch in for_range(0, np.maximum(task.epoch_losses.size, 1)):
            with if_(epoch > 0):
                losses.store(0, losses.zeros(self.outputs.n_losses + 1))
            self._all_rows(ends_epoch)
            with if_(ends_epoch):
                task.epoch_losses.store(epoch, losses[0])
                decayed = state[StepState.RATE_SCALE] * state[StepState.DECAY]
                state.store(StepState.RATE_SCALE, np.maximum(decayed, MIN_RATE_SCALE))

    def _all_rows(self, ends_epoch: Lanes) -> None:
        state, count = self.step_state, self.batch.labels.size
        if not self.summing:
            for row in for_range(0, count):
                self.one_row(row, self.batch.offset)
            return
        for row in for_range(0, count + 1):  # the last turn steps on what is left of an epoch
            with if_(row < count):
                self.one_row(row, self.batch.offset)
            full = np.where((row == count) & ends_epoch, 1.0, self.task.batch_size)
            with if_(state[StepState.BATCH_ROWS] >= full):
                self._begin_step()
                for _ in self.outputs.groups():
                    for table in self.summing:
                        table.step(1 / state[StepState.BATCH_ROWS])
                self._end_step()
                state.store(StepState.BATCH_ROWS, state.zeros(2))

    def one_row(self, row: Lanes, offset: Lanes) -> Lanes:
        """Score a row, learn it, and add up its loss. Returns its weight."""
        batch, task, losses, outputs = self.batch, self.task, self.arrays.loss_sums, self.outputs
        sparse, dense = self.summing or (self.slots, self.terms)
        offset = offset if batch.offsets is None else offset + batch.offsets[row]
        parameters = StateParameters(sparse, dense, self.lanes, offset)
        self.slots.select(batch.slots, batch.values, batch.starts[row], batch.starts[row + 1])
        self.terms.select(batch.dense, row)
        outputs.score(lambda: self.kind.forward(parameters), batch.labels[row])
        weight = batch.weights.load_some(row, 1, batch.weights.size, 1)
        with if_(task.learns):
            self._count_row()
            self._learn(parameters, weight)
        loss, count = outputs.loss().astype(np.float64), outputs.n_losses
        losses.store(0, losses.load(0, count) + loss * weight)
        losses.store(count, losses[count] + weight)
        with if_(task.margins.size > 0):
            outputs.store_margins(task.margins, row)
        return weight

    def _learn(self, parameters: StateParameters, weight: Lanes) -> None:
        if self.summing:
            self._increase(StepState.BATCH_ROWS, 1)
        else:
            self._begin_step()
        for _ in self.outputs.groups():
            self.kind.backward(parameters, self._weighted(self.outputs.gradient(), weight))
        if not self.summing:
            self._end_step()

    def _count_row(self) -> None:
        """While the number of rows is unknown, the penalty is spread over those seen so far."""
        state = self.step_state
        self._increase(StepState.ROWS, 1)
        state.store(StepState.PENALTY_STEP, state[StepState.PENALTY_PER_ROW])
        with if_(state[StepState.PENALTY_PER_ROW] < 0):
            state.store(StepState.PENALTY_STEP, 1 / state[StepState.ROWS])

    def _weighted(self, grad: Lanes, weight: Lanes) -> Lanes:
        """A heavy row may move its margin about as far as its label, but no further.

        This is the importance-aware update of Karampatziakis and Langford (2011), to first order.
        """
        weighted, batch_size = Var(grad * weight.astype(grad.dtype)), self.task.batch_size
        if not self.optimizer.is_bounded:
            with if_(weight > batch_size):
                rate = self.arrays.hyperparams.load(Hyper.RATE * self.lanes, self.lanes)
                norm = self.slots.squared_norm() + self.terms.squared_norm()
                reach = rate * self.step_state[StepState.RATE_SCALE] * norm * self.loss.max_hessian
                weighted.set(weighted.get() / (1 + reach * (weight / batch_size - 1)))
        return weighted.get()

    def _begin_step(self) -> None:
        for place, beta in enumerate(self.optimizer.momenta, StepState.BIAS1):
            self.step_state.store(place, self.step_state[place] * beta + (1 - beta))

    def _end_step(self) -> None:
        state = self.step_state
        passed = state[StepState.RATE_SCALE] * state[StepState.PENALTY_STEP]
        self._increase(StepState.PENALTY_TIME, passed)

    def _increase(self, place: StepState, amount: Value) -> None:
        self.step_state.store(place, self.step_state[place] + amount)


@functools.cache
def training_kernel(variant: KernelVariant) -> Callable[..., None]:
    """The compiled row loop for a model kind, a loss and an optimizer."""

    @traced_kernel(variant=variant.name)
    def train(
        arrays: LearnerArrays, batch: BatchArrays, task: KernelTask, sums: GradientSums | None
    ) -> None:
        RowLoop(variant, arrays, batch, task, sums).emit()

    return train
