"""Noticing that a column gives the label away."""

import math
from dataclasses import dataclass
from enum import Enum

import numpy as np

from fastlogreg.features.batches.data import Data
from fastlogreg.features.labels.base import Labels, word_of
from fastlogreg.features.labels.binary_labels import TRUTHS, BinaryLabels
from fastlogreg.features.labels.class_labels import ClassLabels
from fastlogreg.features.roles.samples import Sample, count_distinct, is_monotone
from fastlogreg.features.survey.row_sets import RowSet
from fastlogreg.io.headers import fold
from fastlogreg.io.values import cell_text

ENOUGH_TO_BE_A_COPY = 10  # rows in which y equals a column of another name
MANY_ROWS = 2000  # fewer may be separable by an honest column
STRONG_EVIDENCE = 30  # chance would give the pattern with a probability of e^-30


class Leak(Enum):
    """How a column gives the labels away."""

    COPY = "label"  # it has y's values, so it can serve as the label column later
    SOURCE = "source of the label"  # y was computed from it
    RESTATEMENT = "restates the label"


@dataclass
class LabelReader:
    """Reads the labels of sampled rows, leaving any errors in them for training to report."""

    data: Data
    labels: Labels
    place: int | None  # of the label column, if the labels are no array
    has_counts: bool  # the labels count the clicks among some impressions

    @property
    def is_regression(self) -> bool:
        """Whether the labels are amounts."""
        return not isinstance(self.labels, BinaryLabels | ClassLabels)

    @property
    def is_multiclass(self) -> bool:
        """Whether the labels are any number of classes, which have no order."""
        return isinstance(self.labels, ClassLabels)

    def read(self, rows: RowSet) -> np.ndarray:
        """Each row's amount, or 1 if it has a click and else 0. NaN where that is not known.

        Many classes are numbered as they first appear, so that rows sorted by class look sorted.
        """
        if self.place is not None:
            return self._of_column(*rows.samples([self.place]))
        y = self._array(rows.positions)
        return np.full(len(rows.positions), np.nan) if y is None else self._of_array(y)

    def find_leak(
        self, name: str, sample: Sample, y: np.ndarray, is_start: bool
    ) -> tuple[float, Leak | None]:
        """The evidence that a column is a leak, and the leak if these rows prove it.

        `y` is what `read` gave for the rows, which are the table's first if `is_start`.
        """
        if is_start and (given := self._array(sample.rows)) is not None:
            is_named = fold(self.data.y_name or "") == fold(name)
            is_telling = len(given) >= ENOUGH_TO_BE_A_COPY and (given != given[0]).any()
            if (is_named or is_telling) and _is_copied(sample, given):
                return math.inf, Leak.COPY
            if is_named and _decides(sample, given):
                return math.inf, Leak.SOURCE
        of_classes = _renaming_evidence if self.is_multiclass else _class_evidence
        evidence = (_copy_evidence if self.is_regression else of_classes)(sample, y)
        is_proven = evidence >= STRONG_EVIDENCE and len(y) >= MANY_ROWS
        return evidence, Leak.RESTATEMENT if is_proven else None

    def _array(self, positions: np.ndarray) -> np.ndarray | None:
        y = self.data.y
        return y[positions] if isinstance(y, np.ndarray) and positions[-1] < len(y) else None

    def _of_column(self, sample: Sample) -> np.ndarray:
        if self.is_regression or self.has_counts:
            return self._of_amounts(sample.numbers)
        firsts, numbers = _by_appearance(sample.keys)
        if self.is_multiclass:
            return np.where(sample.present, numbers, np.nan)
        return self._of_two_classes(sample.texts(firsts))[numbers]

    def _of_array(self, y: np.ndarray) -> np.ndarray:
        if self.is_regression or self.has_counts:
            is_number = y.dtype.kind in "biuf"
            return self._of_amounts(y.astype(float) if is_number else np.full(len(y), np.nan))
        firsts, numbers = _by_appearance(y := y.astype(str) if y.dtype == object else y)
        if self.is_multiclass:
            return numbers.astype(float)
        return self._of_two_classes([*map(cell_text, y[firsts])])[numbers]

    def _of_amounts(self, amounts: np.ndarray) -> np.ndarray:
        return amounts if self.is_regression else np.sign(amounts)

    def _of_two_classes(self, texts: list[str]) -> np.ndarray:
        assert isinstance(self.labels, BinaryLabels)
        positive, words = self.labels.positive, map(word_of, texts)
        if positive:
            return np.array([word == positive[0] if word else np.nan for word in words], float)
        return np.array([TRUTHS.get(word, np.nan) for word in words])


def _by_appearance(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places where new values first appear, and each value's number in that order."""
    _, firsts, places = np.unique(values, return_index=True, return_inverse=True)
    return np.sort(firsts), firsts.argsort().argsort()[places]


def _copy_evidence(sample: Sample, y: np.ndarray) -> float:
    """The evidence that a column equals some amounts: in how many rows they vary together."""
    is_known = np.isfinite(y)
    is_copy = np.allclose(sample.numbers[is_known], y[is_known], rtol=1e-6, atol=0)
    return float(np.count_nonzero(y[is_known] != y[is_known][:1])) if is_copy else 0.0


def _class_evidence(sample: Sample, y: np.ndarray) -> float:
    """The evidence that a column restates the class, as minus the log of its chance.

    It does if one value stands for exactly one class, or if it is filled in on clicks only. A
    value that merely rules a class out, as `viewable = no` does, is an honest feature.
    """
    for label in 0, 1:
        is_own, is_other = y == label, y == 1 - label
        first = int(is_own.argmax())
        differs = sample.keys != sample.keys[first]
        if not is_own[first] or (differs & is_own).any():
            continue
        marked, others = int((differs & is_other).sum()), int(is_other.sum())
        is_zero_amount = sample.numbers[first] == 0 and count_distinct(sample.keys[differs]) > 2
        is_blank = not sample.present[first] or is_zero_amount
        if marked and (marked == others or (is_blank and label == 0)):
            own = int(is_own.sum())
            # All the ways to mark so many rows, over those that mark the other class only.
            return _log_choose(own + others, marked) - _log_choose(others, marked)
    return 0.0


def _renaming_evidence(sample: Sample, y: np.ndarray) -> float:
    """The evidence that a column restates many classes, by having just one value for each."""
    keys, y = sample.keys[np.isfinite(y)], y[np.isfinite(y)]
    _, firsts, places, counts = np.unique(y, True, True, True)
    if (keys[firsts][places] != keys).any() or count_distinct(keys[firsts]) < len(firsts):
        return 0.0
    return math.lgamma(len(y) + 1) - sum(map(math.lgamma, counts + 1))


def _log_choose(total: int, count: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)


def _is_copied(sample: Sample, y: np.ndarray) -> bool:
    """Whether y has this column's values."""
    if y.dtype.kind in "biuf":
        return bool(np.allclose(sample.numbers, y, rtol=1e-6, atol=0))
    if sample.is_nested:
        return False
    rows = np.arange(len(y))
    return all(sample.texts(part) == y[part].tolist() for part in (rows[:4], rows))


def _decides(sample: Sample, y: np.ndarray) -> bool:
    """Whether y could have been computed from this column."""
    distinct, firsts, places = np.unique(sample.keys, return_index=True, return_inverse=True)
    if len(distinct) > len(y) / 2 and y.dtype.kind in "biuf" and not np.isnan(sample.numbers).any():
        # Anything is a function of values that never repeat, so it must rise or fall with them.
        return is_monotone(y[np.lexsort([y, sample.numbers])])
    return bool((y[firsts][places] == y).all())
