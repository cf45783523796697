"""Fitting rows that are in memory to their optimum, under the penalties that they support."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.models.weights import Weights
from fastlogreg.optim.config import LearnerConfig
from fastlogreg.optim.learner import Learner
from fastlogreg.optim.newton import NewtonSolver
from fastlogreg.runtime.threads import BackgroundTask
from fastlogreg.training import penalty_path
from fastlogreg.training.copies import copy_counts
from fastlogreg.training.folds import FEWEST_ROWS
from fastlogreg.training.loader import clip_weights
from fastlogreg.training.penalties import PenaltyEstimator

BUDGET = 1 << 29  # entries, over all passes: about what one epoch of 10 million wide rows has
ROW_COST = 8  # in entries; a weight costs as much
CLASS_COST = 16  # so many classes double the cost of an epoch, and are taken to do so for a pass
PATH_PASSES = 500
OVERFITTED = 0.25  # determined weights for each unit of the sum of losses
MAX_STEPS = 30
OVERLAP_STEPS, OVERLAP_PASSES = (1, 4, 10), 30
NEAR = 0.2  # of the loss, that a step saves at most once it is near the optimum
TOLERANCE = 1e-5  # the fraction of the loss that a step must save


class CompactRows(NamedTuple):
    """Some rows with their slots numbered from 0, so that their weights are close together."""

    rows: Batch
    config: LearnerConfig
    slots: np.ndarray  # what each was

    @classmethod
    def of(cls, rows: Batch, config: LearnerConfig) -> "CompactRows":
        if not config.n_slots:
            return cls(rows, config, np.empty(0, np.int32))
        rows, slots = rows.renumbered(config.n_slots)
        units = config.standardization
        units = units._replace(slots=None if units.slots is None else units.slots[slots])
        return cls(rows, replace(config, n_slots=len(slots), standardization=units), slots)

    @property
    def affords_path(self) -> bool:
        """Whether a multiclass fit can go on to `penalty_path`."""
        has_rows = len(self.rows) >= FEWEST_ROWS
        return bool(self.config.n_classes and has_rows) and self.affordable_passes() >= PATH_PASSES

    def affordable_passes(self) -> int:
        cost = self.rows.entries + ROW_COST * (len(self.rows) + len(self.slots))
        return BUDGET // (cost * (self.config.n_classes // CLASS_COST + 1))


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
    most = compact.affordable_passes()
    losses: list[float] = []

    def converge(solver: NewtonSolver, learns_penalties: bool) -> Weights:
        updates, fall = 0, math.inf
        for _ in range(MAX_STEPS):
            derivatives = solver.derivatives()
            # With classes, a point far from the optimum says nothing sound of the penalties.
            waits = learns_penalties and config.n_classes and fall > NEAR * solver.loss_sum
            if learns_penalties and not waits:
                # Classes overlap too, so that the penalties would be about twice too strong.
                can_afford = solver.passes + (2 if config.n_classes else 4) * OVERLAP_PASSES < most
                if config.n_slots and updates in OVERLAP_STEPS and can_afford:
                    estimator.measure_overlap(derivatives, OVERLAP_PASSES, config.crosses)
                estimator.update(derivatives)
                updates += 1
            left = most - solver.passes
            fall = solver.step(derivatives, estimator.penalties(), max(left // 2, 3))
            losses.append(solver.loss_sum / float(solver.row_weights.sum()))
            on_step(losses[-1])
            if not (waits or fall > TOLERANCE * solver.loss_sum) or solver.passes + 4 > most:
                break
        return solver.space.weights(solver.vector)

    with BackgroundTask(has_core=threads > 1) as second_thread:
        first = NewtonSolver(config, clipped, offset, start, second_thread)
        estimator = PenaltyEstimator(first, copy_counts(rows, config))
        weights = converge(first, learns_penalties=True)
        is_overfitted = (
            estimator.determined * first.row_weights.mean() > OVERFITTED * first.loss_sum
        )
        if compact.affords_path and is_overfitted and estimator.copies is None:
            estimator.scale(penalty_path.best_factor(config, first, estimator.penalties()))
            weights = converge(first, learns_penalties=False)
        if clipped is not rows:  # the heaviest count in full, but do not choose the penalties
            last = NewtonSolver(config, rows, offset, weights, second_thread)
            weights = converge(last, learns_penalties=False)
    return BayesFit(
        weights, float(f"{estimator.overall:.3g}"), losses, estimator.copies is not None
    )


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
