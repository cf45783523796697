"""What it takes to keep a model calibrated when some of its weights are dropped.

The mean of the dropped weights' share of a score follows from their counts. But dropping them also
narrows the scores, which moves the mean probability. That second part is measured when a model is
made, on a few rows, and stored as a curve against the dropped weights' mean square.
"""

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.features.columns import RAW
from fastlogreg.models.losses import matching_shift
from fastlogreg.models.model import Model
from fastlogreg.optim.learner import Learner

STEPS = 24  # of the curve; each drops weights 1.41 times as large


def linear_centers(model: Model) -> np.ndarray:
    if feature_spec := model.spec.feature_spec:
        own = [
            feature_spec.columns[i].center if kind == RAW else 0 for i, kind in feature_spec.terms
        ]
        return np.array(own, float)
    assert model.moments is not None
    return model.moments.center[: len(model.linear)]


def shift_curve(model: Model, learner: Learner, probe: Batch) -> list[list[float]]:
    if not model.spec.is_logistic:
        return []
    probe = probe.tight()
    shares, sizes, owners = _entries(model, learner, probe)
    if not sizes.any():
        return []
    below_top = np.log2(np.maximum(sizes / sizes.max(), 1e-9).astype(np.float32)) * 2
    steps = np.maximum(STEPS - 1 + below_top.astype(np.int64), 0)
    dropped = np.bincount(steps * len(probe) + owners, shares, STEPS * len(probe))
    dropped = dropped.reshape(STEPS, -1).cumsum(axis=0)
    squares = np.bincount(steps, shares**2, STEPS).cumsum() / len(probe)
    loss, margins = model.spec.loss, learner.margins(probe)[:, 0]
    kept = model.record.negative_rate or 1  # what is to hold is the mean on unsampled rows
    weights = probe.row_weights() * (probe.labels + (1 - probe.labels) / kept) + 1e-300
    mean = float(np.average(loss.prediction(margins), weights=weights))
    curve = [[0.0, 0.0]]
    for square, share in zip(squares.tolist(), dropped, strict=True):
        if square > curve[-1][0] + 1e-3:
            narrowed = margins - share + share.mean()
            curve.append([square, matching_shift(loss, narrowed, mean, weights)])
    return curve


def _entries(model: Model, learner: Learner, probe: Batch) -> tuple[np.ndarray, ...]:
    """For each feature of each row: its share of the score, its weight's size, and the row."""
    hashed = learner.slot_weights(probe.slots).astype(np.float64)
    spread = 1.0 if model.moments is None else model.moments.at(probe.slots).spread
    linear = (probe.dense - linear_centers(model)) * model.linear
    shares = np.append(hashed if probe.values is None else hashed * probe.values, linear)
    linear_sizes = np.tile(model.linear * model.linear_spreads(), len(probe))
    rows = np.arange(len(probe))
    owners = np.append(rows.repeat(np.diff(probe.starts)), rows.repeat(len(model.linear)))
    return shares, abs(np.append(hashed * spread, linear_sizes)), owners


def after_dropping(
    model: Model, hashed: np.ndarray, linear: np.ndarray
) -> tuple[float, list[list[float]]]:
    """The intercept and the curve once the weights under these two masks are gone."""
    weights = model.hashed[hashed].astype(np.float64)
    if model.moments:
        own = model.moments.at(model.slots[hashed])
        means, squares = own.center, own.center**2 + own.spread**2
    else:
        assert model.tally is not None
        means = squares = model.tally.counts[hashed] / max(model.record.rows, 1)
    mean = (weights * means).sum() + (model.linear * linear_centers(model))[linear].sum()
    linear_sizes = (model.linear * model.linear_spreads())[linear]
    square = (weights**2 * squares).sum() + (linear_sizes**2).sum()
    points = np.array(model.record.shifts or [[0.0, 0.0]])
    shift = float(np.interp(square, *points.T))
    rest = [[0.0, 0.0], *(points[points[:, 0] > square] - [square, shift]).tolist()]
    return model.intercept + float(mean) + shift, rest
