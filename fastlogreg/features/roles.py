"""Working out a column's role, and the scale of its numbers, from the first rows."""

import itertools
import math
import re

import numpy as np

from fastlogreg.errors import quoted
from fastlogreg.features import numbers, times
from fastlogreg.features.columns import Column
from fastlogreg.features.samples import Sample
from fastlogreg.io import arrays
from fastlogreg.runtime.reporter import Reporter

SCALE_ROWS = 256
QUANTILES = 16
# Forms that are read as text, though they were hardly meant so: `1,234`, `19,41`, `$5`, `7%`.
DRESSED_NUMBER = re.compile(
    r"(?![-+]?\d+(\.\d+)?$|(\d+\.){3}\d+$)"  # not a padded id, nor an IP address
    r"[-+]?[$€£¥]?\s?(\d{1,3}([,.'\s]\d{3})+|\d+)([.,]\d+)?\s?[%€$]?"
)
LOCAL_TIME = re.compile(
    r"(\d\d?[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d{4}|\d{4}/\d\d?/\d\d?|\d\d?/\d\d?/\d\d)([ T:].*)?"
)
THOUSANDS_OR_FRACTION = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")


def infer_column(column: Column, sample: Sample, all_trends: bool, reporter: Reporter) -> Column:
    """Fill in what the sample shows, and the role if it is still empty."""
    keys = np.sort(sample.keys[sample.present])
    distinct = int(np.count_nonzero(keys[1:] != keys[:-1])) + bool(len(keys))
    column.repeats = bool(distinct <= len(keys) / 2)
    column.filled = bool(len(keys) >= len(sample.keys) / 2)
    if column.role == "text" and distinct <= 2 and _is_boolean(sample, words_only=True):
        column.role = "flag"
    column.role = column.role or _role(column, sample, distinct, reporter)
    finite = sample.numbers[np.isfinite(sample.numbers)]
    if column.role == "ordinal":
        ranks = np.arange(1.0, len(column.levels) + 1)
        column.center = ranks.mean()
        column.spread = ranks.std()
        column.edges = ranks[1:].tolist()
    elif column.role in ("whole", "real", "numeric") and len(finite):
        _measure(column, finite, all_trends)
    return column


def _role(column: Column, sample: Sample, distinct: int, reporter: Reporter) -> str:
    for chunk in sample.chunks:
        if not isinstance(array := chunk.cells[sample.index], int):
            if arrays.is_list(arrays.value_type(array.type)):
                return "list"
            if times.is_time(arrays.value_type(array.type)):
                return "time"
    if 0 < distinct <= 4 and _is_boolean(sample, words_only=False):
        return "flag"
    is_text = sample.present & np.isnan(sample.numbers)
    if is_text.any():
        return _role_of_text(column, sample, is_text, distinct, reporter)
    finite = sample.numbers[np.isfinite(sample.numbers)]
    large = finite[(abs(finite) > 2**24) & (abs(finite) < numbers.EXACT_LIMIT)]
    if sample.chunks[0].point != numbers.POINT and (finite % 1).any():
        fractions = np.floor(sample.numbers) < sample.numbers
        if sample.looks_like(THOUSANDS_OR_FRACTION, fractions):
            [first] = sample.texts(np.array([fractions.argmax()]))
            reporter.warn(
                f"column {quoted(column.name)} has numbers like {quoted(first)}, read as "
                "fractions; if the points mark thousands, save the file without them"
            )
    if sample.inexact and column.repeats:
        reporter.warn(
            f"column {quoted(column.name)} has floats too large to be exact, so it is read as "
            "amounts; if these are ids, store them as integers or text"
        )
    # Large numbers that all fit in 24 bits came from float32, where they are amounts and not ids.
    spare_bits = np.log2(abs(np.unique(large)) / 2**24).sum() if len(large) else 0
    was_float32 = spare_bits > 64 and (numbers.rounded(large) == large).all()
    return "real" if sample.inexact or was_float32 or (finite % 1).any() else "whole"


