"""The mean label that a model expects of some new rows, and how far from it one may be."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.models.losses import Loss
from fastlogreg.state.log import TrainingLog


class ScoredSample(NamedTuple):
    """A weighted sample of some rows, with its margins before a run and after it."""

    batch: Batch
    before: np.ndarray
    after: np.ndarray


@dataclass(frozen=True)
class MeanRange:
    """A closed interval of mean labels."""

    low: float
    high: float

    def __contains__(self, mean: float) -> bool:
        return self.low <= mean <= self.high

    def nearest(self, mean: float) -> float:
        """The mean inside that is nearest to this one."""
        return min(max(mean, self.low), self.high)

    def holds(self, sums: np.ndarray) -> np.ndarray:
        """For each pair of a sum of weights and a sum of labels, whether its mean is inside."""
        weights, labels = sums.T
        return (self.low * weights <= labels) & (labels <= self.high * weights)


class ExpectedMean:
    """What a model expects of the rows as they are in the file: sampled, with no class weights."""

    def __init__(
        self, loss: Loss, log: TrainingLog, negative_rate: float | None, sample: ScoredSample
    ) -> None:
        negative, positive = log.choices.class_weights
        self.loss, self.sample = loss, sample
        self.offset = loss.sampling_offset(negative_rate) + math.log(negative / positive)
        self.fractions = sample.batch.weights / sample.batch.weights.sum()
        self.mean = self.mean_of(sample.before)
        self.dispersion = loss.dispersion(log.mean_loss)
        # The margin of all that it has learned, which a swing in the latest rows moves little.
        self.history = loss.link(log.mean_label) - loss.sampling_offset(log.negative_rate)

    def mean_of(self, margins: np.ndarray) -> float:
        """The mean prediction on the sample, from its margins."""
        return float((self.fractions * self.loss.prediction(margins + self.offset)).sum())

    def range(self, factor: float, with_history: bool = True) -> MeanRange:
        """The means within a factor of the model's, or of that of all its earlier labels.

        The factor is on the odds of a class, and on an amount. Signed labels have no such ratio,
        so for them it counts standard deviations.
        """
        centers = [self.mean, self.history] if with_history else [self.mean]
        if self.loss.event_rate(self.mean) is not None:
            shifts = np.array([[-1.0], [1.0]]) * math.log(factor) + self.offset
            ends = self.loss.prediction(np.append(self.sample.before, self.history) + shifts)
            own = (ends[:, :-1] * self.fractions).sum(1)
            found = np.append(own, ends[:, -1]) if with_history else own
        elif min(centers) > 0 and self.sample.batch.labels.min() >= 0:
            found = np.outer(centers, [1 / factor, factor])
        else:
            spread = (factor - 1) * math.sqrt(self.dispersion + self.sample.before.var())
            found = np.add.outer(centers, [-spread, spread])
        return MeanRange(float(found.min()), float(found.max()))
