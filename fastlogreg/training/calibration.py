"""Calibrating the intercept at the end of a run.

A model's *level* is the margin of its mean prediction. An online learner's follows its last few
hundred clicks. That is right when the click rate has moved for good, and wrong when it only wobbles
or follows the time of day. So the level is read on a fixed sample of rows as learning goes on, and
in the end is set to its moving average, over the window that would have forecast it best.
"""

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.optim.grid import LearnerGrid
from fastlogreg.optim.learner import Learner
from fastlogreg.state.log import Progress
from fastlogreg.training.loaders.order import has_new_constant

SAMPLE_ENTRIES = 1 << 17  # fewer, and the level follows the luck of these rows
EVENTS_APART = 32  # of the rarer class, between readings
FEWEST_EVENTS = 3000  # to average over, which sets the level to about 2%
FEWEST_ROWS_APART = 4096
READINGS = 32  # later ones are a thirty-second further on than the last
FEWEST_READINGS = 8
GRID = 256  # evenly spaced points that the readings are interpolated to
RUNS_REMEMBERED = 8  # the readings go back at most so many times the latest run's rows

Levels = list[list[float]]  # rows and levels, both counted from where a run ended


class InterceptCalibrator:
    """Reads each candidate's level during one epoch, and then moves its intercept."""

    def __init__(
        self, grid: LearnerGrid, first: Batch, epoch_rows: int, offset: float, progress: Progress
    ) -> None:
        """`epoch_rows` is 0 if they are not known."""
        self.grid, self.epoch_rows, self.offset, self.progress = grid, epoch_rows, offset, progress
        positives = np.count_nonzero(first.labels > first.labels.mean())
        rate = (min(positives, len(first) - positives) + 1) / len(first)
        self.interval = int(EVENTS_APART / rate)
        # With rare clicks few rows carry the mean, so it takes many.
        rows = min(
            max(self.interval, SAMPLE_ENTRIES * len(first) // first.entries, 256), len(first)
        )
        self.sample = first.take(np.arange(rows) * len(first) // rows)

    def read_if_due(self, rows: int) -> int:
        """Read the levels if it is time to. Returns the row at which the next reading is due."""
        readings = self.progress.readings
        if not readings or rows >= self._next_reading():
            readings.append(self._read(rows))
        return self._next_reading()

    def look_for_blocks(self, batch: Batch, n_fixed: int) -> None:
        """Note a column that holds one value for a block of rows and then another, as a date does.

        It carries part of the level, so readings on a fixed sample would mislead.
        """
        self.progress.has_blocks |= has_new_constant(batch, n_fixed, self.progress.constant_slots)

    def calibrate(self, rows: int, earlier: Levels) -> list[Levels]:
        """Move the intercepts. Returns what each candidate should remember for its next run."""
        if self.progress.has_blocks:
            return []
        table = np.array([*self.progress.readings, self._read(rows)])
        with np.errstate(all="ignore"):  # a candidate that has diverged is dealt with elsewhere
            return [
                self._calibrate_one(learner, lane, table[:, [0, at + 1]], earlier)
                for at, (learner, lane) in enumerate(self.grid)
            ]

    def _next_reading(self) -> int:
        last = self.progress.readings[-1][0]
        apart = max(self.interval, FEWEST_ROWS_APART, max(last, self.epoch_rows) // READINGS)
        return int(last + apart)

    def _read(self, rows: int) -> list[float]:
        loss = self.grid.config.loss
        with np.errstate(all="ignore"):
            means = loss.prediction(self.grid.margins(self.sample, self.offset)).mean(axis=0)
            return [rows, *map(loss.link, means.tolist())]

    def _calibrate_one(
        self, learner: Learner, lane: int, readings: np.ndarray, earlier: Levels
    ) -> Levels:
        (_, start), (rows, now) = readings[0], readings[-1]
        points = np.vstack([np.reshape(earlier, (-1, 2))[:-1] + np.array([0, start]), readings])
        if len(points) < FEWEST_READINGS:
            return (points - [rows, now]).tolist()
        span = min((rows - points[0, 0]) * (1 if earlier else 7 / 8), RUNS_REMEMBERED * rows)
        grid = np.linspace(rows - span, rows, GRID)
        levels = np.interp(grid, *points.T)
        shortest = min(GRID * self.interval * FEWEST_EVENTS / EVENTS_APART / span, GRID)
        target = _forecast(levels, round(GRID * min(rows / span, 1 / 4)), shortest)
        loss, margins = learner.config.loss, learner.margins(self.sample, self.offset)[:, lane]
        learner.shift_intercept(loss.matching_shift(margins, float(loss.prediction(target))), lane)
        return np.column_stack([(grid - rows).round(), (levels - target).round(5)]).tolist()


def _forecast(levels: np.ndarray, ahead: int, shortest: float) -> float:
    """The last moving average, of the length that has best forecast the next `ahead` levels."""
    sums = np.append(0, levels.cumsum())
    ends = np.arange(1, len(levels) + 1)
    future = (sums[ahead + 1 :] - sums[1:-ahead]) / ahead
    best = np.inf, levels[-1]
    for length in 2 ** np.arange(GRID.bit_length()):
        starts = np.maximum(ends - np.maximum(length, int(shortest)), 0)
        past = (sums[ends] - sums[starts]) / (ends - starts)
        best = min(best, (((past[:-ahead] - future)[GRID // 8 :] ** 2).mean(), past[-1]))
    return float(best[1])


def match_mean(learner: Learner, rows: Batch, offset: float, mean: float | None = None) -> None:
    """Move the intercept until these rows' mean prediction is `mean`; by default, their label's."""
    mean = float(np.average(rows.labels, weights=rows.weights)) if mean is None else mean
    margins = learner.margins(rows, offset)[:, 0]
    learner.shift_intercept(learner.config.loss.matching_shift(margins, mean, rows.weights))
