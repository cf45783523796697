"""An online learner: the optimizer's state for one set of hyperparameters, or for several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.batches.sparse_rows import SparseRows
from fastlogreg.models.losses import averaging_weights
from fastlogreg.models.outputs import Intercept, as_column
from fastlogreg.optim.config import Hyperparams, LearnerConfig
from fastlogreg.optim.kernel import BatchArrays, KernelTask, KernelVariant, training_kernel
from fastlogreg.optim.optimizers import WeightState
from fastlogreg.optim.pair_learner import PairLearner, PairSnapshot
from fastlogreg.optim.step_state import Step, StepState
from fastlogreg.optim.storage import CACHED_WEIGHTS, new_storage
from fastlogreg.optim.tables import LearnerArrays

MAX_LANES = 8
NOTHING = np.empty(0)


@dataclass(frozen=True)
class LearnerSnapshot:
    """A copy of one candidate's state: what is saved, sent to workers, or restored on failure."""

    config: LearnerConfig
    hyperparams: Hyperparams
    slot_state: SparseRows  # [slot, state], and then the class if there are several
    term_state: np.ndarray  # [linear term or intercept, state]
    step_state: np.ndarray
    loss_sums: np.ndarray  # of the losses and of the row weights, in the current epoch
    pairs: PairSnapshot | None = None


