"""The first epoch of a run. Its rows are unseen, so this is where a model is measured honestly."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastlogreg.features.batch import Batch, BatchQueue
from fastlogreg.optim.grid import Panel, means
from fastlogreg.training.calibration import Gauge, levels_of, steady
from fastlogreg.training.importance import Exam, next_exam
from fastlogreg.training.order import first_slots
from fastlogreg.training.progress import Progress
from fastlogreg.training.state import TrainState

STRETCH = 64


class FirstPass:
    """Cuts the rows at fixed positions, for exams and for readings of the level."""

    def __init__(
        self,
        session: TrainState,
        panel: Panel,
        offset: float,
        gauge: Gauge | None,
        progress: Progress,
    ) -> None:
        self.record, self.panel, self.offset = session.record, panel, offset
        self.gauge, self.progress = gauge, progress
        feature_spec = session.spec.feature_spec
        self.width = len(feature_spec.fixed) if feature_spec else 0
        self.exam = Exam(feature_spec) if feature_spec else None

    def batches(self, rows: BatchQueue, done: int) -> Iterator[Batch]:
        """The rows from `done` on. Each batch must be learned before the next is asked for."""
        before, start, end = self.record.rows, -1, -1
        while True:
            reading = self._read_level_if_due(done)
            if start < before + done:
                start, end = next_exam(before + done)
            is_due = start == before + done
            if is_due and self.exam:
                batch = rows.take(min(end - start, self.exam.most_rows))
            else:
                batch = rows.some(min((end if is_due else start) - before, reading) - done)
            if batch is None:
                return
            if is_due:
                self._examine(batch, start)
            done += len(batch)
            yield batch

    def finish(self, done: int) -> list[list[list[float]]]:
        """Record the pass, and steady the levels. Returns what each setting remembers."""
        record, sums = self.record, self.panel.sums()
        record.rows += done
        record.weight_sum += float(sums[-1])
        record.loss_sum += float(sums[means(sums).argmin()])
        record.curve = [*record.curve, [record.rows, record.loss_sum / (record.weight_sum or 1)]]
        if not self.gauge or self.progress.in_stretches:
            return []
        table = np.array([*self.progress.readings, self._levels(self.gauge, done)])
        remembered = []
        for setting, (learner, lane) in enumerate(self.panel):
            readings = table[:, [0, setting + 1]]
            with np.errstate(all="ignore"):  # a setting that has diverged is dealt with elsewhere
                levels = steady(learner, lane, self.gauge, readings, record.levels, self.offset)
            remembered.append(levels)
        return remembered

    def _read_level_if_due(self, done: int) -> Any:
        """Returns when the next reading is due."""
        gauge, readings = self.gauge, self.progress.readings
        if not gauge:
            return math.inf
        if not readings or done >= gauge.next_reading(readings[-1][0]):
            readings.append(self._levels(gauge, done))
        return gauge.next_reading(readings[-1][0])

    def _levels(self, gauge: Gauge, done: int) -> list[float]:
        with np.errstate(all="ignore"):
            margins = self.panel.margins(gauge.rows, self.offset)
            return [done, *levels_of(self.panel.design.loss, margins)]

    def _examine(self, batch: Batch, position: int) -> None:
        record, sums = self.record, self.panel.sums()
        leader = int(means(sums).argmin())
        if weight := record.weight_sum + sums[-1]:
            loss = float((record.loss_sum + sums[leader]) / weight)
            record.curve = [*record.curve, [position, loss]]
        if self.exam:
            self._look_for_stretches(batch)
            with np.errstate(all="ignore"):
                record.add_exam(self.exam.sit(*self.panel[leader], batch, self.offset), position)

    def _look_for_stretches(self, batch: Batch) -> None:
        """A column that holds one value for a stretch of rows and then another, as a date does,
        carries part of the level. Readings on fixed rows would then mislead."""
        if self.gauge and len(batch) >= STRETCH:
            slots = first_slots(batch[:STRETCH], self.width)
            held = np.where((slots == slots[0]).all(axis=0), slots[0], -1)
            before = np.array(self.progress.held or held)
            if ((held != before) & (held >= 0) & (before >= 0)).any():
                self.progress.in_stretches = True
            self.progress.held = np.where(held >= 0, held, before).tolist()
