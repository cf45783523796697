"""Fitting rows that are in memory to their optimum, under the penalties that they support."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.models.weights import Weights
from fastlogreg.optim.learner import Learner
from fastlogreg.optim.newton import NewtonSolver
from fastlogreg.runtime.threads import BackgroundTask
from fastlogreg.training.auto import penalty_path
from fastlogreg.training.auto.compact_rows import CompactRows
from fastlogreg.training.auto.copies import copy_counts
from fastlogreg.training.auto.folds import FEWEST_ROWS
from fastlogreg.training.auto.penalties import PenaltyEstimator
from fastlogreg.training.auto.search import rounded
from fastlogreg.training.loaders.loader import clip_weights

BUDGET = 1 << 29  # entries, over all passes: about what one epoch of 10 million wide rows has
ROW_COST = 8  # in entries; a weight costs as much
CLASS_COST = 16  # so many classes double the cost of an epoch, and are taken to do so for a pass
PATH_PASSES = 500
OVERFITTED = 0.25  # determined weights for each unit of the sum of losses
MAX_STEPS = 30
OVERLAP_STEPS, OVERLAP_PASSES = (1, 4, 10), 30
NEAR_OPTIMUM = 0.2  # of the loss, that a step saves at most once it is near the optimum
TOLERANCE = 1e-5  # the fraction of the loss that a step must save


def affordable_passes(compact: CompactRows) -> int:
    """How many passes over some rows the budget allows."""
    rows, config, slots = compact
    cost = rows.entries + ROW_COST * (len(rows) + len(slots))
    return BUDGET // (cost * (config.n_classes // CLASS_COST + 1))


def affords_path(compact: CompactRows) -> bool:
    """Whether a multiclass fit can go on to `penalty_path`."""
    can_fold = len(compact.rows) >= FEWEST_ROWS
    return bool(compact.config.n_classes and can_fold) and affordable_passes(compact) >= PATH_PASSES


class BayesFit(NamedTuple):
    """The weights at the optimum, and how it was reached."""

    weights: Weights
    l2: float  # the one penalty that is nearest to those that were used
    losses: list[float]  # the mean loss after each Newton step
    has_copies: bool


def fit(
    compact: CompactRows,
    start: Weights,
    offset: float,
    threads: int = 1,
    on_step: Callable[[float], None] = lambda _: None,
) -> BayesFit:
    """Alternate Newton steps and new penalties, until they settle or the budget is spent."""
    config, rows, clipped = compact.config, compact.rows, clip_weights(compact.rows)
    max_passes = affordable_passes(compact)
    losses: list[float] = []

    def converge(solver: NewtonSolver, learns_penalties: bool) -> Weights:
        updates, fall = 0, math.inf
        for _ in range(MAX_STEPS):
            derivatives = solver.derivatives()
            # With classes, a point far from the optimum says nothing sound of the penalties.
            waits = learns_penalties and config.n_classes and fall > NEAR_OPTIMUM * solver.loss_sum
            if learns_penalties and not waits:
                # Classes overlap too, so that the penalties would be about twice too strong.
                can_afford = (
                    solver.passes + (2 if config.n_classes else 4) * OVERLAP_PASSES < max_passes
                )
                if config.n_slots and updates in OVERLAP_STEPS and can_afford:
                    estimator.measure_overlap(derivatives, OVERLAP_PASSES, config.crosses)
                estimator.update(derivatives)
                updates += 1
            left = max_passes - solver.passes
            fall = solver.step(derivatives, estimator.penalties(), max(left // 2, 3))
            losses.append(solver.loss_sum / float(solver.row_weights.sum()))
            on_step(losses[-1])
            if not (waits or fall > TOLERANCE * solver.loss_sum) or solver.passes + 4 > max_passes:
                break
        return solver.space.weights(solver.vector)

    with BackgroundTask(has_core=threads > 1) as second_thread:
        first = NewtonSolver(config, clipped, offset, start, second_thread)
        estimator = PenaltyEstimator(first, copy_counts(rows, config))
        first.restart_if_worse_than_zero(estimator.penalties())
        weights = converge(first, learns_penalties=True)
        is_overfitted = (
            estimator.determined * first.row_weights.mean() > OVERFITTED * first.loss_sum
        )
        if affords_path(compact) and is_overfitted and estimator.copies is None:
            estimator.scale(penalty_path.best_factor(config, first, estimator.penalties()))
            weights = converge(first, learns_penalties=False)
        if clipped is not rows:  # the heaviest count in full, but do not choose the penalties
            last = NewtonSolver(config, rows, offset, weights, second_thread)
            weights = converge(last, learns_penalties=False)
    return BayesFit(weights, rounded(estimator.overall), losses, estimator.copies is not None)


def refine(
    learner: Learner,
    rows: Batch,
    fullness: float,
    offset: float,
    threads: int,
    on_step: Callable[[float], None],
) -> BayesFit:
    """Move a learner from the end of its first epoch to the optimum on that epoch's rows.

    Rows that fill over half the memory for them move it only part of the way, and at the limit not
    at all. So a model does not get worse by one row more, at which they no longer fit.
    """
    compact = CompactRows.of(rows, learner.config)
    hashed, (linear, intercept) = learner.slot_weights(compact.slots), learner.linear_weights()
    start = Weights(learner.config.kind, hashed.astype(np.float64), linear, intercept)
    result = fit(compact, start, offset, threads, on_step)
    end, rest = result.weights, max(2 * fullness - 1, 0)
    learner.set_slot_weights(compact.slots, end.table + rest * (start.table - end.table))
    linear = end.linear + rest * (linear - end.linear)
    learner.set_linear_weights(linear, end.intercept + rest * (intercept - end.intercept))
    return result
