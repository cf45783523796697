"""Reading cells in kernels: each gets a key, and in a column of numbers also a value.

Short, plain cells are read many at a time. The rest, and so every special case, go through
`read_cell`. A column is described by the addresses of its buffers, so that one kernel call can
read all the columns of a chunk, whatever carried them.
"""

from enum import IntEnum
from typing import Any

import numpy as np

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
from fastlogreg.jit import Lanes, Memory, Total, helper, steps, traced, when

TILE = 64  # rows that are read together
GROUP = 8
TEXT_GROUP = 16  # two vectors' worth, so that one's multiplications overlap the other's
SPACE = ord(" ")
SPANS, CODES, INT32, INT64, FLOAT64 = range(5)
TYPED = {INT32: np.int32, INT64: np.int64, FLOAT64: np.float64}


class Source(IntEnum):
    """The fields that describe a column. Each buffer is an address and then a length."""

    KIND = 0
    COLUMN = 1  # its row in `keys` and `numbers`
    MODE = 2
    VALID = 3  # a bit for each row; none if no row is null
    VALUES = 5  # typed values, dictionary codes, or the bounds of spans
    FIRST = 7  # the bytes of spans, or the keys of a dictionary
    SECOND = 9  # the numbers of a dictionary
    FIELD = 11  # the rest are as in `Spans`
    STRIDE = 12
    GAP = 13
    POINT = 14


SOURCE_FIELDS = Source.POINT + 1


@helper
def read_cell(
    data: np.ndarray, start: int, end: int, point: int, mode: int, seed: int
) -> tuple[int, float]:
    while start < end and data[U64(start)] <= SPACE:
        start += 1
    while start < end and data[U64(end - 1)] <= SPACE:
        end -= 1
    if mode != TEXT and start < end:
        return read_number(data, start, end, point, mode, seed)
    mark = data[U64(end - 2)] if end - start > 2 else 0
    if ((mark == POINT) | (mark == point)) and data[end - 1] == ZERO:
        at = start + (data[start] == MINUS)
        while ZERO <= data[at] <= ZERO + 9:
            at += 1
        if at == end - 2:  # `5.0`, as pandas writes ids in a column with gaps
            end = at
    return hash_span(data, start, end, seed), np.nan


