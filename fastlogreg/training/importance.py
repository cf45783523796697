"""How much each column helps, measured on rows just before they are learned.

Since those rows are unseen, a column that has only memorised noise scores about zero, however
many values and weights it has.
"""

import functools

import numpy as np

from fastlogreg.features.batch import Batch, BatchQueue, concatenate
from fastlogreg.features.featurizer import ColumnGroups
from fastlogreg.optim.learner import Learner
from fastlogreg.state.log import ImportanceSums

MIN_ROWS = 16
MAX_ENTRIES = 1 << 17


class ImportanceMeter:
    """Expands the loss to second order in a factor on each column's centred contributions."""

    def __init__(self, groups: ColumnGroups) -> None:
        self.groups = groups
        self.max_rows = max(
            MAX_ENTRIES // (len(groups.of_features) + len(groups.of_terms)), MIN_ROWS
        )

        self.max_entries = max(MAX_ENTRIES, MIN_ROWS * len(groups.of_features))

    def take(self, rows: BatchQueue, most: int) -> Batch | None:
        """The next rows to measure on: at most so many, and fewer if they have long lists."""
        parts: list[Batch] = []
        entries, most = 0, min(most, self.max_rows)
        while most and entries < self.max_entries and (front := rows.peek()):
            count = np.searchsorted(front.starts, front.starts[0] + self.max_entries - entries)
            parts += rows.parts(min(int(count), len(front), most))
            most -= len(parts[-1])
            entries += int(parts[-1].starts[-1] - parts[-1].starts[0])
        return concatenate(parts) if parts else None

    def measure(self, learner: Learner, lane: int, batch: Batch, offset: float) -> ImportanceSums:
        linear, intercept = learner.linear_weights(lane)
        parts = self._by_column(learner, lane, batch.tight(), linear)
        loss, weights = learner.config.loss, batch.row_weights()
        margins = parts.sum(axis=1) + intercept + offset
        grads = loss.gradient(margins, batch.labels) * weights
        hessians = loss.hessian(loss.prediction(margins)) * weights
        parts -= np.einsum("r,rc->c", hessians, parts) / (hessians.sum() or 1)
        hess = np.einsum("r,rc,rc->c", hessians, parts, parts)
        sums = np.column_stack([hess - np.einsum("r,rc->c", grads, parts), hess]).tolist()
        return ImportanceSums(
            dict(zip(self.groups.titles, sums, strict=True)), float(weights.sum())
        )

    def _by_column(
        self, learner: Learner, lane: int, batch: Batch, linear: np.ndarray
    ) -> np.ndarray:
        """The contributions, summed by row and column."""
        titles, of_features, of_terms = self.groups
        slot_weights = functools.partial(learner.slot_weights, lane=lane)
        sparse, dense = learner.config.kind.contributions(batch, slot_weights, linear)
        firsts, size = np.arange(len(batch)) * len(titles), len(batch) * len(titles)
        if batch.origins is None:
            places = (firsts[:, None] + of_features).ravel()
        else:
            places = firsts.repeat(np.diff(batch.starts)) + of_features[batch.origins]
        sums = np.bincount(places, sparse, size).astype(float, copy=False)
        sums += np.bincount((firsts[:, None] + of_terms).ravel(), dense.ravel(), size)
        return sums.reshape(len(batch), len(titles))
