"""Taking the wobble out of the mean prediction when one class is rare.

An online learner's overall level follows its last hundred or so clicks, which at a click rate of
0.1% leaves it several percent off. So the level is read on a fixed set of rows at intervals, and
in the end set to its average over the last few thousand clicks.
"""

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.learning.learner import Learner
from fastlogreg.learning.losses import LOGISTIC, matching_shift

EVENTS_APART = 64
READINGS = 64
RARE = 0.02


def reading_interval(labels: np.ndarray) -> int | None:
    """Rows between readings, or None if neither class is rare."""
    positives = np.count_nonzero(labels)
    rate = (min(positives, len(labels) - positives) + 1) / len(labels)
    return int(EVENTS_APART / rate) if rate < RARE else None


def level(learner: Learner, lane: int, probe: Batch) -> float:
    return float(LOGISTIC.prediction(learner.margins(probe)[:, lane]).mean())


def steady(learner: Learner, lane: int, probe: Batch, levels: list[float]) -> None:
    levels = [*levels[len(levels) // 4 :][-READINGS:], level(learner, lane, probe)]
    margins = learner.margins(probe)[:, lane]
    learner.shift(matching_shift(LOGISTIC, margins, float(np.mean(levels))), lane)


def match_mean(learner: Learner, lane: int, rows: Batch, offset: float) -> None:
    """With all the rows at hand, the level can simply be made theirs, as the optimum's is."""
    margins, mean = (
        learner.margins(rows, offset)[:, lane],
        np.average(rows.labels, weights=rows.weights),
    )
    learner.shift(matching_shift(learner.design.loss, margins, float(mean), rows.weights), lane)
