"""The Parquet reader. Its memory is bounded however the file is encoded or its row groups sized."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.io import chunk, frames
from fastlogreg.io.chunk import Chunk, ChunkTask, numbered, ready_task
from fastlogreg.io.parquet import int96
from fastlogreg.io.parquet.decoders import (
    ColumnDecoder,
    RowGroups,
    aligned_columns,
    bounded_batches,
    plain_batches,
)
from fastlogreg.io.parquet.plan import (
    DecoderPlan,
    Decoding,
    ParquetColumn,
    decoder_plans,
    row_group_runs,
)
from fastlogreg.io.paths import File, Span
from fastlogreg.io.reader import FileReader
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.splits import Segment
from fastlogreg.io.streams import Contents
from fastlogreg.runtime import urls
from fastlogreg.runtime.threads import usable_threads

if TYPE_CHECKING:
    import pyarrow.parquet as pq

BUFFER_BYTES = 1 << 16
READ_AHEAD_CHUNKS = 3  # enough work to be worth starting threads for
LONG_READ_AHEAD_CHUNKS = 12  # a large dictionary is slow to copy, or to bring into the cache
# In rows. Smaller steps cost time; larger ones, memory where rows suddenly grow.
MAX_STEPS = {Decoding.VARIABLE: 1 << 12, Decoding.RARE_TEXT: 1 << 15}
MAX_DECODERS = 8  # of one kind; not the thread count, on which chunks must not depend


class ParquetReader(FileReader):
    """Reads a Parquet file, or a span of its row groups."""

    def __init__(self, file: File, contents: Contents, request: ReadRequest) -> None:
        super().__init__(file, contents, request)
        self.source = self._random_access("Parquet")
        footer = self._open(None)
        if frames.register_pandas_types(footer.schema_arrow):
            footer = self._open(None)
        self.metadata, schema = footer.metadata, footer.schema_arrow
        self.span = file.span or Span(0, self.metadata.num_row_groups, 0)
        self.names = schema.names
        self.columns = {field.name: ParquetColumn(field, []) for field in schema}
        for leaf, path in enumerate(footer.column_paths):
            self.columns[path[0]].leaves.append(leaf)

    def chunk_tasks(self, positions: list[int]) -> Iterator[ChunkTask]:
        names = [self.names[position] for position in positions]
        if self.names.count("") > 1 and "" in names:
            raise DataError(f"{self.name}: several columns have no name; give them names")
        decoded = list(dict.fromkeys(names or self.names[:1]))
        if self.file.chunks != (0, None):
            # The two parts of a span must agree on its chunks, even if they want other columns.
            decoded = [name for name in self.names if name or self.names.count("") == 1]
        start = self.span.before
        for rows, columns in self._chunks([self.columns[name] for name in decoded]):
            # Some writers leave the footer's count of rows at 0.
            progress = (start + rows) / max(self.metadata.num_rows, start + rows)
            cells, locate = [columns[name] for name in names], numbered(self.name, start)
            yield ready_task(
                Chunk(rows, cells, locate, progress=progress, cache=self.request.cache)
            )
            start += rows

    def column_type(self, position: int) -> pa.DataType:
        column = self.columns[self.names[position]]
        leaves = map(self.metadata.schema.column, column.leaves)
        if any(str(leaf.logical_type) == "Interval" for leaf in leaves):
            return pa.month_day_nano_interval()  # of which pyarrow reads only the 12 raw bytes
        if unit := self._int96_unit(column, int96.output_unit):
            return self._open(self.metadata, int96_unit=unit).schema_arrow[position].type
        return column.field.type

    def segments(self, start: int, stop: int, size: int) -> list[Segment]:
        groups = range(0 if start else self.metadata.num_row_groups)
        return [Segment((at, at + 1), self.metadata.row_group(at).num_rows) for at in groups]

    def close(self) -> None:
        self.source.close()

    def _chunks(self, columns: list[ParquetColumn]) -> Iterator[tuple[int, dict[str, pa.Array]]]:
        """Each chunk's number of rows, and its columns by name."""
        group_rows, most = self._group_rows(), chunk.rows_per_chunk(len(columns))
        units = {
            column.field.name: unit
            for column in columns
            if (unit := self._int96_unit(column, int96.reading_unit))
        }
        for run in row_group_runs(group_rows, columns, most):
            total = sum(group_rows[group] for group in run)
            rows = math.ceil(total / math.ceil(total / most))
            group = self.metadata.row_group(run[0]) if len(run) == 1 else None
            plans = decoder_plans(columns, group, units, MAX_DECODERS if total > rows else 1)
            threads = usable_threads(self.request.run.n_jobs) if total > rows else 1
            decoders = self._decoders(plans, RowGroups(run, total), rows)
            for batch in aligned_columns(decoders, total, threads):
                for count, cells in chunk.sliced(list(batch.values()), rows):
                    yield count, dict(zip(batch, cells, strict=True))
            decoders.clear()  # before the next run makes its own

    def _decoders(
        self, plans: list[DecoderPlan], groups: RowGroups, chunk_rows: int
    ) -> list[ColumnDecoder]:
        """All are opened before any is read, since opening moves a remote file's position."""
        variable = sum(plan.decoding in MAX_STEPS for plan in plans)
        size = READ_AHEAD_CHUNKS * chunk.CHUNK_BYTES // max(variable, READ_AHEAD_CHUNKS)  # for each
        decoders = []
        for leaves, decoding, dictionary_leaves, unit in plans:
            reader = self._open(self.metadata, dictionary_leaves, unit)
            ahead = chunk_rows * (
                READ_AHEAD_CHUNKS if decoding is Decoding.FIXED else LONG_READ_AHEAD_CHUNKS
            )
            if max_step := MAX_STEPS.get(decoding):
                batches = bounded_batches(reader, groups, leaves, chunk_rows, size, max_step)
            else:
                rows = chunk_rows if decoding is Decoding.FIXED else ahead
                batches = plain_batches(reader, groups, leaves, rows)
            decoders.append(ColumnDecoder(batches, ahead, size))
        return decoders

    def _open(
        self,
        metadata: "pq.FileMetaData | None",
        dictionary_leaves: Sequence[int] = (),
        int96_unit: str = "ns",
    ) -> "pq.ParquetReader":
        import pyarrow.parquet as pq

        return pq.ParquetFile(
            self.source,
            metadata=metadata,
            read_dictionary=dictionary_leaves,
            coerce_int96_timestamp_unit=int96_unit,
            page_checksum_verification=True,
            # Without these two settings, pyarrow holds the whole file or a whole row group.
            pre_buffer=False,
            buffer_size=urls.READ_BYTES if urls.is_url(self.file.path) else BUFFER_BYTES,
        ).reader

    def _group_rows(self) -> dict[int, int]:
        """The rows of each group that has any. pyarrow would stop at a count that is too low."""
        leaves, sizes = self.metadata.schema, {}
        flat = next((i for i in range(len(leaves)) if not leaves[i].max_repetition_level), None)
        for index in range(self.span.start, self.span.stop):
            group = self.metadata.row_group(index)
            if flat is not None and group.column(flat).num_values != group.num_rows:
                raise ValueError(f"row group {index + 1} has two different counts of its rows")
            sizes[index] = group.num_rows
        return {index: size for index, size in sizes.items() if size > 0}

    def _int96_unit(
        self, column: ParquetColumn, choose: Callable[[int96.Int96Reader], str]
    ) -> str | None:
        """The unit in which to read a column's INT96 timestamps; None if it has none."""
        kind, leaves = column.field.type, map(self.metadata.schema.column, column.leaves)
        if not any(leaf.physical_type == "INT96" for leaf in leaves):
            return None
        if not pa.types.is_timestamp(kind):  # they are nested
            return "us"
        return choose(functools.partial(self._int96_values, column))

    def _int96_values(self, column: ParquetColumn, unit: str) -> Iterator[pa.Array]:
        reader, groups = self._open(self.metadata, int96_unit=unit), list(self._group_rows())
        batches = reader.iter_batches(chunk.rows_per_chunk(1), groups, column.leaves, False)
        return (batch.column(0) for batch in batches)
