"""Reading Parquet in bounded memory, however its row groups are sized."""

import functools
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.sources.chunk import Chunk, Piece, numbered
from fastlogreg.sources.failures import reading
from fastlogreg.sources.parquet_layout import LONGER, Layout, joined_rows, layout_of
from fastlogreg.sources.paths import File, Span
from fastlogreg.sources.request import Request
from fastlogreg.sources.strands import Strand, columns_of
from fastlogreg.system import urls
from fastlogreg.system.threads import usable_threads

MAGIC = b"PAR1"
BUFFER_BYTES = 1 << 16
MOST_STRANDS = 8  # for each length of batch
WEIGHED_ROWS = 256

Batches = Callable[[list[int]], Iterator[pa.RecordBatch]]  # of some row groups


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
        self.is_split_by_chunks = file.chunks != (0, None)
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
        if not (sizes := self._group_sizes()):
            return
        # The two parts of a span must agree on its chunks, even if they want other columns.
        judged = self.names if self.is_split_by_chunks else names
        largest = max(sizes, key=sizes.__getitem__)
        if len(sizes) > 1 and (rows := self._joined_rows(judged, largest)):
            layout, runs = Layout(rows, [], set()), [list(sizes)]
        else:
            layout = layout_of(self.metadata.row_group(largest), judged)
            runs = [[group] for group in sizes]
        readers = self._readers(names, layout, is_one_chunk=sum(sizes.values()) <= layout.rows)
        for run in runs:
            total = sum(sizes[group] for group in run)
            strands = [Strand(read(run), layout.rows, total) for read in readers]
            for index, start in enumerate(range(0, total, layout.rows)):
                yield strands, index, min(layout.rows, total - start)

    def _group_sizes(self) -> dict[int, int]:
        """The rows of each group that has any. pyarrow would stop at a count that is too low."""
        leaves, sizes = self.metadata.schema, {}
        flat = next((i for i in range(len(leaves)) if not leaves[i].max_repetition_level), None)
        for index in range(self.span.start, self.span.stop):
            group = self.metadata.row_group(index)
            if flat is not None and group.column(flat).num_values != group.num_rows:
                raise ValueError(f"row group {index + 1} has two different counts of its rows")
            sizes[index] = group.num_rows
        return {index: size for index, size in sizes.items() if size > 0}

    def _joined_rows(self, names: list[str], group: int) -> int:
        def row_bytes() -> float:
            """Which the footer does not give, for text in a dictionary."""
            opened = self.open(metadata=self.metadata)
            first = next(opened.iter_batches(WEIGHED_ROWS, [group], names, use_threads=False))
            return first.get_total_buffer_size() / len(first)

        wanted = set(names)
        fields = [field for field in self.schema if field.name in wanted]
        return joined_rows(fields, self.metadata.row_group(group).num_rows, row_bytes)

    def _readers(self, names: list[str], layout: Layout, is_one_chunk: bool) -> list[Batches]:
        """One for each strand. With more strands than threads, some strand is always free.

        All are opened before any is read, since opening moves a remote file's position.
        """
        strands = 1 if is_one_chunk or self.threads == 1 else min(self.threads + 1, MOST_STRANDS)
        long = [name for name in names if name in layout.long]
        short = [name for name in names if name not in layout.long]
        readers: list[Batches] = []
        for own, rows in (long, layout.rows * LONGER), (short, layout.rows):
            if own:  # a `ParquetFile` has one length of batch
                opened = self.open(
                    metadata=self.metadata,
                    read_dictionary=layout.coded,
                    page_checksum_verification=True,
                )
                shares = (own[first::strands] for first in range(min(strands, len(own))))
                readers += [functools.partial(_batches, opened, rows, share) for share in shares]
        return readers


def _batches(
    opened: Any, rows: int, names: list[str], groups: list[int]
) -> Iterator[pa.RecordBatch]:
    """pyarrow takes a name like `a.b` for a field of a struct `a` too, and adds that."""
    for batch in opened.iter_batches(rows, groups, names, use_threads=False):
        yield batch if batch.num_columns == len(names) else batch.select(names)


def _filled(chunk: Chunk, names: list[str], strands: list[Strand], index: int, file: str) -> Chunk:
    with reading(file):
        columns = columns_of(strands, index)
    return replace(chunk, cells=[columns[name] for name in names])
