"""The class axis of a multiclass model: finding a class, and what its weights are measured from.

Softmax gives the same probabilities if one number is added to a feature's weights for all the
classes. Online training leaves such a number in them, which says nothing about any class.
"""

import numpy as np

from fastlogreg.errors import OptionError, quoted
from fastlogreg.features.labels.base import word_of
from fastlogreg.io.values import cell_text
from fastlogreg.state.fitted import FittedModel

LISTED_CLASSES = 5  # in a message
NEEDS_CLASSES = "is for a multiclass model; this one has a single weight for each feature"


def class_number(model: FittedModel, name: object) -> int:
    """Where a class is on the last axis. It is given by its value, or as a file would spell it."""
    if not model.spec.loss.is_multiclass:
        raise OptionError(f"--class (of_class) {NEEDS_CLASSES}")
    values = model.spec.labels.values or []
    texts, text = [cell_text(value) for value in values], cell_text(name)
    for known, wanted in (texts, text), ([*map(word_of, texts)], word_of(text)):
        if wanted in known:
            return known.index(wanted)
    listed = ", ".join(map(quoted, texts[:LISTED_CLASSES]))
    more = f" and {len(texts) - LISTED_CLASSES:,} more" * (len(texts) > LISTED_CLASSES)
    raise OptionError(f"the model has no class {quoted(text)}; it has {listed}{more}")


def class_shares(model: FittedModel) -> np.ndarray:
    """Each class's share of the training rows' weight. One without rows counts as half a row."""
    sums = np.zeros(model.spec.labels.n_classes)
    sums[: len(model.log.class_sums)] = model.log.class_sums
    sums = np.where(sums > 0, sums, (sums.sum() or 1) / max(model.log.rows, 1) / 2)
    return sums / sums.sum()


def centered(weights: np.ndarray) -> np.ndarray:
    """Each feature's weights less their mean over the classes, which changes no probability.

    A feature that L1 or a selection has left with a zero is measured from that, and keeps it.
    """
    if weights.ndim == 1:
        return weights
    return weights - (weights.mean(axis=1) * weights.all(axis=1))[:, None]


def class_variances(weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The variance of each feature's weights over the classes, which count by their shares."""
    return np.einsum("fc,c", (weights - np.einsum("fc,c", weights, shares)[:, None]) ** 2, shares)


def has_weight(weights: np.ndarray) -> np.ndarray:
    """Whether each feature has a weight that is not zero, for any class."""
    return np.asarray(weights.any(axis=tuple(range(1, weights.ndim))))
