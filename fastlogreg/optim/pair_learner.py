"""The half of a learner that holds an interaction: its vectors and their optimizer's state."""

from dataclasses import dataclass, replace

import numpy as np

from fastlogreg.features.batches.batch import Batch, concatenate
from fastlogreg.features.batches.sparse_rows import SparseRows
from fastlogreg.models.pair_weights import PairArrays, PairScorer, PairWeights
from fastlogreg.models.row_vectors import FIELD_BITS, FieldRows
from fastlogreg.optim.admission import Admission, add_vectors
from fastlogreg.optim.kernel import BatchArrays, KernelTask, KernelVariant
from fastlogreg.optim.pair_config import EPSILON, MIN_COUNT, SPREAD, PairConfig
from fastlogreg.optim.pair_kernel import (
    BLOCK_ROWS,
    LOOKAHEAD,
    RoundBuffers,
    VectorStep,
    pair_kernel,
    pending_kernel,
)
from fastlogreg.optim.step_state import StepState
from fastlogreg.optim.storage import aligned_zeros
from fastlogreg.optim.tables import LearnerArrays
from fastlogreg.runtime.cores import usable_cores

THREAD_COST = 24  # of a row, in `Interaction.part_costs`, that makes up for a thread's waiting
THREAD_ROWS = 1024  # of a batch, that make up for starting threads


@dataclass(frozen=True)
class PairSnapshot:
    """A copy of a `PairLearner`'s state, or of as much as some rows can change."""

    config: PairConfig
    codes: SparseRows
    numbers: np.ndarray | slice  # of the vectors that it has
    vectors: np.ndarray  # [vector, segment, factor]
    squares: np.ndarray  # the same, of AdaGrad's sums
    field_state: np.ndarray  # the field weights, and their sums
    n_vectors: int
    pending: Batch | None
    is_admitting: bool

    def is_finite(self) -> bool:
        """Whether it holds no NaN or infinity."""
        parts = self.vectors, self.squares, self.field_state, self.pending and self.pending.labels
        return all(np.isfinite(part).all() for part in parts if isinstance(part, np.ndarray))

    def weights(self) -> PairWeights:
        """What scoring needs of a whole snapshot. It shares the vectors."""
        size, slots, codes = self.codes
        own = SparseRows(size, slots[codes > 0], codes[codes > 0])
        return PairWeights(self.config.term, own, self.vectors, self.field_state[0])


