"""The L2 penalties of a refit, read off the whole model's weights by empirical Bayes.

Training shrinks a column of noise, such as an id, far more than a useful one. Its values that are
selected are those that fitted the noise best, so a refit must shrink them as much again.
"""

import numpy as np

from fastlogreg.inspection.classes import centered, class_shares
from fastlogreg.options import AUTO
from fastlogreg.state.fitted import FittedModel

ITERATIONS = 8
TINY = 1e-12


def row_hessians(model: FittedModel) -> np.ndarray:
    """The loss's second derivative in each margin, at the mean label of training."""
    mean = class_shares(model) if model.spec.loss.is_multiclass else model.log.mean_label
    return np.atleast_1d(model.spec.loss.hessian(mean))


def overall_penalty(model: FittedModel) -> float:
    """The L2 penalty of training; or 1 if it had none, so that no weight grows without limit."""
    return model.log.choices.l2 or 1.0


def slot_penalties(model: FittedModel) -> np.ndarray:
    """The L2 penalty on each slot's weights, once its input is scaled to at most 1.

    A feature's is the precision of the normal prior under which its weights, each taken alone,
    would come out as large as they have (MacKay, 1992).
    """
    log, stats, slots = model.log, model.stats, slice(len(model.slots))
    if model.spec.settings.l2 != AUTO or not len(model.slots):
        return np.full(len(model.slots), overall_penalty(model))
    magnitudes = stats.slot_magnitudes()
    features = model.counts.features if model.counts else np.zeros(len(model.slots), int)
    weights = centered(model.hashed).reshape(len(model.slots), -1)
    squares = np.bincount(features, np.einsum("sc,sc->s", weights, weights) * magnitudes**2)
    hessians = log.weight_sum * (stats.moments()[1][slots] / magnitudes) ** 2
    hessians *= row_hessians(model).mean()
    noise = model.spec.loss.dispersion(log.mean_loss) * weights.shape[1]
    if not model.spec.settings.impressions_column:  # a row weight adds no information
        noise *= log.weight_sum / max(log.rows, 1)
    penalties = np.full(len(squares), overall_penalty(model))
    for _ in range(ITERATIONS):
        determined = noise * np.bincount(features, hessians / (hessians + penalties[features]))
        penalties = determined / (squares + TINY) + TINY
    # Rows that the model predicts well have smaller hessians, which training took into account.
    pooled = determined.sum() / (squares.sum() + TINY) + TINY
    return penalties[features] * min((log.choices.l2 or pooled) / pooled, 1)
