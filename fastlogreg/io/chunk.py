"""Some rows of a table, over the reader's own buffers."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg.errors import DataError, quoted
from fastlogreg.io import arrays
from fastlogreg.jit import kernel
from fastlogreg.runtime.memory import BufferPool

CHUNK_CELLS = 1_800_000  # for readers that count in rows
CHUNK_BYTES = 1 << 24  # of text and list items, as `decoded_bytes` counts them
ITEM_BYTES = 64  # about what encoding one list item takes
TEXT_OFFSETS = {kind.id: dtype for kind, dtype in arrays.OFFSETS.items()}  # types hash slowly
POINT = ord(".")


class Spans(NamedTuple):
    """Text cells. Cell i = row * stride + field is data[bounds[i] : bounds[i + 1] - gap]."""

    data: np.ndarray
    bounds: np.ndarray
    stride: int = 1
    gap: int = 0
    point: int = POINT  # a second decimal mark

    @classmethod
    def of(cls, array: pa.Array, point: int = POINT) -> "Spans":
        """The cells of a text array, without a copy."""
        return cls(*arrays.text_buffers(array), point=point)

    def sizes(self, field: int, rows: int) -> np.ndarray:
        """The length of a field's cell in each of the first rows."""
        starts, ends = (self.bounds[at :: self.stride][:rows] for at in (field, field + 1))
        return ends - starts - self.gap

    def copy(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bytes of these cells end to end, and their offsets."""
        offsets = np.zeros(len(cells) + 1, np.int32)
        starts = self.bounds[cells]
        np.cumsum(self.bounds[cells + 1] - starts - self.gap, out=offsets[1:])
        data = np.empty(offsets[-1], np.uint8)
        copy_runs(self.data, starts.astype(np.int64), data, offsets)
        return data, offsets


@kernel
def copy_runs(source: np.ndarray, starts: np.ndarray, out: np.ndarray, offsets: np.ndarray) -> None:
    """Fill each `out[offsets[i] : offsets[i + 1]]` from `source`, beginning at `starts[i]`."""
    for run in range(len(starts)):
        start, at = np.uint64(starts[run]), np.uint64(offsets[run])  # unsigned, so as not to wrap
        for step in range(np.uint64(offsets[run + 1]) - at):
            out[at + step] = source[start + step]


class RowError(DataError):
    """An error in a row. Its place is spelled late, when the chunks before it have been counted."""

    def __init__(self, place: Callable[[], str], problem: str) -> None:
        self.place, self.problem = place, problem

    def __str__(self) -> str:
        return f"{self.place()}: {self.problem}"

    def __reduce__(self) -> tuple[type[DataError], tuple[str]]:
        return DataError, (str(self),)


@dataclass
class ChunkCache:
    """What work on one chunk leaves for the later chunks of its table."""

    dictionaries: dict[Any, Any] = field(default_factory=dict)
    buffers: BufferPool = field(default_factory=BufferPool)


@dataclass
class Chunk:
    """Consecutive rows of a table, as one thread works on them.

    Each of `cells` is a wanted column: an Arrow array, or the number of a field of `spans`.
    """

    rows: int
    cells: list[Any]
    locate: Callable[[int], str]  # a row's file and line
    spans: Spans | None = None
    point: int = POINT
    rejected: list[int] = field(default_factory=list)  # bad rows, which keep their places
    skips: bool = False  # whether a bad row is noted, rather than an error
    passed_over: Counter[str] = field(default_factory=Counter)
    cache: ChunkCache | None = None
    progress: float | None = None  # of the input, read so far

    def error(self, row: int, problem: str) -> RowError:
        """An error that names this row's file and line."""
        return RowError(lambda: self.locate(row), problem)

    def reject(self, rows: np.ndarray, index: int, problem: str) -> None:
        """Stop at the first of these bad rows, or note them all. Its cell starts the sentence."""
        if len(rows) and not self.skips:
            [text] = self.texts(index, rows[:1])
            raise self.error(int(rows[0]), f"{quoted(text) if text else 'an empty cell'} {problem}")
        self.rejected += rows.tolist()

    def rearranged(self, places: dict[int, int]) -> "Chunk":
        """The chunk with its column places[i] at i. It shares the list of rejected rows."""
        if all(new == old for new, old in places.items()):
            return self
        cells = [self.cells[places.get(index, 0)] for index in range(max(places) + 1)]
        return replace(self, cells=cells)

    def split(self, rows: int) -> Iterator["Chunk"]:
        """In parts of at most so many rows. The first has the lines passed over."""
        for start in range(0, max(self.rows, 1), rows):
            stop, spans = min(start + rows, self.rows), self.spans
            yield replace(
                self,
                rows=stop - start,
                cells=[
                    cells if isinstance(cells, int) else cells[start:stop] for cells in self.cells
                ],
                locate=functools.partial(lambda first, row: self.locate(first + row), start),
                spans=spans and spans._replace(bounds=spans.bounds[start * spans.stride :]),
                rejected=[row - start for row in self.rejected if start <= row < stop],
                passed_over=Counter() if start else self.passed_over,
            )

    def column(self, index: int, rows: np.ndarray | None = None) -> pa.Array:
        """A column, or some rows of it, as it came."""
        cells = self.cells[index]
        if not isinstance(cells, int):
            return cells if rows is None else arrays.take(cells, rows)
        assert self.spans is not None
        rows = np.arange(self.rows) if rows is None else rows
        return arrays.from_text_buffers(*self.spans.copy(rows * self.spans.stride + cells))

    def is_empty(self, index: int, rows: np.ndarray) -> np.ndarray:
        """For each of these rows, whether its cell in a column is null or blank."""
        array = self.column(index, rows)
        if pa.types.is_nested(array.type):
            return arrays.nulls(array)
        return np.array([not cell.strip() for cell in arrays.to_bytes(arrays.as_text(array))], bool)

    def texts(self, index: int, rows: Sequence[int] | np.ndarray) -> list[str]:
        """A few cells as trimmed text, for messages and label words."""
        rows, array = np.asarray(rows, np.int64), self.cells[index]
        if not isinstance(array, int) and arrays.is_spelled_plainly(array.type):
            cells = [arrays.plain_bytes(array[row]) for row in rows.tolist()]
        else:
            cells = arrays.to_bytes(arrays.as_text(self.column(index, rows)))
        return [text.decode(errors="replace").strip() for text in cells]


ChunkTask = Callable[[], Chunk]  # read in turn, then parsed on any thread


def ready_task(chunk: Chunk) -> ChunkTask:
    """The task for a chunk that is parsed already. Once called, it no longer holds the chunk."""
    return [chunk].pop


def peek(chunk_tasks: Iterator[ChunkTask], rows: int) -> tuple[list[Chunk], Iterator[ChunkTask]]:
    """Chunks of exactly the first rows; and all the tasks, those rows' included."""
    first, again = [], []
    while rows > 0 and (task := next(chunk_tasks, None)):
        again.append(ready_task(chunk := task()))
        first += [next(chunk.split(rows))] if chunk.rows else []
        rows -= chunk.rows
    return first, itertools.chain(again, chunk_tasks)


def rows_per_chunk(columns: int) -> int:
    """The most rows that a chunk of so many columns may have. `row_ranges` limits its bytes."""
    return min(max(CHUNK_CELLS // max(columns, 1), 1), 1 << 16)


def row_ranges(starts: range, size: Callable[[int, int], int]) -> Iterator[tuple[int, int]]:
    """Each chunk's start and stop: those of `starts`, with more where it would pass `CHUNK_BYTES`.

    `size(start, stop)` gives the decoded bytes of some rows. One row is never too large.
    """
    for start in starts:
        stop = min(start + starts.step, starts.stop)
        parts = math.ceil(size(start, stop) / CHUNK_BYTES) if stop - start > 1 else 1
        if parts > 1:  # few at a time, so that light rows beside heavy ones stay together
            step = math.ceil((stop - start) / min(parts, 4))
            yield from row_ranges(range(start, stop, step), size)
        else:
            yield start, stop


def sliced(columns: Sequence[pa.Array], step: int) -> Iterator[tuple[int, list[pa.Array]]]:
    """Columns of equal length cut by `row_ranges`: each chunk's number of rows, and its cells."""
    rows = len(columns[0])

    @functools.lru_cache(maxsize=1)
    def cells(start: int, stop: int) -> list[pa.Array]:
        return [column.slice(start, stop - start) for column in columns]

    def size(start: int, stop: int) -> int:
        return sum(map(decoded_bytes, cells(start, stop)))

    for start, stop in row_ranges(range(0, rows, step), size):
        yield stop - start, cells(start, stop)


def decoded_bytes(array: pa.Array) -> int:
    """About the size of an array's text and list items, with every repeat spelled out.

    Numbers count for nothing, since `rows_per_chunk` limits them.
    """
    kind = array.type
    if not len(array) or types.is_primitive(kind):
        return 0
    if isinstance(array, pa.ExtensionArray):
        return decoded_bytes(array.storage)
    if types.is_dictionary(kind):
        return _dictionary_bytes(array)
    if kind.id in TEXT_OFFSETS:
        offsets = _text_offsets(array)
        return int(offsets[-1] - offsets[0])
    if arrays.is_text(kind):
        return int(_text_lengths(array).sum())
    if types.is_struct(kind):
        return sum(decoded_bytes(array.field(index)) for index in range(kind.num_fields))
    if types.is_list_view(kind) or types.is_large_list_view(kind):  # whose rows may share items
        count, items = int(arrays.values(array.sizes).sum()), array.values
        return count * (ITEM_BYTES + decoded_bytes(items) // max(len(items), 1))
    if types.is_fixed_size_list(kind):
        items = array.values.slice(array.offset * kind.list_size, len(array) * kind.list_size)
    elif arrays.is_list(kind) or types.is_map(kind):
        items = array.values[array.offsets[0].as_py() : array.offsets[-1].as_py()]
    else:
        return 0
    return ITEM_BYTES * len(items) + decoded_bytes(items)


def _dictionary_bytes(array: pa.DictionaryArray) -> int:
    entries = array.dictionary
    if not len(entries) or not (entries.type.id in TEXT_OFFSETS or arrays.is_text(entries.type)):
        return len(array) * decoded_bytes(entries) // max(len(entries), 1)
    lengths = _text_lengths(entries)
    if (longest := int(lengths.max())) * len(array) <= CHUNK_BYTES // 16:
        return longest * len(array)  # near enough, and far quicker than looking up each code
    codes = arrays.values(array.indices)
    return int(lengths[codes[~arrays.nulls(array)] if array.null_count else codes].sum())


def _text_offsets(text: pa.Array) -> np.ndarray:
    return arrays.view(text.buffers()[1], TEXT_OFFSETS[text.type.id], text.offset, len(text) + 1)


def _text_lengths(text: pa.Array) -> np.ndarray:
    if text.type.id in TEXT_OFFSETS:
        offsets = _text_offsets(text)
        return offsets[1:] - offsets[:-1]
    if types.is_fixed_size_binary(text.type):
        return np.full(len(text), text.type.byte_width)
    views = arrays.view(text.buffers()[1], np.int32, 4 * text.offset, 4 * len(text))
    return views[::4]  # each starts with its length


def numbered(name: str, start: int) -> Callable[[int], str]:
    """A `Chunk.locate` for an input that has no lines, with `start` rows before the chunk."""
    return lambda row: f"{name}, row {start + row + 1}"
