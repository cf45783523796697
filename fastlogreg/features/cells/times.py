"""A column of times as seconds since 1970: in UTC if they carry a zone, else as written."""

import contextlib
import math
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg.features.cells import time_text
from fastlogreg.features.cells.bins import OPEN_TIME, WEEK
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.cells.spelling import UNKNOWN_ORDER
from fastlogreg.io import arrays
from fastlogreg.jit import Value

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
UNIX = "%s"  # the format of Unix times, in any of those units
PACKED = "%Y%m%d%H%M%S"
RECENT = 946_684_800, 2_208_988_800  # the years 2000 to 2039, where undeclared Unix times lie
NUMERAL = re.compile(r"-?\d+([.,]\d*)?([eE]\+?\d\d?)?", re.ASCII)
NO_TIME = re.compile(r"[-.?\u2013\u2014]*|#.*[!?]|[-0.:/ ]+|NaT|-?infinity")
# Features need no more than minutes, and far fewer of those are distinct.
SECONDS = {
    None: (r"((?:^|[^\d:]|\d{4}:)\d\d?:\d\d):[0-5]\d(?:[.,]\d+)?", r"\1"),
    PACKED: (r"^(\d{12})[0-5]\d$", r"\100"),
}
NOT_A_TIME = math.inf


def is_time(kind: pa.DataType) -> bool:
    """Whether an Arrow type holds points in time."""
    return types.is_timestamp(kind) or types.is_date(kind)


def from_unix(number: Value) -> Value:
    """Unix times in any unit, which their size tells, as seconds. 0 and -1 stand for none."""
    size = abs(number)
    unit = 1000.0 ** (0 + (size >= 1e11) + (size >= 1e14) + (size >= 1e17))
    return np.where((size <= 1) | (size == np.inf), np.nan, np.floor(number / unit))


def is_recent(seconds: Value) -> Value:
    """Whether these lie in the years that make a number look like a Unix time."""
    return (seconds >= RECENT[0]) & (seconds < RECENT[1])


def seconds_of_text(text: str, column: Column) -> float:
    """One cell of a time column: NaN if missing or impossible, `NOT_A_TIME` if unreadable."""
    text, spelling, format = text.strip(), column.spelling, column.format
    if spelling and format in (None, UNIX) and NUMERAL.fullmatch(text):
        seconds = _of_unix_text(text)
        if format or is_recent(seconds):
            return seconds
    if (seconds := time_text.parse_exactly(text, format)) == seconds:
        return seconds
    if not spelling:
        return NOT_A_TIME
    found = time_text.readings(text)
    if found is None:
        return math.nan if spelling.stray_words or NO_TIME.fullmatch(text) else NOT_A_TIME
    if not found:
        return math.nan
    if format not in (None, UNIX):  # then only the ISO that programs print will do besides
        return found[time_text.ANY_ORDER] if time_text.ISO.match(text) else NOT_A_TIME
    order = spelling.date_order
    is_plain = not order and UNKNOWN_ORDER not in found and len(set(found.values())) == 1
    if is_plain or order == UNKNOWN_ORDER or time_text.ANY_ORDER in found:
        return next(iter(found.values()))
    return found.get(order or "", NOT_A_TIME)


def seconds(array: pa.Array, column: Column) -> np.ndarray:
    """The cells of a time column, each to the minute at least as `seconds_of_text` reads it."""
    array = arrays.decoded(array)
    if is_time(array.type):
        return _of_typed(array)
    if column.spelling and column.format == UNIX:
        with contextlib.suppress(pa.ArrowException):
            numbers = _without_empties(array) if arrays.is_text(array.type) else array
            numbers = numbers.cast(pa.float64(), safe=False)
            return from_unix(np.where(arrays.nulls(numbers), np.nan, arrays.values(numbers)))
    text = _without_empties(array)
    if not column.format and (found := _of_iso(text)) is not None:
        return found
    if column.spelling and column.format in SECONDS:
        text = _without_seconds(text, column.format)
    return _by_distinct(text, lambda cell: seconds_of_text(cell, column))


def open_number_of_text(text: str, column: Column) -> float:
    """The number that a cell of an open column counts as if it is a time, and else NaN."""
    text = text.strip()
    if column.format == UNIX and NUMERAL.fullmatch(text):
        seconds = _of_unix_text(text)
        return _open_number(seconds) if is_recent(seconds) else math.nan
    found = time_text.readings(text)
    return _open_number(next(iter(found.values()))) if found else math.nan


def open_numbers(array: pa.Array, column: Column) -> np.ndarray:
    """`open_number_of_text` for an array."""
    import pyarrow.compute as pc

    array = arrays.decoded(array)
    if is_time(array.type):
        return _open_number(_of_typed(array))
    text = _without_empties(array)
    if (found := _of_iso(text)) is not None:
        return _open_number(found)
    shape = time_text.SHAPE.pattern + (r"|\d{9}|\d[eE]" if column.format == UNIX else "")
    likely = pc.match_substring_regex(text, shape)
    rows = np.flatnonzero(arrays.values(likely) & ~arrays.nulls(likely))
    numbers = np.full(len(array), np.nan)
    text = _without_seconds(arrays.take(text, rows))
    numbers[rows] = _by_distinct(text, lambda cell: open_number_of_text(cell, column))
    return numbers


def _of_unix_text(text: str) -> float:
    return float(from_unix(float(text.replace(",", "."))))


def _open_number(seconds: Value) -> Value:
    return OPEN_TIME + seconds // 3600 * 3600 % WEEK


def _of_typed(array: pa.Array) -> np.ndarray:
    unit = PER_SECOND.get(getattr(array.type, "unit", "ms"), 1)
    ticks = arrays.values(array)
    whole = ticks * 86400.0 if types.is_date32(array.type) else ticks // unit
    return np.where(arrays.nulls(array), np.nan, whole)


def _of_iso(text: pa.Array) -> np.ndarray | None:
    """ISO times as pyarrow parses them, fast. None unless all are such, and zoned alike."""
    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowException):
            text.slice(0, 8).cast(pa.timestamp("ns", zone))  # failing is slow, so fail early
            return _of_typed(text.cast(pa.timestamp("ns", zone)))
    return None


def _by_distinct(text: pa.Array, read: Callable[[str], float]) -> np.ndarray:
    coded = text.dictionary_encode()
    distinct = (cell.decode(errors="replace") for cell in arrays.to_bytes(coded.dictionary))
    parsed = np.array([*map(read, distinct), np.nan])
    return parsed[np.where(arrays.nulls(coded), -1, arrays.values(coded.indices))]


def _without_seconds(text: pa.Array, format: str | None = None) -> pa.Array:
    import pyarrow.compute as pc

    return pc.replace_substring_regex(text.view(pa.binary()), *SECONDS[format])


def _without_empties(array: pa.Array) -> pa.Array:
    data, offsets = arrays.text_buffers(text := arrays.as_text(array))
    return arrays.from_text_buffers(data, offsets, arrays.nulls(text) | (np.diff(offsets) == 0))
