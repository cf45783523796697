"""Metrics over a stream of scores, in bounded memory. Those of two streams merge by adding."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Self

import numpy as np

from fastlogreg.models.histogram import ScoreHistogram

if TYPE_CHECKING:
    from fastlogreg.models.losses import Loss

Figures = dict[str, float | None]  # by the metric's name; None where it is undefined


class Metrics(ABC):
    """Running sums over rows, and the figures that follow from them."""

    def __init__(self, loss: "Loss", center: float) -> None:
        """`center` is near the middle of the margins, which keeps the sums precise."""
        self.loss, self.center = loss, center
        self.sums = np.zeros(6)

    def add(self, margins: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Count some rows. Returns what each added to the sums, for the caller to sum by slice."""
        terms = np.empty((len(self.sums), len(labels)))
        terms[:2], terms[2], terms[3] = 1, self.loss.value(margins, labels), labels
        terms[4:] = self._own_terms(self.loss.prediction(margins), labels)
        terms[1:] *= weights
        self.sums += terms.sum(axis=1)
        return terms

    def merge(self, other: Self) -> None:
        self.sums += other.sums

    def result(self) -> Figures:
        """The figures for all the rows."""
        return self.of_sums(self.sums)

    @abstractmethod
    def of_sums(self, sums: np.ndarray) -> Figures:
        """The figures that sums alone give: of rows, weights, losses, labels and `_own_terms`."""

    @abstractmethod
    def _own_terms(self, predictions: np.ndarray, labels: np.ndarray) -> list[np.ndarray]: ...


class BinaryMetrics(Metrics):
    """Log loss, AUC, normalized entropy (He et al., 2014), calibration and accuracy."""

    def __init__(self, loss: "Loss", center: float, threshold: float) -> None:
        super().__init__(loss, center)
        self.threshold, self.histogram = threshold, ScoreHistogram(center)

    def add(self, margins: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        positives = labels * weights
        self.histogram.add(margins, weights - positives, positives)
        return super().add(margins, labels, weights)

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.histogram.merge(other.histogram)

    def distribution(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct predictions, rising, and the weight of each class at each."""
        margins, negatives, positives = self.histogram.counts()
        return self.loss.prediction(margins), negatives, positives

    def auc(self) -> float | None:
        _, negatives, positives = self.histogram.counts()
        below = np.cumsum(negatives) - negatives / 2
        return _ratio((positives * below).sum(), positives.sum() * negatives.sum())

    def result(self) -> Figures:
        first: Figures = {"rows": 0, "log_loss": 0, "auc": self.auc()}  # fixes the keys' order
        return first | super().result()

    def of_sums(self, sums: np.ndarray) -> Figures:
        rows, weight, loss, observed, predicted, correct = sums.tolist()
        mean = observed / (weight or 1)
        entropy = -mean * np.log(mean) - (1 - mean) * np.log1p(-mean) if 0 < mean < 1 else 0
        return {
            "rows": int(rows),
            "log_loss": _ratio(loss, weight),
            "normalized_entropy": _ratio(loss, entropy * weight),
            "calibration": _ratio(predicted, observed),
            "accuracy": _ratio(correct, weight),
        }

    def _own_terms(self, predictions: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
        return [predictions, abs((predictions <= self.threshold) - labels)]


class RegressionMetrics(Metrics):
    """Mean squared error, mean absolute error and R^2."""

    def of_sums(self, sums: np.ndarray) -> Figures:
        rows, weight, loss, observed, absolute, squares = sums.tolist()
        variation = squares - weight * (observed / (weight or 1) - self.center) ** 2
        unexplained = _ratio(2 * loss, variation if variation > 1e-12 * squares else 0)
        return {
            "rows": int(rows),
            "mse": _ratio(2 * loss, weight),
            "mae": _ratio(absolute, weight),
            "r2": None if unexplained is None else 1 - unexplained,
        }

    def _own_terms(self, predictions: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
        return [abs(predictions - labels), (labels - self.center) ** 2]


def _ratio(above: float, below: float) -> float | None:
    return float(above / below) if below else None
