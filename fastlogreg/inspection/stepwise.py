"""Stepwise selection: the few features that together come nearest to a model's predictions.

A ranking judges each feature alone, and so spends weights on features that repeat each other.
The targets here are the model's margins and not the labels. They are free of the labels' noise,
so a sample of rows serves however long the log is.
"""

import numpy as np
from scipy import sparse

from fastlogreg.inspection.hessians import gram, softmax_hessian
from fastlogreg.models.losses import Loss
from fastlogreg.models.softmax import SOFTMAX

ROUNDS, CLASS_ROUNDS = 3, 5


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


def choose_with_classes(
    inputs: sparse.csr_array,
    classes: np.ndarray,
    targets: np.ndarray,
    row_weights: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the intercepts for softmax, where each column of the inputs feeds one class.

    Each round selects on a Newton step, with the Hessian halfway to the targets' probabilities.
    """
    row_weights = row_weights + (not row_weights.any())
    wanted, found = SOFTMAX.prediction(targets), []
    shares = np.average(wanted, axis=0, weights=row_weights)
    owners = sparse.eye_array(len(shares), format="csr")[classes]
    weights, predictions = np.zeros(len(classes)), np.broadcast_to(shares, wanted.shape)
    ridge = np.eye(len(classes) + 1) * row_weights.mean() * SOFTMAX.hessian(shares).mean()
    entries = inputs.tocoo()
    weighted = entries.data * row_weights[entries.row]
    cells = np.ravel_multi_index((entries.row, classes[entries.col]), wanted.shape)

    def sums(by_class: np.ndarray) -> np.ndarray:
        """The weighted sum of each input times a number for its row and its class."""
        return np.bincount(entries.col, weighted * by_class.take(cells), len(classes))

    for _ in range(CLASS_ROUNDS):
        halfway = (wanted + predictions) / 2
        hessians = SOFTMAX.hessian(halfway)
        means = sums(hessians) / ((row_weights @ hessians)[classes] + 1e-300)
        products = softmax_hessian(inputs, classes, halfway, row_weights, means)
        with_targets = products @ weights + sums(wanted - predictions)
        # Centring has taken the intercepts out of the equations, so their place is left empty.
        weights = _best_subset(np.pad(products, (0, 1)) + ridge, np.append(with_targets, 0), count)
        margins = (inputs @ (owners * (weights := weights[:-1])[:, None])).toarray()
        intercepts = -np.average(margins, axis=0, weights=row_weights)
        intercepts += SOFTMAX.matching_shift(margins + intercepts, shares, row_weights)
        predictions = SOFTMAX.prediction(margins + intercepts)
        loss = -np.einsum("r,rc,rc", row_weights, wanted, np.log(predictions + 1e-300))
        found.append((float(loss), weights, intercepts))
    return min(found, key=lambda each: each[0])[1:]


def _least_squares(
    inputs: sparse.csr_array, targets: np.ndarray, row_weights: np.ndarray, count: int
) -> np.ndarray:
    """Ridge regression on the last column and `count` others."""
    # As of one more row; and for the intercept, only enough to be solved for if it is left out.
    ridge = np.append(np.ones(inputs.shape[1] - 1), 1e-9) * row_weights.mean()
    products = gram(inputs, row_weights) + np.diag(ridge)
    return _best_subset(products, inputs.T @ (targets * row_weights), count)


def _best_subset(products: np.ndarray, with_targets: np.ndarray, count: int) -> np.ndarray:
    """The solution of some normal equations on the last variable and `count` others.

    Twice as many are added one by one, each the best given those before it. Then the least useful
    are taken out again, since later ones may have made them needless.
    """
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
