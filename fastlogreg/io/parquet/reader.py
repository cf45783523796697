"""The Parquet reader. Its memory is bounded however the file is encoded or its row groups sized."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.io import chunk, from_pandas
from fastlogreg.io.chunk import Chunk, ChunkTask, numbered, ready_task
from fastlogreg.io.headers import fold
from fastlogreg.io.nested import FlatColumn, FlatSchema, columns_of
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
        if from_pandas.register_pandas_types(footer.schema_arrow):
            footer = self._open(None)
        self.metadata, schema = footer.metadata, footer.schema_arrow
        self.span = file.span or Span(0, self.metadata.num_row_groups, 0)
        self.stored = FlatSchema(schema)
        self.flat = FlatSchema(file.table.schema) if file.table else self.stored
        self.names, self.groups = self.flat.names, self.flat.groups

    def chunk_tasks(self, positions: list[int]) -> Iterator[ChunkTask]:
        wanted = [self.flat.columns[position] for position in positions]
        if self.names.count("") > 1 and any(not column.name for column in wanted):
            raise DataError(f"{self.name}: several columns have no name; give them names")
        needed = wanted
        if self.file.chunks != (0, None):
            # The two parts of a span must agree on its chunks, even if they want other columns.
            listed = self.flat.columns[: len(self.names)]
            needed = [each for each in listed if each.name or self.names.count("") == 1]
            needed += [each for each in wanted if each.name in self.groups]
        stored = {column.name: own for column in needed if (own := self._as_stored(column))}
        start = self.span.before
        for rows, found in self._chunks(list(stored.values()) or self.stored.columns[:1]):
            # Some writers leave the footer's count of rows at 0.
            progress = (start + rows) / max(self.metadata.num_rows, start + rows)
            cells = [
                found[stored[each.name].name] if each.name in stored else pa.nulls(rows, each.type)
                for each in wanted
            ]
            locate = numbered(self.name, start)
            yield ready_task(
                Chunk(rows, cells, locate, progress=progress, cache=self.request.cache)
            )
            start += rows

    def column_type(self, position: int) -> pa.DataType:
        if (column := self._as_stored(self.flat.columns[position])) is None:
            return self.flat.columns[position].type
        leaves = map(self.metadata.schema.column, column.leaves)
        if any(str(leaf.logical_type) == "Interval" for leaf in leaves):
            return pa.month_day_nano_interval()  # of which pyarrow reads only the 12 raw bytes
        if unit := self._int96_unit(column, int96.output_unit):
            flat = FlatSchema(self._open(self.metadata, int96_unit=unit).schema_arrow)
            return flat.columns[self.stored.columns.index(column)].type
        return column.type

    def segments(self, start: int, stop: int, size: int) -> list[Segment]:
        groups = range(0 if start else self.metadata.num_row_groups)
        return [Segment((at, at + 1), self.metadata.row_group(at).num_rows) for at in groups]

    def close(self) -> None:
        self.source.close()

    @functools.cached_property
    def _stored_by_name(self) -> dict[str, FlatColumn]:
        return {fold(column.name): column for column in self.stored.columns}

    def _as_stored(self, column: FlatColumn) -> FlatColumn | None:
        """None for a column that the file's table gained after the file was written."""
        return self._stored_by_name.get(fold(column.name)) if self.file.table else column

    def _chunks(self, columns: list[FlatColumn]) -> Iterator[tuple[int, dict[str, pa.Array]]]:
        """Each chunk's number of rows, and its columns by name."""
        group_rows, most = self._group_rows(), chunk.rows_per_chunk(len(columns))
        units = {
            column.name: unit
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
        for plan in plans:
            leaves, decoding = plan.leaves, plan.decoding
            reader = self._open(self.metadata, plan.dictionary_leaves, plan.int96_unit)
            ahead = chunk_rows * (
                READ_AHEAD_CHUNKS if decoding is Decoding.FIXED else LONG_READ_AHEAD_CHUNKS
            )
            if max_step := MAX_STEPS.get(decoding):
                batches = bounded_batches(reader, groups, leaves, chunk_rows, size, max_step)
            else:
                rows = chunk_rows if decoding is Decoding.FIXED else ahead
                batches = plain_batches(reader, groups, leaves, rows)
            if any(column.path != (column.name,) for column in plan.columns):
                batches = map(functools.partial(_flattened, plan.columns), batches)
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
        self, column: FlatColumn, choose: Callable[[int96.Int96Reader], str]
    ) -> str | None:
        """The unit in which to read a column's INT96 timestamps; None if it has none."""
        kind, leaves = column.type, map(self.metadata.schema.column, column.leaves)
        if not any(leaf.physical_type == "INT96" for leaf in leaves):
            return None
        if not pa.types.is_timestamp(kind):  # they are in a list or a whole struct
            return "us"
        return choose(functools.partial(self._int96_values, column))

    def _int96_values(self, column: FlatColumn, unit: str) -> Iterator[pa.Array]:
        reader, groups = self._open(self.metadata, int96_unit=unit), list(self._group_rows())
        batches = reader.iter_batches(chunk.rows_per_chunk(1), groups, [*column.leaves], False)
        return (columns_of(batch, [column])[0] for batch in batches)


def _flattened(columns: list[FlatColumn], batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(columns_of(batch, columns), [each.name for each in columns])
