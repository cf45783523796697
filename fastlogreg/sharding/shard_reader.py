"""The rows of a shard: reading them, holding a few out, and telling whether they are sorted."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastlogreg.features.batches.batch import Batch, BatchQueue
from fastlogreg.features.batches.data import Data
from fastlogreg.features.encoding.sketch import SlotSketch
from fastlogreg.options import RunOptions
from fastlogreg.sharding.messages import BufferedReporter
from fastlogreg.sharding.shards import Shard
from fastlogreg.state.log import ClassWeights
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training.loaders.loader import TRIAL_ROWS
from fastlogreg.training.loaders.order import LabelRuns, LabelSummary

HELD_OUT_ROWS = 1 << 15  # of a round, which set the step size of its merge and are then learned
MAX_HELD_OUT = 1 / 16
MAX_EXPLAINED = 0.2  # of the labels' variance, by which shard a row is in


class ShardInput(NamedTuple):
    """How every shard of one input is read."""

    label: str | None
    class_weights: ClassWeights


def read_shard(
    spec: ModelSpec,
    shard: Shard,
    source: ShardInput,
    run: RunOptions,
    messages: BufferedReporter,
    sketch: SlotSketch | None = None,
) -> Iterator[Batch]:
    """A shard's batches. Reading them adds to the labels of `spec`, and to `sketch`."""
    with messages.allowing_no_rows():
        for labeled in spec.examples(Data(shard.files, source.label), run, messages):
            if sketch and labeled.encoded:
                sketch.observe(labeled.encoded, labeled.used)
            yield labeled.batch.with_class_weights(*source.class_weights)


class HoldOut:
    """Takes a few rows evenly out of a shard's batches, and summarises all their labels."""

    def __init__(self, round_rows: int) -> None:
        self.fraction = min(HELD_OUT_ROWS / round_rows, MAX_HELD_OUT)
        self.batches: list[Batch] = []
        self.rows = self.held_rows = 0
        self.sums = np.zeros(3)  # of the weights, the labels and their squares
        self.has_runs = False

    def rest_of(self, source: Iterator[Batch]) -> Iterator[Batch]:
        """The rows that are not held out."""
        queue = BatchQueue(source)
        if not (head := list(queue.parts(TRIAL_ROWS))):
            return
        runs = LabelRuns(np.concatenate([batch.labels for batch in head]))
        self.has_runs = runs.is_sorted
        released = (head.pop(0) for _ in range(len(head)))  # each is freed once learned
        for batch in itertools.chain(released, queue):
            self.has_runs |= runs.too_long(batch.labels) is not None
            weights = batch.row_weights()
            weighted = weights * batch.labels
            self.sums += weights.sum(), weighted.sum(), (weighted * batch.labels).sum()
            self.rows += len(batch)
            count = min(math.ceil(self.rows * self.fraction), HELD_OUT_ROWS) - self.held_rows
            if count:
                self.batches.append(batch.take(np.arange(len(batch) - count, len(batch))))
                self.held_rows += count
            if count < len(batch):
                yield batch[: len(batch) - count]

    @property
    def label_sum(self) -> float:
        """The weighted sum of the labels so far."""
        return float(self.sums[1])

    def labels(self) -> LabelSummary:
        """The weight, mean and variance of the labels so far, and whether they come in runs."""
        mean, square = self.sums[1:] / (self.sums[0] or 1)
        return LabelSummary(self.sums[0], mean, square - mean**2, self.has_runs)


def is_sorted(shards: Sequence[LabelSummary]) -> bool:
    """Whether the labels come in runs, or differ too much between shards for a merge."""
    weights, means, variances, runs = np.array(shards, float).T
    if runs.any() or not weights.any():
        return bool(runs.any())
    between = weights @ (means - np.average(means, weights=weights)) ** 2
    return bool(between > MAX_EXPLAINED * (between + weights @ variances))
