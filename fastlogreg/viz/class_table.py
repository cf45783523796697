"""The report's table of a multiclass model's classes. The template draws it."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from fastlogreg.inspection.classes import class_shares
from fastlogreg.inspection.ranking import FeatureRow, smallest, top_features, without_negligible
from fastlogreg.models.class_metrics import ClassMetrics
from fastlogreg.models.metrics import Figures
from fastlogreg.state.fitted import FittedModel
from fastlogreg.viz.heat_map import mistakes

TOP = 4  # features of each class, under each ranking
MOST_CLASSES = 1000


class ClassRow(NamedTuple):
    """One class: its share of the training rows, its top features, and how it is predicted."""

    name: str
    share: float
    features: list[FeatureRow]
    figures: Figures | None
    taken_for: str | None  # the other class that its rows are most often given


def class_table(model: FittedModel, metrics: ClassMetrics | None) -> list[ClassRow]:
    """A row for each class in their order, or for the largest if they are very many."""
    classes, shares = model.spec.labels.values or [], class_shares(model)
    features = _features(model)
    figures = dict(enumerate(metrics.by_class())) if metrics else {}
    taken_for = {}
    if metrics and metrics.confusion is not None:
        wrong = enumerate(mistakes(metrics.confusion))
        taken_for = {at: str(classes[own.argmax()]) for at, own in wrong if own.any()}
    return [
        ClassRow(
            str(classes[at]), shares[at], features[classes[at]], figures.get(at), taken_for.get(at)
        )
        for at in np.sort(smallest(-shares, MOST_CLASSES)).tolist()
    ]


def _features(model: FittedModel) -> dict[object, list[FeatureRow]]:
    """Each class's top features by effect and by weight, as effect favours words such as `my`."""
    rows = top_features(model, TOP, by_class=True)
    least = model.spec.settings.min_name_count
    rows += top_features(model, TOP, min_count=least, ranking="weight", by_class=True)
    features: dict[object, list[FeatureRow]] = defaultdict(list)
    for row in sorted(without_negligible(rows), key=lambda row: -abs(row["weight"])):
        if row not in (own := features[row["class"]]):
            own.append(row)
    return features
