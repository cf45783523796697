"""The metrics of a multiclass model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from fastlogreg.models.metrics import Figures, Metrics, ratio

if TYPE_CHECKING:
    from fastlogreg.models.losses import Loss

CONFUSION_CLASSES = 1024  # the most that get a confusion matrix


class ClassMetrics(Metrics):
    """Log loss, accuracy and macro F1; and precision, recall and F1 for each class."""

    n_own_terms = 1

    def __init__(self, loss: "Loss") -> None:
        super().__init__(loss, 0.0)
        self.class_sums = np.zeros((5, 1))  # as wide as the margins, once there are any
        self.confusion: np.ndarray | None = None  # weights, by true and by predicted class

    def add(self, margins: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        terms = super().add(margins, labels, weights)
        rows, _, losses, _, correct = terms
        count, true, predicted = margins.shape[1], labels.astype(np.intp), margins.argmax(axis=1)
        sums = [np.bincount(true, term, count) for term in (rows, weights, losses, correct)]
        sums.append(np.bincount(predicted, weights, count))
        self.class_sums = self.class_sums + np.array(sums)
        if count <= CONFUSION_CLASSES:
            if self.confusion is None:
                self.confusion = np.zeros((count, count))
            np.add.at(self.confusion.reshape(-1), true * count + predicted, weights)
        return terms

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.class_sums = self.class_sums + other.class_sums
        if other.confusion is not None:
            self.confusion = other.confusion + (0 if self.confusion is None else self.confusion)

    def result(self) -> Figures:
        """As in scikit-learn, macro F1 is over the classes that occur or are predicted."""
        scores = [each["f1"] for each in self.by_class() if each["f1"] is not None]
        return super().result() | {"macro_f1": ratio(sum(scores), len(scores))}

    def by_class(self) -> list[Figures]:
        return [
            {
                "rows": int(rows),
                "log_loss": ratio(loss, weight),
                "precision": ratio(correct, predicted),
                "recall": ratio(correct, weight),
                "f1": ratio(2 * correct, weight + predicted),
            }
            for rows, weight, loss, correct, predicted in self.class_sums.T.tolist()
        ]

    def of_sums(self, sums: np.ndarray, ranked: Sequence[float]) -> Figures:
        rows, weight, loss, _, correct = sums.tolist()
        return {
            "rows": int(rows),
            "log_loss": ratio(loss, weight),
            "accuracy": ratio(correct, weight),
        }

    def _own_terms(self, margins: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
        return [margins.argmax(axis=1) == labels]
