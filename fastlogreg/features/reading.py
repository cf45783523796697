"""Reading a chunk's columns, a tile of rows at a time, into keys and numbers and on into slots.

A tile's keys are made, used and overwritten within the nearest cache. They are kept only when
asked for, as they are for the few rows that are sampled.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg.features import cells as kinds
from fastlogreg.features.bins import NO_FEATURES, Recipe, derive_features
from fastlogreg.features.cells import (
    GROUP,
    SOURCE_FIELDS,
    TILE,
    Source,
    read_cell,
    read_others,
    read_plain_spans,
)
from fastlogreg.features.hashing import U64, missing_key
from fastlogreg.features.numbers import POINT, TEXT
from fastlogreg.jit import (
    Memory,
    Total,
    array_at,
    helper,
    kernel,
    lowest_bit,
    steps,
    traced_kernel,
    when,
)
from fastlogreg.sources import arrays
from fastlogreg.sources.chunk import Chunk, Spans

LONGEST_DICTIONARY = 8  # times the rows; a longer one costs more to read than they would
KINDS = {np.dtype(dtype): kind for kind, dtype in kinds.TYPED.items()}
KIND, COLUMN, MODE, _, VALUES, FIRST, _, FIELD, STRIDE, GAP, MARK = map(int, Source)  # for Numba


class Cells:
    """Row i of `keys` and `numbers` is column i's; further rows of `keys` are derived features'."""

    def __init__(
        self, rows: int, seeds: np.ndarray, recipe: Recipe = NO_FEATURES, kept: bool = True
    ) -> None:
        self.rows, self.seeds = rows, seeds
        room = ((rows if kept else TILE) // GROUP + 1) * GROUP + GROUP
        self.keys = np.empty((len(seeds) + len(recipe.bins) + len(recipe.crosses), room), U64)
        self.numbers = np.empty((len(seeds), room))
        self.slots = np.empty((rows + GROUP) * len(recipe.features) + GROUP, np.int32)
        self.dense = np.empty((rows, len(recipe.terms)))

    def is_missing(self, column: int) -> np.ndarray:
        return self.keys[column, : self.rows] == missing_key(self.seeds[column : column + 1])

    def is_text(self, column: int) -> np.ndarray:
        return np.isnan(self.numbers[column, : self.rows]) & ~self.is_missing(column)


class Reading:
    """Columns described for the kernel. It holds every buffer whose address it has taken."""

    def __init__(self, rows: int, seeds: np.ndarray) -> None:
        self.rows, self.seeds = rows, seeds
        self.sources: dict[int, tuple[int, ...]] = {}
        self.held: list[np.ndarray] = []
        self.memo: dict[Any, Any] = {}
        self.dictionaries: dict[int, Reading] = {}

    @classmethod
    def of(cls, chunk: Chunk, modes: Mapping[int, int], seeds: np.ndarray) -> "Reading":
        """The chunk's columns that have a mode."""
        reading = cls(chunk.rows, seeds)
        if chunk.dictionaries is not None:
            reading.memo = chunk.dictionaries
        buffers = chunk.spans and reading._text_buffers(chunk.spans)
        for column, mode in modes.items():
            if isinstance(field := chunk.cells[column], int):
                assert chunk.spans and buffers
                reading.sources[column] = (
                    kinds.SPANS,
                    column,
                    mode,
                    0,
                    0,
                    *buffers,
                    field,
                    *chunk.spans[2:],
                )
            else:
                reading.add(field, column, mode, chunk.point)
        return reading

    def add(self, array: pa.Array, column: int, mode: int, point: int = POINT) -> None:
        if array.type == pa.null():
            array = array.cast(pa.string())
        kind, rest = array.type, (0,) * (SOURCE_FIELDS - FIELD)
        if kind in arrays.OFFSETS:
            spans = Spans.of(array, point)
            source, buffers, rest = kinds.SPANS, self._text_buffers(spans), (0, *spans[2:])
        elif types.is_dictionary(kind) and 0 < len(array.dictionary) <= LONGEST_DICTIONARY * len(
            array
        ):
            self.dictionaries[column], entries = self._read_dictionary(
                array.dictionary, column, mode
            )
            codes = arrays.values(array.indices).astype(np.int32, copy=False)
            numbers = entries.numbers[0, : 0 if mode == TEXT else entries.rows]
            source, buffers = (
                kinds.CODES,
                self._hold(codes, entries.keys[0, : entries.rows], numbers),
            )
        elif types.is_dictionary(kind) or isinstance(kind, pa.BaseExtensionType):
            return self.add(arrays.decoded(array), column, mode, point)
        elif mode != TEXT and (values := _plain_numbers(array)) is not None:
            source, buffers = KINDS[values.dtype], (*self._hold(values), 0, 0, 0, 0)
        else:
            return self.add(arrays.as_text(array), column, mode, point)
        valid = self._hold(arrays.validity(array)) if array.null_count else (0, 0)
        self.sources[column] = (source, column, mode, *valid, *buffers, *rest)

    def read(
        self, rows: np.ndarray | None = None, recipe: Recipe = NO_FEATURES, kept: bool = True
    ) -> Cells:
        """All the rows, or those at some rising positions."""
        tiles = _all_tiles(self.rows) if rows is None else _tiles(rows)
        cells = Cells(self.rows if rows is None else len(rows), self.seeds, recipe, kept)
        outputs = cells.keys, cells.numbers, cells.slots, cells.dense
        read_tiles(self._table(), tiles, kept, recipe, self.seeds, *outputs)
        return cells

    def read_column(self, column: int) -> Cells:
        """One column alone, as column 0."""
        own = Reading(self.rows, self.seeds[column : column + 1])
        source = self.sources[column]
        own.sources[0] = (source[KIND], 0, *source[MODE:])
        return own.read()

    def copy_texts(
        self, columns: np.ndarray, rows: np.ndarray, limit: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A row of bytes for each of some cells, none of them null; and their sizes, or -1 for one
        that is not held as text."""
        sources = np.full((2, len(self.seeds), SOURCE_FIELDS), -1)
        sources[:, list(self.sources)] = self._table()
        for column, own in self.dictionaries.items():
            sources[1, column] = own.sources[0] if sources[0, column, KIND] == kinds.CODES else -1
        text, sizes = np.empty((len(rows), limit), np.uint8), np.empty(len(rows), np.int64)
        copy_texts(sources, columns, rows, text, sizes)
        return text, sizes

    def _read_dictionary(
        self, dictionary: pa.Array, column: int, mode: int
    ) -> tuple["Reading", Cells]:
        seed = self.seeds[column : column + 1]
        key = (
            int(seed[0]),
            mode,
            dictionary.offset,
            len(dictionary),
            *(buffer.address for buffer in dictionary.buffers() if buffer),
        )
        if key not in self.memo:
            own = Reading(len(dictionary), seed)
            own.add(dictionary, 0, mode)
            self.memo[key] = own, own.read(), dictionary  # which keeps its addresses its own
        return self.memo[key][:2]

    def _table(self) -> np.ndarray:
        return np.array(list(self.sources.values()), np.int64).reshape(-1, SOURCE_FIELDS)

    def _text_buffers(self, spans: Spans) -> tuple[int, ...]:
        return *self._hold(spans.bounds, spans.data), 0, 0

    def _hold(self, *buffers: np.ndarray) -> tuple[int, ...]:
        self.held += buffers
        return tuple(
            n for buffer in buffers for n in (buffer.__array_interface__["data"][0], len(buffer))
        )


def cells_of(array: pa.Array, seed: np.ndarray, mode: int, point: int = POINT) -> Cells:
    reading = Reading(len(array), seed)
    reading.add(array, 0, mode, point)
    return reading.read()


def _all_tiles(rows: int) -> np.ndarray:
    tiles = np.full((-(-rows // TILE) + 2, 2), TILE)
    tiles[:, 0] = np.arange(0, len(tiles) * TILE, TILE)
    tiles[-3:-2, 1] = (rows - 1) % TILE + 1
    return tiles


def _tiles(rows: np.ndarray) -> np.ndarray:
    """Rising positions, cut where they jump and otherwise into tiles. See `Reader`."""
    is_first = np.ones(len(rows), bool)
    is_first[1:] = rows[1:] != rows[:-1] + 1
    in_run = rows - np.maximum.accumulate(rows * is_first)
    firsts = np.flatnonzero(in_run % TILE == 0)
    tiles = np.zeros((len(firsts) + 2, 2), np.int64)
    tiles[:-2, 0], tiles[:-2, 1] = rows[firsts], np.diff(firsts, append=len(rows))
    return tiles


def _plain_numbers(array: pa.Array) -> np.ndarray | None:
    """The values as int32, int64 or float64, if one of those holds them."""
    kind = array.type
    if not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        return None
    values = arrays.values(array)
    if values.dtype in KINDS:
        return values
    if values.dtype == U64 and values.max(initial=0) >= 2**63:
        return None
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64)


@helper
def _read_left(
    source: np.ndarray, row: int, left: int, seed: int, keys: np.ndarray, numbers: np.ndarray
) -> None:
    """The cells of a tile that are under a mask, one by one."""
    bounds = array_at(source[VALUES], source[VALUES + 1], np.int32(0))
    data = array_at(source[FIRST], source[FIRST + 1], np.uint8(0))
    while left:
        index = U64(lowest_bit(left))
        cell = (U64(row) + index) * U64(source[STRIDE]) + U64(source[FIELD])
        start, end = np.int64(bounds[cell]), bounds[cell + U64(1)] - source[GAP]
        keys[index], numbers[index] = read_cell(data, start, end, source[MARK], source[MODE], seed)
        left &= left - U64(1)


@kernel
def read_tiles(
    sources: np.ndarray, tiles: np.ndarray, kept: bool, recipe: Recipe, seeds: np.ndarray,
    keys: np.ndarray, numbers: np.ndarray, slots: np.ndarray, dense: np.ndarray,
) -> None:  # fmt: skip
    done = 0
    for tile in range(len(tiles) - 2):
        row, count, out = tiles[tile, 0], tiles[tile, 1], done * kept
        for at in range(len(sources)):
            source, column = sources[at], sources[at, COLUMN]
            if source[KIND] == kinds.SPANS:
                left = read_plain_spans(sources, at, seeds, keys, numbers, tiles, tile, out)
                if left:
                    own_keys, own_numbers = keys[column][out:], numbers[column][out:]
                    _read_left(source, row, left, seeds[column], own_keys, own_numbers)
            read_others(sources, at, seeds, keys, numbers, tiles, tile, out)
        derive_features(recipe, seeds, keys, numbers, out, count, slots, dense, done)
        done += count


@traced_kernel()
def copy_texts(sources: Memory, columns: Memory, rows: Memory, text: Memory, sizes: Memory) -> None:
    """`sources` has each column's source, then that of its text: its own, or its dictionary's."""
    limit = text.shape[1]
    for cell in steps(0, rows.size):
        coded, own = (
            [
                sources[(part * sources.shape[1] + columns[cell]) * SOURCE_FIELDS + field]
                for field in range(SOURCE_FIELDS)
            ]
            for part in (0, 1)
        )
        row = Total(rows[cell])
        with when(coded[KIND] == kinds.CODES):
            row.set(
                rows.elsewhere(coded[VALUES], coded[VALUES + 1], np.int32)[row.get()].astype(
                    np.int64
                )
            )
        sizes.store(cell, row.start * 0 - 1)
        with when(own[KIND] == kinds.SPANS):
            bounds = rows.elsewhere(own[VALUES], own[VALUES + 1], np.int32)
            data = rows.elsewhere(own[FIRST], own[FIRST + 1], np.uint8)
            at = row.get() * own[Source.STRIDE] + own[FIELD]
            start = bounds[at].astype(np.int64)
            sizes.store(cell, np.minimum(limit, bounds[at + 1] - start - own[Source.GAP]))
            for step in steps(0, sizes[cell]):
                text.store(cell * limit + step, data[start + step])
