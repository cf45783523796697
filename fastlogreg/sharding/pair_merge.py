"""Merging the latent vectors that several shards learned from the same start.

AdaGrad is FTRL without penalties, so each factor is merged as a linear weight is. Shards number
their new vectors differently, so a vector goes by a *key* of its slot and its field.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlogreg import limits
from fastlogreg.features.batches import sparse_rows
from fastlogreg.features.batches.sparse_rows import SparseRows
from fastlogreg.models.row_vectors import FIELD_BITS
from fastlogreg.optim.admission import MAX_COUNT
from fastlogreg.optim.pair_config import EPSILON
from fastlogreg.optim.pair_learner import PairLearner
from fastlogreg.optim.step_state import Step
from fastlogreg.optim.storage import CACHED_WEIGHTS
from fastlogreg.sharding.round_start import RoundStart


class PairChange(NamedTuple):
    """The sum over some shards of what they did to an interaction."""

    keys: np.ndarray  # rising
    vectors: np.ndarray  # [key, factor, `RoundStart.change`]
    field_weights: np.ndarray
    occurrences: SparseRows  # of the slots that have no vector yet

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.vectors.nbytes + self.occurrences.nbytes


class PairRound:
    """The vectors as a round found them, and the way from a shard's change to a merged state."""

    def __init__(self, start: PairLearner, step: Step, dispersion: float) -> None:
        config, self.start = start.config, start
        self.step = step._replace(inv_rate=1 / config.rate, l2=0.0, beta=0.0)
        self.dispersion = dispersion * config.grad_scale / config.term.scale

    def change(self, end: PairLearner) -> PairChange:
        """What one shard did. The start gets the vectors that the shard has admitted."""
        counted = np.flatnonzero((end.index < 0) & (end.index != self.start.index))
        counts = (self.start.index[counted] - end.index[counted]).astype(np.int64)
        slots = np.flatnonzero(end.index > 0)
        keys = slots << FIELD_BITS | end.index[slots] % limits.MAX_FIELDS
        self._admit(keys, len(keys))
        moved, changes = [keys[:0]], [np.empty((0, end.table[0].size // 2, 3), np.float32)]
        for part in self._parts(len(keys)):
            before, after = (_states(each, keys[part]) for each in (self.start, end))
            differs = (before[1] != after[1]).any(axis=1)
            moved.append(keys[part][differs])
            changes.append(self._change(before[:, differs], after[:, differs]))
        return PairChange(
            np.concatenate(moved),
            np.concatenate(changes),
            self._change(self.start.field_state, end.field_state),
            SparseRows(len(end.index), counted.astype(np.int32), counts),
        )

    def ends(self, change: PairChange, shards: int) -> "PairEnds":
        """Admit the new vectors that there is room for, and merge each factor."""
        start, (_, counted, counts) = self.start, change.occurrences
        start.index[counted] = np.maximum(start.index[counted] - counts, -MAX_COUNT)
        by_use = np.argsort(-change.vectors[:, :, 1].sum(axis=1), kind="stable")
        self._admit(change.keys[by_use], (start.config.capacity - start.n_vectors) // 2)
        codes = start.index[change.keys >> FIELD_BITS]
        own = np.flatnonzero((codes > 0) & ((codes ^ change.keys) % limits.MAX_FIELDS == 0))
        vectors = np.empty((3, len(own), change.vectors.shape[1]), np.float32)
        for part in self._parts(len(own)):
            before = _states(start, change.keys[own[part]])
            vectors[:, part] = self._merged(before, change.vectors[own[part]], shards)
        field_weights = self._merged(start.field_state, change.field_weights, shards)
        return PairEnds(start, codes[own] >> FIELD_BITS, vectors, field_weights)

    def _admit(self, keys: np.ndarray, most: int) -> None:
        """Of keys that share a slot, the first gets it."""
        keys = keys[self.start.index[keys >> FIELD_BITS] <= 0]
        keys = keys[np.sort(np.unique(keys >> FIELD_BITS, return_index=True)[1])[:most]]
        self.start.add_vectors(keys >> FIELD_BITS, keys % limits.MAX_FIELDS)

    def _parts(self, count: int) -> list[slice]:
        size = max(CACHED_WEIGHTS // self.start.table[0].size, 1)
        return [slice(first, first + size) for first in range(0, count, size)]

    def _as_ftrl(self, states: np.ndarray) -> np.ndarray:
        weights, squares = states.reshape(2, -1).astype(np.float64)
        root = np.sqrt(squares + EPSILON)
        return np.column_stack([-weights * root * self.step.inv_rate, root])

    def _change(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        start = RoundStart.of(self._as_ftrl(before), self.step, self.dispersion)
        return start.change(self._as_ftrl(after)).astype(np.float32).reshape(*before.shape[1:], 3)

    def _merged(self, before: np.ndarray, change: np.ndarray, shards: int) -> np.ndarray:
        """The weights at a step size of 0 and of 1, and their sums of squared gradients."""
        start = RoundStart.of(self._as_ftrl(before), self.step, self.dispersion)
        *ends, root = start.merged(change.reshape(-1, 3).astype(np.float64), shards)
        weights = (np.array(ends) / -(root * self.step.inv_rate)).reshape(before.shape)
        return np.array([*weights, before[1] + change[..., 1]])


class PairEnds(NamedTuple):
    """Merged states at the step sizes of 0 and 1, between which a learner can be put."""

    learner: PairLearner
    numbers: np.ndarray
    vectors: np.ndarray
    field_weights: np.ndarray

    def move_to(self, step_size: float) -> None:
        """Set the learner's vectors and field weights."""
        table, (average, full, squares) = self.learner.table, self.vectors
        for state, values in enumerate([average + (full - average) * step_size, squares]):
            table[self.numbers, :, state] = values.reshape(-1, *table[0, :, 0].shape)
        average, full, squares = self.field_weights
        self.learner.field_state[:] = average + (full - average) * step_size, squares


def add_pair_changes(parts: Sequence[PairChange]) -> PairChange:
    """The sum of some changes, in their order."""
    keys = np.unique(np.concatenate([part.keys for part in parts]))
    vectors = np.zeros((len(keys), *parts[0].vectors.shape[1:]), np.float32)
    for part in parts:
        vectors[np.searchsorted(keys, part.keys)] += part.vectors
    field_weights = np.sum([part.field_weights for part in parts], axis=0)
    occurrences = sparse_rows.add(*(part.occurrences for part in parts))
    return PairChange(keys, vectors, field_weights, occurrences)


def _states(learner: PairLearner, keys: np.ndarray) -> np.ndarray:
    """As [state, key, factor]."""
    rows = learner.table[learner.index[keys >> FIELD_BITS] >> FIELD_BITS]
    return rows.transpose(2, 0, 1, 3).reshape(2, len(keys), learner.table[0].size // 2)
