"""The shapes of a model with one margin for each row, and of one with a margin for each class.

With classes, every array of weights, margins or their derivatives has one more axis, the last.
"""

from typing import Any

import numpy as np

Intercept = Any  # a float, or an array with one for each class
MAX_CLASS_LANES = 16  # as many float32 as fill a cache line


def output_shape(n_classes: int) -> tuple[int, ...]:
    """The shape of one row's margins, or of one feature's weights. One margin counts as 0."""
    return (n_classes,) if n_classes else ()


def as_column(values: Any, like: np.ndarray) -> Any:
    """One value for each row of an array, shaped to apply to all of that row's classes."""
    return values[:, None] if like.ndim == 2 and np.ndim(values) == 1 else values


def as_intercept(value: Any) -> Intercept:
    """A Python float, unless there is one for each class."""
    return value if np.ndim(value) else float(value)


def class_lanes(n_classes: int) -> int:
    """How many classes a kernel takes at a time."""
    return min(max(1 << (n_classes - 1).bit_length(), 4), MAX_CLASS_LANES)
