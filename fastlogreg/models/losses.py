"""Losses: each owns its formulas, its kind of label and its metrics.

The formulas are spelled as NumPy, and serve arrays and kernels alike.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastlogreg.errors import OptionError
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.labels.base import Labels, NumericLabels
from fastlogreg.features.labels.binary_labels import BinaryLabels
from fastlogreg.jit import Value, exp_nonpositive, log_1_to_2
from fastlogreg.models.metrics import BinaryMetrics, Metrics, RegressionMetrics
from fastlogreg.models.outputs import Intercept
from fastlogreg.options import Settings, spelled


class Loss(ABC):
    """A loss of a margin and a label. Each is a frozen dataclass, by which kernels are found."""

    name: ClassVar[str]
    labels_type: ClassVar[type[Labels]]
    key: ClassVar[str]  # of its mean in JSON results
    title: ClassVar[str]  # of its mean in charts
    model_title: ClassVar[str]
    prediction_column: ClassVar[str]
    prediction_digits: ClassVar[int]
    max_hessian: ClassVar[float]
    allows_float32: ClassVar[bool]  # for the optimizer's state: the margin's scale is known
    wants_linear_terms: ClassVar[bool]  # for all numbers, since the label may be linear in them
    is_multiclass: ClassVar[bool] = False  # a row has a margin for each class; see outputs.py

    @abstractmethod
    def prediction(self, margin: Value) -> Value:
        """The inverse link: the expected label."""

    @abstractmethod
    def link(self, prediction: Value) -> Value:
        """The margin that gives a prediction."""

    @abstractmethod
    def value(self, margin: Value, label: Value) -> Value:
        """The loss of each row."""

    def gradient(self, margin: Value, label: Value) -> Value:
        """The first derivative of the loss in the margin."""
        return self.prediction(margin) - label

    @abstractmethod
    def hessian(self, prediction: Value) -> Value:
        """The second derivative of the loss in the margin, where it gives this prediction."""

    def hessian_product(
        self,
        changes: np.ndarray,
        predictions: np.ndarray,
        hessians: np.ndarray,
        weights: np.ndarray,
    ) -> np.ndarray:
        """How the weighted gradients of some rows change with their margins.

        `hessians` are weighted already.
        """
        return changes * hessians

    @abstractmethod
    def new_labels(self, settings: Settings, y: object, classes: np.ndarray | None) -> Labels:
        """How a new model reads its labels. `y` is a column's name or an array."""

    @abstractmethod
    def new_metrics(self, threshold: float, center: float) -> Metrics:
        """Empty metrics, for margins that lie around `center`."""

    @abstractmethod
    def sampling_offset(self, negative_rate: float | None) -> float:
        """What keeping only this fraction of the negatives adds to a row's true margin."""

    @abstractmethod
    def margin_scale(self, rows: Batch) -> float:
        """The size of a typical weight for these rows, which learning rates are scaled by."""

    @abstractmethod
    def dispersion(self, mean_loss: float) -> float:
        """The expected squared gradient for each unit of hessian."""

    @abstractmethod
    def noise(
        self,
        grads: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        copies: np.ndarray | None,
        fitted: float,
    ) -> float:
        """The variance of a sum of these weighted gradients, for each unit of its hessian.

        `copies` of a row err together, and so many weights have been `fitted` to the rows.
        """

    @abstractmethod
    def has_finite_optimum(self, labels: np.ndarray) -> bool:
        """Whether some intercept is best for these labels."""

    @abstractmethod
    def event_rate(self, mean: float) -> float | None:
        """The fraction of rows in the rarer class, from the mean label; None unless binary."""

    def best_intercept(self, rows: Batch, n_classes: int = 0) -> Intercept:
        """The intercept with the least loss on some rows, while every weight is zero."""
        mean, weights = mean_label(rows), averaging_weights(rows)
        if rows.offsets is None:
            return self.link(mean)
        start = self.link(mean) - float(np.average(rows.offsets, weights=weights))
        return start + self.matching_shift(rows.offsets + start, mean, weights)

    def matching_shift(
        self, margins: np.ndarray, mean: Value, weights: np.ndarray | None = None
    ) -> Intercept:
        """What to add to the margins for their mean prediction to be `mean`."""
        shift = 0.0
        for _ in range(20):
            step = self._newton_step(self.prediction(margins + shift), mean, weights)
            shift += step
            if np.max(abs(step)) < 1e-9:
                break
        return shift

    @abstractmethod
    def _newton_step(
        self, predictions: np.ndarray, mean: Value, weights: np.ndarray | None
    ) -> Value:
        """A shift of the margins that takes the mean of these predictions toward `mean`."""


