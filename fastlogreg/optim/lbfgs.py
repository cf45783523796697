"""The converged optimum, by L-BFGS over passes through the rows.

It minimises  sum of losses + l1 * |w| + l2 / 2 * w^2.  With L1 it is OWL-QN (Andrew and Gao,
2007), which SciPy lacks. Each weight's curvature, known roughly from an online pass, scales it.
"""

import functools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastlogreg.features.batch import Batch, evenly
from fastlogreg.models.losses import Loss
from fastlogreg.models.weights import Weights
from fastlogreg.optim.learner import Design, Knobs
from fastlogreg.optim.tables import CENTER, PENALTY, SCALE
from fastlogreg.runtime.threads import ordered_map

MEMORY = 10
MOST_PASSES = 2000
PIECE_ENTRIES = 1 << 19
Gradient = Callable[[Weights, Weights], float]  # adds the gradient to the second; returns the loss
History = deque[tuple[np.ndarray, np.ndarray, float]]  # steps, changes of gradient, their products


def add_gradient(
    loss: Loss,
    batches: Iterable[Batch],
    offset: float,
    weights: Weights,
    gradient: Weights,
    threads: int,
) -> float:
    """Threads score the rows. One adds them up in order, so no sum depends on their number."""

    def slopes(batch: Batch) -> tuple[Batch, np.ndarray, float, Weights]:
        margins = weights.margins(batch) + offset
        scale = batch.row_weights()
        slopes = (loss.prediction(margins) - batch.labels) * scale
        own = Weights(gradient.table, np.zeros_like(gradient.linear), 0.0)
        if batch.is_dense:  # dense rows are added here, while they are still in the cache
            own.add_scaled(batch, slopes)
        return batch, slopes, float((loss.value(margins, batch.labels) * scale).sum()), own

    total = 0.0
    for batch, factors, value, own in ordered_map(slopes, evenly(batches, PIECE_ENTRIES), threads):
        if not batch.is_dense:
            gradient.add_scaled(batch, factors)
        gradient.linear += own.linear
        gradient.intercept += own.intercept
        total += value
    return total


