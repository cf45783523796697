"""Reading a tile of one column's cells, many at a time in vector lanes."""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastlogreg.features.cells import hashing, modes
from fastlogreg.features.cells.column_views import CODES, SPANS, TYPED, ColumnView
from fastlogreg.features.cells.formatted_numbers import SPACE
from fastlogreg.features.cells.hashing import U64, hash_short, hash_word, missing_key
from fastlogreg.features.cells.numbers import ZERO, ZEROS, canonical, float_key, not_digits
from fastlogreg.features.cells.one_cell import NULL_WORDS
from fastlogreg.features.cells.plain_numbers import LONG_WORDS, read_long_numbers, read_short_wholes
from fastlogreg.jit import Lanes, Memory, Value, Var, for_range, if_, traced

TILE = 64  # rows that are read together
GROUP = 8
TEXT_GROUP = 16  # two vectors' worth, so that one's multiplications overlap the other's
FIRST_TWO = 0x3333333333333333  # a bit for the first two bytes of each four
MANY_LONG = 6  # cells of a tile; fewer are quicker read one by one


def tiles_of(rows: int | np.ndarray) -> np.ndarray:
    """For a count of rows, or for rising positions: each tile's first row and its count."""
    if isinstance(rows, np.ndarray):
        is_first = np.ones(len(rows), bool)
        is_first[1:] = rows[1:] != rows[:-1] + 1
        in_run = rows - np.maximum.accumulate(rows * is_first)
        places = np.flatnonzero(in_run % TILE == 0)
        firsts, count = rows[places], len(rows)
    else:
        firsts = places = np.arange(0, count := rows, TILE)
    tiles = np.empty((len(firsts), 2), np.int64)
    tiles[:, 0], tiles[:, 1] = firsts, count - places
    tiles[:-1, 1] = places[1:] - places[:-1]
    return tiles


class TileReader:
    """Emits the reading of one tile of one column, to the place `out`.

    It prefetches for its next two turns, each of which is `band` tiles further on.
    """

    def __init__(
        self,
        table: Memory,
        at: Lanes,
        seeds: Memory,
        keys: Memory,
        numbers: Memory,
        tiles: Memory,
        tile: Lanes,
        band: Lanes,
        out: Lanes,
    ) -> None:
        self.view = ColumnView.at(table, at)
        self.keys = keys
        self.numbers = numbers
        turns = (np.minimum(tile + turn * band, tiles.shape[0] - 1) for turn in range(3))
        self.row, self.next_row, self.later_row = (tiles[2 * turn] for turn in turns)
        self.count = tiles[2 * tile + 1]
        self.seed = seeds[self.view.column]
        self.out = self.view.column * keys.shape[1] + out

    def buffer(self, name: str, dtype: type) -> Memory:
        address, size = (getattr(self.view, field) for field in (name, f"{name}_size"))
        return self.keys.elsewhere(address, size, dtype)

    def of_numbers(self, values: Lanes) -> tuple[Lanes, Lanes]:
        if values.dtype.kind == "f":
            values = canonical(values)
            return float_key(values, self.seed), values
        key = hash_word(values.astype(np.int64).view(U64), self.seed, hashing.WHOLE)
        return key, values.astype(np.float64)

    def store(self, index: Lanes, present: Lanes, keys: Lanes, numbers: Lanes) -> None:
        self.keys.store(self.out + index, np.where(present, keys, missing_key(self.seed)))
        self.numbers.store(self.out + index, np.where(present, numbers, np.nan))


