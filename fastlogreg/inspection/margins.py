"""The distribution of a model's margins over its training rows, estimated without those rows."""

from typing import NamedTuple

import numpy as np

from fastlogreg.models.losses import Loss

GRID, REACH = 2048, 16  # points, and the standard deviations that they span on each side
EXACT_FEATURES = 64  # with the most variance; the sum of the others is about normal


class MarginShape(NamedTuple):
    """A distribution with a mean of 0 and a variance of 1."""

    points: np.ndarray
    probabilities: np.ndarray

    def mean_margin(self, loss: Loss, mean_label: float, variance: float) -> float:
        """The mean at which such margins, with some variance, predict the mean label."""
        deviations = self.points * max(variance, 0) ** 0.5
        return loss.matching_shift(deviations, mean_label, self.probabilities)

    def saved_loss(self, loss: Loss, mean_label: float, variance: float) -> float:
        """How much less the mean loss is with such margins, if calibrated, than with a constant."""
        margins = self.points * max(variance, 0) ** 0.5
        margins += self.mean_margin(loss, mean_label, variance)
        labels, constant = loss.prediction(margins), np.full(len(margins), loss.link(mean_label))
        savings = loss.value(constant, labels) - loss.value(margins, labels)
        return float(np.average(savings, weights=self.probabilities))


NORMAL = MarginShape(*np.polynomial.hermite_e.hermegauss(32))


def one_hot_shape(
    weights: np.ndarray, fractions: np.ndarray, features: np.ndarray, variance: float
) -> MarginShape:
    """The shape of a sum of independent features, each of which has one of its slots in a row.

    The arrays are by slot. Normal noise makes up the rest of the sum's `variance`.
    """
    totals, used = np.bincount(features, fractions).clip(1), np.flatnonzero(weights)
    weights, fractions, features = weights[used], fractions[used], features[used]
    variances = np.bincount(features, weights**2 * fractions * (1 - fractions))
    exact = np.argsort(-variances, kind="stable")[:EXACT_FEATURES]
    if not variances[exact].sum() > 0:
        return NORMAL
    step = variance**0.5 * 2 * REACH / GRID
    # Distributions add by multiplying their Fourier transforms.
    frequencies = 2 * np.pi * np.fft.rfftfreq(GRID, step)
    transform = np.exp(-max(variance - variances[exact].sum(), 0) * frequencies**2 / 2)
    order, ends = np.argsort(features, kind="stable"), np.bincount(features).cumsum()
    by_feature = np.split(order, ends[:-1])
    for feature in exact:
        probabilities = fractions[by_feature[feature]] / totals[feature]
        probabilities = np.append(probabilities, max(1 - probabilities.sum(), 0))
        values = np.append(weights[by_feature[feature]], 0)
        steps = (values - (values * probabilities).sum()) / step
        places = np.rint(steps.clip(-GRID // 4, GRID // 4)).astype(int) % GRID
        transform = transform * np.fft.rfft(np.bincount(places, probabilities, GRID))
    probabilities, points = np.fft.irfft(transform).clip(0), np.fft.fftfreq(GRID)
    points -= np.average(points, weights=probabilities)
    spread = np.average(points**2, weights=probabilities) ** 0.5
    return MarginShape(points / (spread or 1), probabilities)
