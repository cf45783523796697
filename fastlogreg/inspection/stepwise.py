"""Stepwise selection: the few features that together come nearest to a model's predictions.

A ranking judges each feature alone, and so spends weights on features that repeat each other.
The targets here are the model's margins and not the labels. They are free of the labels' noise,
so a sample of rows serves however long the log is.
"""

import math

import numpy as np
from scipy import sparse

from fastlogreg.models.losses import Loss

ROUNDS = 3
DENSE = 0.1  # the fraction of non-zero inputs from which dense products are quicker


def choose(
    inputs: sparse.csr_array,
    targets: np.ndarray,
    row_weights: np.ndarray,
    loss: Loss,
    count: int,
    fit_intercept: bool = True,
) -> np.ndarray:
    """A weight for each column of the inputs, and last the intercept. At most `count` are used.

    Each round selects by least squares. It weighs a row by the slope of the prediction between
    the last round's margin and the target, which makes its gradient that of the true loss.
    """
    inputs = sparse.hstack([inputs, np.full((len(targets), 1), float(fit_intercept))], format="csr")
    row_weights = row_weights + (not row_weights.any())
    predictions, found = loss.prediction(targets), []
    margins = np.full(len(targets), loss.link(np.average(predictions, weights=row_weights)))
    for _ in range(ROUNDS):
        slopes, gaps = loss.hessian(predictions), targets - margins
        np.divide(predictions - loss.prediction(margins), gaps, slopes, where=abs(gaps) > 1e-6)
        weights = _least_squares(inputs, targets, (slopes + 1e-12) * row_weights, count)
        margins = inputs @ weights
        found.append((float((loss.value(margins, predictions) * row_weights).sum()), weights))
    return min(found, key=lambda each: each[0])[1]


def _least_squares(
    inputs: sparse.csr_array, targets: np.ndarray, row_weights: np.ndarray, count: int
) -> np.ndarray:
    """Ridge regression on the last column and `count` others.

    Twice as many are added one by one, each the best given those before it. Then the least useful
    are taken out again, since later ones may have made them needless.
    """
    roots = np.sqrt(row_weights)
    weighted = sparse.csr_array(inputs * roots[:, None])
    if weighted.nnz > DENSE * math.prod(weighted.shape):
        weighted = weighted.toarray()
    # As of one more row; and for the intercept, only enough to be solved for if it is left out.
    ridge = np.append(np.ones(inputs.shape[1] - 1), 1e-9) * row_weights.mean()
    products = weighted.T @ weighted + np.diag(ridge)
    with_targets = weighted.T @ (targets * roots)
    used = _forward(products, with_targets, min(2 * count + 1, len(products)))
    inverse = np.linalg.inv(products[np.ix_(used, used)])
    slopes, is_left = inverse @ with_targets[used], np.ones(len(used), bool)
    for _ in range(len(used) - count - 1):
        places = np.flatnonzero(is_left)[1:]
        worst = places[np.argmin(slopes[places] ** 2 / inverse.diagonal()[places])]
        ratios, is_left[worst] = inverse[worst] / inverse[worst, worst], False
        slopes -= ratios * slopes[worst]
        inverse -= np.outer(ratios, inverse[worst])
    weights = np.zeros(len(products))
    weights[used] = slopes * is_left
    return weights


def _forward(products: np.ndarray, with_targets: np.ndarray, count: int) -> list[int]:
    """The last column, then the best others. This is a Cholesky factorization that pivots."""
    factor = np.zeros((count, len(products)))
    used: list[int] = []
    variances, residuals = products.diagonal().copy(), with_targets.copy()
    for step in range(count):
        gains = np.where(variances > 0, residuals**2 / variances, -1)
        best = int(gains.argmax()) if used else len(products) - 1
        root = variances[best] ** 0.5
        factor[step] = (products[best] - factor[:step, best] @ factor[:step]) / root
        residuals -= factor[step] * (residuals[best] / root)
        variances -= factor[step] ** 2
        used.append(best)
        variances[best] = -1
    return used
