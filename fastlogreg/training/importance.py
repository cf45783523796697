"""Measuring the columns on rows just before they are learned, for `column_importance`.

Since those rows are unseen, a column that has only memorised noise scores about zero, however
many values and weights it has.
"""

import functools
import math
from dataclasses import replace

import numpy as np

from fastlogreg.features.batches.batch import Batch, BatchQueue, concatenate
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.models.outputs import as_column
from fastlogreg.optim.learner import Learner
from fastlogreg.optim.objective import dot
from fastlogreg.state.importance_sums import NO_ROWS, ImportanceSums, column_blocks, pooled_terms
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
        self.pooled = pooled_terms(groups)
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
        """The sums of a batch's first rows, as one candidate scores them now.

        With classes, each pair of a row and a class counts as a row, whose label is 0 or 1.
        """
        loss, n_classes = learner.config.loss, learner.config.n_classes
        rows = MEASURED_ENTRIES * len(batch) // (batch.entries * (n_classes // 4 + 1))
        batch = batch[: max(rows, MIN_ROWS)].with_classes_below(n_classes).tight()
        if not batch:
            return Measurement(NO_ROWS, np.zeros((len(self.center), 3)))
        weights, labels, terms = batch.row_weights(), batch.labels, self._terms(batch)
        linear, intercept = learner.linear_weights(lane)
        slot_weights = functools.partial(learner.slot_weights, lane=lane)
        sparse, dense = learner.config.kind.contributions(batch, slot_weights, linear)
        by_column = self._by_column(batch, sparse)
        own = by_column.sum(axis=0) + dense.sum(axis=1) + intercept + offset
        if learner.pairs:
            own += learner.pairs.scorer.margins(batch)
        offsets = as_column(batch.row_offsets(), own)
        margins, fractions = own + offsets, weights / (weights.sum() or 1)
        predictions = loss.prediction(margins)
        if n_classes:
            constant = offsets + loss.link(np.einsum("r,rc", fractions, predictions))
        else:
            constant = offsets + loss.best_intercept(replace(batch, labels=predictions))
        saved = dot(weights, loss.value(constant, labels) - loss.value(margins, labels))
        grads = (loss.gradient(margins, labels) * as_column(weights, own)).ravel()
        inputs = terms
        if n_classes:  # a term has no one slope, so its contribution joins its column's
            np.add.at(by_column, self.groups.of_terms, dense.swapaxes(0, 1))
            by_column, own = (each - each.mean(-1, keepdims=True) for each in (by_column, own))
            inputs = np.zeros((len(terms), *own.shape))
        elif self.pooled.any():
            np.add.at(by_column, self.groups.of_terms[self.pooled], dense.T[self.pooled])
        if n_classes or batch.offsets is not None:  # what is left for the columns to explain
            labels = -loss.gradient(constant, labels)

        def products(*variables: np.ndarray) -> np.ndarray:
            # Unlike BLAS, einsum rounds alike for any number of threads.
            rows = np.concatenate(variables)
            rows -= np.einsum("vr...,r->v...", rows, fractions)[:, None]
            if batch.weights is not None:
                rows *= as_column(np.sqrt(weights), own)
            rows = rows.reshape(len(rows), -1)
            return np.einsum("vr,wr->vw", rows, rows).ravel()

        squares, with_label, *_ = products(own[None], labels[None]).tolist()
        blocks = [
            products(by_column[columns], inputs[places], labels[None])
            for columns, places, _ in self.blocks
        ]
        by_chance = dot(grads, grads) / (n_classes or 1)
        sums = ImportanceSums(
            float(weights.sum()), saved, squares, with_label, by_chance, np.hstack(blocks)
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
        shape = len(titles), len(batch), *sparse.shape[1:]
        if sparse.ndim == 2:
            places = (places[:, None] * shape[-1] + np.arange(shape[-1])).ravel()
        sums = np.bincount(places, sparse.ravel(), math.prod(shape))
        return sums.astype(float, copy=False).reshape(shape)

    def _terms(self, batch: Batch) -> np.ndarray:
        """The standardized inputs by term and row. Rounded, so that no sum gives a value away."""
        fractions, exponents = np.frexp(((batch.dense - self.center) / self.spread).T)
        return np.ldexp(np.rint(fractions * 2**TERM_BITS), exponents - TERM_BITS)
