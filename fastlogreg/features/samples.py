"""The first rows of each column, from which its role and its spelling are worked out."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg.features import modes
from fastlogreg.features.cell_reader import CellReader, Cells
from fastlogreg.features.columns import Column
from fastlogreg.features.conversions import check_type, is_inexact, with_common_types
from fastlogreg.features.hashing import U64, missing_key
from fastlogreg.features.numbers import EXACT_LIMIT
from fastlogreg.features.spelling import Spelling
from fastlogreg.io import arrays
from fastlogreg.io.chunk import Chunk, ChunkTask, peek

SAMPLE_ROWS = 10_000
SAMPLE_CELLS = 1 << 21
FEWEST_ROWS = 256
# How far a column that starts with one value is followed. These rows wait in memory.
LOOKAHEAD_ROWS = 1 << 17
LOOKAHEAD_CELLS = 1 << 22
CELL_BYTES = 128  # a longer text counts as several cells
GLANCED_VALUES = 5
SEED = np.ones(1, U64)
MISSING_KEY = missing_key(SEED)[0]
LENIENT = Spelling().mode(modes.NUMBER)


def count_distinct(keys: np.ndarray) -> int:
    """How many different keys there are."""
    keys = np.sort(keys)
    return int(np.count_nonzero(keys[1:] != keys[:-1])) + bool(len(keys))


@dataclass
class Sample:
    """Some of the first cells of one column, read as if it held numbers."""

    chunks: list[Chunk]
    index: int
    rows: np.ndarray  # rising positions in the chunks
    keys: np.ndarray
    numbers: np.ndarray
    present: np.ndarray
    formatted: np.ndarray  # numbers that are not plain numerals, such as `$5` and `007`
    has_text_keys: bool  # `keys` are those of the mode TEXT, and else of NUMBER
    inexact: bool  # some numbers are floats too large to be exact
    is_complete: bool  # the table has no other values

    @property
    def stored_types(self) -> list[pa.DataType]:
        """The type of the values in each chunk."""
        columns = (chunk.cells[self.index] for chunk in self.chunks)
        return [pa.string() if isinstance(c, int) else arrays.value_type(c.type) for c in columns]

    @property
    def is_text(self) -> np.ndarray:
        """Which cells hold a value that is no number."""
        return self.present & np.isnan(self.numbers)

    @property
    def finite(self) -> np.ndarray:
        """The finite numbers."""
        return self.numbers[np.isfinite(self.numbers)]

    @property
    def is_constant(self) -> bool:
        """Whether the column has at most one value, and is no list."""
        keys = self.keys[self.present]
        if (keys != keys[:1]).any():
            return False
        return not any(map(types.is_nested, self.stored_types))

    def glance(self, mask: np.ndarray) -> list[str]:
        """The text of a few different values from all over a mask."""
        places = np.flatnonzero(mask)
        return self.texts(self._firsts(places[:: len(places) // 256 + 1])[:GLANCED_VALUES])

    def texts(self, places: np.ndarray) -> list[str]:
        """The trimmed text of the cells at some rising places."""
        found, start, rows = [], 0, self.rows[places]
        for chunk in self.chunks:
            own = rows[(rows >= start) & (rows < start + chunk.rows)] - start
            found += chunk.texts(self.index, own) if len(own) else []
            start += chunk.rows
        return found

    def distinct_texts(self, mask: np.ndarray, limit: int | None = None) -> list[str]:
        """The text of the first different values under a mask."""
        return self.texts(self._firsts(np.flatnonzero(mask))[:limit])

    def read(self, mode: int) -> "Sample":
        """The same cells, read in another mode."""
        cells = _read([chunk.rearranged({0: self.index}) for chunk in self.chunks], [mode])
        keys, numbers = cells.keys[0, self.rows], cells.numbers[0, self.rows]
        return replace(
            self,
            keys=keys,
            numbers=numbers,
            present=keys != MISSING_KEY,
            has_text_keys=mode == modes.TEXT,
        )

    def from_first_change(self, count: int) -> "Sample":
        """So many cells from the second value on, after one of each kind of cell before it.

        If too few cells follow that value to judge by, only those before it are kept.
        """
        changes = self.present & (self.keys != self.keys[self.present.argmax()])
        start = int(changes.argmax()) if changes.any() else len(changes)
        later = np.arange(start, min(start + count, len(changes)))
        places = np.arange(start)
        if len(later) >= min(FEWEST_ROWS, count):
            places = np.concatenate([self._firsts(places), later])
        by_cell = ("rows", "keys", "numbers", "present", "formatted")
        kept = {name: getattr(self, name)[places] for name in by_cell}
        return replace(self, is_complete=self.is_complete and not changes.any(), **kept)

    def _firsts(self, places: np.ndarray) -> np.ndarray:
        return np.sort(places[np.unique(self.keys[places], return_index=True)[1]])


class Sampler:
    """Samples the columns of a table's first rows. `chunk_tasks` still give all of its rows."""

    def __init__(self, chunk_tasks: Iterator[ChunkTask], names: list[str], features: int) -> None:
        """The chunks have the columns `names`, of which so many could be features."""
        self.names = names
        self.rows = max(min(SAMPLE_ROWS, SAMPLE_CELLS // max(features, 1)), FEWEST_ROWS)
        self.first, self.chunk_tasks = peek(chunk_tasks, self.rows)

    def take(self, places: Sequence[int]) -> list[Sample]:
        """A sample of the first rows for each of the columns at these places."""
        return self._take(self.first, places, self.rows) if places else []

    def past_constant_starts(self, sampled: list[tuple[Column, Sample]]) -> None:
        """Replace each sample that has one value only by one from where its values change."""
        constant = [
            at
            for at, (column, sample) in enumerate(sampled)
            if column.role in ("", "numeric") and not sample.is_complete and sample.is_constant
        ]
        if not constant:
            return
        cells = sum(itertools.starmap(_size_in_cells, sampled))
        rows = max(min(LOOKAHEAD_ROWS, LOOKAHEAD_CELLS // cells), self.rows)
        further, self.chunk_tasks = peek(self.chunk_tasks, rows)
        for at in constant:
            column, sample = sampled[at]
            [longer] = self._take(further, [sample.index], rows)
            sampled[at] = column, longer.from_first_change(self.rows)

    def _take(self, chunks: list[Chunk], places: Sequence[int], rows: int) -> list[Sample]:
        own = [chunk.rearranged(dict(enumerate(places))) for chunk in chunks]
        return _samples(own, [self.names[place] for place in places], rows)


def _size_in_cells(column: Column, sample: Sample) -> int:
    """Roughly what a cell takes in memory, by a measure that is the same in every format."""
    if column.role == "list" or any(map(types.is_nested, sample.stored_types)):
        return LOOKAHEAD_CELLS  # there is no telling
    return 1 + max(map(len, sample.glance(sample.is_text)), default=0) // CELL_BYTES


def _samples(chunks: list[Chunk], names: Sequence[str], wanted_rows: int) -> list[Sample]:
    """A sample of each of the first columns. `chunks` hold exactly the sampled rows."""
    chunks = [with_common_types(chunk, range(len(names))) for chunk in chunks]
    for chunk in chunks:
        for index, name in enumerate(names):
            check_type(chunk, index, name, is_list=True)
    lenient = _read(chunks, [LENIENT] * len(names))
    present, is_number = lenient.keys != MISSING_KEY, ~np.isnan(lenient.numbers)
    # Text is far quicker read as text, where it is plain that no other role is left.
    key_modes = [
        modes.TEXT if count_distinct(keys[is_text]) > max(numbers, 1) else modes.NUMBER
        for keys, is_text, numbers in zip(
            lenient.keys, present & ~is_number, is_number.sum(axis=1), strict=True
        )
    ]
    plain = _read(chunks, key_modes)
    rows, samples = np.arange(plain.rows), []
    for index, (keys, numbers) in enumerate(zip(plain.keys, lenient.numbers, strict=True)):
        has_text_keys = key_modes[index] == modes.TEXT
        formatted = is_number[index] & (keys != lenient.keys[index]) & (not has_text_keys)
        is_large = not has_text_keys and (abs(numbers) >= EXACT_LIMIT).any()
        inexact = bool(is_large and is_inexact(plain, index).any())
        cells = rows, keys, numbers, present[index], formatted
        samples.append(
            Sample(chunks, index, *cells, has_text_keys, inexact, len(rows) < wanted_rows)
        )
    return samples


def _read(chunks: list[Chunk], column_modes: list[int]) -> Cells:
    """The first columns of all the chunks. A list counts as some text, the same in every row."""
    width = len(column_modes)
    seeds, parts = SEED.repeat(width), []
    for chunk in chunks:
        nested = [
            index
            for index, array in enumerate(chunk.cells[:width])
            if not isinstance(array, int) and types.is_nested(arrays.value_type(array.type))
        ]
        flat = {index: mode for index, mode in enumerate(column_modes) if index not in nested}
        cells = CellReader.of(chunk, flat, seeds).read()
        cells.keys[nested], cells.numbers[nested] = 0, np.nan
        parts.append(cells)
    joined = Cells(0, seeds)
    joined.rows = sum(cells.rows for cells in parts)
    joined.keys = np.hstack([cells.keys[:, : cells.rows] for cells in parts])
    joined.numbers = np.hstack([cells.numbers[:, : cells.rows] for cells in parts])
    return joined
