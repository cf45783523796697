"""The bins of numbers and times: how each is found, and what it reads as."""

import functools
from collections.abc import Callable

import numpy as np

from fastlogreg.features.cells.columns import (
    COARSE,
    FINE,
    HOUR,
    MAGNITUDE,
    QUANTILE,
    WEEKDAY,
    Column,
)
from fastlogreg.features.cells.hashing import U64, hash_word
from fastlogreg.features.cells.tiles import GROUP
from fastlogreg.jit import Lanes, Memory, Value, Var, for_range

NO_NUMBER = 2**64 - 1  # the bin of a cell that is missing, or text
MAGNITUDE_SHIFT = 51  # leaves the sign, the exponent and the first bit of the mantissa
FINE_SHIFT = 48  # leaves four bits of the mantissa
WEEK = 7 * 86400
# In an open column, a time counts as this number plus its place in the week.
OPEN_TIME = float(WEEK << 32)
TIME_CODES = 1 << 16  # the first code past those of numbers
HOURS = [f"hour {hour:02}" for hour in range(24)]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


def _cycle(seconds: Value, unit: int, start: int, length: int) -> Value:
    count = np.floor(np.where(seconds != seconds, 0.0, seconds) / unit) + start
    return (count - length * np.floor(count / length)).astype(np.int32).astype(U64)


def _quantile(number: Lanes, edges: Memory, first: Lanes, end: Lanes) -> Lanes:
    below = Var(number.constant([0] * GROUP).view(U64))
    for edge in for_range(first, end):
        below.add(number >= edges[edge])
    return below.get()


def _hour(seconds: Value, *_: object) -> Value:
    return _cycle(seconds, 3600, 0, 24)


def _weekday(seconds: Value, *_: object) -> Value:
    return _cycle(seconds, 86400, 3, 7)  # 1970 began on a Thursday


def is_open_time(number: Value) -> Value:
    """Whether a number of an open column stands for a time."""
    return (number >= OPEN_TIME) & (number < OPEN_TIME + WEEK)


def _time_or_size(
    of_time: Callable[[Value], Value], shift: int, number: Value, *_: object
) -> Value:
    is_time = is_open_time(number)
    time_code = of_time(np.where(is_time, number - OPEN_TIME, 0.0)) + TIME_CODES
    return np.where(is_time, time_code, number.view(U64) >> shift)


CODES: dict[int, Callable[..., Lanes]] = {
    MAGNITUDE: lambda number, *_: number.view(U64) >> MAGNITUDE_SHIFT,
    QUANTILE: _quantile,
    HOUR: _hour,
    WEEKDAY: _weekday,
    COARSE: functools.partial(_time_or_size, _hour, MAGNITUDE_SHIFT),
    FINE: functools.partial(_time_or_size, _weekday, FINE_SHIFT),
}


def bin_names(column: Column, kind: int, seed: np.ndarray) -> dict[int, str]:
    """What each bin of a column reads as, by its key."""
    if kind == QUANTILE:
        edges = [-np.inf, *column.edges, np.inf]
        names = {code: _range(edges[code], edges[code + 1], 7) for code in range(len(edges) - 1)}
    elif kind in (HOUR, WEEKDAY):
        names = dict(enumerate(HOURS if kind == HOUR else DAYS))
    else:
        times = {MAGNITUDE: [], COARSE: HOURS, FINE: DAYS}[kind]
        names = _size_names(FINE_SHIFT if kind == FINE else MAGNITUDE_SHIFT)
        names = names | dict(enumerate(times, TIME_CODES))
    names = {NO_NUMBER: "(no number)" if column.role == "whole" else "(missing)"} | names
    keys = hash_word(np.array(list(names), U64), seed, kind)
    return dict(zip(keys.tolist(), names.values(), strict=True))


def open_time_name(number: float) -> str:
    """What the number that stands for a time in an open column reads as."""
    seconds = np.array([number - OPEN_TIME])
    return f"{DAYS[_weekday(seconds)[0]]}, {HOURS[_hour(seconds)[0]]}"


@functools.cache
def _size_names(shift: int) -> dict[int, str]:
    """The bins that a float's bits give when shifted right, by code."""
    sizes = (np.arange((2047 << 52 - shift) + 1, dtype=U64) << shift).view(np.float64).tolist()
    names = {}
    for code, (low, high) in enumerate(zip(sizes, [*sizes[1:], np.inf], strict=True)):
        names[code] = _range(low, high)
        names[(1 << 63 - shift) + code] = f"({-high:.9g}, {-low:.9g}]"
    return names | {0: "[0, 0]", NO_NUMBER: "(no number)"}


def _range(low: float, high: float, digits: int = 10) -> str:
    return f"[{low:.{digits}g}, {high:.{digits}g})"
