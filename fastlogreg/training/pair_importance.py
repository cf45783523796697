"""Measuring the pairs of a table's columns at the end of a run, for `pair_importance`."""

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.optim.learner import Learner

MAX_PRODUCTS = 1 << 21  # rows times pairs of fields
FEWEST_ROWS = 32


def measure_pairs(learner: Learner, rows: Batch, offset: float) -> list[float]:
    """For each pair of fields, what its term saves of the mean loss if the model is right.

    That is half its mean square, weighted by the loss's hessian. The fields' vectors are centred
    first, since against the other's mean a vector is only a linear weight. Empty if unknown.
    """
    pairs, loss = learner.pairs, learner.config.loss
    if not (
        pairs and pairs.term.fields.names and np.count_nonzero(rows.row_weights()) >= FEWEST_ROWS
    ):
        return []
    rows = rows[: MAX_PRODUCTS // pairs.term.n_fields**2]
    shares = rows.row_weights() / (rows.row_weights().sum() or 1)
    pooled = pairs.scorer.pooled(rows)
    terms = pairs.scorer.contributions(pooled - np.einsum("r,r...->...", shares, pooled))
    terms -= np.einsum("r,rp->p", shares, terms)
    hessians = loss.hessian(loss.prediction(learner.margins(rows, offset)[:, 0])) * shares
    return [float(f"{each:.4g}") for each in np.einsum("r,rp,rp->p", hessians, terms, terms) / 2]
