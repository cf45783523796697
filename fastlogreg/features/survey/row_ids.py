"""Recognising a column that only numbers or names the rows."""

import re

import numpy as np

from fastlogreg.features.cells.numbers import EXACT_LIMIT
from fastlogreg.features.roles.samples import Sample, count_distinct, is_monotone
from fastlogreg.features.roles.time_roles import name_words
from fastlogreg.features.survey.leaks import MANY_ROWS

EXPECTED_TIES = 20  # amounts that should have so many equal pairs all but never have none
STANDARD_ERRORS = 4
NUMBERED = re.compile(r"([^\d\n]*)(\d{1,15})([^\d\n]*)")


def has_id_name(name: str) -> bool:
    """Whether a column's name ends in the word `id`, as `user_id` does and `bid` does not."""
    return name_words(name).split()[-1:] in (["id"], ["uuid"])


def is_row_id(name: str, sample: Sample) -> bool:
    """Whether each row has a value of its own, and that is no accident.

    Either the values are whole numbers too close together to miss each other by chance, perhaps
    within some fixed text; or there are thousands, and the column is named as an id.
    """
    if sample.is_nested:
        return False
    keys = sample.keys
    if count_distinct(keys[:MANY_ROWS]) < len(keys[:MANY_ROWS]) or count_distinct(keys) < len(keys):
        return False
    if len(keys) >= MANY_ROWS and has_id_name(name):
        return True
    numbers = _numbers_in_text(sample) if sample.is_text.all() else sample.finite
    if len(numbers) < 2 or (numbers % 1).any() or abs(numbers).max() >= EXACT_LIMIT:
        return False
    steps = np.diff(np.sort(numbers)).astype(np.int64)
    usual_step = np.median(steps // max(np.gcd.reduce(steps), 1))
    return bool(steps.all() and len(numbers) / (2 * usual_step) >= EXPECTED_TIES)


def is_trend_axis(sample: Sample, labels: np.ndarray) -> bool:
    """Whether the labels clearly follow a count, as they may a rank, a dose or a day number.

    A long log drifts along its row number, so that must explain most of the labels. Labels that
    the rows were sorted by follow it too, but not in a straight line.
    """
    is_known = np.isfinite(sample.numbers) & np.isfinite(labels)
    x, y = sample.numbers[is_known], labels[is_known]
    if len(y) < 2 or y.min() == y.max():
        return False
    explained = np.corrcoef(x, y / abs(y).max())[0, 1] ** 2
    if is_monotone(y[np.argsort(x)]):
        return bool(explained > 0.999)
    is_log = len(y) >= MANY_ROWS and is_monotone(x)
    return bool(explained > max(0.5 if is_log else 0.05, STANDARD_ERRORS**2 / len(y)))


def _numbers_in_text(sample: Sample) -> np.ndarray:
    """The numbers of cells such as `row-17`, if nothing else in them varies."""
    for texts in sample.few_texts, sample.distinct_texts:
        matches = [NUMBERED.fullmatch(text) for text in texts(sample.present)]
        if len({match and match.group(1, 3) for match in matches}) > 1 or not matches[0]:
            return np.empty(0)
    return np.array([match[2] for match in matches if match], float)
