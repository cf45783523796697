"""Choosing L2 penalties from the training rows, by empirical Bayes (MacKay, 1992).

A penalty is the precision of a normal prior on some weights. The one that makes the rows likeliest
is  noise * (the number of weights that the rows determine) / (the sum of their squares).  Each
hashed feature (a column's values, its bins, a cross) has its own, and the linear terms have one.
"""

import math

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.models.outputs import as_column
from fastlogreg.optim.newton import Derivatives, NewtonSolver, times
from fastlogreg.optim.objective import dot

POOLED_WEIGHTS = 2  # each feature counts as having so many more, with the spread of all features'
ITERATIONS = 3  # on each quadratic approximation of the losses
MAX_FALL = 10  # of a penalty in one step, since the approximation only holds nearby
MAX_CLASS_CHANGE = 3  # the same, either way, since each class is also taken alone
OVERLAP_TOLERANCE = 1e-3
SELDOM_DETERMINED = 5  # where fewer than one weight in so many is, the tolerance is tighter
LIMITS = 1e-12, 1e12


class PenaltyEstimator:
    """Keeps the penalties of a solver's weights, and improves them as the weights converge."""

    def __init__(self, solver: NewtonSolver, copies: np.ndarray | None) -> None:
        """`copies` says how often each row is in the input, if some are copies of others."""
        self.solver, self.copies = solver, copies
        self.features = _features_of_slots(solver.rows, solver.n_slots)
        unit = float(solver.row_weights.mean())
        self.by_feature = np.full(self.features.max(initial=0) + 1, 10 * unit)
        self.of_terms = 0.1 * unit
        self.overall = unit  # the one penalty that is nearest to all of them
        self.determined = 0.0
        self.overlap = np.ones(len(self.by_feature))  # see `measure_overlap`

    def penalties(self) -> np.ndarray:
        """One for each element of the solver's vector."""
        by_feature = np.append(self.by_feature[self.features], self._term_penalties())
        return by_feature.repeat(math.prod(self.solver.space.outputs))

    def scale(self, factor: float) -> None:
        """Multiply all the penalties."""
        self.by_feature *= factor
        self.of_terms *= factor
        self.overall *= factor

    def update(self, at: Derivatives) -> None:
        """Improve the penalties, from the derivatives at the solver's present point."""
        solver, split = self.solver, self.solver.n_slots
        labels, weights = solver.rows.labels, solver.row_weights
        noise = solver.loss.noise(at.row_grads, labels, weights, self.copies, self.determined)
        hessian, means = _centered_hessian(at)
        vector, gradient = map(solver.space.shaped, (solver.vector, at.gradient))
        centered = gradient[:split] - means * at.row_grads.sum(axis=0)
        by_feature, of_terms = self.by_feature, self.of_terms
        slots = self._update_slots(hessian, vector[:split], centered, noise)
        terms = self._update_terms(at, vector[split:], gradient[split:], noise)
        if solver.space.outputs:
            self.by_feature = _near(self.by_feature, by_feature)
            self.of_terms = float(_near(self.of_terms, of_terms))
        self.determined, squares = slots + terms
        self.overall = float(_precision(noise * self.determined, squares))

    def measure_overlap(self, at: Derivatives, max_passes: int, crosses: np.ndarray | None) -> None:
        """Estimate how many fewer weights the features determine together than each would alone.

        The true number is a trace, which one random vector estimates (Hutchinson, 1989). The
        features from `crosses[0]` to `crosses[1]` are still counted alone, which holds them back.
        """
        penalties, split, shaped = self.penalties(), self.solver.n_slots, self.solver.space.shaped
        probe = np.sqrt(penalties) * np.random.default_rng(0).choice([-1, 1], len(penalties))
        shaped(probe)[split:] = 0
        hessian = _centered_hessian(at)[0]
        alone = self._by_feature(hessian / (hessian + shaped(penalties)[:split]))
        tolerance = OVERLAP_TOLERANCE
        if self.solver.rows.origins is not None:
            # The error grows with all the weights, and rare members must not swamp the others.
            tolerance *= min(SELDOM_DETERMINED * alone.sum() / max(hessian.size, 1), 1) ** 2
        solved = self.solver.solve(at, probe, penalties, max_passes, tolerance)
        together = self._by_feature(1 - shaped(probe * solved)[:split])
        self.overlap = np.clip((together + POOLED_WEIGHTS) / (alone + POOLED_WEIGHTS), 0.1, 1)
        if crosses is not None:
            self.overlap[slice(*crosses)] = 1

    def _update_slots(
        self, hessian: np.ndarray, weights: np.ndarray, gradient: np.ndarray, noise: float
    ) -> np.ndarray:
        """Update the features' penalties. Returns the determined weights and the sum of squares."""
        pull, least = hessian * weights - gradient, self.by_feature / MAX_FALL
        for _ in range(ITERATIONS):
            variance = 1 / (hessian + as_column(self.by_feature[self.features], hessian))
            determined = self._by_feature(hessian * variance) * self.overlap
            squares = self._by_feature((pull * variance) ** 2)
            pooled = POOLED_WEIGHTS * squares.sum() / (determined.sum() or 1)
            best = _precision(noise * (determined + POOLED_WEIGHTS), squares + pooled)
            self.by_feature = np.maximum(best, least)
        return np.array([determined.sum(), squares.sum()])

    def _update_terms(
        self, at: Derivatives, weights: np.ndarray, gradient: np.ndarray, noise: float
    ) -> np.ndarray:
        """The same for the terms, which unlike the slots are taken with their correlations."""
        hessian, factors = at.term_hessian, as_column(self.solver.standardization.penalty, weights)
        multiply = np.matmul if (hessian.ndim, weights.ndim) == (2, 1) else times
        pull = multiply(hessian, weights) - gradient
        for _ in range(ITERATIONS):
            covariance = at.term_covariance(as_column(self._term_penalties(), weights))
            shares = covariance * hessian
            by_term = shares[:-1] if hessian.ndim == weights.ndim else shares[..., :-1, :]
            determined = max(by_term.sum(), 0)
            optimum = (multiply(covariance, pull) * factors).ravel()
            squares = dot(optimum, optimum)
            self.of_terms = float(_precision(noise * determined, squares))
        return np.array([determined, squares])

    def _by_feature(self, by_slot: np.ndarray) -> np.ndarray:
        """The sums over each feature's slots, and over the classes."""
        totals = by_slot if by_slot.ndim == 1 else by_slot.sum(axis=1)
        return np.bincount(self.features, totals, len(self.by_feature))

    def _term_penalties(self) -> np.ndarray:
        return self.of_terms * self.solver.standardization.penalty**2


def _centered_hessian(at: Derivatives) -> tuple[np.ndarray, np.ndarray]:
    """The slots' hessians once the intercept has taken their inputs' means; and those means."""
    total = at.row_hessians.sum(axis=0)
    means = at.slot_with_intercept / np.where(total == 0, 1, total)
    return np.maximum(at.slot_hessian - means * at.slot_with_intercept, 0), means


def _near(new: np.ndarray | float, old: np.ndarray | float) -> np.ndarray:
    return np.clip(new, old / MAX_CLASS_CHANGE, old * MAX_CLASS_CHANGE)


def _precision(above: np.ndarray | float, below: np.ndarray | float) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.clip(np.nan_to_num(np.divide(above, below), nan=LIMITS[1]), *LIMITS)


def _features_of_slots(rows: Batch, n_slots: int) -> np.ndarray:
    """The feature that feeds each slot. The columns of a sparse matrix are all one feature."""
    features = np.zeros(n_slots, np.intp)
    for batch in map(Batch.tight, rows.steps()):
        if batch.origins is not None:
            features[batch.slots] = batch.origins
        elif batch.width:
            features[batch.slots.reshape(-1, batch.width)] = np.arange(batch.width)
    return features
