"""From record batches of any size to chunks, for every reader that has an Arrow schema."""

import functools
from abc import abstractmethod
from collections.abc import Iterable, Iterator

import pyarrow as pa

from fastlogreg.io.chunk import Chunk, ChunkTask, numbered, rows_per_chunk, sliced
from fastlogreg.io.nested import FlatColumn, FlatSchema, columns_of
from fastlogreg.io.paths import File
from fastlogreg.io.reader import FileReader, Reader
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.streams import Contents

FEW_ROWS = 1024


class BatchReader(Reader):
    """Reads an input that gives record batches. A subclass calls `_set_schema`."""

    rows_before = 0  # where it starts, if it reads only a part of a file

    def chunk_tasks(self, positions: list[int]) -> Iterator[ChunkTask]:
        wanted = [self.flat.columns[position] for position in positions]
        columns = self._columns_to_read(list(dict.fromkeys(wanted)) or self.flat.columns[:1])
        places = {column: place for place, column in enumerate(columns)}
        step, start = rows_per_chunk(len(columns)), self.rows_before
        for batch in _coalesced(self._batches(columns)):
            for rows, arrays in sliced(columns_of(batch, columns), step):
                cells = [arrays[places[column]] for column in wanted]
                progress = self._progress(start + rows)
                yield functools.partial(self._chunk, rows, cells, start, progress)
                start += rows

    def column_type(self, position: int) -> pa.DataType:
        return self.flat.columns[position].type

    @abstractmethod
    def _batches(self, columns: list[FlatColumn]) -> Iterable[pa.RecordBatch]:
        """The rows in order, with just the top-level fields that hold these columns."""

    def _set_schema(self, schema: pa.Schema) -> None:
        self.flat = FlatSchema(schema)
        self.names, self.groups = self.flat.names, self.flat.groups

    def _columns_to_read(self, wanted: list[FlatColumn]) -> list[FlatColumn]:
        return wanted

    def _progress(self, rows: int) -> float | None:
        """The fraction of the input that so many rows are; None if it cannot be read again."""
        return None

    def _chunk(self, rows: int, cells: list[pa.Array], start: int, progress: float | None) -> Chunk:
        return Chunk(rows, cells, numbered(self.name, start), progress=progress)


class BatchFileReader(BatchReader, FileReader):
    """A file of record batches, or a span of it."""

    def __init__(self, file: File, contents: Contents, request: ReadRequest) -> None:
        super().__init__(file, contents, request)
        self.rows_before = file.span.before if file.span else 0

    def _columns_to_read(self, wanted: list[FlatColumn]) -> list[FlatColumn]:
        if self.file.chunks == (0, None):
            return wanted
        # The two parts of a span must agree on its chunks, even if they want other columns.
        return list(dict.fromkeys([*self.flat.columns[: len(self.names)], *wanted]))


def _coalesced(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The batches with tiny ones joined, since each chunk costs a call for each column."""
    waiting, rows = [], 0
    for batch in batches:
        waiting.append(batch)
        rows += len(batch)
        if rows >= FEW_ROWS:
            yield pa.concat_batches(waiting) if len(waiting) > 1 else waiting[0]
            waiting, rows = [], 0
    if rows:
        yield pa.concat_batches(waiting)
