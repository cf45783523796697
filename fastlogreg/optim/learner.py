"""An online learner: the optimizer's state for one set of hyperparameters, or for several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.features.sparse_rows import SparseRows
from fastlogreg.optim.config import Hyperparams, LearnerConfig
from fastlogreg.optim.kernel import BatchArrays, KernelTask, KernelVariant, training_kernel
from fastlogreg.optim.minibatch import GradientSums
from fastlogreg.optim.optimizers import WeightState
from fastlogreg.optim.pair_learner import PairLearner, PairSnapshot
from fastlogreg.optim.step_state import Step, StepState
from fastlogreg.optim.tables import BLOCK_BYTES, STATE, TAIL_BLOCK, LearnerArrays, aligned_zeros

MAX_LANES = 8
CACHED_SLOTS = 1 << 15  # as many as NumPy can work on within the processor's cache
NOTHING = np.empty(0)


@dataclass(frozen=True)
class LearnerSnapshot:
    """A copy of one candidate's state: what is saved, sent to workers, or restored on failure."""

    config: LearnerConfig
    hyperparams: Hyperparams
    slot_state: SparseRows  # [slot, state]
    term_state: np.ndarray  # [linear term or intercept, state]
    step_state: np.ndarray
    loss_sums: np.ndarray  # of the losses and of the row weights, in the current epoch
    pairs: PairSnapshot | None = None


