"""How much each column helps, measured on rows just before they are learned.

Since those rows are unseen, a column that has only memorised noise scores about zero, however
many values and weights it has.
"""

from typing import NamedTuple

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.features.spec import FeatureSpec
from fastlogreg.optim.learner import Learner

FIRST_ROW = 16
GROWTH = 4  # each exam comes a quarter further on than the last
LONGEST_GAP = 1 << 21
MOST_ENTRIES = 1 << 17


def next_exam(position: int) -> tuple[int, int]:
    """The row at which the next exam starts, from `position` on, and that of the one after."""
    start = FIRST_ROW
    while (end := start + min(max(start // GROWTH, FIRST_ROW), LONGEST_GAP)) and start < position:
        start = end
    return start, end


class Marks(NamedTuple):
    """By column: the slope of the loss toward its share of the scores, and the curvature."""

    sums: dict[str, list[float]]
    weight: float


def gain(slope: float, curvature: float) -> float:
    """What a column's share saves of the loss, if scaled at its best. Noise gives next to 0."""
    return slope * abs(slope) / (2 * curvature) if curvature > 0 else 0.0


class Exam:
    def __init__(self, feature_spec: FeatureSpec) -> None:
        features = [feature_spec.title(feature) for feature in feature_spec.features]
        terms = [feature_spec.columns[column].name for column, _ in feature_spec.terms]
        self.titles = list(
            dict.fromkeys([column.name for column in feature_spec.columns] + features)
        )
        numbers = {title: number for number, title in enumerate(self.titles)}
        self.of_features = np.array([numbers[title] for title in features], np.int64)
        self.of_terms = np.array([numbers[title] for title in terms], np.int64)
        self.most_rows = max(MOST_ENTRIES // (len(features) + len(terms)), FIRST_ROW)

    def sit(self, learner: Learner, lane: int, batch: Batch, offset: float) -> Marks:
        """Each column's share of a score is taken from its mean, and the loss to second order."""
        batch, count = batch.tight(), len(self.titles)
        firsts = np.arange(len(batch)) * count
        if batch.origins is None:
            places = (firsts[:, None] + self.of_features).ravel()
        else:
            places = firsts.repeat(np.diff(batch.starts)) + self.of_features[batch.origins]
        shares = np.bincount(places, learner.slot_weights(batch.slots, lane), len(batch) * count)
        linear, intercept = learner.linear_weights(lane)
        if len(linear):
            places = (firsts[:, None] + self.of_terms).ravel()
            shares = shares + np.bincount(places, (batch.dense * linear).ravel(), len(shares))
        shares = shares.reshape(len(batch), count)
        loss, weights = learner.design.loss, batch.row_weights()
        predictions = loss.prediction(shares.sum(axis=1) + intercept + offset)
        slopes = (predictions - batch.labels) * weights
        bends = loss.curvature(predictions) * weights
        shares -= np.einsum("r,rc->c", bends, shares) / (bends.sum() or 1)
        curvature = np.einsum("r,rc,rc->c", bends, shares, shares)
        slope = curvature - np.einsum("r,rc->c", slopes, shares)
        sums = np.column_stack([slope, curvature]).tolist()
        return Marks(dict(zip(self.titles, sums, strict=True)), float(weights.sum()))
