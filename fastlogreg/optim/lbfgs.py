"""L-BFGS (Liu and Nocedal, 1989), or with an L1 penalty OWL-QN (Andrew and Gao, 2007).

It minimises an `Objective`. SciPy has neither OWL-QN nor a way to give a first Hessian.
"""

import functools
from collections import deque
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import numpy as np

from fastlogreg.optim.objective import Objective, dot

HISTORY_SIZE = 10
MAX_PASSES = 2000

# The latest steps, the changes of gradient over them, and the products of the two.
History = deque[tuple[np.ndarray, np.ndarray, float]]
Preconditioner = Callable[[np.ndarray], np.ndarray]


class Iterate(NamedTuple):
    """A point with its objective and the gradient of the objective's smooth part."""

    vector: np.ndarray
    value: float
    gradient: np.ndarray


def minimize(
    objective: Objective, vector: np.ndarray, hessian: np.ndarray | Preconditioner, rows: int
) -> Iterator[Iterate]:
    """Yield the best point so far after each pass over the rows, until it has converged.

    `hessian` is a rough Hessian of the losses, or its diagonal; or else a function that multiplies
    by the inverse of the objective's.
    """
    l1, has_l1 = objective.l1, objective.l1.any()
    multiply = hessian if callable(hessian) else _times_inverse(hessian, objective.l2)
    tolerance = min(max(rows, 300) / 1e5, 1) ** 2 * 1e-6  # a few rows are cheap to fit closely
    history: History = deque(maxlen=HISTORY_SIZE)
    point = Iterate(vector, *objective.evaluate(vector))
    yield point
    while True:
        vector, value, gradient = point
        free = None
        if has_l1:  # the pseudo-gradient
            at_zero = gradient - np.clip(gradient, -l1, l1)
            gradient = np.where(vector == 0, at_zero, gradient + l1 * np.sign(vector))
            free = (vector != 0) | (gradient != 0)
        direction = _direction(gradient, _preconditioner(multiply, free), history)
        if has_l1:
            direction[(vector == 0) & (direction * gradient >= 0)] = 0
        if not -dot(gradient, direction) > tolerance * value + 1e-20:
            return
        better = yield from _line_search(objective, point, gradient, direction, tolerance)
        if better is None:
            return
        step, change = better.vector - vector, better.gradient - point.gradient
        if (curvature := dot(step, change)) > 0:
            history.append((step, change, curvature))
        point = better
        yield point


def _line_search(
    objective: Objective,
    start: Iterate,
    gradient: np.ndarray,
    direction: np.ndarray,
    tolerance: float,
) -> Generator[Iterate, None, Iterate | None]:
    """Backtrack to a point that meets Armijo's condition. A pass that fails yields the start."""
    vector, value, _ = start
    expected, length = -dot(gradient, direction), 1.0
    orthant = (
        np.where(vector == 0, -gradient, vector) * objective.l1 if objective.l1.any() else None
    )
    while length * expected >= tolerance * value * 1e-3:
        trial = vector + length * direction
        if orthant is not None:
            trial[trial * orthant < 0] = 0
        point = Iterate(trial, *objective.evaluate(trial))
        if point.value <= value + 1e-4 * min(dot(gradient, trial - vector), 0):
            return point
        yield start
        # To the minimum of the parabola through what is known, within safe bounds.
        factor = expected * length / (2 * (point.value - value + expected * length))
        length *= min(factor, 0.5) if factor > 0.05 else 0.05
    return None


def _times_inverse(hessian: np.ndarray, l2: np.ndarray) -> Preconditioner:
    if hessian.ndim == 1:  # one-hot features overlap, so the diagonal overstates their differences
        return functools.partial(np.multiply, 1 / ((hessian + l2) ** 0.75))
    return functools.partial(np.einsum, "ij,j", np.linalg.inv(hessian + np.diag(l2)))


def _preconditioner(multiply: Preconditioner, free: np.ndarray | None) -> Preconditioner:
    """Multiplication by the inverse, among the weights that L1 leaves free to move."""
    return multiply if free is None else lambda vector: multiply(vector * free) * free


def _direction(gradient: np.ndarray, precondition: Preconditioner, history: History) -> np.ndarray:
    """The two-loop recursion, starting from the rough Hessian."""
    direction, factors = -gradient, []
    for step, change, curvature in reversed(history):
        factors.append(dot(step, direction) / curvature)
        direction -= factors[-1] * change
    direction = precondition(direction)
    if history:
        _, change, curvature = history[-1]
        direction *= curvature / (dot(precondition(change), change) or curvature)
    for (step, change, curvature), factor in zip(history, reversed(factors), strict=True):
        direction += (factor - dot(change, direction) / curvature) * step
    return direction
