"""The bins of numbers and times: how each is found, and what it reads as."""

from collections.abc import Callable

import numpy as np

from fastlogreg.features.columns import HOUR, MAGNITUDE, QUANTILE, WEEKDAY, Column
from fastlogreg.features.hashing import U64, hash_word
from fastlogreg.features.tiles import GROUP
from fastlogreg.jit import Lanes, Memory, Value, Var, for_range

NO_NUMBER = 2**64 - 1  # the bin of a cell that is missing, or text
MAGNITUDE_SHIFT = 51  # leaves the sign, the exponent and the first bit of the mantissa
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


def _cycle(seconds: Value, unit: int, start: int, length: int) -> Value:
    count = np.floor(np.where(seconds != seconds, 0.0, seconds) / unit) + start
    return (count - length * np.floor(count / length)).astype(np.int32).astype(U64)


def _quantile(number: Lanes, edges: Memory, first: Lanes, end: Lanes) -> Lanes:
    below = Var(number.constant([0] * GROUP).view(U64))
    for edge in for_range(first, end):
        below.add(number >= edges[edge])
    return below.get()


CODES: dict[int, Callable[..., Lanes]] = {
    MAGNITUDE: lambda number, *_: number.view(U64) >> MAGNITUDE_SHIFT,
    QUANTILE: _quantile,
    HOUR: lambda seconds, *_: _cycle(seconds, 3600, 0, 24),
    WEEKDAY: lambda seconds, *_: _cycle(seconds, 86400, 3, 7),  # 1970 began on a Thursday
}


def bin_names(column: Column, kind: int, seed: np.ndarray) -> dict[int, str]:
    """What each bin of a column reads as, by its key."""
    names = {NO_NUMBER: "(no number)" if column.role == "whole" else "(missing)"}
    if kind == HOUR:
        names |= {hour: f"hour {hour:02}" for hour in range(24)}
    elif kind == WEEKDAY:
        names |= dict(enumerate(DAYS))
    elif kind == QUANTILE:
        edges = [-np.inf, *column.edges, np.inf]
        names |= {code: _range(edges[code], edges[code + 1], 7) for code in range(len(edges) - 1)}
    else:
        sizes = (np.arange(4095, dtype=U64) << MAGNITUDE_SHIFT).view(np.float64).tolist()
        for code, (low, high) in enumerate(zip(sizes, [*sizes[1:], np.inf], strict=True)):
            names[code] = _range(low, high)
            names[4096 + code] = f"({-high:.9g}, {-low:.9g}]"
        names |= {0: "[0, 0]", NO_NUMBER: "(no number)"}
    keys = hash_word(np.array(list(names), U64), seed, kind)
    return dict(zip(keys.tolist(), names.values(), strict=True))


def _range(low: float, high: float, digits: int = 10) -> str:
    return f"[{low:.{digits}g}, {high:.{digits}g})"
