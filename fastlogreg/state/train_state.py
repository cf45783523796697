"""A model while it learns: whole tables that change in place, made from a fitted model and back."""

import contextlib
import copy
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastlogreg.errors import TrainingError
from fastlogreg.features.batches.sparse_rows import SparseRows
from fastlogreg.features.encoding.sketch import SlotSketch
from fastlogreg.features.labels.class_labels import ClassLabels
from fastlogreg.optim.learner import Learner
from fastlogreg.optim.pair_learner import PairSnapshot
from fastlogreg.runtime.threads import ordered_map
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.log import Progress, TrainingLog
from fastlogreg.state.spec import ModelSpec

TASK_SLOTS = 1 << 17
DIVERGED = "training diverged; lower --learning-rate (learning_rate), or leave it at 'auto'"


@dataclass
class TrainState:
    """All that training changes. `partial_fit` keeps it between calls."""

    spec: ModelSpec
    log: TrainingLog
    learner: Learner
    sketch: SlotSketch | None

    @classmethod
    def from_model(cls, model: FittedModel) -> "TrainState":
        """The state to go on from. It shares nothing with the model that training changes."""
        learner = Learner.from_snapshot(model.learner_to_resume())
        sketch = model.spec.featurizer.new_sketch(model.spec.settings)
        if sketch and model.sketch:
            sketch.restore(model.sketch)
        elif sketch and model.counts:
            sketch.restore_counts(model.slots, model.counts, model.log.rows)
        return cls(model.spec.with_own_labels(), copy.deepcopy(model.log), learner, sketch)

    def to_model(self, threads: int = 1, unfinished: Progress | None = None) -> FittedModel:
        """A copy of the state as a fitted model; with `unfinished`, as a checkpoint."""
        slots, state, hashed, *by_slot = self._gather(threads)
        linear, intercept = self.learner.linear_weights()
        if not (np.isfinite(linear).all() and np.isfinite(intercept).all()):
            raise TrainingError(DIVERGED)
        spec = self.spec.with_own_labels()
        if isinstance(spec.labels, ClassLabels):  # a checkpoint's reading is ahead of its learner
            spec = replace(spec, labels=spec.labels.taken(range(self.learner.config.n_classes)))
        pairs = self._pairs(is_checkpoint=bool(unfinished))
        slot_state = SparseRows(self.learner.config.n_slots, slots, state)
        return FittedModel(
            spec,
            copy.deepcopy(replace(self.log, unfinished=unfinished)),
            slots,
            hashed,
            linear,
            intercept,
            counts=self.sketch.summary(*by_slot) if self.sketch else None,
            learner=replace(self.learner.snapshot(slots[:0]), slot_state=slot_state, pairs=pairs),
            sketch=self.sketch.snapshot() if self.sketch and unfinished else None,
            pairs=pairs.weights() if pairs else None,
        )

    def freeze_labels(self) -> None:
        """End a run: an unknown label is now a mistake, and the classes are put in order."""
        self.spec.labels.freeze()
        labels = self.spec.labels
        if isinstance(labels, ClassLabels) and (order := labels.sorted_order()) != sorted(order):
            self.spec = replace(self.spec, labels=labels.taken(order))
            self.learner.set_classes(order)
            self.log.reorder_classes(order)

    @contextlib.contextmanager
    def rollback_on_failure(self, slots: np.ndarray | None) -> Iterator[None]:
        """Put everything back if the body fails. It may touch only `slots`, if they are given."""
        before = replace(self)
        learner, sketch = self.learner.snapshot(slots), self.sketch and self.sketch.snapshot(slots)
        self.log = self.log.copy()
        try:
            yield
        except BaseException:
            self.spec, self.log, self.learner = before.spec, before.log, before.learner
            if slots is None:
                self.learner.clear_slots()
            self.learner.restore(learner)
            if self.sketch and sketch:
                if slots is None:
                    self.sketch.records[:] = 0
                self.sketch.restore(sketch)
            raise

    def _pairs(self, is_checkpoint: bool) -> PairSnapshot | None:
        """The interaction's state, if there is one.

        Pending rows make resuming exact. A model that holds no values must not hold them.
        """
        if not (own := self.learner.pairs):
            return None
        holds_rows = is_checkpoint or (self.sketch and self.spec.settings.names)
        pairs = own.snapshot() if holds_rows else own.flushed_snapshot(self.learner.step_state)
        if not pairs.is_finite():
            raise TrainingError(DIVERGED)
        return pairs

    def _gather(self, threads: int) -> list[np.ndarray]:
        """The used slots, their state, their weights and their counts, in cache-sized tasks."""
        learner = self.learner
        step = TASK_SLOTS // (learner.config.n_classes or 1)

        def used(start: int) -> np.ndarray:
            return learner.used_slots(start, start + TASK_SLOTS).astype(np.int32)

        def gathered(slots: np.ndarray) -> list[np.ndarray]:
            state = learner.storage.slots_at(slots)
            with np.errstate(all="ignore"):
                hashed = learner.slot_weights(slots, state=state)
            if not (np.isfinite(state).all() and np.isfinite(hashed).all()):
                raise TrainingError(DIVERGED)
            return [state, hashed, *(self.sketch.by_slot(slots) if self.sketch else ())]

        def fill(start: int) -> None:
            own = slice(start, start + step)
            for whole, part in zip(results, gathered(slots[own]), strict=True):
                whole[own] = part

        starts = range(0, max(learner.config.n_slots, 1), TASK_SLOTS)
        slots = np.concatenate(list(ordered_map(used, starts, threads)))
        results = [
            np.empty((len(slots), *like.shape[1:]), like.dtype) for like in gathered(slots[:0])
        ]
        deque(ordered_map(fill, range(0, len(slots), step), threads), maxlen=0)
        return [slots, *results]
