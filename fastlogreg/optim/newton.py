"""Truncated Newton on rows in memory (Lin, Weng and Keerthi, 2008).

It minimises  sum of losses + sum of penalty / 2 * w^2,  with a penalty for each weight. Conjugate
gradients find each step, from products with the Hessian that take one pass over the rows.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.models.outputs import as_column
from fastlogreg.models.weights import Weights
from fastlogreg.optim.config import LearnerConfig
from fastlogreg.optim.objective import WeightVector, dot
from fastlogreg.runtime.threads import BackgroundTask

TASK_ENTRIES = 1 << 17  # so that a task's rows are still in the cache for its backward pass
TERM_HESSIAN_PRODUCTS = 1 << 26  # rows * terms^2; more rows than fit are sampled
ROWS_PER_TERM = 32  # with few, a sample's matrix is nearly singular where the whole one is not
MAX_CG_STEPS = 15
CG_TOLERANCE = 1e-2  # of the squared residual


class Derivatives(NamedTuple):
    """The first and second derivatives of the sum of losses at one point.

    With classes, the second derivatives are those within each class.
    """

    predictions: np.ndarray
    row_grads: np.ndarray  # in each row's margin
    row_hessians: np.ndarray
    gradient: np.ndarray  # as a vector
    slot_hessian: np.ndarray  # the diagonal
    slot_with_intercept: np.ndarray  # the entries that pair each slot with the intercept
    term_hessian: np.ndarray  # of the terms and the intercept: a matrix by class, or the diagonal

    def term_covariance(self, penalties: np.ndarray) -> np.ndarray:
        """The inverse of `term_hessian` with the penalties added, in the same form."""
        hessian = self.term_hessian
        is_diagonal = hessian.ndim == penalties.ndim
        diagonal = hessian if is_diagonal else hessian.diagonal(0, -2, -1).T
        penalties = penalties + diagonal * 1e-10 + (diagonal == 0)
        if is_diagonal:
            return 1 / (hessian + penalties)
        return np.linalg.inv(hessian + penalties.T[..., None] * np.eye(len(penalties)))


def times(matrix: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The product of something like `term_hessian` and the terms' weights."""
    if matrix.ndim == weights.ndim:
        return matrix * weights
    return np.einsum("...ij,j...->i...", matrix, weights)


