"""Reading a chunk's columns, a tile of rows at a time, into keys and numbers and on into slots.

A tile's keys are made, used and overwritten within the nearest caches. They are kept only when
asked for, as they are for the few rows that are sampled.
"""

import itertools
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from fastlogreg.features.cells import column_views
from fastlogreg.features.cells.column_views import CODES, FIELDS, SPANS, ColumnView, placed
from fastlogreg.features.cells.hashing import SEED, U64, missing_key
from fastlogreg.features.cells.modes import KIND, NUMERALS, POINT, TEXT, for_dialect, for_typed
from fastlogreg.features.cells.one_cell import read_cell
from fastlogreg.features.cells.plan import NO_FEATURES, FeaturePlan, derive_features
from fastlogreg.features.cells.tiles import GROUP, TILE, read_others, read_plain_spans, tiles_of
from fastlogreg.io import arrays
from fastlogreg.io.chunk import Chunk, ChunkCache
from fastlogreg.jit import (
    Memory,
    Var,
    array_at,
    for_range,
    helper,
    if_,
    kernel,
    lowest_bit,
    traced_kernel,
)
from fastlogreg.runtime.memory import BufferPool

AT = ColumnView(*range(FIELDS))  # each field's place, for plain kernels
BAND = 4  # tiles of an array that are read in one turn, since memory is quicker in long runs