class PairLearner:
    """Gives vectors to the slots that come often enough, and learns them beside a linear model.

    The last rows that it was given are *pending*: their steps wait for the rows that follow, so
    that the result is the same wherever batches, checkpoints and runs cut the rows. They are kept
    as a batch of the vectors' numbers in place of slots, and gradients in place of labels.
    """

    def __init__(self, config: PairConfig) -> None:
        self.config, self.term = config, config.term
        kind, fields, parts = self.term.kind, self.term.n_fields, len(self.term.part_costs)
        segments, width = self.term.vector_shape
        self.index = np.zeros(self.term.fields.n_slots, np.int32)
        # The system gives its pages as they are first written. Each part has a spare row.
        shape = 1 + config.max_vectors + parts, segments, 2, width
        self.table = aligned_zeros(shape, np.float32)
        first = kind.first_field_weights(fields)
        self.field_state = aligned_zeros((2, *first.shape), np.float32)
        self.field_state[0] = first
        self.n_vectors = 0
        self.pending: Batch | None = None
        self.is_admitting = True
        self.arrays = PairArrays(self.index, self.table, self.field_state, parts, self.term.scale)
        self.scorer = PairScorer(self.term, self.arrays)
        self._spreads = kind.learned_places(fields) * np.float32(SPREAD)

    def snapshot(self, slots: np.ndarray | None = None) -> PairSnapshot:
        """All the state; or what learning rows that have only these slots can change."""
        numbers: np.ndarray | slice = slice(self.n_vectors + 1)
        if slots is None:
            slots = np.flatnonzero(self.index != 0)
        else:
            touched = np.maximum(self.index[slots], 0) >> FIELD_BITS
            numbers = np.union1d(touched, self.pending.slots if self.pending else touched[:0])
        return PairSnapshot(
            self.config,
            SparseRows.of(self.index, slots),
            numbers,
            np.array(self.table[numbers, :, 0]),
            np.array(self.table[numbers, :, 1]),
            self.field_state.copy(),
            self.n_vectors,
            self.pending,
            self.is_admitting,
        )

    def flushed_snapshot(self, step_state: np.ndarray) -> PairSnapshot:
        """All the state as it is once the pending rows are learned, so that it holds no row."""
        before = self.snapshot(np.empty(0, np.int32))
        try:
            if rows := self.pending:
                buffers = RoundBuffers(None, rows.labels, rows.weights, len(rows))
                arguments = self._field_rows(rows), buffers, self._step(step_state)
                pending_kernel(self.term.kind)(self.arrays, *arguments)
            return replace(self.snapshot(), pending=None)
        finally:
            self.restore(before)

    def restore(self, snapshot: PairSnapshot) -> None:
        """Take a snapshot's state. Slots that it lacks keep theirs."""
        snapshot.codes.put_in(self.index)
        self.table[snapshot.numbers, :, 0] = snapshot.vectors
        self.table[snapshot.numbers, :, 1] = snapshot.squares
        self.field_state[:] = snapshot.field_state
        self.n_vectors, self.pending = snapshot.n_vectors, snapshot.pending
        self.is_admitting = snapshot.is_admitting

    def end_epoch(self) -> None:
        """Count no more occurrences, since later epochs have the same rows."""
        self.is_admitting = False

    def continue_admitting(self) -> None:
        """Count occurrences again, since new rows follow."""
        self.is_admitting = True

    def add_vectors(self, slots: np.ndarray, owners: np.ndarray) -> None:
        """Give new vectors to distinct slots that have none, for these fields."""
        assert self.n_vectors + len(slots) <= self.config.max_vectors
        used = np.array([self.n_vectors])
        add_vectors(self.arrays, self._admission(used), slots, owners)
        self.n_vectors = int(used[0])

    def learn(
        self,
        batch: Batch,
        variant: KernelVariant,
        linear: tuple[LearnerArrays, BatchArrays, KernelTask],
        threads: int,
    ) -> None:
        """Learn a batch, together with the linear model whose kernel takes these arguments."""
        rows = self._after_pending(batch)
        count, costs, slots = len(rows), self.term.part_costs, rows.slots
        rows.slots, known = np.zeros_like(slots), rows.starts[count - len(batch)]
        rows.slots[:known] = slots[:known]
        grads = aligned_zeros((count,), np.float32)
        grads[:] = rows.labels
        sums = aligned_zeros((len(costs), count + -count % BLOCK_ROWS), np.float32)
        used = np.array([self.n_vectors])
        useful = 1 + sum(costs) // THREAD_COST if count >= THREAD_ROWS else 1
        pair_kernel(variant, self.term.kind).run(
            count // BLOCK_ROWS + LOOKAHEAD + 2,
            [*costs, batch.entries // len(batch) // 2],
            min(threads, useful, usable_cores()),
            *linear,
            self.arrays,
            self._field_rows(rows),
            RoundBuffers(sums, grads, rows.weights, count - len(batch), self.config.grad_scale),
            self._step(linear[0].step_state),
            self._admission(used),
            slots,
        )
        first = max(count // BLOCK_ROWS - 1, 0) * BLOCK_ROWS
        self.pending = replace(rows, labels=grads).take(np.arange(first, count))
        self.n_vectors = int(used[0])

    def _after_pending(self, batch: Batch) -> Batch:
        """The pending rows, then the new ones with their slots and gradients of zero."""
        weights = (batch.row_weights() / self.config.mean_weight).astype(np.float32)
        entries = self.term.fields.entries(batch)
        new = replace(entries, width=None, labels=np.zeros_like(weights), weights=weights)
        return concatenate([self.pending or new[:0], new])

    def _field_rows(self, rows: Batch) -> FieldRows:
        return FieldRows(rows.starts, rows.slots, rows.values, self.term.fields.bounds(rows))

    def _admission(self, used: np.ndarray) -> Admission:
        seed = np.uint64(self.config.seed << 44 & 2**64 - 1)  # above a slot's and a place's bits
        count = MIN_COUNT * self.is_admitting
        return Admission(count, self.config.capacity, used, seed, self._spreads)

    def _step(self, step_state: np.ndarray) -> VectorStep:
        config = self.config
        rate = config.rate * step_state[StepState.RATE_SCALE]
        numbers = rate, config.l2, step_state[StepState.FORGETTING], EPSILON
        return VectorStep(*map(np.float32, numbers))
