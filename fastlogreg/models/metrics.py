"""Metrics over a stream of scores, in bounded memory. Those of two streams merge by adding."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from fastlogreg.models.histogram import ScoreHistogram

if TYPE_CHECKING:
    from fastlogreg.models.losses import Loss

Figures = dict[str, float | None]  # by the metric's name; None where it is undefined


class Metrics(ABC):
    """Running sums over rows, and the figures that follow from them."""

    ranks_rows: ClassVar[bool] = False  # whether AUC and its kin apply
    n_own_terms: ClassVar[int] = 2

    def __init__(self, loss: "Loss", center: float) -> None:
        """`center` is near the middle of the margins, which keeps the sums precise."""
        self.loss, self.center = loss, center
        self.sums = np.zeros(4 + self.n_own_terms)

    def add(self, margins: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Count some rows. Returns what each added to the sums, for the caller to sum by slice."""
        terms = np.empty((len(self.sums), len(labels)))
        terms[:2], terms[2], terms[3] = 1, self.losses(margins, labels), labels
        terms[4:] = self._own_terms(margins, labels)
        terms[1:] *= weights
        self.sums += terms.sum(axis=1)
        return terms

    def losses(self, margins: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The loss of each row, in the units of the first figure after `rows`."""
        return self.loss.value(margins, labels)

    def merge(self, other: Self) -> None:
        """Add the rows that another has counted."""
        self.sums += other.sums

    def result(self) -> Figures:
        """The figures for all the rows."""
        return self.of_sums(self.sums, ())

    def by_class(self) -> list[Figures]:
        """The figures of each class, if the model is multiclass."""
        return []

    @abstractmethod
    def of_sums(self, sums: np.ndarray, ranked: Sequence[float]) -> Figures:
        """The figures of any rows, from sums of rows, weights, losses, labels and `_own_terms`.

        If it `ranks_rows`, `ranked` has their AUC and average precision, or NaN.
        """

    @abstractmethod
    def _own_terms(self, margins: np.ndarray, labels: np.ndarray) -> list[np.ndarray]: ...


class BinaryMetrics(Metrics):
    """Log loss, AUC, average precision, normalized entropy (He et al., 2014), and more."""

    ranks_rows = True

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
        """The area under the ROC curve."""
        return self.result()["auc"]

    def result(self) -> Figures:
        _, negatives, positives = (each[::-1] for each in self.histogram.counts())
        true, false = np.cumsum(positives), np.cumsum(negatives)
        precisions = true / np.maximum(true + false, 1e-300)
        with np.errstate(invalid="ignore"):
            auc = (negatives * (true - positives / 2)).sum() / (positives.sum() * negatives.sum())
            return self.of_sums(self.sums, (auc, (positives * precisions).sum() / positives.sum()))

    def of_sums(self, sums: np.ndarray, ranked: Sequence[float]) -> Figures:
        auc, average_precision = (None if math.isnan(each) else float(each) for each in ranked)
        rows, weight, loss, observed, predicted, correct = sums.tolist()
        mean = observed / (weight or 1)
        entropy = -mean * np.log(mean) - (1 - mean) * np.log1p(-mean) if 0 < mean < 1 else 0
        return {
            "rows": int(rows),
            "log_loss": ratio(loss, weight),
            "auc": auc,
            "average_precision": average_precision,
            "normalized_entropy": ratio(loss, entropy * weight),
            "calibration": ratio(predicted, observed),
            "accuracy": ratio(correct, weight),
        }

    def _own_terms(self, margins: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
        predictions = self.loss.prediction(margins)
        return [predictions, abs((predictions <= self.threshold) - labels)]


class RegressionMetrics(Metrics):
    """Mean squared error, mean absolute error and R^2."""

    def losses(self, margins: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (margins - labels) ** 2

    def of_sums(self, sums: np.ndarray, ranked: Sequence[float]) -> Figures:
        rows, weight, loss, observed, absolute, squares = sums.tolist()
        variation = squares - weight * (observed / (weight or 1) - self.center) ** 2
        unexplained = ratio(loss, variation if variation > 1e-12 * squares else 0)
        return {
            "rows": int(rows),
            "mse": ratio(loss, weight),
            "mae": ratio(absolute, weight),
            "r2": None if unexplained is None else 1 - unexplained,
        }

    def _own_terms(self, margins: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
        return [abs(margins - labels), (labels - self.center) ** 2]


def ratio(above: float, below: float) -> float | None:
    """A quotient, or None where it is undefined."""
    return float(above / below) if below else None
