"""Finding rows that are copies of each other, and so are less evidence than they seem."""

from dataclasses import replace

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.models.weights import Weights
from fastlogreg.optim.config import LearnerConfig

SAMPLED_ROWS = 1 << 16
MIN_REPEATED = 0.1  # of the rows; fewer copies would not change a penalty
MAX_DISAGREEMENT = 0.05  # of the labels' variance, among rows with the same features


def copy_counts(rows: Batch, config: LearnerConfig) -> np.ndarray | None:
    """How often each row has been copied; None if there are no copies to speak of.

    Rows with the same features are copies if such rows hardly ever differ in their label, and if
    the features' own frequencies would not make them coincide.
    """
    keys = _row_keys(rows, config)
    # A sample by key has all the copies of each of its rows.
    sampled = np.flatnonzero(keys.view(np.int64) >> 20 & _mask(len(rows) // SAMPLED_ROWS) == 0)
    if not _repeats_with_labels(keys[sampled], rows.labels[sampled], float(rows.labels.var())):
        return None
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.where(_log_chances(rows, config) < -np.log(len(rows)), counts[groups], 1)


def without_copies(rows: Batch, config: LearnerConfig) -> Batch:
    """The rows in their order, with only the first of those that are copies of each other."""
    if (counts := copy_counts(rows, config)) is None:
        return rows
    kept = counts == 1
    kept[np.unique(_row_keys(rows, config), return_index=True)[1]] = True
    return rows.take(np.flatnonzero(kept))


def _row_keys(rows: Batch, config: LearnerConfig) -> np.ndarray:
    random, scale = np.random.default_rng(0), config.standardization.scale[:-1]
    table, linear = random.normal(size=config.n_slots), random.normal(size=config.n_terms)
    return Weights(config.kind, table, linear * scale, 0.0).margins(rows)


def _mask(stride: int) -> int:
    return (1 << stride.bit_length()) - 1


def _repeats_with_labels(keys: np.ndarray, labels: np.ndarray, variance: float) -> bool:
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    repeats = len(keys) - len(counts)
    within = ((labels - (np.bincount(groups, labels) / counts)[groups]) ** 2).sum()
    return repeats > MIN_REPEATED * len(keys) and within < MAX_DISAGREEMENT * variance * repeats


def _log_chances(rows: Batch, config: LearnerConfig) -> np.ndarray:
    """The log of each row's probability, if its features were independent."""
    tight = rows.tight()
    by_slot = np.log(np.maximum(np.bincount(tight.slots, minlength=config.n_slots), 1) / len(rows))
    weights = Weights(config.kind, by_slot, np.zeros(config.n_terms), 0.0)
    chances = weights.margins(replace(tight, values=None, offsets=None))
    for column in rows.dense.T:
        _, groups, counts = np.unique(column, return_inverse=True, return_counts=True)
        chances += np.log(counts / len(rows))[groups]
    return chances
