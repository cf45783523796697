"""The labels by which rows are read for several models, whose classes may differ."""

from collections.abc import Callable, Sequence

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.labels.base import Labels
from fastlogreg.features.labels.class_labels import ClassLabels
from fastlogreg.state.fitted import FittedModel

UNKNOWN_CLASS_LOSS = -np.log(np.finfo(np.float64).eps)  # where scikit-learn's `log_loss` clips


def shared_labels(models: Sequence[FittedModel], positive: object = None) -> Labels:
    """The first model's labels; for multiclass models, every class that any has, sorted."""
    labels = models[0].spec.labels.copy(positive)
    if not isinstance(labels, ClassLabels):
        return labels
    for model in models[1:]:
        labels.merge(model.spec.labels, None)  # type: ignore[arg-type]
    labels.freeze()
    return labels.taken(labels.sorted_order())


def margin_function(model: FittedModel, labels: Labels) -> Callable[[Batch], np.ndarray]:
    """The model's margins for these classes. One that it lacks gets all but no probability."""
    own = model.spec.labels
    if not (isinstance(labels, ClassLabels) and isinstance(own, ClassLabels)):
        return model.weights.margins
    places = [labels.classify(value, word) for word, value in own.classes]
    if places == list(range(labels.n_classes)):
        return model.weights.margins

    def margins(batch: Batch) -> np.ndarray:
        known = model.weights.margins(batch)
        least = np.logaddexp.reduce(known, axis=1, keepdims=True) - UNKNOWN_CLASS_LOSS
        widened = least.repeat(labels.n_classes, axis=1)
        widened[:, places] = known
        return widened

    return margins
