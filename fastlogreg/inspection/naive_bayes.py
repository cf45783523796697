"""The intercepts at which softmax weights predict the classes' shares, estimated without rows.

If features are independent within each class, softmax is naive Bayes. Its weights and the features'
overall moments then fix each class's distribution, and the intercept is the log of the class's
share less the logs of the constants that normalize that distribution.
"""

import numpy as np
from scipy import sparse

from fastlogreg.inspection.classes import class_shares, has_weight
from fastlogreg.models.softmax import SOFTMAX
from fastlogreg.state.fitted import FittedModel

MAX_STEPS, TOLERANCE = 50, 1e-2  # of a slot's share of the rows, as a fraction of it
USUALLY_PRESENT = 0.9  # the share of rows from which a sparse input is taken as a normal one


def class_intercepts(model: FittedModel, weights: np.ndarray) -> np.ndarray:
    """The intercepts, with a mean of zero, for other weights in place of the model's own."""
    used, shares, stats = np.flatnonzero(has_weight(weights)), class_shares(model), model.stats
    weights, (means, stds) = weights[used], (each[used] for each in stats.moments())
    fractions = (stats.counts()[used] / max(model.log.rows, 1)).clip(0, 1)
    groups, is_one_hot = _groups(model, used)
    is_discrete = (used < len(model.slots)) & (fractions > 0)
    is_discrete &= is_one_hot | (fractions < USUALLY_PRESENT)
    # An input is its usual value where it is present, plus normal noise for the rest of its spread.
    values = np.divide(means, fractions, out=np.zeros(len(used)), where=is_discrete)
    variances = (stds**2 - values**2 * fractions * (1 - fractions)).clip(0)
    logs = _normal_logs(weights, np.where(is_discrete, 0, means), variances, shares)
    logits = weights[is_discrete] * values[is_discrete, None]
    logs += _discrete_logs(logits, fractions[is_discrete], groups[is_discrete], shares)
    return SOFTMAX.link(shares) - (logs - logs.mean())


def _groups(model: FittedModel, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number that features share if a row has only one of them, and a mask of such features."""
    groups, is_one_hot = -1 - places, np.zeros(len(places), bool)
    if model.counts:
        features = model.counts.features[places[places < len(model.slots)]]
        own = np.flatnonzero(np.isin(features, model.spec.featurizer.as_table().feature_spec.fixed))
        groups[own], is_one_hot[own] = features[own], True
    return groups, is_one_hot


def _normal_logs(
    weights: np.ndarray, means: np.ndarray, variances: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """The sum of the log constants, by class, of normal inputs."""
    own = (means != 0) | (variances > 0)
    weights, means, variances = weights[own], means[own], variances[own]
    squares = (weights - np.einsum("fc,c", weights, shares)[:, None]) ** 2
    # The classes' means are within * weight apart, and their spread is the rest of the variance.
    within = 2 * variances / (1 + np.sqrt(1 + 4 * variances * np.einsum("fc,c", squares, shares)))
    return np.einsum("f,fc", means, weights) + np.einsum("f,fc", within, squares) / 2


def _discrete_logs(
    logits: np.ndarray, fractions: np.ndarray, groups: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """The sum of the log constants, by class, of one-hot groups, by Sinkhorn's iteration.

    In a class, a slot's probability is in proportion to its base times exp(logit). The bases are
    scaled until each slot has its fraction of all the rows.
    """
    odds = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(-60))
    _, groups = np.unique(groups, return_inverse=True)
    totals = np.bincount(groups, fractions)
    fractions, rest = fractions / totals.clip(1)[groups], (1 - totals).clip(0)
    bases, rest_bases = fractions / np.einsum("fc,c", odds, shares), rest
    logs = np.zeros(len(shares))
    for step in range(MAX_STEPS):
        if not len(groups):
            break
        members = sparse.csr_array((bases, (groups, np.arange(len(groups)))))
        constants = members @ odds + rest_bases[:, None]
        scaled = shares / constants
        old, bases = bases, fractions / np.einsum("fc,fc->f", odds, scaled[groups])
        rest_bases = rest / scaled.sum(axis=1)
        is_open = np.bincount(groups, abs(old / bases - 1) > TOLERANCE) * (step < MAX_STEPS - 1) > 0
        logs += np.log(constants[~is_open]).sum(axis=0)
        own = is_open[groups]
        odds, bases, fractions = odds[own], bases[own], fractions[own]
        groups = (is_open.cumsum() - 1)[groups[own]]
        rest, rest_bases = rest[is_open], rest_bases[is_open]
    return logs
