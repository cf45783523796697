"""Dividing rows in memory for cross-validation."""

import math
from collections.abc import Iterator

import numpy as np

from fastlogreg.features.batches.batch import Batch

FOLDS = 5
FEWEST_ROWS = 10  # to hold some out
ENOUGH_HELD_OUT = 2000  # rows that are not of the commonest class


def folds(
    rows: Batch, n_classes: int, random: np.random.Generator
) -> Iterator[tuple[Batch, Batch]]:
    """The rows to learn and the rows to hold out, for as many folds as hold out enough."""
    # Dealt in turn by label, so that every fold has its share of a rare class.
    order = random.permutation(len(rows))
    order = order[np.argsort(rows.labels[order], kind="stable")]
    classes = rows.labels.astype(np.intp) if n_classes else rows.labels > 0
    rarer = len(order) - int(np.bincount(classes).max()) or len(order)
    for fold in range(min(math.ceil(ENOUGH_HELD_OUT * FOLDS / rarer), FOLDS)):
        held = np.sort(order[fold::FOLDS])
        yield rows.take(np.delete(np.arange(len(order)), held)), rows.take(held)