@dataclass
class Problem:
    """The weights of some slots, the linear terms and the intercept, as one standardised vector."""

    design: Design
    knobs: Knobs
    slots: np.ndarray
    gradient: Gradient

    def __post_init__(self) -> None:
        design, ones = self.design, np.ones((2, len(self.slots)))
        scale, penalty = ones if design.scales is None else design.scales[self.slots].T
        self.scale = np.concatenate([scale, design.frame[SCALE]])
        penalty = np.concatenate([penalty, design.frame[PENALTY]])
        self.l1 = self.knobs.l1 * penalty
        self.l2 = self.knobs.l2 * penalty**2
        self.center = design.frame[CENTER, :-1]
        self.split = len(self.slots)
        self.tables = np.zeros((2, design.slots))

    def vector(self, hashed: np.ndarray, linear: np.ndarray, intercept: float) -> np.ndarray:
        raw = np.concatenate([hashed, linear, [intercept + linear @ self.center]])
        return np.divide(raw, self.scale, out=np.zeros_like(raw), where=self.scale != 0)

    def weights(self, vector: np.ndarray) -> Weights:
        raw = vector * self.scale
        self.tables[0, self.slots] = raw[: self.split]
        linear = raw[self.split : -1]
        return Weights(self.tables[0], linear, float(raw[-1] - linear @ self.center))

    def smooth(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """The objective, and the gradient of all of it but L1."""
        self.tables[1, self.slots] = 0
        sums = Weights(self.tables[1], np.zeros(len(self.center)), 0.0)
        loss = self.gradient(self.weights(vector), sums)
        linear = sums.linear - sums.intercept * self.center
        slopes = np.concatenate([sums.table[self.slots], linear, [sums.intercept]]) * self.scale
        ridge = self.l2 * vector
        return loss + _dot(ridge, vector) / 2 + _dot(self.l1, abs(vector)), slopes + ridge


class Point(NamedTuple):
    vector: np.ndarray
    value: float
    gradient: np.ndarray


def _dot(left: np.ndarray, right: np.ndarray) -> float:
    return float(np.einsum("i,i", left, right))  # BLAS would round by its number of threads


def descend(
    problem: Problem, vector: np.ndarray, curvature: np.ndarray, rows: int
) -> Iterator[tuple[np.ndarray, float]]:
    """After each pass, the best vector so far and its objective. Ends once converged.

    `curvature` is a rough Hessian of the losses, or its diagonal.
    """
    l1, has_l1 = problem.l1, problem.knobs.l1 > 0
    if curvature.ndim == 1:  # one-hot features overlap, so their own curvatures overstate a step's
        inverse = 1 / ((curvature + problem.l2) ** 0.75)
    else:
        inverse = np.linalg.inv(curvature + np.diag(problem.l2))
    tolerance = min(max(rows, 300) / 1e5, 1) ** 2 * 1e-6  # a few rows are cheap to fit closely
    history: History = deque(maxlen=MEMORY)
    point = Point(vector, *problem.smooth(vector))
    yield point.vector, point.value
    while True:
        vector, value, slope = point
        free = None
        if has_l1:  # the steepest one-sided slope
            at_zero = slope - np.clip(slope, -l1, l1)
            slope = np.where(vector == 0, at_zero, slope + l1 * np.sign(vector))
            free = (vector != 0) | (slope != 0)
        direction = _direction(slope, _scaling(inverse, free), history)
        if has_l1:
            direction[(vector == 0) & (direction * slope >= 0)] = 0
        if not -_dot(slope, direction) > tolerance * value + 1e-20:
            return
        better = yield from _line_search(problem, point, slope, direction, tolerance)
        if better is None:
            return
        step, change = better.vector - vector, better.gradient - point.gradient
        if (bend := _dot(step, change)) > 0:
            history.append((step, change, bend))
        point = better
        yield point.vector, point.value


def _line_search(
    problem: Problem, start: Point, slope: np.ndarray, direction: np.ndarray, tolerance: float
) -> Generator[tuple[np.ndarray, float], None, Point | None]:
    """Returns a point that is low enough, if there is one. A pass that fails yields the start."""
    vector, value, _ = start
    promised, length = -_dot(slope, direction), 1.0
    orthant = np.where(vector == 0, -slope, vector) * problem.l1 if problem.knobs.l1 else None
    while length * promised >= tolerance * value * 1e-3:
        trial = vector + length * direction
        if orthant is not None:
            trial[trial * orthant < 0] = 0
        point = Point(trial, *problem.smooth(trial))
        if point.value <= value + 1e-4 * min(_dot(slope, trial - vector), 0):
            return point
        yield vector, value
        # To the least of the parabola through what is known, within safe bounds.
        least = promised * length / (2 * (point.value - value + promised * length))
        length *= min(least, 0.5) if least > 0.05 else 0.05
    return None


def _scaling(inverse: np.ndarray, free: np.ndarray | None) -> Callable[[np.ndarray], np.ndarray]:
    """Multiplication by the inverse, among the weights that L1 leaves free to move."""
    apply: Any = np.multiply if inverse.ndim == 1 else functools.partial(np.einsum, "ij,j")
    return lambda x: apply(inverse, x) if free is None else apply(inverse, x * free) * free


def _direction(
    slope: np.ndarray,
    scaled: Callable[[np.ndarray], np.ndarray],
    history: History,
) -> np.ndarray:
    """The two-loop recursion, starting from the rough Hessian."""
    direction, factors = -slope, []
    for step, change, bend in reversed(history):
        factors.append(_dot(step, direction) / bend)
        direction -= factors[-1] * change
    direction = scaled(direction)
    if history:
        _, change, bend = history[-1]
        direction *= bend / (_dot(scaled(change), change) or bend)
    for (step, change, bend), factor in zip(history, reversed(factors), strict=True):
        direction += (factor - _dot(change, direction) / bend) * step
    return direction
