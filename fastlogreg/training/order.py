"""Telling a file that is sorted by label from one that merely drifts."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlogreg.features.batch import Batch, BatchQueue

# A run is too long when chance would give it with a probability of e^-300. A click rate that
# falls tenfold overnight stays well short of that.
SURPRISE = 300
FEWEST_CHANGES = 0.1  # of the changes of label that a random order has


class LabelSummary(NamedTuple):
    """Enough of one part's labels to tell whether an input is sorted by them."""

    weight: float
    mean: float
    variance: float
    has_runs: bool


class LabelRuns:
    """Watches for long runs of one label, given the rate of positives in the first rows."""

    def __init__(self, labels: np.ndarray) -> None:
        is_binary = ((labels == 0) | (labels == 1)).all()
        self.cut = 0.5 if is_binary else float(np.median(labels))  # amounts are high or low
        positive = labels > self.cut
        rate = (np.count_nonzero(positive) + 0.5) / (len(labels) + 1)
        self.limits = [math.ceil(SURPRISE / -math.log(chance)) for chance in (1 - rate, rate)]
        self.label = self.length = 0
        changes = np.count_nonzero(positive[1:] != positive[:-1])
        expected = 2 * len(labels) * rate * (1 - rate)
        self.one_class = not changes
        self.is_sorted = (
            bool(0 < changes < expected * FEWEST_CHANGES) or self.too_long(labels) is not None
        )
        self.label = self.length = 0

    def too_long(self, labels: np.ndarray) -> int | None:
        """How many of these next rows come before a run passes its limit, if one does."""
        marks = (labels > self.cut).tobytes()
        first, last = marks[0], marks[-1]
        before = self.length if first == self.label else 0
        lead = len(marks) - len(marks.lstrip(marks[:1]))
        trail = len(marks) - len(marks.rstrip(marks[-1:]))
        self.label, self.length = last, trail + (before if trail == len(marks) else 0)
        if before + lead > self.limits[first]:
            return self.limits[first] - before
        ends = [
            start + limit
            for label, limit in enumerate(self.limits)
            if limit < len(marks) and (start := marks.find(bytes([label]) * (limit + 1))) >= 0
        ]
        return min(ends, default=None)

    def while_mixed(self, rows: BatchQueue) -> Iterator[Batch]:
        """The rows up to the first run that is too long. The rest stay in the queue."""
        while batch := rows.peek():
            cut = self.too_long(batch.labels)
            yield from rows.parts(len(batch) if cut is None else cut)
            if cut is not None:
                return


def first_slots(batch: Batch, count: int) -> np.ndarray:
    """By row, the slots of the features that every row has."""
    return batch.slots[batch.starts[:-1, None] + np.arange(count)]


def is_in_time_order(batch: Batch, places: list[int]) -> bool:
    """Whether most rows share the hour of the row before. `places` are those of the hours' slots.

    In that order an hour's weight cannot be told from the level of all the others, and both end up
    wrong for the next day.
    """
    hours = first_slots(batch, max(places, default=-1) + 1)[:, places]
    return bool(((hours[1:] == hours[:-1]).sum(axis=0) > 0.9 * len(batch)).any())