class SpanReader(TileReader):
    """Reads the plain cells of a tile of text."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.data = self.buffer("data", np.uint8)
        self.bounds = self.buffer("values", np.uint32)
        self.field = self.view.field
        self.stride = self.view.stride
        self.gap = self.view.gap

    def read(self) -> Lanes:
        """Read the tile, and return a mask of the rows that are left for `read_cell`."""
        self._prefetch()
        # Whole groups only, and none whose last load of eight bytes would pass the end.
        whole = self.count & -TEXT_GROUP
        last = self.bounds[self._place(np.maximum(whole - 1, 0))]
        whole = np.where(self.data.size - last >= 8, whole, 0)
        self.left = left = Var(
            np.where(whole < self.count, (2 << self.count - 1) - (1 << whole), 0)
        )
        is_text = self.view.mode & modes.KIND == modes.TEXT
        for wanted, read in (is_text, self._texts), (~is_text, self._wholes):
            for index in for_range(0, np.where(wanted, whole, 0), TEXT_GROUP):
                _, word, size = self._cells(index, TEXT_GROUP)
                word = np.where(size < 8, word & (1 << (8 * size & 63)) - 1, word)
                is_plain = read(word, size, index)
                self._leave((size > 8) | ~is_plain, size > 0, index)

        has_room = self.bounds[self._place(0)] >= 8 * LONG_WORDS  # for loads from before a cell
        is_worthwhile = np.bitwise_count(left.get()) > MANY_LONG
        for index in for_range(0, np.where(~is_text & has_room & is_worthwhile, whole, 0), GROUP):
            left.set(left.get() & ~(self._long_numbers(index).bits() << index))
        return left.get()

    def _place(self, index: Value) -> Lanes:
        return (self.row + index) * self.stride + self.field

    def _prefetch(self) -> None:
        """Prefetch this field's share of the next tiles, which the processor would not foresee."""
        bounds, share = self.bounds, self.field * TILE
        for index in range(0, TILE, 16):
            bounds.prefetch(self.later_row * self.stride + share + index)
        start = self.next_row * self.stride + share
        first, end = (bounds[np.minimum(start + i, bounds.size - 1)] for i in (0, TILE))
        for at in for_range(first, end, 64):
            self.data.prefetch(at)

    def _cells(self, index: Lanes, count: int) -> tuple[list[Lanes], Value, Value]:
        """The places in `bounds` of some cells, their first eight bytes, and their sizes."""
        places = [self._place(index + i) for i in range(count)]
        pairs = self.bounds.gather(places, 2).view(U64)
        word = self.data.gather([self.bounds[place] for place in places], 8).view(U64)
        return places, word, (pairs >> 32) - (pairs & 0xFFFFFFFF) - self.gap

    def _texts(self, word: Lanes, size: Lanes, index: Lanes) -> Lanes:
        self.keys.store(self.out + index, hash_short(word, size, self.seed))
        ending = word << (64 - 8 * size & 63) >> 48
        point_zero = (ending | 2) == modes.POINT | ZERO << 8  # a comma is a point less 2
        with if_(self.view.mode & modes.NUMERALS != 0):
            digits = (word ^ ZEROS) << (64 - 8 * size & 63)
            self._leave((not_digits(digits) != 0) | ((word & 255) == ZERO), size > 1, index)
        start = word.astype(np.uint32)
        # Each null word has an N among its first two bytes, which few groups of cells do.
        has_n = (start | 0x20202020).view(np.uint8) == ord("n")
        with if_((self.view.mode & modes.MISSING_WORDS != 0) & (has_n.bits() & FIRST_TWO != 0)):
            matches = (start == null_word for null_word in NULL_WORDS.tolist())
            self._leave(functools.reduce(operator.or_, matches), size > 1, index)
        return ((word & 255) > SPACE) & (ending >> 8 > SPACE) & ~point_zero

    def _leave(self, is_unusual: Lanes, applies: Lanes, index: Lanes) -> None:
        self.left.set(self.left.get() | (is_unusual & applies).bits() << index)

    def _wholes(self, word: Lanes, size: Lanes, index: Lanes) -> Lanes:
        value, is_short_whole = read_short_wholes(word, size)
        self.store(index, size > 0, *self.of_numbers(value.astype(np.int32)))
        return is_short_whole

    def _long_numbers(self, index: Lanes) -> Lanes:
        places, head, size = self._cells(index, GROUP)
        ends = [self.bounds[place + 1].astype(np.int64) - self.gap for place in places]
        tails = [
            self.data.gather([end - 8 * (word + 1) for end in ends], 8).view(U64)
            for word in range(LONG_WORDS)
        ]
        marks = self.view.point, self.view.mode >> modes.THOUSANDS_SHIFT
        *read, is_plain = read_long_numbers(head, tails, size, *marks, self.seed)
        for out, new in zip((self.keys, self.numbers), read, strict=True):
            out.store(self.out + index, np.where(is_plain, new, out.load(self.out + index, GROUP)))
        return is_plain


class ArrayReader(TileReader):
    """Reads a tile of a typed or dictionary-encoded column, and the nulls of any column."""

    def read(self) -> None:
        kind = self.view.kind
        self.valid = self._validity()
        for own, dtype in TYPED.items():
            with if_(kind == own):
                for index, values in self._groups(dtype):
                    self.store(index, self._present(index), *self.of_numbers(values))
        with if_(kind == CODES):
            self._codes()
        with if_((kind == SPANS) & (self.view.valid_size > 0)):
            for index in for_range(0, self.count, GROUP):
                read = (each.load(self.out + index, GROUP) for each in (self.keys, self.numbers))
                self.store(index, self._present(index), *read)

    def _groups(self, dtype: type) -> Iterator[tuple[Lanes, Lanes]]:
        values = self.buffer("values", dtype)
        for index in for_range(0, self.count, GROUP):
            values.prefetch(self.next_row + index)
            yield index, values.load_some(self.row + index, GROUP, self.count - index)

    def _codes(self) -> None:
        """Look up dictionary codes. They are clipped first, since those of nulls are arbitrary."""
        keys = self.buffer("data", U64)
        numbers = self.buffer("numbers", np.float64)
        for index, codes in self._groups(np.uint32):
            self.keys.store(self.out + index, np.minimum(codes, (keys.size - 1).astype(np.uint32)))
        entries = (self.numbers, numbers, np.nan), (self.keys, keys, missing_key(self.seed))
        for out, known, missing in entries:
            for index in for_range(0, np.where(known.size > 0, self.count, 0), GROUP):
                found = known.gather([self.keys[self.out + index + i] for i in range(GROUP)])
                out.store(self.out + index, np.where(self._present(index), found, missing))

    def _validity(self) -> Lanes:
        """A bit for each row of the tile."""
        valid = self.buffer("valid", np.uint8)
        bit = self.view.first_bit + self.row
        first, skip = bit >> 3, bit & 7
        valid.prefetch((self.view.first_bit + self.later_row) >> 3)
        bits = Var(~self.keys.zeros(1))
        with if_(valid.size > 0):
            words = valid.load_some(first, 16, valid.size - first).view(U64)
            bits.set(words[:1] >> skip | words[1:] << 1 << 63 - skip)
        return bits.get()

    def _present(self, index: Lanes) -> Lanes:
        bits = (self.valid >> index).astype(np.uint32)
        return (bits.constant([1 << bit for bit in range(GROUP)]) & bits) != 0


@traced(U64)
def read_plain_spans(*arguments: Any) -> Lanes:
    """In a kernel: read a tile of text, and return a mask of the cells that are not plain."""
    return SpanReader(*arguments).read()


@traced()
def read_others(*arguments: Any) -> None:
    """In a kernel: read a tile that is not text, and mark the nulls of any."""
    ArrayReader(*arguments).read()
