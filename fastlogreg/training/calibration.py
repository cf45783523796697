"""Steadying the overall level of a model's predictions at the end of a single pass.

An online learner's level follows its last few hundred clicks. That is right when the click rate has
moved for good, and wrong when it only wobbles or follows the time of day. So the level is read on
a fixed set of rows as learning goes on, and in the end is set to its recent average: over as long
a stretch as would have best foretold the levels that came next.
"""

from typing import NamedTuple

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.models.losses import Loss, matching_shift
from fastlogreg.optim.learner import Learner

GAUGE_ENTRIES = 1 << 17  # fewer, and the level follows the luck of these rows
EVENTS_APART = 32  # of the rarer class, between readings
FEWEST_EVENTS = 3000  # to average over, which sets the level to about 2%
FEWEST_ROWS_APART = 4096
READINGS = 32  # later ones are a thirty-second further on than the last
FEWEST_READINGS = 8
GRID = 256
RUNS_REMEMBERED = 8


class Gauge(NamedTuple):
    """The rows that the level is read on, and how often."""

    rows: Batch
    interval: int  # the rows in which EVENTS_APART are expected
    pass_rows: int  # 0 if they are not known

    @classmethod
    def of(cls, first: Batch, pass_rows: int) -> "Gauge":
        """With rare clicks few rows carry the mean, so it takes many."""
        positives = np.count_nonzero(first.labels > first.labels.mean())
        rate = (min(positives, len(first) - positives) + 1) / len(first)
        interval = int(EVENTS_APART / rate)
        rows = min(max(interval, GAUGE_ENTRIES * len(first) // first.entries, 256), len(first))
        return cls(first.take(np.arange(rows) * len(first) // rows), interval, pass_rows)

    def next_reading(self, last: float) -> int:
        apart = max(self.interval, FEWEST_ROWS_APART, max(last, self.pass_rows) // READINGS)
        return int(last + apart)


def levels_of(loss: Loss, margins: np.ndarray) -> list[float]:
    """For each setting, the margin of the mean prediction."""
    return [loss.margin(mean) for mean in loss.prediction(margins).mean(axis=0).tolist()]


def steady(
    learner: Learner,
    lane: int,
    gauge: Gauge,
    readings: np.ndarray,
    earlier: list[list[float]],
    offset: float,
) -> list[list[float]]:
    """Readings are rows and levels, from this run's start to its end.

    `earlier` has those of past runs, counted back from where they ended; so does the result.
    """
    (_, start), (rows, now) = readings[0], readings[-1]
    points = np.vstack([np.reshape(earlier, (-1, 2))[:-1] + np.array([0, start]), readings])
    if len(points) < FEWEST_READINGS:
        return (points - [rows, now]).tolist()
    span = min((rows - points[0, 0]) * (1 if earlier else 7 / 8), RUNS_REMEMBERED * rows)
    grid = np.linspace(rows - span, rows, GRID)
    levels = np.interp(grid, *points.T)
    shortest = min(GRID * gauge.interval * FEWEST_EVENTS / EVENTS_APART / span, GRID)
    target = _forecast(levels, round(GRID * min(rows / span, 1 / 4)), shortest)
    loss = learner.design.loss
    margins = learner.margins(gauge.rows, offset)[:, lane]
    learner.shift(matching_shift(loss, margins, float(loss.prediction(target))), lane)
    return np.column_stack([(grid - rows).round(), (levels - target).round(5)]).tolist()


def _forecast(levels: np.ndarray, ahead: int, shortest: float) -> float:
    sums = np.append(0, levels.cumsum())
    ends = np.arange(1, len(levels) + 1)
    future = (sums[ahead + 1 :] - sums[1:-ahead]) / ahead
    best = np.inf, levels[-1]
    for length in 2 ** np.arange(GRID.bit_length()):
        starts = np.maximum(ends - np.maximum(length, int(shortest)), 0)
        past = (sums[ends] - sums[starts]) / (ends - starts)
        best = min(best, (((past[:-ahead] - future)[GRID // 8 :] ** 2).mean(), past[-1]))
    return float(best[1])


def match_mean(learner: Learner, lane: int, rows: Batch, offset: float) -> None:
    """With all the rows at hand, the level can simply be made theirs, as the optimum's is."""
    margins = learner.margins(rows, offset)[:, lane]
    mean = float(np.average(rows.labels, weights=rows.weights))
    learner.shift(matching_shift(learner.design.loss, margins, mean, rows.weights), lane)
