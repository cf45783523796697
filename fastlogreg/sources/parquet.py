"""Reading Parquet in bounded memory, however its row groups are sized."""

import functools
import io
import math
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.sources.chunk import Chunk, Piece, numbered, rows_per_chunk
from fastlogreg.sources.failures import reading
from fastlogreg.sources.paths import File, Span
from fastlogreg.sources.request import Request
from fastlogreg.sources.strands import Strand, columns_of
from fastlogreg.system import urls
from fastlogreg.system.threads import usable_threads

MAGIC = b"PAR1"
BUFFER_BYTES = 1 << 16
CHUNK_BYTES = 1 << 24  # as stored, before compression
CODED_BYTES = 2.8  # for each value; a column that takes more has a dictionary of mostly rare values
LONGER = 3  # chunks in a long batch
LARGE_DICTIONARY = 13  # bytes for each row of a chunk
MOST_STRANDS = 8  # of each length of batch


class Layout(NamedTuple):
    """How to read some columns of a file."""

    rows: int  # of a chunk
    coded: list[str]  # read as a dictionary and its codes
    long: set[str]  # read `LONGER` chunks at a time
    joins_groups: bool


class ParquetReader:
    def __init__(self, file: File, raw: io.BufferedReader, request: Request) -> None:
        import pyarrow.parquet as pq

        raw.close()
        if file.size is None:
            raise DataError("Parquet cannot be read from a pipe; name the file instead")
        self.name, self.threads = file.name, usable_threads(request.run.n_jobs)
        if is_remote := urls.is_url(file.path):
            source = pa.PythonFile(urls.Download(file.path), mode="r")
        else:
            source = pa.OSFile(os.path.join(file.folder, file.path))
        buffer = urls.READ_BYTES if is_remote else BUFFER_BYTES
        # Without these two settings, pyarrow holds the whole file or a whole row group.
        self.open = functools.partial(pq.ParquetFile, source, pre_buffer=False, buffer_size=buffer)
        opened = self.open()
        self.metadata, self.schema = opened.metadata, opened.schema_arrow
        self.memo = request.memo
        self.is_cut = file.chunks != (0, None)
        self.span = file.span or Span(0, self.metadata.num_row_groups, 0)
        self.names = self.schema.names if self.metadata.num_rows or self.schema.names else []

    def pieces(self, positions: list[int]) -> Iterator[Piece]:
        names = [self.names[position] for position in positions]
        if sum(name == "" for name in self.names) > 1 and "" in names:
            raise DataError(f"{self.name}: several columns have no name; give them names")
        start = self.span.before
        for strands, index, count in self._chunks(list(dict.fromkeys(names or self.names[:1]))):
            # Some writers leave the footer's count of rows at 0.
            share = (start + count) / max(self.metadata.num_rows, start + count)
            chunk = Chunk(count, [], numbered(self.name, start), share=share, memo=self.memo)
            yield functools.partial(_filled, chunk, names, strands, index, self.name)
            start += count

    def close(self) -> None:
        """Pieces that are yet to be decoded hold the file, which closes with the last of them."""
        vars(self).pop("open", None)

    def _chunks(self, names: list[str]) -> Iterator[tuple[list[Strand], int, int]]:
        """For each chunk: the strands that have it, its place in them, and its rows."""
        groups = range(self.span.start, self.span.stop)
        sizes = {
            group: size for group in groups if (size := self.metadata.row_group(group).num_rows)
        }
        if not sizes:
            return
        # The two parts of a cut must agree on the chunks, even if they want other columns.
        layout = self._layout(self.names if self.is_cut else names, sizes)
        readers = self._readers(names, layout, sum(sizes.values()))
        for run in [list(sizes)] if layout.joins_groups else ([group] for group in sizes):
            total = sum(sizes[group] for group in run)
            strands = [Strand(read(run), layout.rows, total) for read in readers]
            for index, start in enumerate(range(0, total, layout.rows)):
                yield strands, index, min(layout.rows, total - start)

    def _layout(self, names: list[str], sizes: dict[int, int]) -> Layout:
        """From what the footer says of the largest row group."""
        group = self.metadata.row_group(max(sizes, key=sizes.__getitem__))
        wanted = set(names)
        leaves = (group.column(index) for index in range(group.num_columns))
        stored = {leaf.path_in_schema: leaf for leaf in leaves if leaf.path_in_schema in wanted}
        size = sum(column.total_uncompressed_size for column in stored.values())
        rows = min(rows_per_chunk(len(names)), CHUNK_BYTES * group.num_rows // max(size, 1) + 1)
        # Each row group has dictionaries of its own, so only plain columns can span several.
        is_plain = len(stored) == len(names) and not any(
            pa.types.is_dictionary(field.type) for field in self.schema if field.name in wanted
        )
        if is_plain and len(sizes) > 1 and group.num_rows < rows // 4:
            return Layout(rows, [], set(), joins_groups=True)
        rows = math.ceil(group.num_rows / math.ceil(group.num_rows / rows))  # none left over
        texts = {
            name: column
            for name, column in stored.items()
            if column.physical_type == "BYTE_ARRAY" and column.has_dictionary_page
        }
        coded = [name for name, column in texts.items() if _is_read_as_codes(column)]
        long = {name for name, column in texts.items() if _needs_long_batches(column, rows)}
        return Layout(rows, coded, long if rows < group.num_rows else set(), joins_groups=False)

    def _readers(self, names: list[str], layout: Layout, total: int) -> list[Any]:
        """For each strand, what gives its batches of some row groups.

        All are opened before any is read, since opening moves a remote file's position.
        """
        is_shared = self.threads > 1 and total > layout.rows
        strands = min(self.threads + 1, MOST_STRANDS) if is_shared else 1
        long = [name for name in names if name in layout.long]
        short = [name for name in names if name not in layout.long]
        readers = []
        for own, rows in (long, layout.rows * LONGER), (short, layout.rows):
            if own:  # a `ParquetFile` has one length of batch
                opened = self.open(
                    metadata=self.metadata,
                    read_dictionary=layout.coded,
                    page_checksum_verification=True,
                )
                read = functools.partial(opened.iter_batches, rows, use_threads=False)
                shares = (own[first::strands] for first in range(min(strands, len(own))))
                readers += [functools.partial(read, columns=share) for share in shares]
        return readers


def _is_read_as_codes(column: Any) -> bool:
    """pyarrow rebuilds a large dictionary at a net loss."""
    return column.total_uncompressed_size < CODED_BYTES * column.num_values


def _needs_long_batches(column: Any, rows: int) -> bool:
    """Each batch fetches the whole dictionary into the cache again, or copies it."""
    return column.data_page_offset - column.dictionary_page_offset > LARGE_DICTIONARY * rows


def _filled(chunk: Chunk, names: list[str], strands: list[Strand], index: int, file: str) -> Chunk:
    with reading(file):
        columns = columns_of(strands, index)
    return replace(chunk, cells=[columns[name] for name in names])
