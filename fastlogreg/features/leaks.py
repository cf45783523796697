"""Noticing that a table still holds the column that its array of labels came from."""

from enum import Enum, auto

import numpy as np

from fastlogreg.errors import quoted
from fastlogreg.features.data import Data
from fastlogreg.features.samples import Sample
from fastlogreg.io.headers import fold
from fastlogreg.runtime.reporter import Reporter

ENOUGH_TO_BE_A_COPY = 10  # rows in which y equals a column of another name
ENOUGH_TO_BE_RECODED = 50


class Leak(Enum):
    """How a column gives the labels away."""

    COPY = auto()  # it has y's values, so it can serve as the label column later
    SOURCE = auto()  # y was computed from it


def _is_copied(sample: Sample, y: np.ndarray) -> bool:
    """Whether y has this column's values."""
    if y.dtype.kind in "biuf":
        return bool(np.allclose(sample.numbers, y, rtol=1e-6, atol=0))
    rows = np.arange(len(y))
    return all(sample.texts(part) == y[part].tolist() for part in (rows[:4], rows))


def _decides(sample: Sample, y: np.ndarray) -> bool:
    """Whether y could have been computed from this column."""
    distinct, firsts, places = np.unique(sample.keys, return_index=True, return_inverse=True)
    if len(distinct) > len(y) / 2 and y.dtype.kind in "biuf" and not np.isnan(sample.numbers).any():
        # Anything is a function of values that never repeat, so it must rise or fall with them.
        changes = np.diff(y[np.lexsort([y, sample.numbers])].astype(float))
        return bool((changes >= 0).all() or (changes <= 0).all())
    return bool((y[firsts][places] == y).all())


def find_leak(name: str, sample: Sample, data: Data, reporter: Reporter) -> Leak | None:
    """Whether y was taken or computed from this column."""
    if not isinstance(data.y, np.ndarray) or len(data.y) < len(sample.keys):
        return None
    y = data.y[: len(sample.keys)]
    is_named = fold(data.y_name or "") == fold(name)
    varies = bool((y != y[0]).any())
    if (is_named or (varies and len(y) >= ENOUGH_TO_BE_A_COPY)) and _is_copied(sample, y):
        return Leak.COPY
    if is_named:
        return Leak.SOURCE if _decides(sample, y) else None
    is_first = sample.keys == sample.keys[0]
    if varies and len(y) >= ENOUGH_TO_BE_RECODED and (is_first == (y == y[0])).all():
        reporter.warn(
            f"column {quoted(name)} tells y exactly; if it is the label, name it in ignore="
        )
    return None