def _is_boolean(sample: Sample, words_only: bool) -> bool:
    if np.isin(sample.numbers[sample.present], (0, 1)).all():
        texts = sample.distinct_texts(sample.present, 2)
        return not words_only or (bool(texts) and all(map(str.isalpha, texts)))
    words = {text.lower() for text in sample.distinct_texts(sample.present, 4)}
    return words in ({"t", "f"}, {"y", "n"}) and np.isnan(sample.numbers).all()


def _role_of_text(
    column: Column, sample: Sample, is_text: np.ndarray, distinct: int, reporter: Reporter
) -> str:
    [first] = sample.texts(np.array([is_text.argmax()]))
    if times.ISO.match(first) and not (sample.present & ~is_text).any():
        cells = sample.texts(np.flatnonzero(is_text))
        if not any(math.isnan(times.parse_time(cell, None)) for cell in cells):
            return "time"
    if LOCAL_TIME.fullmatch(first) and sample.looks_like(LOCAL_TIME, is_text):
        reporter.warn(
            f"column {quoted(column.name)} looks like times, but {quoted(first)} is not ISO, so it "
            "is read as text; give its format with --time-format, or name it in --categorical"
        )
        return "text"
    # Among whole numbers a word may be one more id, but `?` or `#REF!` is not.
    has_fractions = (sample.numbers[np.isfinite(sample.numbers)] % 1).any()
    is_odd = not first.isalnum() or first.isalpha() if has_fractions else first[:1] in "?#-."
    stray = is_odd and is_text.sum() < sample.present.sum() / 2 and distinct > QUANTILES
    if stray or (DRESSED_NUMBER.fullmatch(first) and sample.looks_like(DRESSED_NUMBER, is_text)):
        reporter.warn(
            f"column {quoted(column.name)} looks like numbers, but {quoted(first)} is not one, so "
            "it is read as text; mend such cells, or name the column in --categorical"
        )
    return "text"


def _measure(column: Column, values: np.ndarray, all_trends: bool) -> None:
    column.largest = _power_below(float(abs(values).max()))
    # The first few values serve unless the rest disagree, so that a short first day and a long
    # one give the same encoding.
    first = values[:SCALE_ROWS]
    low, high = first.min(), first.max()
    if low < high and np.mean((values < low) | (values > high)) < 0.2:
        values = first
    values = np.sort(values)
    unit = float(abs(values).max()) or 1.0  # keeps squares of any size within range
    tail = len(values) // 100
    core = np.clip(values, values[tail], values[-1 - tail]) / unit
    core = core if core[0] < core[-1] else values / unit
    varies = core[0] < core[-1]
    # Rounded, so that a column with one value, or one in a sea of zeros, does not give it away.
    column.spread = float(f"{max(float(core.std()) * unit, 1e-300) if varies else unit:.2g}")
    column.center = round(float(core.mean()) * unit, 1 - math.floor(math.log10(column.spread)))
    if column.role != "whole":
        places = np.arange(1, QUANTILES) * len(values) // QUANTILES
        column.edges = _round_edges(values, places)
    # Logarithmic bins resolve a long-tailed count well, but not an age or a year.
    narrow = abs(values[len(values) // 2]) > column.spread * 0.75 or values[len(values) // 4] < -1
    wanted = column.role == "real" or (column.role == "whole" and (narrow or all_trends))
    column.trend = bool(wanted and varies)


def _power_below(size: float) -> float:
    return 2.0 ** math.floor(math.log2(size)) if size else 0.0


def _round_edges(values: np.ndarray, places: np.ndarray) -> list[float]:
    """Round numbers near the quantiles, which read well and give away no row's own value."""
    quantiles = sorted({values[0], *values[places]})
    edges = []
    for below, quantile in itertools.pairwise(map(float, quantiles)):
        digits = -math.floor(math.log10((quantile / 2 - below / 2) or abs(quantile)) - 0.3)
        edges.append(float(numbers.canonical(np.array([round(quantile, digits)]))[0]))
    return sorted(set(edges))
