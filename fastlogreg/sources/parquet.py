"""Reading Parquet in bounded memory, however its row groups are sized."""

import functools
import io
import itertools
import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.sources.chunk import Chunk, Piece, numbered, piece_of, rows_per_chunk
from fastlogreg.sources.paths import File, Span
from fastlogreg.sources.request import Request
from fastlogreg.system import urls

MAGIC = b"PAR1"
BUFFER_BYTES = 1 << 16
LONGER = 4  # pyarrow copies a dictionary into each batch, so coded columns come in longer ones
CODED_BYTES = 2.8  # for each value; a column that takes more has a dictionary of mostly rare values


class ParquetReader:
    def __init__(self, file: File, raw: io.BufferedReader, request: Request) -> None:
        import pyarrow.parquet as pq

        raw.close()
        if file.size is None:
            raise DataError("Parquet cannot be read from a pipe; name the file instead")
        self.name, self.use_threads = file.name, request.run.n_jobs != 1
        if is_remote := urls.is_url(file.path):
            self.source = pa.PythonFile(urls.Download(file.path), mode="r")
            self.use_threads = False  # pyarrow's own threads must not call back into Python
        else:
            self.source = pa.OSFile(os.path.join(file.folder, file.path))
        buffer = urls.READ_BYTES if is_remote else BUFFER_BYTES
        # Without these two settings, pyarrow holds the whole file or a whole row group.
        self.open = functools.partial(
            pq.ParquetFile, self.source, pre_buffer=False, buffer_size=buffer
        )
        opened = self.open()
        self.metadata, self.schema = opened.metadata, opened.schema_arrow
        self.span = file.span or Span(0, self.metadata.num_row_groups, 0)
        self.names = self.schema.names if self.metadata.num_rows or self.schema.names else []

    def pieces(self, positions: list[int]) -> Iterator[Piece]:
        names = [self.names[position] for position in positions]
        start = self.span.before
        if sum(name == "" for name in self.names) > 1 and "" in names:
            raise DataError(f"{self.name}: several columns have no name; give them names")
        memo: dict[Any, Any] = {}
        for count, columns in _side_by_side(*self._streams(names or self.names[:1])):
            place = numbered(self.name, start)
            start += count
            # Some writers leave the footer's count of rows at 0.
            share = start / max(self.metadata.num_rows, start)
            cells = [columns[name] for name in names]
            yield piece_of(Chunk(count, cells, place, share=share, dictionaries=memo))

    def _streams(self, names: list[str]) -> tuple[list[Iterator[pa.RecordBatch]], int]:
        """Batches that have the columns between them, and the rows of a chunk."""
        names = list(dict.fromkeys(names))
        coded, rows = self._with_small_dictionaries(set(names)), rows_per_chunk(len(names))
        if not coded or self.metadata.num_rows <= rows:
            return [self._batches(names, coded, rows)], rows
        streams = [self._batches(coded, coded, rows * LONGER)]
        if plain := [name for name in names if name not in coded]:
            streams.append(self._batches(plain, [], rows))
        return streams, rows

    def _batches(self, names: list[str], coded: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        opened = self.open(
            metadata=self.metadata, read_dictionary=coded, page_checksum_verification=True
        )
        groups = range(self.span.start, self.span.stop)
        return filter(len, opened.iter_batches(rows, groups, names, self.use_threads))

    def close(self) -> None:
        self.source.close()

    def _with_small_dictionaries(self, names: set[str]) -> list[str]:
        """Text columns to read as codes. pyarrow rebuilds a large dictionary at a net loss."""
        if not self.metadata.num_row_groups:
            return []
        group = self.metadata.row_group(0)
        return [
            column.path_in_schema
            for column in map(group.column, range(group.num_columns))
            if column.path_in_schema in names
            and column.physical_type == "BYTE_ARRAY"
            and column.has_dictionary_page
            and column.total_uncompressed_size < CODED_BYTES * column.num_values
        ]


def _side_by_side(
    streams: list[Iterator[pa.RecordBatch]], rows: int
) -> Iterator[tuple[int, dict[str, pa.Array]]]:
    """The same rows of every stream: their count, and their columns by name."""
    fronts: list[Any] = [None] * len(streams)
    while True:
        fronts = [
            front or next(stream, None) for front, stream in zip(fronts, streams, strict=True)
        ]
        if not any(fronts):
            return
        if not all(fronts):
            raise ValueError("its columns differ in length")
        count = min(rows, *map(len, fronts))
        parts = (zip(front.schema.names, front[:count].columns, strict=True) for front in fronts)
        yield count, dict(itertools.chain(*parts))
        fronts = [front[count:] if count < len(front) else None for front in fronts]
