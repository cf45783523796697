"""Some rows of a table, over the reader's own buffers."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastlogreg.errors import DataError, quoted
from fastlogreg.io import arrays
from fastlogreg.jit import kernel
from fastlogreg.runtime.memory import BufferPool

CHUNK_CELLS = 1_800_000  # for readers that count in rows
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
        return cls(*arrays.text_buffers(array), point=point)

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

    def __reduce__(self) -> tuple[Any, ...]:
        return DataError, (str(self),)


@dataclass
class ChunkCache:
    """What work on one chunk leaves for the later chunks of its table."""

    dictionaries: dict[Any, Any] = field(default_factory=dict)
    buffers: BufferPool = field(default_factory=BufferPool)


@dataclass
class Chunk:
    """Each of `cells` is a wanted column: an Arrow array, or the number of a field of `spans`."""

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
    """A chunk that is parsed already. Once called, the piece no longer holds it."""
    return [chunk].pop


def peek(chunk_tasks: Iterator[ChunkTask], rows: int) -> tuple[list[Chunk], Iterator[ChunkTask]]:
    """Exactly the first rows; and all the pieces, still to be read."""
    first, again = [], []
    while rows > 0 and (task := next(chunk_tasks, None)):
        again.append(ready_task(chunk := task()))
        first += [next(chunk.split(rows))] if chunk.rows else []
        rows -= chunk.rows
    return first, itertools.chain(again, chunk_tasks)


def rows_per_chunk(columns: int) -> int:
    return min(max(CHUNK_CELLS // max(columns, 1), 1), 1 << 16)


def numbered(name: str, start: int) -> Callable[[int], str]:
    return lambda row: f"{name}, row {start + row + 1}"
