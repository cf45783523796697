"""Choosing L2 penalties from the training rows, by empirical Bayes (MacKay, 1992).

A penalty is the precision of a normal prior on some weights. The one that makes the rows likeliest
is  noise * (the number of weights that the rows determine) / (the sum of their squares).  Each
hashed feature (a column's values, its bins, a cross) has its own, and the linear terms have one.
"""

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.optim.newton import Derivatives, NewtonSolver
from fastlogreg.optim.objective import dot

POOLED_WEIGHTS = 2  # each feature counts as having so many more, with the spread of all features'
ITERATIONS = 3  # on each quadratic approximation of the losses
MAX_FALL = 10  # of a penalty in one step, since the approximation only holds nearby
OVERLAP_TOLERANCE = 1e-3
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
        return np.append(self.by_feature[self.features], self._term_penalties())

    def update(self, at: Derivatives) -> None:
        solver, split = self.solver, self.solver.n_slots
        labels, weights = solver.rows.labels, solver.row_weights
        noise = solver.loss.noise(at.row_grads, labels, weights, self.copies, self.determined)
        hessian, means = _centered_hessian(at)
        gradient = at.gradient[:split] - means * at.row_grads.sum()
        slots = self._update_slots(hessian, solver.vector[:split], gradient, noise)
        terms = self._update_terms(at, solver.vector[split:], at.gradient[split:], noise)
        self.determined, squares = slots + terms
        self.overall = float(_precision(noise * self.determined, squares))

    def measure_overlap(self, at: Derivatives, max_passes: int, crosses: np.ndarray | None) -> None:
        """Features that overlap determine fewer weights together than each would alone.

        The true number is a trace, which one random vector estimates (Hutchinson, 1989). The
        features from `crosses[0]` to `crosses[1]` are still counted alone, which holds them back.
        """
        penalties, split = self.penalties(), self.solver.n_slots
        probe = np.sqrt(penalties) * np.random.default_rng(0).choice([-1, 1], len(penalties))
        probe[split:] = 0
        solved = self.solver.solve(at, probe, penalties, max_passes, OVERLAP_TOLERANCE)
        hessian = _centered_hessian(at)[0]
        together = np.bincount(self.features, 1 - (probe * solved)[:split], len(self.overlap))
        alone = np.bincount(
            self.features, hessian / (hessian + penalties[:split]), len(self.overlap)
        )
        self.overlap = np.clip((together + POOLED_WEIGHTS) / (alone + POOLED_WEIGHTS), 0.1, 1)
        if crosses is not None:
            self.overlap[slice(*crosses)] = 1

    def _update_slots(
        self, hessian: np.ndarray, weights: np.ndarray, gradient: np.ndarray, noise: float
    ) -> np.ndarray:
        """Each slot is taken alone. Returns the determined weights and the sum of squares."""
        pull, size = hessian * weights - gradient, len(self.by_feature)
        least = self.by_feature / MAX_FALL
        for _ in range(ITERATIONS):
            variance = 1 / (hessian + self.by_feature[self.features])
            determined = np.bincount(self.features, hessian * variance, size) * self.overlap
            squares = np.bincount(self.features, (pull * variance) ** 2, size)
            pooled = POOLED_WEIGHTS * squares.sum() / (determined.sum() or 1)
            best = _precision(noise * (determined + POOLED_WEIGHTS), squares + pooled)
            self.by_feature = np.maximum(best, least)
        return np.array([determined.sum(), squares.sum()])

    def _update_terms(
        self, at: Derivatives, weights: np.ndarray, gradient: np.ndarray, noise: float
    ) -> np.ndarray:
        """The same, but with the terms' correlations."""
        hessian, factors = at.term_hessian, self.solver.standardization.penalty
        multiply = np.matmul if hessian.ndim == 2 else np.multiply
        pull = multiply(hessian, weights) - gradient
        for _ in range(ITERATIONS):
            covariance = at.term_covariance(self._term_penalties())
            determined = max((covariance * hessian)[:-1].sum(), 0)
            optimum = multiply(covariance, pull) * factors
            squares = dot(optimum, optimum)
            self.of_terms = float(_precision(noise * determined, squares))
        return np.array([determined, squares])

    def _term_penalties(self) -> np.ndarray:
        return self.of_terms * self.solver.standardization.penalty**2


def _centered_hessian(at: Derivatives) -> tuple[np.ndarray, np.ndarray]:
    """The slots' hessians once the intercept has taken their inputs' means; and those means."""
    means = at.slot_with_intercept / (at.row_hessians.sum() or 1)
    return np.maximum(at.slot_hessian - means * at.slot_with_intercept, 0), means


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
