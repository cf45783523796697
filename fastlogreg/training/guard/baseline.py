"""The model that a resumed run starts from, and what it makes of the rows that the run reads."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.encoding.drift import DriftMonitor, SketchDriftMonitor
from fastlogreg.features.featurizer import LabeledBatch
from fastlogreg.models.losses import Loss
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.log import TrainingLog
from fastlogreg.state.train_state import TrainState
from fastlogreg.training.guard.expectation import ScoredSample
from fastlogreg.training.guard.guard import NewRows, ValidationChange
from fastlogreg.training.guard.row_sample import RowSample

Margins = Callable[[Batch], np.ndarray]


class Baseline(NamedTuple):
    """As much of the old model as the guard compares with."""

    log: TrainingLog
    margins: Margins
    monitor: DriftMonitor

    @classmethod
    def of_model(cls, model: FittedModel) -> "Baseline":
        """A copy that holds nothing of the model's file, and makes its table only to score."""
        light = model.for_scoring()
        return cls(model.log, lambda batch: light.weights.margins(batch), light.drift_monitor())

    @classmethod
    def of_state(cls, state: TrainState) -> "Baseline":
        """A view of a state, which costs nothing and holds only until the state learns a row."""
        monitor = SketchDriftMonitor(state.sketch) if state.sketch else DriftMonitor()
        return cls(state.log.copy(), margins_of(state), monitor)


def margins_of(state: TrainState) -> Margins:
    """What scores rows with a state's weights, as they are at the time."""
    return lambda batch: state.learner.margins(batch)[:, 0]


class RowObserver:
    """Gathers the guard's evidence from the rows of a run on this machine, as they pass."""

    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline
        self.rows, self.held_out = RowSample(), RowSample()
        self.held_out_loss = 0.0
        self.scored: tuple[Batch, np.ndarray] | None = None
        self.scored_held_out: tuple[Batch, np.ndarray] | None = None

    def watch(self, rows: Iterable[LabeledBatch]) -> Iterator[LabeledBatch]:
        """The training rows, unchanged. The baseline must hold until the last has passed."""
        for labeled in rows:
            self.baseline.monitor.observe(labeled.encoded)
            self.rows.add(labeled.batch)
            yield labeled
        self.scored = self._score(self.rows)

    def measure(self, validation: Iterable[Batch], loss: Loss) -> None:
        """Take the baseline's loss on the validation rows."""
        for rows in validation:
            batch = rows.with_classes_below(len(self.baseline.log.class_sums))
            losses = loss.value(self.baseline.margins(batch), batch.labels)
            self.held_out_loss += float((losses * batch.row_weights()).sum())
            if batch:
                self.held_out.add(batch)
        self.scored_held_out = self._score(self.held_out)

    def new_rows(self, state: TrainState) -> NewRows | None:
        """The evidence of the training rows once they are learned, unless they have no weight."""
        if self.scored is None:
            return None
        rows, sample = self.rows, ScoredSample(*self.scored, margins_of(state)(self.scored[0]))
        drifts = self.baseline.monitor.findings()
        return NewRows(rows.rows, rows.stretches, rows.typical_weight, sample, drifts)

    def validation_change(self, state: TrainState) -> ValidationChange | None:
        """The evidence of the validation rows, if there are any, once the run has ended."""
        if self.scored_held_out is None:
            return None
        sample = ScoredSample(*self.scored_held_out, margins_of(state)(self.scored_held_out[0]))
        before = self.held_out_loss / self.held_out.weight_sum
        return ValidationChange(
            self.held_out.rows, before, min(state.log.validation_history), sample
        )

    def _score(self, sample: RowSample) -> tuple[Batch, np.ndarray] | None:
        batch = sample.batch()
        return (batch, self.baseline.margins(batch)) if batch else None
