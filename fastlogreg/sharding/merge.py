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

from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.batches.sparse_rows import SparseRows
from fastlogreg.models.outputs import as_column
from fastlogreg.optim.learner import Learner, LearnerSnapshot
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
    config, storage = learner.config, learner.storage
    slots = storage.changed_slots(start.storage).astype(np.int32)
    changes = np.empty((len(slots), 3, *config.outputs), config.slot_dtype)
    for own in learner.in_parts(slots):
        changes[own] = _slots_of(start, slots[own], dispersion).change(storage.slots_at(slots[own]))
    terms = _terms_of(start, dispersion).change(storage.terms())
    pairs = None
    if start.pairs and learner.pairs:
        pairs = PairRound(start.pairs, start.step(0), dispersion).change(learner.pairs)
    return StateChange(SparseRows(config.n_slots, slots, changes), terms, 1, pairs)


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
    slot_ends = np.empty((3, len(slots), *learner.config.outputs), learner.config.slot_dtype)
    for own in learner.in_parts(slots):
        slot_ends[:, own] = _slots_of(learner, slots[own], dispersion).merged(changes[own], shards)
    term_ends = _terms_of(learner, dispersion).merged(terms, shards)
    pair_ends = None
    if pairs and learner.pairs:
        pair_ends = PairRound(learner.pairs, learner.step(0), dispersion).ends(pairs, shards)

    def move_to(step_size: float) -> None:
        if pair_ends:
            pair_ends.move_to(step_size)
        by_slot, by_term = (
            np.stack([average + (full - average) * step_size, root], axis=1)
            for average, full, root in (slot_ends, term_ends)
        )
        learner.storage.put_slots(slots, by_slot)
        learner.storage.terms()[:] = by_term

    margins = []
    for step_size in 0.0, 1.0:
        move_to(step_size)
        margins.append(learner.margins(held_out, offset)[:, 0])
    loss, losses = learner.config.loss, []
    for step_size in STEP_SIZES:
        tried = margins[0] + step_size * (margins[1] - margins[0])
        tried += loss.matching_shift(tried, mean, held_out.weights) if mean else 0
        losses.append(loss.value(tried, held_out.labels) * held_out.row_weights())
    step_size = largest_safe_step(np.array(losses))
    if step_size < 1:
        move_to(step_size)
    return step_size


def largest_safe_step(losses: np.ndarray) -> float:
    """The last of `STEP_SIZES` within a standard error of the best, from their losses by row."""
    excess = losses - losses[losses.sum(axis=1).argmin()]
    error = excess.std(axis=1) * np.sqrt(excess.shape[1])
    return float(STEP_SIZES[excess.sum(axis=1) <= error].max(initial=0))


def _slots_of(learner: Learner, slots: np.ndarray, dispersion: float) -> RoundStart:
    state = learner.storage.slots_at(slots)
    penalty = as_column(learner.config.standardization.of_slots(slots)[1], state[:, 0])
    return RoundStart.of(state, learner.step(0, penalty), dispersion)


def _terms_of(learner: Learner, dispersion: float) -> RoundStart:
    state = learner.storage.terms()
    penalty = as_column(learner.config.standardization.penalty, state[:, 0])
    return RoundStart.of(state, learner.step(0, penalty), dispersion)