class Cells:
    """The keys and numbers of some rows' cells, and the slots and dense terms made from them.

    Row i of `keys` and `numbers` is column i's; further rows of `keys` are derived features'.
    """

    def __init__(
        self,
        rows: int,
        seeds: np.ndarray,
        plan: FeaturePlan = NO_FEATURES,
        kept: bool = True,
        buffers: BufferPool | None = None,
    ) -> None:
        self.rows, self.seeds = rows, seeds
        room = ((rows if kept else BAND * TILE) // GROUP + 1) * GROUP + GROUP
        self.keys = np.empty((len(seeds) + len(plan.bins) + len(plan.crosses), room), U64)
        self.numbers = np.empty((len(seeds), room))
        entries = (rows + GROUP) * len(plan.features) + 2 * GROUP
        dense_bytes = 8 * rows * plan.n_terms
        size = dense_bytes + 4 * entries
        memory = buffers.lend(size) if buffers else np.empty(size, np.uint8)
        self.dense = np.ndarray((rows, plan.n_terms), np.float64, memory)
        self.slots = np.ndarray(entries, np.int32, memory, dense_bytes)

    def keys_of(self, column: int) -> np.ndarray:
        """A view of one column's keys."""
        return self.keys[column, : self.rows]

    def numbers_of(self, column: int) -> np.ndarray:
        """A view of one column's numbers."""
        return self.numbers[column, : self.rows]

    def is_missing(self, column: int) -> np.ndarray:
        """Which cells of a column hold no value."""
        return self.keys_of(column) == missing_key(self.seeds[column : column + 1])

    def is_text(self, column: int) -> np.ndarray:
        """Which cells of a column hold a value that is no number."""
        return np.isnan(self.numbers_of(column)) & ~self.is_missing(column)


class CellReader:
    """Reads a chunk's columns into `Cells`. It keeps alive all that it has taken an address of."""

    def __init__(self, rows: int, seeds: np.ndarray, cache: ChunkCache | None = None) -> None:
        self.rows = rows
        self.seeds = seeds
        self.cache = cache
        self.views: dict[int, ColumnView] = {}
        self.of_dictionaries: dict[int, ColumnView] = {}
        self.held: list[object] = []
        self.band = BAND
        self.cached_table: np.ndarray | None = None  # of the views, once they are all there

    @classmethod
    def of(cls, chunk: Chunk, modes: Mapping[int, int], seeds: np.ndarray) -> "CellReader":
        """A reader of those of the chunk's columns that have a mode."""
        reader = cls(chunk.rows, seeds, chunk.cache)
        if chunk.spans:
            reader.held.append(chunk.spans)
            reader.band = 1  # a row's cells lie together
            spans = column_views.of_spans(chunk.spans)
        for column, mode in modes.items():
            if isinstance(cells := chunk.cells[column], int):
                mode = for_dialect(mode, chunk.point)
                reader.views[column] = spans._replace(column=column, mode=mode, field=cells)
            else:
                reader.add(cells, column, mode, chunk.point)
        return reader

    def add(self, array: pa.Array, column: int, mode: int, point: int = POINT) -> None:
        """Read a column from this array, in place of any earlier one."""
        is_text = arrays.is_text(arrays.value_type(array.type))
        mode = for_dialect(mode, point) if is_text else for_typed(mode)
        if mode & NUMERALS and pa.types.is_decimal(arrays.value_type(array.type)):
            array = arrays.decimal_text(array)
        self.held.append(array := column_views.readable(array, mode))
        view = column_views.of_array(array, column, mode, point)
        if view.kind == CODES:
            own, buffers = self._read_dictionary(array.dictionary, column, mode)
            self.held.append(own)  # another thread may replace it in the cache
            self.of_dictionaries[column] = own.views[0]
            view = view._replace(**buffers)
        self.views[column] = view
        self.cached_table = None

    def read(
        self, rows: np.ndarray | None = None, plan: FeaturePlan = NO_FEATURES, kept: bool = True
    ) -> Cells:
        """All the rows, or those at some rising positions."""
        buffers = self.cache.buffers if self.cache and not kept else None
        cells = Cells(self.rows if rows is None else len(rows), self.seeds, plan, kept, buffers)
        tiles = tiles_of(self.rows if rows is None else rows)
        outputs = cells.keys, cells.numbers, cells.slots, cells.dense
        read_tiles(self._table, tiles, self.band, kept, plan, self.seeds, *outputs)
        return cells

    def read_column(self, column: int) -> Cells:
        """One column alone, as column 0."""
        own = CellReader(self.rows, self.seeds[column : column + 1])
        own.views[0] = self.views[column]._replace(column=0)
        return own.read()

    def texts(
        self, columns: np.ndarray, rows: np.ndarray, limit: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A row of bytes for each of some cells, none of them null; and their sizes.

        A cell that is not held as text has the size -1.
        """
        coded = {i: own for i, own in self.of_dictionaries.items() if self.views[i].kind == CODES}
        tables = np.full((2, len(self.seeds), FIELDS), -1)
        tables[:, list(self.views)] = self._table
        tables[1, list(coded)] = _as_table(coded)
        text = np.empty((len(rows), limit), np.uint8)
        sizes = np.empty(len(rows), np.int64)
        copy_texts(*tables, columns, rows, text, sizes)
        return text, sizes

    @property
    def _table(self) -> np.ndarray:
        if self.cached_table is None:
            self.cached_table = _as_table(self.views)
        return self.cached_table

    def _read_dictionary(
        self, dictionary: pa.Array, column: int, mode: int
    ) -> tuple["CellReader", dict[str, int]]:
        """A reader of the dictionary's entries, and the addresses of their keys and numbers."""
        key = int(self.seeds[column]), mode
        last = self.cache.dictionaries if self.cache else {}
        known, own, buffers = last.get(key, (None, None, None))
        if known is None or not known.equals(dictionary):
            own = CellReader(len(dictionary), self.seeds[column : column + 1])
            own.add(dictionary, 0, mode)
            entries = own.read()
            own.held.append(entries)
            numbers = entries.numbers[0, : 0 if mode & KIND == TEXT else entries.rows]
            places = *placed(entries.keys_of(0)), *placed(numbers)
            names = "data", "data_size", "numbers", "numbers_size"
            buffers = dict(zip(names, places, strict=True))
        last[key] = dictionary, own, buffers
        return own, buffers


def cells_of(array: pa.Array, seed: np.ndarray, mode: int, point: int = POINT) -> Cells:
    """One array, read as column 0."""
    reader = CellReader(len(array), seed)
    reader.add(array, 0, mode, point)
    return reader.read()


def cells_of_texts(texts: Iterable[str], mode: int, seed: np.ndarray = SEED) -> Cells:
    """Some strings, read as column 0."""
    cells = [text.encode(errors="surrogateescape") for text in texts]
    return cells_of(arrays.from_bytes(cells), seed, mode)


def cells_of_column(chunk: Chunk, index: int, mode: int) -> Cells:
    """One column of a chunk, read as column 0."""
    return CellReader.of(chunk.rearranged({0: index}), {0: mode}, SEED).read()


def _as_table(by_column: dict[int, ColumnView]) -> np.ndarray:
    fields = itertools.chain.from_iterable(by_column.values())
    return np.fromiter(fields, np.int64, len(by_column) * FIELDS).reshape(-1, FIELDS)


@helper
def _read_remaining(
    view: np.ndarray, row: int, left: np.uint64, seed: int, keys: np.ndarray, numbers: np.ndarray
) -> None:
    """Read the cells of a tile that the mask `left` marks, one by one."""
    bounds = array_at(view[AT.values], view[AT.values_size], np.int32(0))
    data = array_at(view[AT.data], view[AT.data_size], np.uint8(0))
    point, mode = view[AT.point], view[AT.mode]
    while left:
        index = U64(lowest_bit(left))
        cell = (U64(row) + index) * U64(view[AT.stride]) + U64(view[AT.field])
        start = np.int64(bounds[cell])
        end = bounds[cell + U64(1)] - view[AT.gap]
        keys[index], numbers[index] = read_cell(data, start, end, point, mode, seed)
        left &= left - U64(1)


@kernel
def read_tiles(
    table: np.ndarray,
    tiles: np.ndarray,
    band: int,
    kept: bool,
    plan: FeaturePlan,
    seeds: np.ndarray,
    keys: np.ndarray,
    numbers: np.ndarray,
    slots: np.ndarray,
    dense: np.ndarray,
) -> None:
    """Read the tiles of every column in `table`, and derive the plan's features from them."""
    done = 0
    for first in range(0, len(tiles), band):
        end = min(first + band, len(tiles))
        start = done * kept
        for at in range(len(table)):
            view, column, out = table[at], table[at, AT.column], start
            for tile in range(first, end):
                if view[AT.kind] == SPANS:
                    left = read_plain_spans(table, at, seeds, keys, numbers, tiles, tile, band, out)
                    if left:
                        own_keys = keys[column][out:]
                        own_numbers = numbers[column][out:]
                        row = tiles[tile, 0]
                        _read_remaining(view, row, left, seeds[column], own_keys, own_numbers)
                read_others(table, at, seeds, keys, numbers, tiles, tile, band, out)
                out += tiles[tile, 1]
        for tile in range(first, end):
            count = tiles[tile, 1]
            derive_features(plan, seeds, keys, numbers, start, count, slots, dense, done)
            start += count
            done += count


@traced_kernel()
def copy_texts(
    of_columns: Memory, of_texts: Memory, columns: Memory, rows: Memory, text: Memory, sizes: Memory
) -> None:
    """Copy some cells' bytes. `of_texts` has each column's view, or that of its dictionary."""
    limit = text.shape[1]
    for cell in for_range(0, rows.size):
        coded, own = (ColumnView.at(table, columns[cell]) for table in (of_columns, of_texts))
        row = Var(rows[cell])
        with if_(coded.kind == CODES):
            codes = rows.elsewhere(coded.values, coded.values_size, np.int32)
            row.set(codes[row.get()].astype(np.int64))
        sizes.store(cell, cell.constant([-1]))
        with if_(own.kind == SPANS):
            bounds = rows.elsewhere(own.values, own.values_size, np.int32)
            data = rows.elsewhere(own.data, own.data_size, np.uint8)
            at = row.get() * own.stride + own.field
            start = bounds[at].astype(np.int64)
            sizes.store(cell, np.minimum(limit, bounds[at + 1] - start - own.gap))
            for step in for_range(0, sizes[cell]):
                text.store(cell * limit + step, data[start + step])
