"""Some cells of each column, from which its role and its spelling are worked out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg.features.cells import modes
from fastlogreg.features.cells.cell_reader import CellReader, Cells
from fastlogreg.features.cells.hashing import SEED, missing_key
from fastlogreg.features.cells.numbers import EXACT_LIMIT
from fastlogreg.features.cells.spelling import Spelling
from fastlogreg.features.encoding.conversions import check_type, is_inexact, with_common_types
from fastlogreg.io import arrays
from fastlogreg.io.chunk import Chunk, peek, ready_task

FEWEST_ROWS = 256
COMPARED_VALUES = 4096
FEW_TEXTS = 5
MISSING_KEY = missing_key(SEED)[0]
LENIENT = Spelling().mode(modes.NUMBER)


def count_distinct(keys: np.ndarray) -> int:
    """How many different keys there are."""
    keys = np.sort(keys)
    return int(np.count_nonzero(keys[1:] != keys[:-1])) + bool(len(keys))


def is_monotone(values: np.ndarray) -> bool:
    """Whether some numbers never fall, or never rise."""
    return bool((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all())


def distance(left: np.ndarray, right: np.ndarray) -> float:
    """The Kolmogorov-Smirnov distance of two sets of numbers; 0 if either has too few."""
    if min(len(left), len(right)) < FEWEST_ROWS:
        return 0.0
    left, right = (np.sort(each[:: len(each) // COMPARED_VALUES + 1]) for each in (left, right))
    points = np.concatenate([left, right])
    below = [np.searchsorted(each, points, "right") / len(each) for each in (left, right)]
    return float(abs(below[0] - below[1]).max())


def differ(left: np.ndarray, right: np.ndarray) -> bool:
    """Whether two sets of numbers are further from one distribution than chance allows."""
    return distance(left, right) > 0.15  # which 256 values pass once in 10,000 times


def is_sorted(values: np.ndarray) -> bool:
    """Whether many numbers are in order, or so nearly that their two halves have little overlap."""
    if not (step := len(values) // 2 // FEWEST_ROWS):
        return False
    some = values[::step]
    return is_monotone(values) or distance(*np.split(some, [len(some) // 2])) > 0.5


@dataclass
class Sample:
    """Some cells of one column, read as if it held numbers."""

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
        return not ((keys != keys[:1]).any() or self.is_nested)

    @property
    def is_nested(self) -> bool:
        """Whether the cells are lists or maps."""
        return any(map(types.is_nested, self.stored_types))

    def few_texts(self, mask: np.ndarray) -> list[str]:
        """The text of a few different values from all over a mask."""
        places = np.flatnonzero(mask)
        return self.texts(self._firsts(places[:: len(places) // 256 + 1])[:FEW_TEXTS])

    def texts(self, places: np.ndarray) -> list[str]:
        """The trimmed text of the cells at some rising places."""
        parts = self._by_chunk(self.rows[places])
        return [
            text for chunk, rows in parts if len(rows) for text in chunk.texts(self.index, rows)
        ]

    def arrays(self) -> list[pa.Array]:
        """The cells as they came, in an array for each chunk."""
        parts = self._by_chunk(self.rows)
        return [arrays.decoded(chunk.column(self.index, rows)) for chunk, rows in parts]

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

    def take(self, places: np.ndarray) -> "Sample":
        """The cells at some rising places."""
        by_cell = ("rows", "keys", "numbers", "present", "formatted")
        return replace(self, **{name: getattr(self, name)[places] for name in by_cell})

    def spread(self, count: int) -> "Sample":
        """So many cells, evenly spaced from the second value on, after one of each kind before it.

        If too few cells follow that value to judge by, only those before it are kept.
        """
        changes = self.present & (self.keys != self.keys[self.present.argmax()])
        start = int(changes.argmax()) if changes.any() else len(changes)
        places, later = self._firsts(np.arange(start)), len(changes) - start
        if later >= min(FEWEST_ROWS, count):
            count = min(count, later)
            places = np.concatenate([places, start + np.arange(count) * later // count])
        return replace(self.take(places), is_complete=self.is_complete and not changes.any())

    def _by_chunk(self, rows: np.ndarray) -> Iterator[tuple[Chunk, np.ndarray]]:
        """Each chunk with those of the rows that lie in it, counted from its start."""
        for chunk in self.chunks:
            yield chunk, rows[(rows >= 0) & (rows < chunk.rows)]
            rows = rows - chunk.rows

    def _firsts(self, places: np.ndarray) -> np.ndarray:
        return np.sort(places[np.unique(self.keys[places], return_index=True)[1]])


def samples_of(chunks: list[Chunk], names: Sequence[str], is_complete: bool) -> list[Sample]:
    """A sample of each of the first columns. `chunks` hold exactly the sampled rows."""
    chunks = [with_common_types(chunk, range(len(names))) for chunk in chunks]
    for chunk in chunks:
        for index, name in enumerate(names):
            check_type(chunk, index, name, is_list=True)
    # Text is far quicker read as text, where it is plain that no other role is left.
    head = _read(peek(map(ready_task, chunks), FEWEST_ROWS)[0], [LENIENT] * len(names))
    is_text = _is_mostly_text(head, FEWEST_ROWS // 16)
    lenient = _read(chunks, [modes.MISSING_WORDS if each else LENIENT for each in is_text])
    lenient.numbers[is_text] = np.nan
    present, is_number = lenient.keys != MISSING_KEY, ~np.isnan(lenient.numbers)
    key_modes = [modes.TEXT if each else modes.NUMBER for each in _is_mostly_text(lenient, 1)]
    plain = _read(chunks, key_modes)
    rows, samples = np.arange(plain.rows), []
    for index, (keys, numbers) in enumerate(zip(plain.keys, lenient.numbers, strict=True)):
        has_text_keys = key_modes[index] == modes.TEXT
        formatted = is_number[index] & (keys != lenient.keys[index]) & (not has_text_keys)
        is_large = not has_text_keys and (abs(numbers) >= EXACT_LIMIT).any()
        inexact = bool(is_large and is_inexact(plain, index).any())
        cells = rows, keys, numbers, present[index], formatted
        samples.append(Sample(chunks, index, *cells, has_text_keys, inexact, is_complete))
    return samples


def _is_mostly_text(cells: Cells, fewest: int) -> list[bool]:
    """By column, whether it has more different texts than `fewest`, and than cells with numbers."""
    is_number = ~np.isnan(cells.numbers)
    is_text = (cells.keys != MISSING_KEY) & ~is_number
    return [
        count_distinct(keys[own]) > max(numbers, fewest)
        for keys, own, numbers in zip(cells.keys, is_text, is_number.sum(axis=1), strict=True)
    ]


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
    joined.keys = _joined([cells.keys[:, : cells.rows] for cells in parts])
    joined.numbers = _joined([cells.numbers[:, : cells.rows] for cells in parts])
    return joined


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.hstack(parts)
