"""Measurements during a run's first epoch, whose rows the model has not seen before."""

import sys
from collections.abc import Iterator

import numpy as np

from fastlogreg.features.batches.batch import Batch, BatchQueue
from fastlogreg.optim.grid import LearnerGrid
from fastlogreg.state.train_state import TrainState
from fastlogreg.training.calibration import InterceptCalibrator
from fastlogreg.training.importance import MIN_ROWS, ImportanceMeter

GROWTH = 4  # each measurement comes a quarter further on than the last
LONGEST_GAP = 1 << 21


class FirstEpoch:
    """Records the learning curve and the columns' importance, and lets the calibrator read.

    It cuts the batches at fixed row positions, so that nothing depends on the chunk size.
    """

    def __init__(
        self,
        state: TrainState,
        grid: LearnerGrid,
        offset: float,
        calibrator: InterceptCalibrator | None,
    ) -> None:
        self.log, self.grid, self.offset, self.calibrator = state.log, grid, offset, calibrator
        featurizer = state.spec.featurizer
        self.n_fixed = featurizer.n_fixed
        self.meter = featurizer.column_groups() and ImportanceMeter(featurizer.as_table())

    def batches(self, rows: BatchQueue, done: int) -> Iterator[Batch]:
        """The rows from `done` on. Each batch must be learned before the next is asked for."""
        earlier = self.log.earlier_rows  # a change of columns starts the measurements again
        before, start, end = self.log.rows - earlier, -1, -1
        while True:
            reading = self.calibrator.read_if_due(done) if self.calibrator else sys.maxsize
            if start < before + done:
                start, end = _next_measurements(before + done)
            is_due = start == before + done
            if is_due and self.meter:
                batch = self.meter.take(rows, end - start)
            else:
                batch = rows.some(min((end if is_due else start) - before, reading) - done)
            if batch is None:
                return
            if is_due:
                self._measure(batch, earlier + start)
            done += len(batch)
            yield batch

    def _measure(self, batch: Batch, position: int) -> None:
        log, sums, best = self.log, self.grid.loss_sums(), int(self.grid.mean_losses().argmin())
        if weight := log.weight_sum + sums[-1]:
            log.curve.append([position, float((log.loss_sum + sums[best]) / weight)])
        if self.calibrator and self.n_fixed:
            self.calibrator.look_for_blocks(batch, self.n_fixed)
        if self.meter:
            with np.errstate(all="ignore"):
                log.add_importance(
                    self.meter.measure(*self.grid[best], batch, self.offset), position
                )


def _next_measurements(position: int) -> tuple[int, int]:
    """The row of the next measurement, from `position` on, and that of the one after."""
    start, end = -1, MIN_ROWS
    while start < position:
        start, end = end, end + min(max(end // GROWTH, MIN_ROWS), LONGEST_GAP)
    return start, end