class Learner:
    """Trains up to eight candidates on the same rows, one in each vector lane.

    With an interaction it has one candidate, and its methods on weights mean the linear ones. A
    multiclass model has one too, with its classes in the lanes; it adds a class on meeting it.
    """

    def __init__(self, config: LearnerConfig, candidates: Sequence[Hyperparams]) -> None:
        self.config = config
        self.lanes = 1 if len(candidates) == 1 else MAX_LANES
        self.storage = new_storage(config, self.lanes)
        self._set_candidates(candidates)
        self.step_state = _first_step_state(config)
        self.loss_sums = np.zeros(self.lanes + 1)  # by candidate, then the sum of the row weights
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
        state = self.storage.slots_at(slots, lane)
        return LearnerSnapshot(
            self.config,
            self.candidates[lane],
            SparseRows(self.config.n_slots, slots.astype(np.int32, copy=False), state),
            self.storage.terms(lane).copy(),
            self.step_state.copy(),
            self.loss_sums[[lane, -1]],
            pairs,
        )

    def restore(self, snapshot: LearnerSnapshot) -> None:
        """Take a snapshot's state. Slots that it lacks keep theirs. For a single candidate."""
        self.resize_classes(snapshot.config.n_classes)
        self._set_candidates([snapshot.hyperparams])
        self.storage.put_slots(snapshot.slot_state.slots, snapshot.slot_state.values)
        self.storage.terms()[:] = snapshot.term_state
        if self.step_state[StepState.BATCH_ROWS]:
            self.storage.clear_sums()
        self.step_state[:], self.loss_sums[:] = snapshot.step_state, snapshot.loss_sums
        if self.pairs and snapshot.pairs:
            self.pairs.restore(snapshot.pairs)

    def clear_slots(self) -> None:
        """Forget the state of every slot, before a whole snapshot is restored."""
        self.storage.clear_slots()
        if self.pairs:
            self.pairs.index[:] = 0

    def learn(self, batch: Batch, offset: float = 0.0, threads: int = 1) -> None:
        """Take a step on each row, or on each full mini-batch. Only an interaction uses threads."""
        task = self._task(learns=True)
        for part in self._of_known_classes(batch):
            if self.pairs:
                arguments = self._arguments(part, offset, self.loss_sums, task)
                self.pairs.learn(part, self._variant, arguments, threads)
            else:
                self._run(part, offset, self.loss_sums, task)

    def end_epochs(self, batch: Batch, offset: float, epochs: int = 1) -> np.ndarray:
        """Learn a batch as the end of an epoch, or as whole epochs. Returns their sums of loss."""
        losses = np.empty(epochs)
        if not self.pairs:
            self._run(batch, offset, self.loss_sums, self._task(True, epoch_losses=losses))
            return losses
        for epoch in range(epochs):
            self.loss_sums *= epoch == 0
            self.learn(batch, offset)
            task = self._task(True, epoch_losses=losses[epoch : epoch + 1])
            self._run(batch[:0], offset, self.loss_sums, task)
            self.pairs.end_epoch()
        return losses

    def add_losses(self, batch: Batch, offset: float, sums: np.ndarray) -> None:
        """Add to sums that are like `loss_sums`, for the known classes, and learn nothing."""
        for part in batch.with_classes_below(self.config.n_classes).steps():
            if self.pairs:
                losses = self.config.loss.value(self.margins(part, offset)[:, 0], part.labels)
                sums += (losses * part.row_weights()).sum(), part.row_weights().sum()
            else:
                self._run(part, offset, sums, self._task(learns=False))

    def margins(self, batch: Batch, offset: float = 0.0) -> np.ndarray:
        """The margins by row and candidate's lane, and then by class if there are several."""
        margins = np.empty((len(batch), self.lanes, *self.config.outputs))
        self._run(batch, offset, np.zeros_like(self.loss_sums), self._task(False, margins.ravel()))
        return margins + self.pairs.scorer.margins(batch)[:, None] if self.pairs else margins

    def margin_variance(self, batch: Batch) -> float | None:
        """The variance of the first candidate's margins on some rows, if each has but one."""
        if self.config.n_classes:
            return None
        margins, weights = self.margins(batch)[:, 0], averaging_weights(batch)
        return float(np.cov(margins, aweights=weights, bias=True))

    def spread_penalty(self, rows: float | None) -> None:
        """Charge the penalties once over so many rows; with None, as in a first epoch."""
        first = 0 if self.config.penalizes_upfront else -1
        self.step_state[StepState.PENALTY_PER_ROW] = 1 / rows if rows else first

    def set_classes(self, sources: Sequence[int]) -> None:
        """Give each class the state of the class with some old number. -1 makes a new class.

        That starts with no weights, and with the lowest of the intercepts.
        """
        places, lowest = np.array(sources), self.config.optimizer.weight(*self._terms(0))[-1].min()
        self.storage.set_classes(places)
        self.config = replace(self.config, n_classes=len(places))
        self._set_candidates(self.candidates)
        new = self.storage.terms()[-1][:, places < 0]
        state = self.config.optimizer.with_weight(tuple(new), new[0] + lowest, self.step(0, 0.0))
        self.storage.terms()[-1][:, places < 0] = _stacked(state).T

    def resize_classes(self, count: int) -> None:
        """Add classes at the end, or drop them there, until there are so many."""
        if count != (old := self.config.n_classes):
            self.set_classes([*range(min(old, count)), *[-1] * (count - old)])

    def used_slots(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The slots that have any state."""
        return self.storage.used_slots(start, stop)

    def step(self, lane: int, penalty: np.ndarray | float = 1.0) -> Step:
        """The optimizer's view of the present moment, for use on arrays."""
        return Step.of(self._hyperparams[:, lane].tolist(), self.step_state.tolist(), penalty)

    def in_parts(self, slots: np.ndarray) -> Iterator[slice]:
        """Some slots' places, as many at a time as NumPy can work on within the cache."""
        step = CACHED_WEIGHTS // (self.config.n_classes or 1)
        return (slice(start, start + step) for start in range(0, len(slots), step))

    def slot_weights(
        self, slots: np.ndarray, lane: int = 0, state: np.ndarray | None = None
    ) -> np.ndarray:
        """Some slots' weights in the data's units. `state` is theirs, if it is gathered already."""
        weights = np.empty((len(slots), *self.config.outputs), self.config.slot_dtype)
        for part in self.in_parts(slots):
            own = self.storage.slots_at(slots[part], lane) if state is None else state[part]
            standardized = self.config.optimizer.weight(*self._slots(slots[part], lane, own))
            scale = self.config.standardization.of_slots(slots[part])[0]
            np.multiply(standardized, as_column(scale, weights), out=weights[part])
        return weights

    def linear_weights(self, lane: int = 0) -> tuple[np.ndarray, Intercept]:
        """The linear terms' weights in the data's units, and the intercept."""
        weights = self.config.optimizer.weight(*self._terms(lane))
        return self.config.standardization.to_data_units(weights)

    def nonzero_weights(self, lane: int) -> int:
        hashed = self.slot_weights(self.used_slots(), lane)
        return int(np.count_nonzero(hashed) + np.count_nonzero(self.linear_weights(lane)[0]))

    def set_slot_weights(self, slots: np.ndarray, weights: np.ndarray, lane: int = 0) -> None:
        for part in self.in_parts(slots):
            own = slots[part]
            state, step = self._slots(own, lane, self.storage.slots_at(own, lane))
            scale = as_column(self.config.standardization.of_slots(own)[0], weights)
            state = self.config.optimizer.with_weight(state, weights[part] / scale, step)
            self.storage.put_slots(own, _stacked(state), lane)

    def set_linear_weights(self, weights: np.ndarray, intercept: Intercept, lane: int = 0) -> None:
        standardized = self.config.standardization.from_data_units(weights, intercept)
        state, step = self._terms(lane)
        state = self.config.optimizer.with_weight(state, standardized, step)
        self.storage.terms(lane)[:] = _stacked(state)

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
        for own in (slots[part] for part in self.in_parts(slots)):
            state = once(*self._slots(own, 0, self.storage.slots_at(own)))
            self.storage.put_slots(own, _stacked(state))
        self.storage.terms()[:] = _stacked(once(*self._terms(0)))
        self.step_state[StepState.PENALTY_TIME] = 1
        if rate:
            hashed, linear = self.slot_weights(slots), self.linear_weights()
            self._set_candidates([self.candidates[0]._replace(learning_rate=rate)])
            self.set_slot_weights(slots, hashed)
            self.set_linear_weights(*linear)

    def _set_candidates(self, candidates: Sequence[Hyperparams]) -> None:
        self.candidates = list(candidates)
        spare = [candidates[-1]] * (self.storage.lanes - len(candidates))
        rates, l1, l2 = np.array([*candidates, *spare]).T
        beta = self.config.optimizer.beta * self.config.standardization.gradient_unit
        rows = [rates, 1 / rates, l1, l2, np.full(len(rates), beta)]
        self._hyperparams = np.array(rows, np.float64)

    def _slots(self, slots: np.ndarray, lane: int, state: np.ndarray) -> tuple[WeightState, Step]:
        parts = tuple(state.swapaxes(0, 1))
        penalty = self.config.standardization.of_slots(slots)[1]
        return parts, self.step(lane, as_column(penalty, parts[0]))

    def _terms(self, lane: int) -> tuple[WeightState, Step]:
        parts = tuple(self.storage.terms(lane).swapaxes(0, 1))
        return parts, self.step(lane, as_column(self.config.standardization.penalty, parts[0]))

    def _of_known_classes(self, batch: Batch) -> Iterator[Batch]:
        """The batch in parts, with a class added just before its first row."""
        while self.config.n_classes and (is_new := batch.labels >= self.config.n_classes).any():
            yield from batch[: (first := int(is_new.argmax()))].steps()
            batch = batch[first:]
            self.resize_classes(int(batch.labels[0]) + 1)
        yield from batch.steps()

    def _run(self, batch: Batch, offset: float, loss_sums: np.ndarray, task: KernelTask) -> None:
        arguments = self._arguments(batch, offset, loss_sums, task)
        training_kernel(self._variant)(*arguments, self.storage.sums)

    def _task(
        self, learns: bool, margins: np.ndarray = NOTHING, epoch_losses: np.ndarray = NOTHING
    ) -> KernelTask:
        return KernelTask(learns, float(self.config.batch_size), margins, epoch_losses)

    @property
    def _variant(self) -> KernelVariant:
        config = self.config
        return KernelVariant(
            config.kind, config.loss, config.optimizer, self.storage.lanes, config.n_terms > 0
        )

    def _arguments(
        self, batch: Batch, offset: float, loss_sums: np.ndarray, task: KernelTask
    ) -> tuple[LearnerArrays, BatchArrays, KernelTask]:
        config, storage = self.config, self.storage
        batch = storage.for_kernel(batch, task.learns, int(self.step_state[StepState.BATCH_SLOTS]))
        arrays = LearnerArrays(
            storage.slot_state,
            storage.term_state,
            storage.term_scaling,
            storage.slot_scaling,
            config.crosses,
            self._hyperparams,
            self.step_state,
            loss_sums,
            storage.slot_scratch,
            storage.term_scratch,
            np.empty((2, config.n_classes), config.slot_dtype) if config.n_classes else None,
        )
        weights = NOTHING if batch.weights is None else batch.weights
        by_row = batch.labels, weights, float(offset), batch.offsets
        return arrays, BatchArrays(*batch.for_kernels(), *by_row), task


def _first_step_state(config: LearnerConfig) -> np.ndarray:
    state = np.zeros(len(StepState))
    state[StepState.PENALTY_TIME] = config.penalizes_upfront
    state[StepState.RATE_SCALE] = 1
    state[StepState.DECAY] = config.decay
    state[StepState.CROSS_RATE_SCALE] = config.cross_rate_scale
    state[StepState.FORGETTING] = config.forgetting
    return state


def _stacked(state: WeightState) -> np.ndarray:
    """The parts of a state as one array, with the kind of state as its second axis."""
    return np.stack(np.broadcast_arrays(*state), axis=1)
