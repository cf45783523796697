"""Reading one cell of text: it gets a key, and in a column of numbers also a value.

The readers in `tiles` are fast paths for plain cells, and are tested against `read_cell`.
"""

import numpy as np

from fastlogreg.features.cells.formatted_numbers import SPACE, is_placeholder, read_formatted
from fastlogreg.features.cells.hashing import U64, hash_span, missing_key
from fastlogreg.features.cells.modes import (
    COMMA,
    FORMATTED,
    KIND,
    MISSING_WORDS,
    NUMERALS,
    POINT,
    TEXT,
    THOUSANDS_SHIFT,
)
from fastlogreg.features.cells.numbers import MINUS, ZERO, read_digits, read_number
from fastlogreg.jit import helper

# What `pandas.read_csv` takes for missing in text, and the null of database dumps.
PANDAS_NULLS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaN", "nan")
DUMP_NULL = "\\N"
NULL_TEXTS = frozenset([*PANDAS_NULLS, DUMP_NULL])
NULL_WORDS = np.array(sorted(NULL_TEXTS), "S4").view("<u4")


@helper
def trimmed(data: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """The bounds of data[start:end] without the blanks around it."""
    while start < end and data[U64(start)] <= SPACE:
        start += 1
    while start < end and data[U64(end - 1)] <= SPACE:
        end -= 1
    return start, end


@helper
def is_null_word(data: np.ndarray, start: int, end: int) -> bool:
    """Whether data[start:end] is one of the `NULL_TEXTS`."""
    if start < end <= start + NULL_WORDS.itemsize and data[end - 1]:
        word = 0
        for at in range(end - 1, start - 1, -1):
            word = word << 8 | data[at]
        for null_word in NULL_WORDS:
            if word == null_word:
                return True
    return False


@helper
def _without_extra_zeros(data: np.ndarray, start: int, end: int, point: int) -> tuple[int, int]:
    """The bounds of a numeral such as `007` or `1.50` without the zeros that add nothing."""
    first = start + (data[start] == MINUS)
    mark, _, _ = read_digits(data, first, end, U64(0), 0.0)
    if first < mark < end:
        is_fraction = data[mark] == POINT or data[mark] == point
        if not is_fraction or read_digits(data, mark + 1, end, U64(0), 0.0)[0] < end:
            return start, end
        while data[end - 1] == ZERO:
            end -= 1
        end -= end == mark + 1
    while start + 1 < mark and data[start] == ZERO:
        start += 1
    return start, end


@helper
def _text_key(data: np.ndarray, start: int, end: int, point: int, mode: int, seed: int) -> int:
    if (mode & NUMERALS != 0) | (end - start <= NULL_WORDS.itemsize):  # one test for long texts
        if mode & MISSING_WORDS and is_null_word(data, start, end):
            end = start
        if mode & NUMERALS and start < end:
            start, end = _without_extra_zeros(data, start, end, point)
    mark = data[U64(end - 2)] if end - start > 2 else 0
    if ((mark == POINT) | (mark == point)) and data[end - 1] == ZERO:
        at = start + (data[start] == MINUS)
        while ZERO <= data[at] <= ZERO + 9:
            at += 1
        if at == end - 2:  # `5.0`, as pandas writes ids in a column with gaps
            end = at
    return hash_span(data, start, end, seed)


@helper
def read_cell(
    data: np.ndarray, start: int, end: int, point: int, mode: int, seed: int
) -> tuple[int, float]:
    """The key of data[start:end], and its number or NaN. `point` is a second decimal mark."""
    start, end = trimmed(data, start, end)
    if mode & KIND == TEXT or start == end:
        return _text_key(data, start, end, point, mode, seed), np.nan
    is_formatted = mode & FORMATTED
    key, number = read_number(data, start, end, COMMA if is_formatted else point, mode & KIND, seed)
    if is_formatted:
        is_text = number != number and key != missing_key(seed)
        if is_text or (end - start > 4 and data[U64(end - 4)] == mode >> THOUSANDS_SHIFT):
            formatted_key, formatted = read_formatted(data, start, end, mode, seed)
            if formatted == formatted:
                return formatted_key, formatted
            if is_placeholder(data, start, end):
                key = missing_key(seed)
    return key, number
