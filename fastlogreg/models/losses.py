"""Losses of a margin and a label. Each formula serves arrays and kernels alike."""

from collections.abc import Hashable
from typing import Protocol

import numpy as np

from fastlogreg.jit import Value


class Loss(Hashable, Protocol):
    name: str
    most_curvature: float

    def prediction(self, margin: Value) -> Value: ...

    def value(self, margin: Value, label: Value) -> Value: ...

    def curvature(self, prediction: Value) -> Value: ...

    def margin(self, prediction: float) -> float: ...


class Logistic:
    name = "logistic"
    most_curvature = 0.25

    def prediction(self, margin: Value) -> Value:
        small = np.exp(-abs(margin))
        return np.where(margin < 0, small, 1.0) / (1 + small)

    def value(self, margin: Value, label: Value) -> Value:
        return np.log(1 + np.exp(-abs(margin))) + np.maximum(margin, 0.0) - margin * label

    def curvature(self, prediction: Value) -> Value:
        return prediction * (1 - prediction)

    def margin(self, prediction: float) -> float:
        prediction = min(max(prediction, 1e-7), 1 - 1e-7)
        return float(np.log(prediction / (1 - prediction)))


class Squared:
    name = "squared"
    most_curvature = 1.0

    def prediction(self, margin: Value) -> Value:
        return margin

    def value(self, margin: Value, label: Value) -> Value:
        return (margin - label) * (margin - label) * 0.5

    def curvature(self, prediction: Value) -> Value:
        return prediction * 0 + 1

    def margin(self, prediction: float) -> float:
        return float(prediction)


# For both, the slope of the loss in the margin is the prediction less the label.
LOGISTIC, SQUARED = Logistic(), Squared()
LOSSES: dict[str, Loss] = {loss.name: loss for loss in (LOGISTIC, SQUARED)}


def matching_shift(loss: Loss, margins: np.ndarray, mean: float, weights: Value = None) -> float:
    """What to add to the margins for their mean prediction to be `mean`."""
    shift = 0.0
    for _ in range(20):
        now = np.average(loss.prediction(margins + shift), weights=weights)
        step = loss.margin(mean) - loss.margin(now)
        if loss is LOGISTIC:  # Newton's step in the logit of the mean, held to a safe size
            bend = np.average(loss.curvature(loss.prediction(margins + shift)), weights=weights)
            step = float(np.clip(step * loss.curvature(now) / max(bend, 1e-300), -2, 2))
        shift += step
        if abs(step) < 1e-9:
            break
    return shift