class NewtonSolver:
    """Holds a point, as a `WeightVector` over all the slots of `config`, and its rows' margins."""

    def __init__(
        self,
        config: LearnerConfig,
        rows: Batch,
        offsets: np.ndarray | float,
        start: Weights,
        second_thread: BackgroundTask,
    ) -> None:
        if rows.offsets is not None:  # which have no part in the margins of a direction
            rows, offsets = replace(rows, offsets=None), offsets + rows.offsets
        self.loss, self.rows, self.second_thread = config.loss, rows, second_thread
        self.n_slots, self.standardization = config.n_slots, config.standardization
        self.space = WeightVector(
            config.kind, config.n_slots, slice(None), config.standardization, config.outputs
        )
        self.row_weights = rows.row_weights()
        step = max(TASK_ENTRIES * len(rows) // (rows.entries + len(rows) * config.n_classes), 1)
        tasks = [slice(first, first + step) for first in range(0, len(rows), step)]
        self.tasks = [(task, rows[task]) for task in tasks]
        self.passes = 0
        self.vector = self.space.vector(start.table, start.linear, start.intercept)
        self.offsets, self.margins = offsets, self._margins(self.vector) + offsets
        self.loss_sum = self._loss_sum(self.margins)

    def restart_if_worse_than_zero(self, penalties: np.ndarray) -> None:
        """Such a point has saturated margins, which give the steps no curvature to go by."""
        margins = np.zeros_like(self.margins) + self.offsets
        if (loss_sum := self._loss_sum(margins)) < self._objective(penalties):
            self.vector, self.margins, self.loss_sum = np.zeros_like(self.vector), margins, loss_sum

    def derivatives(self) -> Derivatives:
        """The derivatives at the present point."""
        predictions, grads, hessians = np.empty((3, *self.margins.shape))

        def gradient(task: slice, batch: Batch, sums: Weights) -> None:
            margins = self.margins[task]
            weights = as_column(self.row_weights[task], margins)
            predictions[task] = self.loss.prediction(margins)
            grads[task] = self.loss.gradient(margins, batch.labels) * weights
            hessians[task] = self.loss.hessian(predictions[task]) * weights
            sums.add_gradient(batch, grads[task])

        def by_slot(power: int) -> np.ndarray:
            def add(task: slice, batch: Batch, sums: Weights) -> None:
                if power > 1:
                    batch = replace(tight := batch.tight(), values=tight.values**power)
                sums.add_gradient(batch, hessians[task])

            return self._summed(add).table * self.space.slot_scale**power

        total = self.space.gradient(self._summed(gradient))
        with_intercept = by_slot(1) if self.n_slots else hessians[:0]
        diagonal = with_intercept if self.rows.values is None else by_slot(2)
        terms = self._term_hessian(hessians)
        return Derivatives(predictions, grads, hessians, total, diagonal, with_intercept, terms)

    def step(self, at: Derivatives, penalties: np.ndarray, max_passes: int = MAX_CG_STEPS) -> float:
        """Take one Newton step. Returns how much the objective fell."""
        gradient = at.gradient + penalties * self.vector
        direction = self.solve(at, -gradient, penalties, min(max_passes, MAX_CG_STEPS))
        change, slope = self._margins(direction), dot(gradient, direction)
        before = self._objective(penalties)
        for length in 0.5 ** np.arange(30):
            vector, margins = self.vector + length * direction, self.margins + length * change
            loss_sum = self._loss_sum(margins)
            fall = before - loss_sum - dot(penalties, vector**2) / 2
            if fall >= -0.1 * length * slope:  # Armijo's condition
                self.vector, self.margins, self.loss_sum = vector, margins, loss_sum
                return fall
        return 0.0

    def solve(
        self,
        at: Derivatives,
        target: np.ndarray,
        penalties: np.ndarray,
        steps: int,
        tolerance: float = CG_TOLERANCE,
    ) -> np.ndarray:
        """Preconditioned conjugate gradients on  (Hessian + penalties) * direction = target."""
        slots, terms = slice(self.n_slots), slice(self.n_slots, None)
        shaped = self.space.shaped
        inverse = 1 / (at.slot_hessian + shaped(penalties)[slots] + 1e-300)
        covariance = at.term_covariance(shaped(penalties)[terms])

        def precondition(vector: np.ndarray) -> np.ndarray:
            by_term = times(covariance, shaped(vector)[terms])
            return np.concatenate([shaped(vector)[slots] * inverse, by_term]).ravel()

        direction, residual = np.zeros_like(target), target.copy()
        search = precondition(residual)
        first = norm = dot(residual, search)
        for _ in range(steps):
            if not norm > tolerance * first:
                break
            product = self._hessian_product(at, search) + penalties * search
            if not (curvature := dot(search, product)) > 0:
                break
            direction += norm / curvature * search
            residual -= norm / curvature * product
            scaled = precondition(residual)
            last, norm = norm, dot(residual, scaled)
            search = scaled + norm / last * search
        return direction

    def _objective(self, penalties: np.ndarray) -> float:
        return self.loss_sum + dot(penalties, self.vector**2) / 2

    def _hessian_product(self, at: Derivatives, vector: np.ndarray) -> np.ndarray:
        weights = self.space.weights(vector)

        def add(task: slice, batch: Batch, sums: Weights) -> None:
            by_row = at.predictions[task], at.row_hessians[task], self.row_weights[task]
            sums.add_gradient(batch, self.loss.hessian_product(weights.margins(batch), *by_row))

        return self.space.gradient(self._summed(add))

    def _term_hessian(self, hessians: np.ndarray) -> np.ndarray:
        center, scale = self.standardization[:2]
        is_full = len(scale) ** 3 * hessians[0].size <= TERM_HESSIAN_PRODUCTS
        stride = len(hessians) * len(scale) ** (1 + is_full) // TERM_HESSIAN_PRODUCTS + 1
        if is_full:
            stride = min(stride, len(hessians) // (ROWS_PER_TERM * len(scale)) + 1)
        inputs = np.ones((len(hessians[::stride]), len(scale)))
        inputs[:, :-1] = self.rows.dense[::stride] - center[:-1]
        inputs *= scale
        hessians = hessians[::stride] * stride
        if not is_full:
            return np.einsum("rt,r...->t...", inputs * inputs, hessians)
        by_class = (inputs * roots[:, None] for roots in np.atleast_2d(np.sqrt(hessians).T))
        shape = *self.space.outputs, len(scale), len(scale)
        return np.reshape([scaled.T @ scaled for scaled in by_class], shape)

    def _margins(self, vector: np.ndarray) -> np.ndarray:
        weights = self.space.weights(vector)
        margins = np.empty((len(self.rows), *self.space.outputs))

        def score(task: slice, batch: Batch, _: Weights) -> None:
            margins[task] = weights.margins(batch)

        self._summed(score)
        return margins

    def _loss_sum(self, margins: np.ndarray) -> float:
        with np.errstate(all="ignore"):  # a step that overflows is rejected
            return sum(
                dot(self.loss.value(margins[task], batch.labels), self.row_weights[task])
                for task, batch in self.tasks
            )

    def _summed(self, add: Callable[[slice, Batch, Weights], None]) -> Weights:
        """One pass. Each half of the rows has its own sums, so a second thread changes no bit."""

        def half(tasks: list[tuple[slice, Batch]]) -> Weights:
            sums = self.space.zeros()
            for task, batch in tasks:
                add(task, batch, sums)
            return sums

        self.passes += 1
        middle = (len(self.tasks) + 1) // 2
        if middle == len(self.tasks):
            return half(self.tasks)
        self.second_thread.call(half, self.tasks[middle:])
        total, other = half(self.tasks[:middle]), self.second_thread.result()
        total.table += other.table
        total.linear += other.linear
        total.intercept += other.intercept
        return total
