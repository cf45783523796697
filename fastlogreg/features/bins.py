"""Features derived from others: bins of numbers, crosses, linear terms; then slots, row by row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastlogreg.features.cells import GROUP
from fastlogreg.features.columns import HOUR, MAGNITUDE, QUANTILE, WEEKDAY, Column
from fastlogreg.features.hashing import U64, hash_word, slot_of
from fastlogreg.jit import Lanes, Memory, Total, Value, kernel, steps, traced

NO_NUMBER = 2**64 - 1  # the bin of a cell that is missing, or text
MAGNITUDE_SHIFT = 51  # leaves the sign, the exponent and the first bit of the mantissa
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
BIN_PLAN = ("column", "kind", "out", "first_edge", "end_edge")
CROSS_PLAN = ("left", "right", "out")
LINEAR_PLAN = ("column", "center", "scale", "limit", "fallback")


def _cycle(seconds: Value, unit: int, start: int, length: int) -> Value:
    count = np.floor(np.where(seconds != seconds, 0.0, seconds) / unit) + start
    return (count - length * np.floor(count / length)).astype(np.int32).astype(U64)


def _quantile(number: Lanes, edges: Memory, first: Lanes, end: Lanes) -> Lanes:
    below = Total(number.constant([0] * GROUP).view(U64))
    for edge in steps(first, end):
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
        names |= {code: _range(*edges[code : code + 2]) for code in range(len(edges) - 1)}
    else:
        sizes = (np.arange(4095, dtype=U64) << MAGNITUDE_SHIFT).view(np.float64).tolist()
        for code, (low, high) in enumerate(zip(sizes, [*sizes[1:], np.inf], strict=True)):
            names[code], names[4096 + code] = _range(low, high), f"({-high:.9g}, {-low:.9g}]"
        names |= {0: "[0, 0]", NO_NUMBER: "(no number)"}
    keys = hash_word(np.array(list(names), U64), seed, kind)
    return dict(zip(keys.tolist(), names.values(), strict=True))


def _range(low: float, high: float) -> str:
    return f"[{low:.9g}, {high:.9g})"


def _derive(
    bins: Memory, edges: Memory, crosses: Memory, seeds: Memory, keys: Memory, numbers: Memory
) -> None:
    rows = keys.shape[1]
    for step in steps(0, bins.size, len(BIN_PLAN)):
        column, kind, out, first, end = (bins[step + part] for part in range(len(BIN_PLAN)))
        seed = seeds[column] + kind
        for this_kind, code_of in CODES.items():
            for row in steps(0, np.where(kind == this_kind, rows, 0), GROUP):
                number = numbers.load(column * rows + row, GROUP)
                code = np.where(number != number, NO_NUMBER, code_of(number, edges, first, end))
                keys.store(out * rows + row, hash_word(code, seed))
    for step in steps(0, crosses.size, len(CROSS_PLAN)):
        left, right, out = (crosses[step + part] * rows for part in range(len(CROSS_PLAN)))
        for row in steps(0, rows, GROUP):
            keys.store(
                out + row, hash_word(keys.load(right + row, GROUP), keys.load(left + row, GROUP))
            )


def _pack(keys: Memory, features: Memory, first: Lanes, size: Lanes, slots: Memory) -> None:
    """Transpose eight features of eight rows at a time, into slots.

    A row's last group may be short, so it goes first: what it spills is then overwritten.
    """
    rows, width = keys.shape[1], features.size
    for row in steps(0, rows, GROUP):
        for back in steps(0, width, GROUP):
            feature = (width - 1 & -GROUP) - back
            sources = [features[np.minimum(feature + i, width - 1)] for i in range(GROUP)]
            groups = [keys.load(source * rows + row, GROUP) for source in sources]
            span = first.astype(np.uint32), size.astype(np.uint32)
            square = np.concatenate([slot_of(key, *span).astype(np.int32) for key in groups])
            for index in range(GROUP):
                slots.store((row + index) * width + feature, square[index::GROUP])


def _fill_linear(numbers: Memory, terms: Memory, dense: Memory) -> None:
    rows, width = dense.shape
    for row in steps(0, rows):
        for term in steps(0, width):
            at = term * len(LINEAR_PLAN)
            column, center, scale, limit, fallback = (
                terms[at + i] for i in range(len(LINEAR_PLAN))
            )
            number = numbers[numbers.shape[1] * column + row]
            value = np.maximum(np.minimum((number - center) * scale, limit), -limit)
            value = np.where(scale == 0, 0.0, value)
            dense.store(row * width + term, np.where(number != number, fallback, value))


@traced()
def derive_features(
    bins: Memory, edges: Memory, crosses: Memory, features: Memory, terms: Memory, size: Lanes,
    seeds: Memory, keys: Memory, numbers: Memory, slots: Memory, dense: Memory,
) -> None:  # fmt: skip
    """From read cells to a batch. `slots` needs room for the padded rows and one more group."""
    _derive(bins, edges, crosses, seeds, keys, numbers)
    _pack(keys, features, terms.shape[0], size, slots)
    _fill_linear(numbers, terms, dense)


@kernel
def make_features(*arguments: Any) -> None:
    derive_features(*arguments)
