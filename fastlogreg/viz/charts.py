"""What each line chart shows, whatever draws it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlogreg.errors import DataError, OptionError
from fastlogreg.models.metrics import BinaryMetrics
from fastlogreg.state.fitted import FittedModel

MOST_POINTS = 500
MOST_DOTS = 20
NOISY_ROWS = 100  # a mean over fewer would set the scale of the whole learning curve


class Line(NamedTuple):
    """One line of a chart."""

    x: np.ndarray
    y: np.ndarray
    label: str = ""
    dashed: bool = False
    dotted: bool = False  # has a dot at each point


class Chart(NamedTuple):
    """Lines on a pair of axes."""

    x_label: str
    y_label: str
    lines: list[Line]
    guide: Line | None = None  # what the lines are to be compared with
    log_x: bool = False
    whole_x: bool = False


def loss_by_epoch(model: FittedModel) -> Chart:
    """The training and the validation loss in each epoch."""
    lines = [
        _by_epoch(model.log.history, "training", dashed=False),
        _by_epoch(model.log.validation_history, "held out", dashed=True),
    ]
    return Chart(
        "epoch", model.spec.loss.title, [line for line in lines if len(line.x)], whole_x=True
    )


def _by_epoch(losses: list[float], label: str, dashed: bool) -> Line:
    epochs = np.arange(1, len(losses) + 1)
    return Line(epochs, np.array(losses), label, dashed, dotted=len(losses) <= MOST_DOTS)


def loss_by_rows(model: FittedModel) -> Chart:
    """The mean loss so far, on rows just before they were learned."""
    rows, losses = np.array(model.log.curve).reshape(-1, 2).T
    shown = rows >= min(NOISY_ROWS, model.log.rows / 10)
    line = Line(rows[shown], losses[shown], dotted=bool(shown.sum() == 1))
    return Chart("rows learned", f"progressive {model.spec.loss.title}", [line], log_x=True)


def loss_by_size(sizes: Sequence[Mapping[Any, Any]]) -> Chart:
    """Loss against the number of weights, from the rows of `refit.size_curve`."""
    key, name = ("mse", "mean squared error") if "mse" in sizes[0] else ("log_loss", "log loss")
    weights, losses = np.array([(row["weights"], row[key]) for row in sizes], float).T
    return Chart("weights kept", name, [Line(weights, losses, dotted=True)], log_x=True)


def calibration(metrics: BinaryMetrics, groups: int = 10) -> Chart:
    """Observed against predicted rates, in groups of about equal weight."""
    if groups < 1:
        raise OptionError(f"a calibration curve needs at least one group, not {groups}")
    predictions, negatives, positives = _distribution(metrics)
    weights = negatives + positives
    places = ((weights.cumsum() - weights / 2) / weights.sum() * groups).astype(int)
    _, places = np.unique(np.minimum(places, groups - 1), return_inverse=True)
    predicted, observed = (
        np.bincount(places, part) / np.bincount(places, weights)
        for part in (predictions * weights, positives)
    )
    ends = np.array([0, max(predicted.max(), observed.max())])
    line = Line(predicted, observed, dotted=True)
    return Chart("predicted rate", "observed rate", [line], Line(ends, ends))


def roc(metrics: BinaryMetrics) -> Chart:
    """The receiver operating characteristic."""
    false, true = (np.append(0, above / above[-1]) for above in _above_thresholds(metrics))
    ends = np.array([0.0, 1.0])
    line = Line(*thinned(false, true))
    return Chart("false positive rate", "true positive rate", [line], Line(ends, ends))


def precision_recall(metrics: BinaryMetrics) -> Chart:
    """Precision against recall, as the threshold falls."""
    false, true = _above_thresholds(metrics)
    precision = true / (false + true)
    line = Line(*thinned(np.append(0, true / true[-1]), np.append(precision[0], precision)))
    return Chart("recall", "precision", [line], Line(np.array([0.0, 1.0]), precision[[-1, -1]]))


def thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At most `MOST_POINTS` of a line's points, evenly spaced along it. Both ends stay."""
    if len(x) <= MOST_POINTS:
        return x, y
    along = np.append(0, np.hypot(np.diff(x), np.diff(y)).cumsum())
    kept = along.searchsorted(np.linspace(0, along[-1], MOST_POINTS - 1, endpoint=False))
    kept = np.unique(np.append(kept, len(x) - 1))
    return x[kept], y[kept]


def _distribution(metrics: BinaryMetrics) -> np.ndarray:
    distribution = np.array(metrics.distribution())
    distribution = distribution[:, distribution[1:].sum(axis=0) > 0]
    if not distribution.size:
        raise DataError("every row has a weight of zero, so there is nothing to draw")
    return distribution


def _above_thresholds(metrics: BinaryMetrics) -> np.ndarray:
    """The weight of the negatives and of the positives at or above each prediction, falling."""
    above = _distribution(metrics)[1:, ::-1].cumsum(axis=1)
    if not above[:, -1].all():
        raise DataError("the rows have only one class; this chart needs both")
    return above
