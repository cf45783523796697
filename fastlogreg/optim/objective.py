"""The training objective as a function of one vector, with its gradient over all the rows.

It is  sum of losses + l1 * |w| + l2 / 2 * w^2.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from fastlogreg.features.batch import Batch, evenly
from fastlogreg.models.kind import ModelKind
from fastlogreg.models.losses import Loss
from fastlogreg.models.weights import Weights
from fastlogreg.optim.config import Standardization
from fastlogreg.runtime.threads import ordered_map

TASK_ENTRIES = 1 << 19

# Adds the gradient at the first weights to the second, and returns the sum of losses.
GradientFunction = Callable[[Weights, Weights], float]


def add_gradient(
    loss: Loss,
    batches: Iterable[Batch],
    offset: float,
    threads: int,
    weights: Weights,
    gradient: Weights,
) -> float:
    """A `GradientFunction` on some rows, once its first arguments are given.

    Threads score the rows. One adds them up in order, so no sum depends on their number.
    """

    def differentiate(batch: Batch) -> tuple[Batch, np.ndarray, float, Weights]:
        margins, row_weights = weights.margins(batch) + offset, batch.row_weights()
        grads = loss.gradient(margins, batch.labels) * row_weights
        own = replace(gradient, linear=np.zeros_like(gradient.linear), intercept=0.0)
        if batch.is_dense:  # dense rows are added here, while they are still in the cache
            own.add_gradient(batch, grads)
        return batch, grads, float((loss.value(margins, batch.labels) * row_weights).sum()), own

    total, tasks = 0.0, evenly(batches, TASK_ENTRIES)
    for batch, grads, value, own in ordered_map(differentiate, tasks, threads):
        if not batch.is_dense:
            gradient.add_gradient(batch, grads)
        gradient.linear += own.linear
        gradient.intercept += own.intercept
        total += value
    return total


class Objective:
    """The objective in the standardized weights of some slots, the terms and the intercept."""

    def __init__(
        self,
        kind: ModelKind,
        n_slots: int,
        slots: np.ndarray,
        standardization: Standardization,
        l1: float,
        l2: float,
        gradient: GradientFunction,
    ) -> None:
        self.kind, self.slots, self.gradient = kind, slots, gradient
        self.standardization = standardization
        scale, penalty = (part * np.ones(len(slots)) for part in standardization.of_slots(slots))
        penalty = np.concatenate([penalty, standardization.penalty])
        self.slot_scale, self.l1, self.l2 = scale, l1 * penalty, l2 * penalty**2
        self._weights, self._sums = np.zeros((2, n_slots))

    def vector(self, hashed: np.ndarray, linear: np.ndarray, intercept: float) -> np.ndarray:
        """Weights in the data's units as a point of the objective."""
        terms = self.standardization.from_data_units(linear, intercept)
        return np.concatenate([hashed / self.slot_scale, terms])

    def weights(self, vector: np.ndarray) -> Weights:
        """The inverse of `vector`. The next call overwrites its table."""
        slots, terms = np.split(vector, [len(self.slots)])
        self._weights[self.slots] = slots * self.slot_scale
        return Weights(self.kind, self._weights, *self.standardization.to_data_units(terms))

    def evaluate(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """The objective, and the gradient of all of it but the L1 term."""
        center, scale = self.standardization.center[:-1], self.standardization.scale
        self._sums[self.slots] = 0
        sums = Weights(self.kind, self._sums, np.zeros(len(center)), 0.0)
        loss = self.gradient(self.weights(vector), sums)
        terms = np.append(sums.linear - sums.intercept * center, sums.intercept) * scale
        gradient = np.concatenate([sums.table[self.slots] * self.slot_scale, terms])
        ridge = self.l2 * vector
        return loss + dot(ridge, vector) / 2 + dot(self.l1, abs(vector)), gradient + ridge


def dot(left: np.ndarray, right: np.ndarray) -> float:
    """A dot product that, unlike BLAS's, rounds alike for any number of threads."""
    return float(np.einsum("i,i", left, right))
