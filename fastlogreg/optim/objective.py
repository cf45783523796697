"""The training objective as a function of one vector, with its gradient over all the rows.

It is  sum of losses + l1 * |w| + l2 / 2 * w^2.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from fastlogreg.features.batches.batch import Batch, evenly
from fastlogreg.models.kind import ModelKind
from fastlogreg.models.losses import Loss
from fastlogreg.models.outputs import Intercept, as_column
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
        grads = loss.gradient(margins, batch.labels) * as_column(row_weights, margins)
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


class WeightVector:
    """Some slots' weights, the linear terms' and the intercept as one standardized vector.

    With classes, the weights of each feature are side by side in it.
    """

    def __init__(
        self,
        kind: ModelKind,
        n_slots: int,
        slots: np.ndarray | slice,
        standardization: Standardization,
        outputs: tuple[int, ...] = (),
    ) -> None:
        self.standardization, self.outputs = standardization, outputs
        self._weights = Weights.zeros(kind, n_slots, slots, len(standardization.scale) - 1, outputs)
        self.rows = self._weights.rows(slots)
        ones = np.ones(n_slots if isinstance(slots, slice) else len(slots))
        scale, penalty = (part * ones for part in standardization.of_slots(slots))
        self.slot_scale = as_column(scale, self._weights.table)
        self._feature_factors = np.concatenate([penalty, standardization.penalty])

    @property
    def penalty_factors(self) -> np.ndarray:
        """`Standardization.penalty` for each element of the vector."""
        return self._feature_factors.repeat(math.prod(self.outputs))

    def shaped(self, vector: np.ndarray) -> np.ndarray:
        """A view of a vector, or of a part of one, by feature and class."""
        return vector.reshape(-1, *self.outputs)

    def vector(self, hashed: np.ndarray, linear: np.ndarray, intercept: Intercept) -> np.ndarray:
        """Weights in the data's units as a vector."""
        terms = self.standardization.from_data_units(linear, intercept)
        return np.concatenate([hashed / self.slot_scale, terms]).ravel()

    def weights(self, vector: np.ndarray) -> Weights:
        """The inverse of `vector`. The next call overwrites its table."""
        slots, terms = np.split(self.shaped(vector), [len(self.slot_scale)])
        self._weights.table[self.rows] = slots * self.slot_scale
        linear, intercept = self.standardization.to_data_units(terms)
        return replace(self._weights, linear=linear, intercept=intercept)

    def zeros(self) -> Weights:
        """Somewhere to sum a gradient in the data's units."""
        return self._weights.zeros_like()

    def gradient(self, sums: Weights) -> np.ndarray:
        """Such a sum as the gradient in the vector."""
        center, scale = (as_column(part, sums.linear) for part in self.standardization[:2])
        terms = np.concatenate([sums.linear - sums.intercept * center[:-1], [sums.intercept]])
        return np.concatenate([sums.table[self.rows] * self.slot_scale, terms * scale]).ravel()


class Objective(WeightVector):
    """The objective as a function of a `WeightVector`."""

    def __init__(
        self,
        kind: ModelKind,
        n_slots: int,
        slots: np.ndarray,
        standardization: Standardization,
        l1: float,
        l2: float,
        gradient: GradientFunction,
        outputs: tuple[int, ...] = (),
    ) -> None:
        super().__init__(kind, n_slots, slots, standardization, outputs)
        self.l1, self.l2 = l1 * self.penalty_factors, l2 * self.penalty_factors**2
        self._add_gradient, self._sums = gradient, self.zeros()

    def evaluate(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """The objective, and the gradient of all of it but the L1 term."""
        sums = self._sums  # reused, since new memory for a whole table would cost more
        sums.table[self.rows], sums.linear[:], sums.intercept = 0, 0, 0.0
        loss, ridge = self._add_gradient(self.weights(vector), sums), self.l2 * vector
        value = loss + dot(ridge, vector) / 2 + dot(self.l1, abs(vector))
        return value, self.gradient(sums) + ridge


def dot(left: np.ndarray, right: np.ndarray) -> float:
    """A dot product that, unlike BLAS's, rounds alike for any number of threads."""
    return float(np.einsum("i,i", left, right))
