"""Measuring the columns on rows just before they are learned, for `column_importance`.

Since those rows are unseen, a column that has only memorised noise scores about zero, however
many values and weights it has.
"""

import functools
from dataclasses import replace

import numpy as np

from fastlogreg.features.batch import Batch, BatchQueue, concatenate
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.optim.learner import Learner
from fastlogreg.optim.objective import dot
from fastlogreg.state.importance_sums import ImportanceSums, column_blocks
from fastlogreg.state.log import Measurement

MIN_ROWS = 16
MAX_ENTRIES = 1 << 17
MEASURED_ENTRIES = 3 << 14  # of one batch, which bounds the cost
TERM_BITS = 8


class ImportanceMeter:
    """Takes the sums that relate a table's columns to each other and to the label."""

    def __init__(self, featurizer: TableFeaturizer) -> None:
        groups = featurizer.column_groups()
        self.groups, self.blocks = groups, column_blocks(groups)
        self.center, self.spread = featurizer.term_moments()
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

    def measure(self, learner: Learner, lane: int, batch: Batch, offset: float) -> Measurement:
        """The sums of a batch's first rows, as one candidate scores them now."""
        batch = batch[: max(MEASURED_ENTRIES * len(batch) // batch.entries, MIN_ROWS)].tight()
        loss, weights, labels = learner.config.loss, batch.row_weights(), batch.labels
        linear, intercept = learner.linear_weights(lane)
        slot_weights = functools.partial(learner.slot_weights, lane=lane)
        sparse, dense = learner.config.kind.contributions(batch, slot_weights, linear)
        by_column, terms = self._by_column(batch, sparse), self._terms(batch)
        margins = by_column.sum(axis=0) + dense.sum(axis=1) + intercept + offset
        if learner.pairs:
            margins += learner.pairs.scorer.margins(batch)
        fractions, offsets = weights / (weights.sum() or 1), batch.row_offsets()
        own, margins = margins, margins + offsets
        constant = offsets + loss.best_intercept(replace(batch, labels=loss.prediction(margins)))
        saved = dot(weights, loss.value(constant, labels) - loss.value(margins, labels))
        grads = loss.gradient(margins, labels) * weights

        if batch.offsets is not None:  # the columns can explain only what the offsets leave
            labels = labels - loss.prediction(constant)

        def products(*variables: np.ndarray) -> np.ndarray:
            # Unlike BLAS, einsum rounds alike for any number of threads.
            rows = np.vstack(variables)
            rows -= np.einsum("vr,r", rows, fractions)[:, None]
            if batch.weights is not None:
                rows *= np.sqrt(weights)
            return np.einsum("vr,wr->vw", rows, rows).ravel()

        squares, with_label, *_ = products(own, labels).tolist()
        blocks = [
            products(by_column[columns], terms[own], labels) for columns, own, _ in self.blocks
        ]
        sums = ImportanceSums(
            float(weights.sum()), saved, squares, with_label, dot(grads, grads), np.hstack(blocks)
        )
        powers = np.full(len(terms), len(batch)), terms.sum(axis=1), (terms**2).sum(axis=1)
        return Measurement(sums, np.column_stack(powers))

    def _by_column(self, batch: Batch, sparse: np.ndarray) -> np.ndarray:
        """The sparse features' contributions, summed by column and row."""
        titles, of_features, _ = self.groups
        rows, firsts = np.arange(len(batch)), of_features * len(batch)
        if batch.origins is None:
            places = (rows[:, None] + firsts).ravel()
        else:
            places = rows.repeat(np.diff(batch.starts)) + firsts[batch.origins]
        sums = np.bincount(places, sparse, len(titles) * len(batch))
        return sums.astype(float, copy=False).reshape(len(titles), len(batch))

    def _terms(self, batch: Batch) -> np.ndarray:
        """The standardized inputs by term and row. Rounded, so that no sum gives a value away."""
        fractions, exponents = np.frexp(((batch.dense - self.center) / self.spread).T)
        return np.ldexp(np.rint(fractions * 2**TERM_BITS), exponents - TERM_BITS)
