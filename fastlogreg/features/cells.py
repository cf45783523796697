"""Reading cells: each gets a key, and in a column of numbers also a value.

Row i of `keys` and `numbers` belongs to column i. Text that is short and plain is read many cells
at a time; the rest, and so every special case, goes through `read_cell`.
"""

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg.features import hashing
from fastlogreg.features.hashing import U64, hash_short, hash_span, hash_word, missing_key
from fastlogreg.features.numbers import (
    MINUS,
    POINT,
    TEXT,
    ZERO,
    canonical,
    float_key,
    read_number,
    read_short_wholes,
)
from fastlogreg.jit import Lanes, Memory, helper, kernel, traced
from fastlogreg.sources import arrays
from fastlogreg.sources.chunk import Chunk, Spans

GROUP = 8
TEXT_GROUP = 16  # two vectors' worth, so that one's multiplications overlap the other's
TILE = 64  # rows whose text stays in the nearest cache while each column passes over them
SPACE = ord(" ")
FIELD, COLUMN, MODE = range(3)  # the parts of a plan's row


class Cells:
    """Keys and values of some columns, with spare rows for features derived from them."""

    def __init__(self, rows: int, seeds: np.ndarray, spare: int = 0) -> None:
        self.rows, self.seeds = rows, seeds
        padded = (rows + GROUP - 1) // GROUP * GROUP
        self.keys = np.empty((len(seeds) + spare, padded), U64)
        self.numbers = np.empty((len(seeds), padded))

    def read(self, chunk: Chunk, modes: dict[int, int]) -> None:
        """Read the chunk's columns that have a mode."""
        plan = []
        for column, mode in modes.items():
            if isinstance(cells := chunk.cells[column], int):
                plan.append((cells, column, mode))
            else:
                self.read_array(cells, column, mode, chunk.point)
        if plan and chunk.spans:
            self._read_spans(chunk.spans, plan)

    def read_array(self, array: pa.Array, column: int, mode: int, point: int = POINT) -> None:
        kind, seed = array.type, self.seeds[column : column + 1]
        outputs = arrays.validity(array) if kind != pa.null() else None, seed, column
        if kind == pa.null():
            self.keys[column], self.numbers[column] = missing_key(seed), np.nan
        elif types.is_dictionary(kind) and 0 < len(array.dictionary) <= 2 * len(array):
            entries = cells_of(array.dictionary, seed, mode)
            codes = arrays.frozen(arrays.values(array.indices).astype(np.int32, copy=False))
            numbers = entries.numbers[0, : 0 if mode == TEXT else None]
            look_up(codes, entries.keys[0], numbers, *outputs, self.keys, self.numbers)
        elif types.is_dictionary(kind) or isinstance(kind, pa.BaseExtensionType):
            self.read_array(arrays.decoded(array), column, mode, point)
        elif mode != TEXT and (values := _plain_numbers(array)) is not None:
            read_typed(values, *outputs, self.keys, self.numbers)
        else:
            text = arrays.as_text(array)
            self._read_spans(Spans.of(text, point), [(0, column, mode)])
            if text.null_count:
                clear_nulls(arrays.validity(text), seed, column, self.keys, self.numbers)

    def is_missing(self, column: int) -> np.ndarray:
        return self.keys[column, : self.rows] == missing_key(self.seeds[column : column + 1])

    def is_text(self, column: int) -> np.ndarray:
        return np.isnan(self.numbers[column, : self.rows]) & ~self.is_missing(column)

    def _read_spans(self, spans: Spans, plan: list[tuple[int, int, int]]) -> None:
        read_spans(*spans, self.rows, np.array(plan), self.seeds, self.keys, self.numbers)


def cells_of(array: pa.Array, seed: np.ndarray, mode: int, point: int = POINT) -> Cells:
    cells = Cells(len(array), seed)
    cells.read_array(array, 0, mode, point)
    return cells


def _plain_numbers(array: pa.Array) -> np.ndarray | None:
    """The values as int64, int32 or float64, if one of those holds them."""
    kind = array.type
    if not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        return None
    values = arrays.values(array)
    if values.dtype == U64 and values.max(initial=0) >= 2**63:
        return None
    wide = np.float64 if values.dtype.kind == "f" else np.int64
    return arrays.frozen(values.astype(np.int32 if values.dtype == np.int32 else wide, copy=False))


@helper
def read_cell(
    data: np.ndarray, start: int, end: int, point: int, mode: int, seed: int
) -> tuple[int, float]:
    while start < end and data[start] <= SPACE:
        start += 1
    while start < end and data[end - 1] <= SPACE:
        end -= 1
    if mode != TEXT and start < end:
        return read_number(data, start, end, point, mode, seed)
    if (
        end - start > 2
        and data[end - 1] == ZERO
        and (data[end - 2] == POINT or data[end - 2] == point)
    ):
        at = start + (data[start] == MINUS)
        while ZERO <= data[at] <= ZERO + 9:
            at += 1
        if at == end - 2:  # `5.0`, as pandas writes ids in a column with gaps
            end = at
    return hash_span(data, start, end, seed), np.nan


def _short_cells(
    data: Memory, bounds: Memory, cell: Lanes, stride: Lanes, gap: Lanes
) -> tuple[Lanes, Lanes]:
    """The first eight bytes of some cells in a column, zero past each cell's end; and the sizes."""
    places = [cell + stride * index for index in range(TEXT_GROUP)]
    pairs = bounds.gather(places, 2).view(U64)
    size = (pairs >> 32) - (pairs & 0xFFFFFFFF) - gap
    word = data.gather([bounds[place] for place in places], 8).view(U64)
    return np.where(size < 8, word & (1 << (8 * size & 63)) - 1, word), size


