"""The rows of a share: reading them, holding a few back, and telling whether they are sorted."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastlogreg.distributed.worker import BufferedReporter
from fastlogreg.features.batch import Batch, BatchQueue
from fastlogreg.features.examples import Data, Examples
from fastlogreg.features.sketch import SlotSketch
from fastlogreg.models.model import ModelSpec
from fastlogreg.options import RunOptions
from fastlogreg.training.loader import TRIAL_ROWS, reweighted
from fastlogreg.training.order import Runs
from fastlogreg.training.sharded.shards import Shard

HELD_ROWS = 1 << 15  # of a round, which tune its merge and are then learned
HELD_PART = 1 / 16  # at most
MOST_EXPLAINED = 0.2  # of the labels' variance, by which share a row is in


class Labels(NamedTuple):
    """Enough of one share's labels to tell whether the input is sorted by them."""

    weight: float
    mean: float
    variance: float
    has_runs: bool


def is_sorted(labels: Sequence[Labels]) -> bool:
    weights, means, variances, runs = np.array(labels, float).T
    if runs.any():
        return True
    if not weights.any():
        return False
    between = weights @ (means - np.average(means, weights=weights)) ** 2
    return bool(between > MOST_EXPLAINED * (between + weights @ variances))


def batches(
    spec: ModelSpec,
    shard: Shard,
    label: str | None,
    run: RunOptions,
    minutes: BufferedReporter,
    census: SlotSketch | None = None,
) -> Iterator[Batch]:
    with minutes.allowing_no_rows():
        for labeled in Examples.open(spec, Data(shard.files, label), run, minutes):
            if census:
                census.observe(labeled.encoded, labeled.used)
            yield labeled.batch


class Lesson:
    """The rows of one share. A few are held back, evenly, and all their labels are watched."""

    def __init__(self, round_rows: int, class_weights: tuple[float, float]) -> None:
        self.part = min(HELD_ROWS / round_rows, HELD_PART)
        self.class_weights = class_weights
        self.held: list[Batch] = []
        self.rows = self.held_rows = 0
        self.sums = np.zeros(3)  # of the weights, the labels and their squares
        self.has_runs = False

    def of(self, source: Iterator[Batch]) -> Iterator[Batch]:
        queue = BatchQueue(source)
        head = list(queue.parts(TRIAL_ROWS))
        if not head:
            return
        runs = Runs(np.concatenate([batch.labels for batch in head]))
        self.has_runs = runs.sorted
        released = (head.pop(0) for _ in range(len(head)))  # each is freed once learned
        for batch in itertools.chain(released, queue):
            self.has_runs |= runs.too_long(batch.labels) is not None
            batch = reweighted(batch, *self.class_weights)
            weights = batch.row_weights()
            weighted = weights * batch.labels
            self.sums += weights.sum(), weighted.sum(), (weighted * batch.labels).sum()
            self.rows += len(batch)
            count = min(math.ceil(self.rows * self.part), HELD_ROWS) - self.held_rows
            if count:
                self.held.append(batch.take(np.arange(len(batch) - count, len(batch))))
                self.held_rows += count
            if count < len(batch):
                yield batch[: len(batch) - count]

    @property
    def label_sum(self) -> float:
        return self.sums[1]

    def labels(self) -> Labels:
        mean, square = self.sums[1:] / (self.sums[0] or 1)
        return Labels(self.sums[0], mean, square - mean**2, self.has_runs)