class Reader:
    """Emits the reading of `count` rows of one column, from `row` on, to the place `out`."""

    def __init__(
        self, sources: Memory, at: Lanes, seeds: Memory, keys: Memory, numbers: Memory, row: Lanes,
        count: Lanes, out: Lanes,
    ) -> None:  # fmt: skip
        self.fields = [sources[at * SOURCE_FIELDS + field] for field in range(SOURCE_FIELDS)]
        self.keys, self.numbers, self.row, self.count = keys, numbers, row, count
        self.seed = seeds[self.fields[Source.COLUMN]]
        self.out = self.fields[Source.COLUMN] * keys.shape[1] + out

    def buffer(self, field: Source, dtype: type) -> Memory:
        return self.keys.elsewhere(self.fields[field], self.fields[field + 1], dtype)

    def read_spans(self) -> Lanes:
        """Returns a mask of the rows, at most 64, that are left for `read_cell`."""
        data, bounds = self.buffer(Source.FIRST, np.uint8), self.buffer(Source.VALUES, np.uint32)
        field, stride, gap = self.fields[Source.FIELD : Source.POINT]
        # Each field fetches its share of the tiles to come, which no processor would foresee.
        ahead = (self.row + TILE) * stride + field * TILE
        for index in range(0, TILE, 16):
            bounds.prefetch(ahead + TILE * stride + index)
        first, end = (bounds[np.minimum(ahead + i, bounds.size - 1)] for i in (0, TILE))
        for at in steps(first, end, 64):
            data.prefetch(at)
        # Whole groups only, and none whose last load of eight bytes would pass the end.
        whole = self.count & -TEXT_GROUP
        last = bounds[np.maximum(self.row + whole - 1, 0) * stride + field]
        whole = np.where(data.size - last >= 8, whole, 0)
        left = Total(np.where(whole < self.count, (2 << self.count - 1) - (1 << whole), 0))
        is_text = self.fields[Source.MODE] == TEXT
        for wanted, read in (is_text, self._texts), (~is_text, self._wholes):
            for index in steps(0, np.where(wanted, whole, 0), TEXT_GROUP):
                places = [(self.row + index + i) * stride + field for i in range(TEXT_GROUP)]
                pairs = bounds.gather(places, 2).view(U64)
                size = (pairs >> 32) - (pairs & 0xFFFFFFFF) - gap
                word = data.gather([bounds[place] for place in places], 8).view(U64)
                word = np.where(size < 8, word & (1 << (8 * size & 63)) - 1, word)
                is_plain = read(word, size, index)
                left.add(((size > 8) | (size > 0) & ~is_plain).bits() << index)
        return left.get()

    def _texts(self, word: Lanes, size: Lanes, index: Lanes) -> Lanes:
        self.keys.store(self.out + index, hash_short(word, size, self.seed))
        ending = word << (64 - 8 * size & 63) >> 48
        point_zero = (ending | 2) == POINT | ZERO << 8  # a comma is a point less 2
        return ((word & 255) > SPACE) & (ending >> 8 > SPACE) & ~point_zero

    def _wholes(self, word: Lanes, size: Lanes, index: Lanes) -> Lanes:
        value, is_short_whole = read_short_wholes(word, size)
        self._store(index, size > 0, *self._of_numbers(value.astype(np.int32)))
        return is_short_whole

    def read_others(self) -> None:
        """Read a column that is not text; and of any column, make the nulls missing."""
        kind = self.fields[Source.KIND]
        for own, dtype in TYPED.items():
            values = self.buffer(Source.VALUES, dtype)
            for index in steps(0, np.where(kind == own, self.count, 0), GROUP):
                values.prefetch(self.row + index + 2 * TILE)
                group = values.load_some(self.row + index, GROUP, self.count - index)
                self._store(index, self._present(index), *self._of_numbers(group))
        codes, keys = self.buffer(Source.VALUES, np.uint32), self.buffer(Source.FIRST, U64)
        numbers = self.buffer(Source.SECOND, np.float64)
        for line in range(0, TILE, 16):
            codes.prefetch(np.where(kind == CODES, self.row + line + 2 * TILE, 0))
        for out, entries in (self.keys, keys), (self.numbers, numbers):
            last_code = entries.size.astype(np.uint32) - 1  # the code under a null is arbitrary
            for index in steps(
                0, np.where((kind == CODES) & (entries.size > 0), self.count, 0), GROUP
            ):
                rows = [np.minimum(self.row + index + i, codes.size - 1) for i in range(GROUP)]
                out.store(
                    self.out + index,
                    entries.gather([np.minimum(codes[r], last_code) for r in rows]),
                )
        with when((kind <= CODES) & (self.fields[Source.VALID + 1] > 0)):
            for index in steps(0, self.count, GROUP):
                read = (each.load(self.out + index, GROUP) for each in (self.keys, self.numbers))
                self._store(index, self._present(index), *read)

    def _of_numbers(self, values: Lanes) -> tuple[Lanes, Lanes]:
        if values.dtype.kind == "f":
            values = canonical(values)
            return float_key(values, self.seed), values
        key = hash_word(values.astype(np.int64).view(U64), self.seed, hashing.WHOLE)
        return key, values.astype(np.float64)

    def _present(self, index: Lanes) -> Lanes:
        valid, row = self.buffer(Source.VALID, np.uint8), self.row + index
        with_nulls = Total(valid.zeros(1).astype(np.uint32) + 255)
        with when(valid.size > 0):
            low, high = (
                valid[np.minimum((row >> 3) + i, valid.size - 1)].astype(np.uint32) for i in (0, 1)
            )
            with_nulls.set((low | high << 8) >> (row & 7))
        bits = with_nulls.get()
        return (bits.constant([1 << bit for bit in range(GROUP)]) & bits) != 0

    def _store(self, index: Lanes, present: Lanes, keys: Lanes, numbers: Lanes) -> None:
        self.keys.store(self.out + index, np.where(present, keys, missing_key(self.seed)))
        self.numbers.store(self.out + index, np.where(present, numbers, np.nan))


@traced(U64)
def read_plain_spans(*arguments: Any) -> Lanes:
    return Reader(*arguments).read_spans()


@traced()
def read_others(*arguments: Any) -> None:
    Reader(*arguments).read_others()
