"""Features derived from others: bins of numbers, crosses, linear terms; then slots, row by row."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastlogreg.features.columns import HOUR, MAGNITUDE, QUANTILE, WEEKDAY, Column
from fastlogreg.features.hashing import U64, hash_word, slot_of
from fastlogreg.features.tiles import GROUP, TILE
from fastlogreg.jit import Lanes, Memory, Total, Value, steps, traced

NO_NUMBER = 2**64 - 1  # the bin of a cell that is missing, or text
MAGNITUDE_SHIFT = 51  # leaves the sign, the exponent and the first bit of the mantissa
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
BIN_STEP = ("column", "kind", "out", "first_edge", "end_edge")
CROSS_STEP = ("left", "right", "out")
LINEAR_STEP = ("column", "center", "scale", "limit", "fallback")


class Recipe(NamedTuple):
    """How to get from cells to a batch. Its tables have a row for each step."""

    bins: Any
    edges: Any
    crosses: Any
    features: Any  # the row of keys behind each slot of a row
    terms: Any
    size: Any

    @classmethod
    def of(
        cls, bins: list, edges: list, crosses: list, features: list, terms: list, size: int
    ) -> "Recipe":
        return cls(
            np.array(bins, np.int64).reshape(-1, len(BIN_STEP)),
            np.array(edges, np.float64),
            np.array(crosses, np.int64).reshape(-1, len(CROSS_STEP)),
            np.array(features, np.int64),
            np.array(terms, np.float64).reshape(-1, len(LINEAR_STEP)),
            size,
        )


NO_FEATURES = Recipe.of([], [], [], [], [], 0)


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
        names |= {code: _range(edges[code], edges[code + 1], 7) for code in range(len(edges) - 1)}
    else:
        sizes = (np.arange(4095, dtype=U64) << MAGNITUDE_SHIFT).view(np.float64).tolist()
        for code, (low, high) in enumerate(zip(sizes, [*sizes[1:], np.inf], strict=True)):
            names[code], names[4096 + code] = _range(low, high), f"({-high:.9g}, {-low:.9g}]"
        names |= {0: "[0, 0]", NO_NUMBER: "(no number)"}
    keys = hash_word(np.array(list(names), U64), seed, kind)
    return dict(zip(keys.tolist(), names.values(), strict=True))


def _range(low: float, high: float, digits: int = 10) -> str:
    return f"[{low:.{digits}g}, {high:.{digits}g})"


@traced()
def derive_features(
    recipe: Recipe, seeds: Memory, keys: Memory, numbers: Memory, at: Lanes, rows: Lanes,
    slots: Memory, dense: Memory, out: Lanes,
) -> None:  # fmt: skip
    """From the cells of `rows` rows at `at`, to a batch's rows at `out`, in whole groups."""

    def place(key_row: Lanes) -> Lanes:
        return key_row * keys.shape[1] + at

    for column, kind, key_row, first, end in _each(recipe.bins, BIN_STEP):
        for this_kind, code_of in CODES.items():
            for row in steps(0, np.where(kind == this_kind, rows, 0), GROUP):
                number = numbers.load(place(column) + row, GROUP)
                code = np.where(
                    number != number, NO_NUMBER, code_of(number, recipe.edges, first, end)
                )
                keys.store(place(key_row) + row, hash_word(code, seeds[column], kind))

    for step in _each(recipe.crosses, CROSS_STEP):
        left, right, crossed = map(place, step)
        for row in steps(0, rows, GROUP):
            keys.store(
                crossed + row,
                hash_word(keys.load(right + row, GROUP), keys.load(left + row, GROUP)),
            )

    # Eight features of eight rows are transposed at a time. A row's last eight may be short, so
    # they go first: what they spill into the next row is then overwritten.
    width, span = recipe.features.size, [n.astype(np.uint32) for n in (dense.shape[1], recipe.size)]
    for back in steps(0, width, GROUP):
        feature = (width - 1 & -GROUP) - back
        sources = [place(recipe.features[np.minimum(feature + i, width - 1)]) for i in range(GROUP)]
        for row in steps(0, rows, GROUP):
            groups = [slot_of(keys.load(source + row, GROUP), *span) for source in sources]
            square = np.concatenate([group.astype(np.int32) for group in groups])
            for line in range(0, GROUP * GROUP, 16):  # this step's share of the next tile
                slots.prefetch((out + TILE) * width + back * TILE + row * GROUP + line)
            for index in range(GROUP):
                slots.store((out + row + index) * width + feature, square[index::GROUP])

    term = Total(out * 0)
    for column, center, scale, limit, fallback in _each(recipe.terms, LINEAR_STEP):
        for row in steps(0, rows):
            number = numbers[place(column.astype(np.int64)) + row]
            value = np.maximum(np.minimum((number - center) * scale, limit), -limit)
            value = np.where(number != number, fallback, np.where(scale == 0, 0.0, value))
            dense.store((out + row) * dense.shape[1] + term.get(), value)
        term.add(1)


def _each(table: Memory, fields: tuple[str, ...]) -> Iterator[list[Lanes]]:
    for start in steps(0, table.size, len(fields)):
        yield [table[start + field] for field in range(len(fields))]