class Learner:
    """Trains up to eight candidates on the same rows, one in each vector lane.

    With an interaction it has one candidate, and its methods on weights mean the linear ones.
    """

    def __init__(self, config: LearnerConfig, candidates: Sequence[Hyperparams]) -> None:
        self.config = config
        self.lanes = 1 if len(candidates) == 1 else MAX_LANES
        self._set_candidates(candidates)
        shape = config.optimizer.state_size, self.lanes
        block = BLOCK_BYTES // np.dtype(config.term_dtype).itemsize
        padded = (config.n_terms // block + 1) * block
        self.slot_state = aligned_zeros((config.n_slots, *shape), config.slot_dtype)
        self.term_state = aligned_zeros((padded, *shape), config.term_dtype)
        self.step_state = _first_step_state(config)
        self.loss_sums = np.zeros(self.lanes + 1)  # by candidate, then the sum of the row weights
        self._term_scaling = np.zeros((3, padded))
        self._term_scaling[:, : config.n_terms + 1] = config.standardization[:3]
        self._slot_scratch = self._scratch(0, config.slot_dtype)
        self._term_scratch = self._scratch(padded, config.term_dtype)
        self._sums = GradientSums.zeros(config.n_slots, padded) if config.batch_size > 1 else None
        self.pairs = PairLearner(config.pairs) if config.pairs else None
        self.spread_penalty(None)

    @classmethod
    def from_snapshot(cls, snapshot: LearnerSnapshot) -> "Learner":
        learner = cls(snapshot.config, [snapshot.hyperparams])
        learner.restore(snapshot)
        return learner

    def snapshot(self, slots: np.ndarray | None = None, lane: int = 0) -> LearnerSnapshot:
        """One candidate's state at some slots; by default, at all that have any."""
        pairs = self.pairs.snapshot(slots) if self.pairs else None
        slots = self.used_slots() if slots is None else slots
        return LearnerSnapshot(
            self.config,
            self.candidates[lane],
            SparseRows(
                self.config.n_slots, slots.astype(np.int32, copy=False), self._at(slots, lane)
            ),
            self.term_state[: self.config.n_terms + 1, :, lane].copy(),
            self.step_state.copy(),
            self.loss_sums[[lane, -1]],
            pairs,
        )

    def restore(self, snapshot: LearnerSnapshot) -> None:
        """Take a snapshot's state. Slots that it lacks keep theirs. For a single candidate."""
        self._set_candidates([snapshot.hyperparams])
        snapshot.slot_state.put_in(self.slot_state)
        self.term_state[: self.config.n_terms + 1, :, 0] = snapshot.term_state
        if self._sums and self.step_state[StepState.BATCH_ROWS]:
            self._sums = GradientSums.zeros(self.config.n_slots, len(self.term_state))
        self.step_state[:], self.loss_sums[:] = snapshot.step_state, snapshot.loss_sums
        if self.pairs and snapshot.pairs:
            self.pairs.restore(snapshot.pairs)

    def clear_slots(self) -> None:
        """Forget the state of every slot, before a whole snapshot is restored."""
        self.slot_state[:] = 0
        if self.pairs:
            self.pairs.index[:] = 0

    def learn(self, batch: Batch, offset: float = 0.0, threads: int = 1) -> None:
        """Take a step on each row, or on each full mini-batch. Only an interaction uses threads."""
        for part in batch.steps():
            if self.pairs:
                arguments = self._arguments(part, offset, self.loss_sums, learns=True)
                self.pairs.learn(part, self._variant, arguments, threads)
            else:
                self._run(part, offset, self.loss_sums, learns=True)

    def end_epochs(self, batch: Batch, offset: float, epochs: int = 1) -> np.ndarray:
        """Learn a batch as the end of an epoch, or as whole epochs. Returns their sums of loss."""
        losses = np.empty(epochs)
        if not self.pairs:
            self._run(batch, offset, self.loss_sums, learns=True, epoch_losses=losses)
            return losses
        for epoch in range(epochs):
            self.loss_sums *= epoch == 0
            self.learn(batch, offset)
            self._run(batch[:0], offset, self.loss_sums, True, epoch_losses=losses[epoch:][:1])
            self.pairs.end_epoch()
        return losses

    def add_losses(self, batch: Batch, offset: float, sums: np.ndarray) -> None:
        """Add to sums that are like `loss_sums`, and learn nothing."""
        for part in batch.steps():
            if self.pairs:
                losses = self.config.loss.value(self.margins(part, offset)[:, 0], part.labels)
                sums += (losses * part.row_weights()).sum(), part.row_weights().sum()
            else:
                self._run(part, offset, sums)

    def margins(self, batch: Batch, offset: float = 0.0) -> np.ndarray:
        """The margins by row and lane."""
        margins = np.empty((len(batch), self.lanes))
        self._run(batch, offset, np.zeros_like(self.loss_sums), margins=margins.ravel())
        return margins + self.pairs.scorer.margins(batch)[:, None] if self.pairs else margins

    def margin_variance(self, batch: Batch) -> float:
        """The variance of the first candidate's margins on some rows."""
        margins, weights = self.margins(batch)[:, 0], batch.row_weights() + 1e-300
        return float(np.cov(margins, aweights=weights, bias=True))

    def spread_penalty(self, rows: float | None) -> None:
        """Charge the penalties once over so many rows; with None, as in a first epoch."""
        first = 0 if self.config.penalizes_upfront else -1
        self.step_state[StepState.PENALTY_PER_ROW] = 1 / rows if rows else first

    def used_slots(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The slots that have any state."""
        state = self.slot_state[start:stop]
        words = state.reshape(-1, math.prod(state.shape[1:])).view(np.int64)
        is_used = words[:, 0] != 0 if words.shape[1] == 1 else words.any(axis=1)
        return start + np.flatnonzero(is_used)

    def step(self, lane: int, penalty: np.ndarray | float = 1.0) -> Step:
        """The optimizer's view of the present moment, for use on arrays."""
        return Step.of(self._hyperparams[:, lane].tolist(), self.step_state.tolist(), penalty)

    def slot_weights(
        self, slots: np.ndarray, lane: int = 0, state: np.ndarray | None = None
    ) -> np.ndarray:
        """Some slots' weights in the data's units. `state` is theirs, if it is gathered already."""
        weights = np.empty(len(slots), self.config.slot_dtype)
        for start in range(0, len(slots), CACHED_SLOTS):
            part = slice(start, start + CACHED_SLOTS)
            own = self._at(slots[part], lane) if state is None else state[part]
            scale, penalty = self.config.standardization.of_slots(slots[part])
            standardized = self.config.optimizer.weight(tuple(own.T), self.step(lane, penalty))
            np.multiply(standardized, scale, out=weights[part])
        return weights

    def linear_weights(self, lane: int = 0) -> tuple[np.ndarray, float]:
        """The linear terms' weights in the data's units, and the intercept."""
        weights = self.config.optimizer.weight(*self._terms(lane))
        return self.config.standardization.to_data_units(weights)

    def nonzero_weights(self, lane: int) -> int:
        hashed = self.slot_weights(self.used_slots(), lane)
        return int(np.count_nonzero(hashed) + np.count_nonzero(self.linear_weights(lane)[0]))

    def set_slot_weights(self, slots: np.ndarray, weights: np.ndarray, lane: int = 0) -> None:
        scale, penalty = self.config.standardization.of_slots(slots)
        state, step = tuple(self._at(slots, lane).T), self.step(lane, penalty)
        state = self.config.optimizer.with_weight(state, weights / scale, step)
        _put(self.slot_state, slots, lane, state)

    def set_linear_weights(self, weights: np.ndarray, intercept: float, lane: int = 0) -> None:
        standardized = self.config.standardization.from_data_units(weights, intercept)
        state, step = self._terms(lane)
        state = self.config.optimizer.with_weight(state, standardized, step)
        _put(self.term_state, slice(len(standardized)), lane, state)

    def shift_intercept(self, amount: float, lane: int = 0) -> None:
        weights, intercept = self.linear_weights(lane)
        self.set_linear_weights(weights, intercept + amount, lane)

    @property
    def counts_rows_repeatedly(self) -> bool:
        """Whether the state holds several epochs of the same rows, which `start_run` will undo."""
        return bool(self.config.penalizes_upfront and self.step_state[StepState.PENALTY_TIME] != 1)

    def start_run(self, rate: float | None = None) -> None:
        """Get ready for new rows: undo the decay, and count old rows once, not once an epoch."""
        if self.counts_rows_repeatedly:
            self._as_one_epoch(rate)
        self.step_state[StepState.RATE_SCALE] = 1
        crosses = max(self.step_state[StepState.CROSS_RATE_SCALE], self.config.balanced_cross_scale)
        self.step_state[StepState.CROSS_RATE_SCALE] = crosses
        self.spread_penalty(None)
        if self.pairs:
            self.pairs.continue_admitting()

    def _as_one_epoch(self, rate: float | None) -> None:
        slots, once = self.used_slots(), self.config.optimizer.as_one_epoch
        step = self.step(0, self.config.standardization.of_slots(slots)[1])
        _put(self.slot_state, slots, 0, once(tuple(self._at(slots, 0).T), step))
        _put(self.term_state, slice(self.config.n_terms + 1), 0, once(*self._terms(0)))
        self.step_state[StepState.PENALTY_TIME] = 1
        if rate:
            hashed, linear = self.slot_weights(slots), self.linear_weights()
            self._set_candidates([self.candidates[0]._replace(learning_rate=rate)])
            self.set_slot_weights(slots, hashed)
            self.set_linear_weights(*linear)

    def _set_candidates(self, candidates: Sequence[Hyperparams]) -> None:
        self.candidates = list(candidates)
        spare = [candidates[-1]] * (self.lanes - len(candidates))
        rates, l1, l2 = np.array([*candidates, *spare]).T
        beta = self.config.optimizer.beta * self.config.standardization.gradient_unit
        rows = [rates, 1 / rates, l1, l2, np.full(self.lanes, beta)]
        self._hyperparams = np.array(rows, np.float64)

    def _at(self, slots: np.ndarray, lane: int) -> np.ndarray:
        return self.slot_state.take(slots, axis=0)[:, :, lane]

    def _terms(self, lane: int) -> tuple[WeightState, Step]:
        state = self.term_state[: self.config.n_terms + 1, :, lane].T
        return tuple(state), self.step(lane, self.config.standardization.penalty)

    def _scratch(self, features: int, dtype: type | np.dtype) -> np.ndarray:
        room = (features // 16 + 2) * 16 * self.lanes  # whole cache lines, and a block to spare
        return aligned_zeros((STATE + self.config.optimizer.state_size, room), dtype)

    def _run(
        self,
        batch: Batch,
        offset: float,
        loss_sums: np.ndarray,
        learns: bool = False,
        margins: np.ndarray = NOTHING,
        epoch_losses: np.ndarray = NOTHING,
    ) -> None:
        arguments = self._arguments(batch, offset, loss_sums, learns, margins, epoch_losses)
        training_kernel(self._variant)(*arguments, self._sums)

    @property
    def _variant(self) -> KernelVariant:
        config = self.config
        return KernelVariant(
            config.kind, config.loss, config.optimizer, self.lanes, config.n_terms > 0
        )

    def _arguments(
        self,
        batch: Batch,
        offset: float,
        loss_sums: np.ndarray,
        learns: bool,
        margins: np.ndarray = NOTHING,
        epoch_losses: np.ndarray = NOTHING,
    ) -> tuple[LearnerArrays, BatchArrays, KernelTask]:
        config = self.config
        longest = np.diff(batch.starts).max(initial=0) if batch.width is None else batch.width
        if self._sums:  # a mini-batch is stepped as one long row
            added = int(batch.starts[-1] - batch.starts[0])
            longest += min(config.n_slots, int(self.step_state[StepState.BATCH_SLOTS]) + added)
        if self._slot_scratch.shape[1] < (longest + TAIL_BLOCK) * self.lanes:
            self._slot_scratch = self._scratch(2 * longest, config.slot_dtype)
        arrays = LearnerArrays(
            self.slot_state,
            self.term_state,
            self._term_scaling,
            config.standardization.slots,
            config.crosses,
            self._hyperparams,
            self.step_state,
            loss_sums,
            self._slot_scratch,
            self._term_scratch,
        )
        weights = NOTHING if batch.weights is None else batch.weights
        by_row = batch.labels, weights, float(offset), batch.offsets
        rows = BatchArrays(*batch.for_kernels(), *by_row)
        return arrays, rows, KernelTask(learns, float(config.batch_size), margins, epoch_losses)


def _first_step_state(config: LearnerConfig) -> np.ndarray:
    state = np.zeros(len(StepState))
    state[StepState.PENALTY_TIME] = config.penalizes_upfront
    state[StepState.RATE_SCALE] = 1
    state[StepState.DECAY] = config.decay
    state[StepState.CROSS_RATE_SCALE] = config.cross_rate_scale
    state[StepState.FORGETTING] = 1 - 0.5 ** (1 / config.half_life) if config.half_life else 0
    return state


def _put(table: np.ndarray, places: np.ndarray | slice, lane: int, state: WeightState) -> None:
    for index, part in enumerate(state):
        table[places, index, lane] = part
