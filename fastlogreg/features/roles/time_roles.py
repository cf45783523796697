"""Recognising a column of times in its sample, whether they are written as text or as numbers."""

import math
import re
from typing import NamedTuple

import numpy as np

from fastlogreg.errors import quoted
from fastlogreg.features.cells import time_text, times
from fastlogreg.features.cells.spelling import (
    DATE_ORDERS,
    DAY_FIRST,
    UNKNOWN_ORDER,
    YEAR_FIRST,
    Spelling,
)
from fastlogreg.features.roles.samples import Sample
from fastlogreg.runtime.reporter import Reporter

TIME_NAME = re.compile(
    r"(time|stamp)s?\b|\b(t|ts|dt|date|day|hour|epoch|unix|utc|when|at|created|updated)\b"
)
ID_NAME = re.compile(r"(id|\b(key|no|nr|num|number|code|hash))$")
VERSION = re.compile(r"\d\d?([.-])\d\d?\1\d\d")  # or a date; only the column's name can tell
PACKED_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: times.PACKED}
PROOF = 16  # so many different values are not all valid dates, or all whole minutes, by chance


class TimeSpelling(NamedTuple):
    """The `format` and the `spelling` of a time column."""

    format: str | None
    spelling: Spelling


def name_words(name: str) -> str:
    """The words of a name such as `createdAt`, in lower case and parted by spaces."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def has_time_name(name: str) -> bool:
    """Whether a column's name, such as `ts` or `createdAt`, says that it holds times."""
    return bool(TIME_NAME.search(name_words(name))) and not ID_NAME.search(name_words(name))


def times_in_text(name: str, sample: Sample, reporter: Reporter) -> TimeSpelling | None:
    """How a column that is mostly times spells them. None for any other column."""
    if all(time_text.readings(text) is None for text in sample.few_texts(sample.is_text)):
        return None
    texts = [t for t in sample.distinct_texts(sample.present) if not times.NO_TIME.fullmatch(t)]
    readings = {text: time_text.readings(text) for text in texts}
    valid = {text: found for text, found in readings.items() if found}
    if not valid or len(valid) < len(texts) / 2:
        return None
    if VERSION.fullmatch(min(valid)) and not has_time_name(name):
        return None
    stray_words = None in readings.values()
    hours = {next(iter(found.values())) // 3600 % 24 for found in valid.values()}
    if any(UNKNOWN_ORDER in found for found in valid.values()):  # times of day, or durations
        spelling = Spelling(date_order=UNKNOWN_ORDER, stray_words=stray_words)
        return TimeSpelling(None, spelling) if len(hours) > 12 else None
    doubtful = {text: found for text, found in valid.items() if time_text.ANY_ORDER not in found}
    order = _date_order(doubtful) if doubtful else None
    if order == UNKNOWN_ORDER:
        outcome = "it is read as text" if hours == {0} else "only the hour is used"
        reporter.warn(
            f"column {quoted(name)} has dates like {quoted(next(iter(doubtful)))}, whose day and "
            f"month cannot be told apart, so {outcome}; give their format with --time-format"
        )
        if hours == {0}:
            return None
    return TimeSpelling(None, Spelling(date_order=order, stray_words=stray_words))


def _date_order(readings: dict[str, dict[str, float]]) -> str:
    """The one order in which all these dates are possible, if there is one."""
    spans = {
        order: np.ptp([found[order] for found in readings.values()])
        for order in DATE_ORDERS
        if all(order in found for found in readings.values())
    }
    if spans.get(YEAR_FIRST, 0) > min(spans.values(), default=0):  # days would pass for years
        del spans[YEAR_FIRST]
    if DAY_FIRST in spans and all(re.match(r"\D*\d\d?\.\d\d?\.", text) for text in readings):
        return DAY_FIRST  # as wherever dates have points
    return next(iter(spans)) if len(spans) == 1 else UNKNOWN_ORDER


def times_in_numbers(name: str, sample: Sample, reporter: Reporter) -> TimeSpelling | None:
    """The format of numbers that can be told to be times, such as 20260326 or 1774495740."""
    is_set = np.isfinite(sample.numbers) & (abs(sample.numbers) > 1)
    values = sample.numbers[is_set]
    if not len(values) or values.min() < 19_000_101 or ID_NAME.search(name_words(name)):
        return None
    is_named, spelling = has_time_name(name), Spelling(stray_words=bool(sample.is_text.any()))
    distinct = np.unique(values)
    packed = PACKED_FORMATS.get(len(f"{distinct[-1]:.0f}"))
    if packed and (is_named or len(distinct) >= PROOF) and f"{distinct[-1]:.0f}" < "21":
        dates = (time_text.parse_exactly(f"{value:.0f}", packed) for value in distinct)
        if not any(map(math.isnan, dates)):
            return TimeSpelling(packed, spelling)
    if not times.is_recent(seconds := times.from_unix(values)).all():
        return None
    # Ids that rise and seldom repeat would teach nothing, so little is lost if these are such.
    steps = np.diff(values)
    is_log = (steps >= 0).all() and len(distinct) > len(values) / 2 and steps.max(initial=0) > 1
    if is_named or (len(distinct) >= PROOF and (is_log or not (seconds % 60).any())):
        return TimeSpelling(times.UNIX, spelling)
    reporter.note(f"if column {quoted(name)} holds Unix times, say so: --time-format {name}=%s")
    return None
