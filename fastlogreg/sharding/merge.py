"""Merging what several shards learned with FTRL from the same start. It is plain NumPy.

Summing their moves overshoots a common weight, which each shard has taken all the way. Averaging
under-trains a rare one, which each has only nudged. Like any noisy descent, a shard covers the
fraction  s = 1 - exp(-hessian * rate)  of the way to where its rows would settle a weight. So the
merge is  sum(moves) * S / sum(s),  where S is that fraction for all the shards' rows together.

That treats each weight alone, and correlated ones can still overshoot together. So rows that the
shards held out choose the step size: from 0, the plain average, which cannot overshoot, to 1.
"""

from typing import NamedTuple

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.features.sparse_rows import SparseRows, put_rows
from fastlogreg.optim.learner import CACHED_SLOTS, Learner, LearnerSnapshot
from fastlogreg.optim.step_state import Step

STEP_SIZES = np.linspace(0, 1, 21) ** 2


class RoundStart(NamedTuple):
    """FTRL's state of some weights as a round found it. A move is of the weight before L1."""

    z: np.ndarray
    root: np.ndarray
    step: Step
    dispersion: float  # what a unit of hessian adds to the sum of squared gradients

    @classmethod
    def of(cls, state: np.ndarray, step: Step, dispersion: float) -> "RoundStart":
        """`state` has z and the root of n for each weight."""
        z, root = state.T.astype(np.float64, order="C")
        return cls(z, root, step, dispersion)

    def change(self, state: np.ndarray) -> np.ndarray:
        """What one shard did to each weight: three columns, each of which adds up over shards."""
        z, root = state.T.astype(np.float64, order="C")
        move = self.z / self._precision(self.root) - z / self._precision(root)
        growth = np.maximum(root * root - self.root * self.root, 0)
        return np.column_stack([move, growth, self._settled(growth, root)])

    def merged(self, change: np.ndarray, shards: int) -> np.ndarray:
        """From the summed changes: z at a step size of 0, z at 1, and the root of n for both."""
        move, growth, settled = change.T
        root = np.sqrt(self.root * self.root + growth)
        factor = np.maximum(self._settled(growth, root) / (settled + 1e-30), 1 / shards)
        before, precision = self.z / self._precision(self.root), self._precision(root)
        average, full = before - move / shards, before - move * factor
        return np.array([average * precision, full * precision, root])

    def _precision(self, root: np.ndarray) -> np.ndarray:
        return (root + self.step.beta) * self.step.inv_rate + self.step.l2 * self.step.penalty_time

    def _settled(self, growth: np.ndarray, root: np.ndarray) -> np.ndarray:
        rate = self.step.rate_scale / self._precision((self.root + root) / 2)
        return -np.expm1(growth * rate / -self.dispersion)


class StateChange(NamedTuple):
    """The sum of some shards' `RoundStart.change`."""

    slots: SparseRows
    terms: np.ndarray
    shards: int


def state_change(before: LearnerSnapshot, learner: Learner, dispersion: float) -> StateChange:
    """What a learner has learned since a snapshot."""
    start = Learner.from_snapshot(before)
    differs = (learner.slot_state != start.slot_state).ravel().view(np.uint16)  # z or n
    slots = np.flatnonzero(differs != 0).astype(np.int32)
    changes = np.empty((len(slots), 3), learner.slot_state.dtype)
    for at in range(0, len(slots), CACHED_SLOTS):
        own = slots[at : at + CACHED_SLOTS]
        after = learner.slot_state.take(own, axis=0)[:, :, 0]
        changes[at : at + CACHED_SLOTS] = _slots_of(start, own, dispersion).change(after)
    terms = _terms_of(start, dispersion).change(learner.term_state[: len(before.term_state), :, 0])
    return StateChange(SparseRows(len(learner.slot_state), slots, changes), terms, 1)


def merge(
    learner: Learner,
    change: StateChange,
    dispersion: float,
    held_out: Batch,
    offset: float,
    mean: float | None,
) -> float:
    """Apply the summed changes to the learner that they started from. Returns the step size.

    `mean` is the mean prediction that the model will be given afterwards, if any.
    """
    (_, slots, changes), terms, shards = change
    slot_ends = np.empty((3, len(slots)), learner.slot_state.dtype)
    for at in range(0, len(slots), CACHED_SLOTS):
        own = slice(at, at + CACHED_SLOTS)
        slot_ends[:, own] = _slots_of(learner, slots[own], dispersion).merged(changes[own], shards)
    term_ends = _terms_of(learner, dispersion).merged(terms, shards)

    def move_to(step_size: float) -> None:
        for table, places, (average, full, root) in (
            (learner.slot_state, slots, slot_ends),
            (learner.term_state, np.arange(len(terms)), term_ends),
        ):
            put_rows(table, places, np.column_stack([average + (full - average) * step_size, root]))

    margins = []
    for step_size in 0.0, 1.0:
        move_to(step_size)
        margins.append(learner.margins(held_out, offset)[:, 0])
    tried, loss = margins[0] + STEP_SIZES[:, None] * (margins[1] - margins[0]), learner.config.loss
    if mean:
        tried += [[loss.matching_shift(each, mean, held_out.weights)] for each in tried]
    step_size = largest_safe_step(loss.value(tried, held_out.labels) * held_out.row_weights())
    if step_size < 1:
        move_to(step_size)
    return step_size


def largest_safe_step(losses: np.ndarray) -> float:
    """The last of `STEP_SIZES` within a standard error of the best, from their losses by row."""
    excess = losses - losses[losses.sum(axis=1).argmin()]
    error = excess.std(axis=1) * np.sqrt(excess.shape[1])
    return float(STEP_SIZES[excess.sum(axis=1) <= error].max(initial=0))


def _slots_of(learner: Learner, slots: np.ndarray, dispersion: float) -> RoundStart:
    return RoundStart.of(
        learner.slot_state.take(slots, axis=0)[:, :, 0], learner.step(0), dispersion
    )


def _terms_of(learner: Learner, dispersion: float) -> RoundStart:
    penalty = learner.config.standardization.penalty
    return RoundStart.of(
        learner.term_state[: len(penalty), :, 0], learner.step(0, penalty), dispersion
    )