@traced(np.int64)
def _read_texts(
    data: Memory, bounds: Memory, cell: Lanes, stride: Lanes, gap: Lanes, seed: Lanes,
    keys: Memory, out: Lanes,
) -> Lanes:  # fmt: skip
    """Read a group of cells of text. Returns the mask of those that need `read_cell`."""
    word, size = _short_cells(data, bounds, cell, stride, gap)
    keys.store(out, hash_short(word, size, seed.tile(TEXT_GROUP)))
    ending = word << (64 - 8 * size & 63) >> 48
    spaced = ((word & 255) <= SPACE) | (ending >> 8 <= SPACE)
    point_zero = (ending | 2) == POINT | ZERO << 8  # a comma is a point less 2
    return ((size > 8) | (size > 0) & (spaced | point_zero)).bits()


@traced(np.int64)
def _read_wholes(
    data: Memory, bounds: Memory, cell: Lanes, stride: Lanes, gap: Lanes, seed: Lanes,
    keys: Memory, numbers: Memory, out: Lanes,
) -> Lanes:  # fmt: skip
    """Read a group of cells of whole numbers. Returns the mask of those that need `read_cell`."""
    word, size = _short_cells(data, bounds, cell, stride, gap)
    value, is_short_whole = read_short_wholes(word, size)
    _store_numbers(value.astype(np.int32), size > 0, seed, keys, numbers, out)
    return ((size > 8) | (size > 0) & ~is_short_whole).bits()


def _store_numbers(
    values: Lanes, present: Lanes, seed: Lanes, keys: Memory, numbers: Memory, out: Lanes
) -> None:
    if values.dtype.kind == "f":
        values = canonical(values)
        key = float_key(values, seed.tile(len(values)))
    else:
        key = hash_word(values.astype(np.int64).view(U64), seed, hashing.WHOLE)
    keys.store(out, np.where(present, key, missing_key(seed)))
    numbers.store(out, np.where(present, values.astype(np.float64), np.nan))


@kernel
def read_spans(
    data: np.ndarray, bounds: np.ndarray, stride: int, gap: int, point: int, rows: int,
    plan: np.ndarray, seeds: np.ndarray, keys: np.ndarray, numbers: np.ndarray,
) -> None:  # fmt: skip
    for tile in range(0, rows, TILE):
        for step in range(len(plan)):
            field, column, mode = plan[step, FIELD], plan[step, COLUMN], plan[step, MODE]
            seed = seeds[column]
            for row in range(tile, min(tile + TILE, rows), TEXT_GROUP):
                cell, out = row * stride + field, column * keys.shape[1] + row
                if row + TEXT_GROUP > rows or bounds[cell + (TEXT_GROUP - 1) * stride] + 8 > len(data):
                    left = (1 << min(rows - row, TEXT_GROUP)) - 1
                elif mode == TEXT:
                    left = _read_texts(data, bounds, cell, stride, gap, seed, keys, out)
                else:
                    left = _read_wholes(data, bounds, cell, stride, gap, seed, keys, numbers, out)
                while left:
                    if left & 1:
                        start, end = np.int64(bounds[cell]), bounds[cell + 1] - gap
                        key, number = read_cell(data, start, end, point, mode, seed)
                        keys[column, row], numbers[column, row] = key, number
                    left, row, cell = left >> 1, row + 1, cell + stride


def _present(valid: Memory, row: Lanes) -> Lanes:
    byte = valid.load_some(row >> 3, 1, valid.size, 255)
    return (byte.constant([1 << bit for bit in range(GROUP)]) & byte) != 0


@traced()
def _read_typed_group(
    values: Memory,
    valid: Memory,
    seed: Lanes,
    row: Lanes,
    keys: Memory,
    numbers: Memory,
    out: Lanes,
) -> None:
    group = values.load_some(row, GROUP, values.size - row)
    _store_numbers(group, _present(valid, row), seed, keys, numbers, out)


@kernel
def read_typed(
    values: np.ndarray, valid: np.ndarray, seed: np.ndarray, column: int,
    keys: np.ndarray, numbers: np.ndarray,
) -> None:  # fmt: skip
    for row in range(0, len(values), GROUP):
        _read_typed_group(values, valid, seed[0], row, keys, numbers, column * keys.shape[1] + row)


@traced()
def _clear_group(
    valid: Memory, seed: Lanes, row: Lanes, keys: Memory, numbers: Memory, out: Lanes
) -> None:
    present = _present(valid, row)
    keys.store(out, np.where(present, keys.load(out, GROUP), missing_key(seed)))
    numbers.store(out, np.where(present, numbers.load(out, GROUP), np.nan))


@kernel
def clear_nulls(
    valid: np.ndarray, seed: np.ndarray, column: int, keys: np.ndarray, numbers: np.ndarray
) -> None:
    for row in range(0, keys.shape[1], GROUP):
        _clear_group(valid, seed[0], row, keys, numbers, column * keys.shape[1] + row)


@kernel
def look_up(
    codes: np.ndarray, entry_keys: np.ndarray, entry_numbers: np.ndarray, valid: np.ndarray,
    seed: np.ndarray, column: int, keys: np.ndarray, numbers: np.ndarray,
) -> None:  # fmt: skip
    """Give each row its dictionary entry. The code under a null is arbitrary, hence the clamp."""
    last = U64(len(entry_keys) - 1)
    for row in range(len(codes)):
        keys[column, row] = entry_keys[min(U64(codes[row]), last)]
    for row in range(len(codes) if len(entry_numbers) else 0):
        numbers[column, row] = entry_numbers[min(U64(codes[row]), last)]
    for row in range(0, len(codes) if len(valid) else 0, GROUP):
        _clear_group(valid, seed[0], row, keys, numbers, column * keys.shape[1] + row)
