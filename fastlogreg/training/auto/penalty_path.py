"""Weakening the penalties of a multiclass model for as long as held-out rows gain by it.

Empirical Bayes takes the losses to be quadratic near the optimum. Where the rows are nearly
separable they are far from that, and its penalties come out several times too strong.
"""

import numpy as np

from fastlogreg.optim.config import LearnerConfig
from fastlogreg.optim.newton import NewtonSolver
from fastlogreg.optim.objective import dot
from fastlogreg.training.auto.folds import folds

FACTORS = 0.25 ** np.arange(6)
MIN_GAIN = 0.01  # the fraction of the held-out loss that a weaker penalty must save
MAX_STEPS, TOLERANCE = 30, 1e-3


def best_factor(config: LearnerConfig, fitted: NewtonSolver, penalties: np.ndarray) -> float:
    """What to multiply the penalties by, for the rows of a solver."""
    start = fitted.space.zeros()  # its own weights have seen the held-out rows
    trials = [
        (NewtonSolver(config, kept, 0.0, start, fitted.second_thread), held)
        for kept, held in folds(fitted.rows, config.n_classes, np.random.default_rng(0))
    ]
    best, least = 1.0, np.inf
    for factor in FACTORS.tolist():
        loss = 0.0
        for solver, held in trials:
            for _ in range(MAX_STEPS):
                fall = solver.step(solver.derivatives(), penalties * factor)
                if not fall > TOLERANCE * solver.loss_sum:
                    break
            margins = solver.space.weights(solver.vector).margins(held)
            loss += dot(config.loss.value(margins, held.labels), held.row_weights())
        if not loss < least * (1 - MIN_GAIN):
            break
        best, least = factor, loss
    return best
