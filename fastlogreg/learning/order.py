"""Telling a file that is sorted by label from one that merely drifts."""

import math
from collections.abc import Iterator

import numpy as np

from fastlogreg.features.batch import Batch, RowQueue

# A run is too long when chance would give it with a probability of e^-300. A click rate that
# falls tenfold overnight stays well short of that.
SURPRISE = 300
FEWEST_CHANGES = 0.1  # of the changes of label that a random order has


class Runs:
    """Watches for long runs of one label, given the rate of positives in the first rows."""

    def __init__(self, labels: np.ndarray) -> None:
        is_binary = ((labels == 0) | (labels == 1)).all()
        self.cut = 0.5 if is_binary else float(np.median(labels))  # amounts are high or low
        positive = labels > self.cut
        rate = (np.count_nonzero(positive) + 0.5) / (len(labels) + 1)
        self.limits = [math.ceil(SURPRISE / -math.log(chance)) for chance in (1 - rate, rate)]
        self.label, self.length = False, 0
        changes = np.count_nonzero(positive[1:] != positive[:-1])
        expected = 2 * len(labels) * rate * (1 - rate)
        self.one_class = not changes
        self.sorted = (
            bool(0 < changes < expected * FEWEST_CHANGES) or self.too_long(labels) is not None
        )
        self.label, self.length = False, 0

    def too_long(self, labels: np.ndarray) -> int | None:
        """How many of these next rows come before a run passes its limit, if one does."""
        positive = labels > self.cut
        changes = np.flatnonzero(np.diff(positive, prepend=self.label))
        starts = np.concatenate([[-self.length], changes])
        lengths = np.diff(starts, append=len(labels))
        first_label = self.label
        self.label, self.length = bool(positive[-1]), int(lengths[-1])
        for run in np.flatnonzero(lengths > min(self.limits)).tolist():
            if lengths[run] > (limit := self.limits[(run + first_label) % 2]):
                return int(starts[run] + limit)
        return None

    def while_mixed(self, rows: RowQueue) -> Iterator[Batch]:
        """The rows up to the first run that is too long. The rest stay in the queue."""
        while batch := rows.peek():
            cut = self.too_long(batch.labels)
            yield from rows.parts(len(batch) if cut is None else cut)
            if cut is not None:
                return


def first_slots(batch: Batch, count: int) -> np.ndarray:
    """By row, the slots of the features that every row has."""
    return batch.slots[batch.starts[:-1, None] + np.arange(count)]


def follows_the_clock(batch: Batch, places: list[int]) -> bool:
    """Whether most rows share the hour of the row before. `places` are those of the hours' slots.

    In that order an hour's weight cannot be told from the level of all the others, and both end up
    wrong for the next day.
    """
    hours = first_slots(batch, max(places, default=-1) + 1)[:, places]
    return bool(((hours[1:] == hours[:-1]).sum(axis=0) > 0.9 * len(batch)).any())
