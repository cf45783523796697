"""Metrics over a stream of scores, in bounded memory. Those of two streams merge by adding."""

from typing import Any

import numpy as np

from fastlogreg.models.losses import LOGISTIC, Loss

EXACT_ROWS = 1 << 18  # up to here AUC is exact; beyond, scores are counted in fine bins
# Bins are 2^-14 of their distance from the centre wide, from 2^-14 out to 2^6.
NEAREST = np.float32(2**-14)
FURTHEST = np.float32(2**6)
SHIFT = 9
FIRST_CODE = int(NEAREST.view(np.int32)) >> SHIFT
SIDE = (int(FURTHEST.view(np.int32)) >> SHIFT) - FIRST_CODE + 1
ROWS, WEIGHT, LOSS, PREDICTED, OBSERVED, RIGHT_OR_ABSOLUTE, SQUARED_LABELS = range(7)


class Metrics:
    """`center` is near the middle of the margins. It keeps bins fine and sums of squares exact."""

    def __init__(self, loss: Loss, threshold: float, center: float) -> None:
        self.loss, self.threshold, self.center = loss, threshold, center
        self.sums = np.zeros(7)
        self.waiting: list[np.ndarray] = []  # margins, then weights as negative and as positive
        self.waiting_rows = 0
        self.bins: np.ndarray | None = None

    def terms(self, margins: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What each row adds to each sum."""
        predictions = self.loss.prediction(margins)
        terms = np.empty((len(self.sums), len(labels)))
        terms[: WEIGHT + 1] = 1
        terms[LOSS] = self.loss.value(margins, labels)
        terms[PREDICTED], terms[OBSERVED] = predictions, labels
        if self.loss is LOGISTIC:
            terms[RIGHT_OR_ABSOLUTE] = abs((predictions <= self.threshold) - labels)
        else:
            terms[RIGHT_OR_ABSOLUTE] = abs(predictions - labels)
        terms[SQUARED_LABELS] = (labels - self.center) ** 2
        terms[WEIGHT:] *= weights
        return terms

    def add(self, margins: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        terms = self.terms(margins, labels, weights)
        self.sums += terms.sum(axis=1)
        if self.loss is LOGISTIC:
            self._wait([np.array([margins, weights - terms[OBSERVED], terms[OBSERVED]])])
        return terms

    def merge(self, other: "Metrics") -> None:
        self.sums += other.sums
        if other.bins is not None:
            self.bins = other.bins.copy() if self.bins is None else self.bins + other.bins
        self._wait(other.waiting)

    def _wait(self, scores: list[np.ndarray]) -> None:
        self.waiting += scores
        self.waiting_rows += sum(part.shape[1] for part in scores)
        if self.waiting_rows > EXACT_ROWS:
            self._count_waiting()

    def _count_waiting(self) -> None:
        if self.bins is None:
            self.bins = np.zeros((2, 2 * SIDE))
        for margins, *weights in self.waiting:
            distance = (margins - self.center).astype(np.float32)
            bounded = np.minimum(abs(distance) + NEAREST, FURTHEST)
            codes = (bounded.view(np.int32) >> SHIFT) - FIRST_CODE
            places = np.where(distance < 0, SIDE - 1 - codes, SIDE + codes).astype(np.int64)
            for counts, part in zip(self.bins, weights, strict=True):
                np.add.at(counts, places, part)
        self.waiting, self.waiting_rows = [], 0

    def distribution(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct predictions, rising, and the weight of each class at each."""
        if self.bins is None:
            margins, *weights = np.hstack(self.waiting)
            margins, places = np.unique(margins, return_inverse=True)
            negatives, positives = (np.bincount(places, part) for part in weights)
        else:
            self._count_waiting()
            codes = np.arange(SIDE, dtype=np.int32) + FIRST_CODE
            side = (codes << SHIFT).view(np.float32) - NEAREST
            used = self.bins.any(axis=0)
            margins = np.append(-side[::-1], side)[used].astype(np.float64) + self.center
            negatives, positives = self.bins[:, used]
        return self.loss.prediction(margins), negatives, positives

    def auc(self) -> float | None:
        _, negatives, positives = self.distribution()
        below = np.cumsum(negatives) - negatives / 2
        return _ratio((positives * below).sum(), positives.sum() * negatives.sum())

    def result(self) -> dict[str, Any]:
        found = self.of_sums(self.sums)
        if self.loss is LOGISTIC:
            found = {"rows": 0, "log_loss": 0, "auc": self.auc()} | found  # keys in this order
        return found

    def of_sums(self, sums: np.ndarray) -> dict[str, Any]:
        rows, weight, loss, predicted, observed, right_or_absolute, squares = sums.tolist()
        mean = observed / (weight or 1)
        if self.loss is not LOGISTIC:
            variation = squares - weight * (mean - self.center) ** 2
            unexplained = _ratio(2 * loss, variation if variation > 1e-12 * squares else 0)
            return {
                "rows": int(rows),
                "mse": _ratio(2 * loss, weight),
                "mae": _ratio(right_or_absolute, weight),
                "r2": None if unexplained is None else 1 - unexplained,
            }
        entropy = -mean * np.log(mean) - (1 - mean) * np.log1p(-mean) if 0 < mean < 1 else 0
        return {
            "rows": int(rows),
            "log_loss": _ratio(loss, weight),
            "normalized_entropy": _ratio(loss, entropy * weight),
            "calibration": _ratio(predicted, observed),
            "accuracy": _ratio(right_or_absolute, weight),
        }


def _ratio(above: float, below: float) -> float | None:
    return float(above / below) if below else None
