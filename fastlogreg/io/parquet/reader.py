"""Reading Parquet in bounded memory, however its row groups are sized."""

import functools
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.io.chunk import Chunk, ChunkTask, numbered
from fastlogreg.io.failures import reading
from fastlogreg.io.parquet.decoders import ColumnDecoder, columns_of
from fastlogreg.io.parquet.layout import DecoderPlan, Layout, joined_rows, layout_of
from fastlogreg.io.paths import File, Span
from fastlogreg.io.reader import FileReader
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.splits import Segment
from fastlogreg.runtime import urls
from fastlogreg.runtime.threads import usable_threads

MAGIC = b"PAR1"
BUFFER_BYTES = 1 << 16
WEIGHED_ROWS = 256


class ParquetReader(FileReader):
    """Reads a Parquet file, or a span of its row groups."""

    def __init__(self, file: File, raw: io.BufferedReader, request: ReadRequest) -> None:
        import pyarrow.parquet as pq

        super().__init__(file, raw, request)
        raw.close()
        if file.size is None:
            raise DataError("Parquet cannot be read from a pipe; name the file instead")
        self.threads = usable_threads(request.run.n_jobs)
        if is_remote := urls.is_url(file.path):
            source = pa.PythonFile(urls.Download(file.path), mode="r")
        else:
            source = pa.OSFile(os.path.join(file.folder, file.path))
        buffer = urls.READ_BYTES if is_remote else BUFFER_BYTES
        # Without these two settings, pyarrow holds the whole file or a whole row group.
        self.open = functools.partial(pq.ParquetFile, source, pre_buffer=False, buffer_size=buffer)
        opened = self.open()
        self.metadata, self.schema = opened.metadata, opened.schema_arrow
        self.is_split_by_chunks = file.chunks != (0, None)
        self.span = file.span or Span(0, self.metadata.num_row_groups, 0)
        self.names = self.schema.names if self.metadata.num_rows or self.schema.names else []

    def chunk_tasks(self, positions: list[int]) -> Iterator[ChunkTask]:
        names = [self.names[position] for position in positions]
        if sum(name == "" for name in self.names) > 1 and "" in names:
            raise DataError(f"{self.name}: several columns have no name; give them names")
        start, request = self.span.before, self.request
        for strands, index, count in self._chunks(list(dict.fromkeys(names or self.names[:1]))):
            # Some writers leave the footer's count of rows at 0.
            progress = (start + count) / max(self.metadata.num_rows, start + count)
            chunk = Chunk(
                count, [], numbered(self.name, start), progress=progress, cache=request.cache
            )
            threads = 1 if request.is_begun else self.threads  # which are idle until then
            decode = functools.partial(columns_of, strands, index, threads)
            yield functools.partial(_filled, chunk, names, decode, self.name)
            start += count

    @staticmethod
    def recognizes(start: bytes) -> bool:
        return start.startswith(MAGIC)

    def column_type(self, position: int) -> pa.DataType:
        return self.schema[position].type

    def segments(self, start: int, stop: int, size: int) -> list[Segment]:
        groups = range(0 if start else self.metadata.num_row_groups)
        return [Segment((at, at + 1), self.metadata.row_group(at).num_rows) for at in groups]

    def close(self) -> None:
        """Pieces that are yet to be decoded hold the file, which closes with the last of them."""
        vars(self).pop("open", None)

    def _chunks(self, names: list[str]) -> Iterator[tuple[list[ColumnDecoder], int, int]]:
        """For each chunk: the strands that have it, its place in them, and its rows."""
        if not (sizes := self._group_sizes()):
            return
        # The two parts of a span must agree on its chunks, even if they want other columns.
        judged = set(self.names if self.is_split_by_chunks else names)
        fields = [field for field in self.schema if field.name in judged]
        largest = max(sizes, key=sizes.__getitem__)
        if len(sizes) > 1 and (rows := self._joined_rows(fields, largest)):
            layout, runs = Layout(rows), [list(sizes)]
        else:
            layout = layout_of(self.metadata.row_group(largest), fields)
            runs = [[group] for group in sizes]
        plans = layout.strands(names, self.threads if sum(sizes.values()) > layout.rows else 1)
        opened = self._opened(layout, plans)
        for run in runs:
            total = sum(sizes[group] for group in run)
            strands = [
                ColumnDecoder(
                    _batches(opened[plan.rows], plan, run), layout.rows, total, plan.burst
                )
                for plan in plans
            ]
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

    def _joined_rows(self, fields: list[pa.Field], group: int) -> int:
        def row_bytes() -> float:
            """Which the footer does not give, for text in a dictionary."""
            opened, names = self.open(metadata=self.metadata), [field.name for field in fields]
            first = next(opened.iter_batches(WEIGHED_ROWS, [group], names, use_threads=False))
            return first.get_total_buffer_size() / len(first)

        return joined_rows(fields, self.metadata.row_group(group).num_rows, row_bytes)

    def _opened(self, layout: Layout, plans: list[DecoderPlan]) -> dict[int, Any]:
        """A `ParquetFile` for each length of batch, since it has only one.

        All are opened before any is read, since opening moves a remote file's position.
        """
        how = {"read_dictionary": layout.coded, "page_checksum_verification": True}
        lengths = {plan.rows for plan in plans}
        return {rows: self.open(metadata=self.metadata, **how) for rows in lengths}


def _batches(opened: Any, plan: DecoderPlan, groups: list[int]) -> Iterator[pa.RecordBatch]:
    """pyarrow takes a name like `a.b` for a field of a struct `a` too, and adds that."""
    for batch in opened.iter_batches(plan.rows, groups, plan.names, use_threads=False):
        yield batch if batch.num_columns == len(plan.names) else batch.select(plan.names)


def _filled(chunk: Chunk, names: list[str], decode: Callable[[], dict], file: str) -> Chunk:
    with reading(file):
        columns = decode()
    return replace(chunk, cells=[columns[name] for name in names])
