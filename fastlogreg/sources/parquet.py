"""Reading Parquet in bounded memory, however its row groups are sized."""

import functools
import io
import os
from collections.abc import Iterator

import pyarrow as pa

from fastlogreg import urls
from fastlogreg.errors import DataError
from fastlogreg.sources.chunk import Chunk, Piece, numbered, rows_per_chunk
from fastlogreg.sources.paths import File, Span
from fastlogreg.sources.request import Request

MAGIC = b"PAR1"
BUFFER_BYTES = 1 << 16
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
        opened = self.open(
            metadata=self.metadata,
            read_dictionary=self._with_small_dictionaries(set(names)),
            page_checksum_verification=True,
        )
        batches = opened.iter_batches(
            rows_per_chunk(len(names)),
            row_groups=range(self.span.start, self.span.stop),
            columns=list(dict.fromkeys(names or self.names[:1])),
            use_threads=self.use_threads,
        )
        start = self.span.before
        for batch in batches:
            # Some writers leave the footer's count of rows at 0.
            share = (start + len(batch)) / max(self.metadata.num_rows, start + len(batch), 1)
            cells = [batch.column(name) for name in names]
            yield functools.partial(
                Chunk, len(batch), cells, numbered(self.name, start), share=share
            )
            start += len(batch)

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
