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
from fastlogreg.sharding.pair_merge import PairChange, PairRound
from fastlogreg.sharding.round_start import RoundStart

STEP_SIZES = np.linspace(0, 1, 21) ** 2


class StateChange(NamedTuple):
    """The sum of some shards' `RoundStart.change`."""

    slots: SparseRows
    terms: np.ndarray
    shards: int
    pairs: PairChange | None = None

    @property
    def nbytes(self) -> int:
        return self.slots.nbytes + (self.pairs.nbytes if self.pairs else 0)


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
    pairs = None
    if start.pairs and learner.pairs:
        pairs = PairRound(start.pairs, start.step(0), dispersion).change(learner.pairs)
    return StateChange(SparseRows(len(learner.slot_state), slots, changes), terms, 1, pairs)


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
    (_, slots, changes), terms, shards, pairs = change
    slot_ends = np.empty((3, len(slots)), learner.slot_state.dtype)
    for at in range(0, len(slots), CACHED_SLOTS):
        own = slice(at, at + CACHED_SLOTS)
        slot_ends[:, own] = _slots_of(learner, slots[own], dispersion).merged(changes[own], shards)
    term_ends = _terms_of(learner, dispersion).merged(terms, shards)
    pair_ends = None
    if pairs and learner.pairs:
        pair_ends = PairRound(learner.pairs, learner.step(0), dispersion).ends(pairs, shards)

    def move_to(step_size: float) -> None:
        if pair_ends:
            pair_ends.move_to(step_size)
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