class LogLoss(Loss):
    """What the logistic and the softmax loss share. With classes, `hessian` is the diagonal."""

    key, title, prediction_digits = "log_loss", "log loss", 9
    allows_float32, wants_linear_terms = True, False

    def hessian(self, prediction: Value) -> Value:
        return prediction * (1 - prediction)

    def margin_scale(self, rows: Batch) -> float:
        return 1.0

    def dispersion(self, mean_loss: float) -> float:
        return 1.0

    def noise(
        self,
        grads: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        copies: np.ndarray | None,
        fitted: float,
    ) -> float:
        # It is 1 where a weight counts impressions, and more where it only stresses a row.
        squares = grads * grads
        of_impressions = (squares / (weights + 1e-300) + weights * self.hessian(labels)).sum()
        total = (squares if copies is None else squares * copies).sum()
        return max(float(total / (of_impressions or 1)), min(float(weights.mean()), 1.0))

    def has_finite_optimum(self, labels: np.ndarray) -> bool:
        return bool(labels.min() < labels.max())


@dataclass(frozen=True)
class LogisticLoss(LogLoss):
    """log(1 + exp(margin)) - label * margin, for labels from 0 to 1."""

    name, labels_type = "logistic", BinaryLabels
    model_title, prediction_column = "Logistic regression", "probability"
    max_hessian = 0.25

    def prediction(self, margin: Value) -> Value:
        small = exp_nonpositive(-abs(margin))
        return np.where(margin < 0, small, 1.0) / (1 + small)

    def link(self, prediction: float) -> float:
        prediction = min(max(prediction, 1e-7), 1 - 1e-7)
        return float(np.log(prediction / (1 - prediction)))

    def value(self, margin: Value, label: Value) -> Value:
        return (
            log_1_to_2(1 + exp_nonpositive(-abs(margin))) + np.maximum(margin, 0.0) - margin * label
        )

    def new_labels(self, settings: Settings, y: object, classes: np.ndarray | None) -> Labels:
        return BinaryLabels.for_training(settings, y, classes)

    def new_metrics(self, threshold: float, center: float) -> Metrics:
        return BinaryMetrics(self, center, threshold)

    def sampling_offset(self, negative_rate: float | None) -> float:
        return -math.log(negative_rate or 1)

    def event_rate(self, mean: float) -> float | None:
        return min(mean, 1 - mean)

    def _newton_step(
        self, predictions: np.ndarray, mean: float, weights: np.ndarray | None
    ) -> float:
        # In the logit of the mean, held to a safe size.
        now = np.average(predictions, weights=weights)
        hessian = np.average(self.hessian(predictions), weights=weights)
        step = (self.link(mean) - self.link(now)) * self.hessian(now) / max(hessian, 1e-300)
        return float(np.clip(step, -2, 2))


@dataclass(frozen=True)
class SquaredLoss(Loss):
    """(margin - label)^2 / 2."""

    name, labels_type = "squared", NumericLabels
    key, title, model_title = "loss", "half squared error", "Linear regression"
    prediction_column, prediction_digits = "prediction", 15
    max_hessian = 1.0
    allows_float32, wants_linear_terms = False, True

    def prediction(self, margin: Value) -> Value:
        return margin

    def link(self, prediction: float) -> float:
        return float(prediction)

    def value(self, margin: Value, label: Value) -> Value:
        return (margin - label) * (margin - label) * 0.5

    def hessian(self, prediction: Value) -> Value:
        return prediction * 0 + 1

    def new_labels(self, settings: Settings, y: object, classes: np.ndarray | None) -> Labels:
        for name in "positive", "class_weight", "impressions_column":
            if getattr(settings, name) is not None:
                raise OptionError(f"{name} is for logistic loss only")
        return NumericLabels()

    def new_metrics(self, threshold: float, center: float) -> Metrics:
        return RegressionMetrics(self, center)

    def sampling_offset(self, negative_rate: float | None) -> float:
        if negative_rate not in (None, 1):
            raise OptionError(f"{spelled('negative_rate')} is for logistic loss only")
        return 0.0

    def margin_scale(self, rows: Batch) -> float:
        return float((rows.labels - rows.row_offsets()).std()) or abs(mean_label(rows)) or 1.0

    def dispersion(self, mean_loss: float) -> float:
        return 2 * mean_loss

    def noise(
        self,
        grads: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        copies: np.ndarray | None,
        fitted: float,
    ) -> float:
        squares = grads * grads if copies is None else grads * grads * copies
        rows = np.count_nonzero(weights) if copies is None else ((weights > 0) / copies).sum()
        return float(squares.sum() / weights.sum() * rows / max(rows - fitted - 1, 1))

    def has_finite_optimum(self, labels: np.ndarray) -> bool:
        return True

    def event_rate(self, mean: float) -> float | None:
        return None

    def _newton_step(
        self, predictions: np.ndarray, mean: float, weights: np.ndarray | None
    ) -> float:
        return float(mean - np.average(predictions, weights=weights))


def averaging_weights(rows: Batch) -> np.ndarray:
    """The rows' weights, kept above zero so that a weighted mean is always defined."""
    return rows.row_weights() + 1e-300


def mean_label(rows: Batch) -> float:
    """The weighted mean of the rows' labels."""
    return float(np.average(rows.labels, weights=averaging_weights(rows)))


LOGISTIC, SQUARED = LogisticLoss(), SquaredLoss()
LOSSES: dict[str, Loss] = {loss.name: loss for loss in (LOGISTIC, SQUARED)}
