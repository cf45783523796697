"""The multinomial loss, for three classes or more. A label is the number of its class."""

from dataclasses import dataclass

import numpy as np

from fastlogreg.errors import OptionError
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.labels.base import Labels
from fastlogreg.features.labels.binary_labels import given_classes
from fastlogreg.features.labels.class_labels import ClassLabels
from fastlogreg.jit import Lanes, Memory, Value, Var, exp_nonpositive, for_range, traced_kernel
from fastlogreg.models.class_metrics import ClassMetrics
from fastlogreg.models.losses import LOGISTIC, LogLoss, Loss
from fastlogreg.models.metrics import Metrics
from fastlogreg.options import FIELDS, Settings, spelled

ONE_MARGIN_OPTIONS = "positive", "threshold", "impressions_column", "offset_column", "interactions"
NEEDS_TWO_CLASSES = "needs two classes, so it does not go with --multiclass"
ARRAY_LANES = 8


def softmax(margins: Memory, out: Memory, count: Lanes, lanes: int) -> Lanes:
    """In a kernel: store one row's probabilities, and return the log of the sum of exp(margin)."""
    largest = Var(margins.zeros(lanes) - np.inf)
    for first in for_range(0, count, lanes, unrolls=False):
        own = margins.load_some(first, lanes, count - first, -np.inf)
        largest.set(np.maximum(largest.get(), own))
    shift: Value = largest.get()
    while (half := len(shift) // 2) > 0:
        shift = np.maximum(shift[:half], shift[half:])
    sums = Var(margins.zeros(lanes))
    for first in for_range(0, count, lanes, unrolls=False):
        powers = exp_nonpositive(margins.load_some(first, lanes, count - first, shift) - shift)
        out.store_some(first, powers, count - first)
        sums.add(np.where(Memory.first(count - first, lanes), powers, 0.0))
    total: Value = sums.get().fold()
    for first in for_range(0, count, lanes, unrolls=False):
        out.store_some(first, out.load_some(first, lanes, count - first) / total, count - first)
    return shift + np.log(total)


@traced_kernel()
def _softmax_rows(margins: Memory, probabilities: Memory, log_sums: Memory) -> None:
    count = margins.shape[1]
    for row in for_range(0, log_sums.size):
        own, out = margins.after(row * count), probabilities.after(row * count)
        log_sums.store(row, softmax(own, out, count, ARRAY_LANES))


def _normalized(margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`softmax` over the last axis of an array."""
    rows = np.ascontiguousarray(margins, np.float64).reshape(-1, margins.shape[-1])
    probabilities, log_sums = np.empty_like(rows), np.empty(len(rows))
    _softmax_rows(rows, probabilities, log_sums)
    return probabilities.reshape(margins.shape), log_sums.reshape(margins.shape[:-1])


def _own_places(margins: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Where each row's class is among the flattened margins."""
    firsts = np.arange(0, margins.size, margins.shape[-1]).reshape(margins.shape[:-1])
    return firsts + labels.astype(np.intp)


@dataclass(frozen=True)
class SoftmaxLoss(LogLoss):
    """log(sum of exp(margin)) - the margin of the row's class."""

    name, labels_type = "softmax", ClassLabels
    model_title, prediction_column = "Multinomial logistic regression", "prediction"
    max_hessian, is_multiclass = 0.5, True

    def prediction(self, margin: Value) -> Value:
        return _normalized(margin)[0]

    def link(self, prediction: Value) -> Value:
        """The margins with a mean of zero, which is where a penalty would put them."""
        margins = np.log(np.maximum(prediction, 1e-7))
        return margins - margins.mean()

    def value(self, margin: Value, label: Value) -> Value:
        return _normalized(margin)[1] - margin.take(_own_places(margin, label))

    def gradient(self, margin: Value, label: Value) -> Value:
        grads = self.prediction(margin)
        grads.ravel()[_own_places(margin, label)] -= 1
        return grads

    def hessian_product(
        self,
        changes: np.ndarray,
        predictions: np.ndarray,
        hessians: np.ndarray,
        weights: np.ndarray,
    ) -> np.ndarray:
        relative = changes - np.einsum("rc,rc->r", changes, predictions)[:, None]
        relative *= predictions
        relative *= weights[:, None]
        return relative

    def new_labels(self, settings: Settings, y: object, classes: np.ndarray | None) -> Labels:
        labels = ClassLabels.for_training(y, classes)
        for name in ONE_MARGIN_OPTIONS:
            if getattr(settings, name) == FIELDS[name].default:
                continue
            if settings.multiclass:
                raise OptionError(f"{spelled(name)} {NEEDS_TWO_CLASSES}")
            raise OptionError(  # in the words that scikit-learn's checks look for
                f"Only binary classification is supported with {name}, which needs two classes; "
                f"y has {labels.n_classes:,}"
            )
        return labels

    def new_metrics(self, threshold: float, center: float) -> Metrics:
        return ClassMetrics(self)

    def sampling_offset(self, negative_rate: float | None) -> float:
        if negative_rate not in (None, 1):
            raise OptionError(f"{spelled('negative_rate')} {NEEDS_TWO_CLASSES}")
        return 0.0

    def noise(
        self,
        grads: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        copies: np.ndarray | None,
        fitted: float,
    ) -> float:
        sizes = np.sqrt(np.einsum("rc,rc->r", grads, grads))
        return super().noise(sizes, np.zeros(len(labels)), weights, copies, fitted)

    def event_rate(self, mean: float) -> None:
        return None

    def best_intercept(self, rows: Batch, n_classes: int = 0) -> np.ndarray:
        """A class that the rows lack counts as half a row."""
        sums = np.bincount(rows.labels.astype(np.intp), rows.weights, n_classes)
        return self.link(np.maximum(sums / (sums.sum() or 1), 0.5 / len(rows)))

    def _newton_step(
        self, predictions: np.ndarray, mean: Value, weights: np.ndarray | None
    ) -> Value:
        return self.link(mean) - self.link(np.average(predictions, axis=0, weights=weights))


SOFTMAX = SoftmaxLoss()


def loss_for(loss: Loss, settings: Settings, y: object, classes: np.ndarray | None) -> Loss:
    """Softmax in place of the logistic loss, if asked for or if an array has over two classes."""
    if loss != LOGISTIC:
        if settings.multiclass:
            raise OptionError("--multiclass is for logistic loss only")
        return loss
    has_many = len(given_classes(settings, y, classes)) > 2
    return SOFTMAX if settings.multiclass or has_many else loss
