"""Decoding Parquet columns in batches of bounded size, and lining those batches up."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from fastlogreg.runtime.threads import ordered_map

if TYPE_CHECKING:
    import pyarrow.parquet as pq

FIRST_STEP_ROWS = 8
STEP_GROWTH = 16


class RowGroups(NamedTuple):
    """Row groups that are read in one go, and how many rows they have."""

    indices: list[int]
    rows: int


def plain_batches(
    reader: "pq.ParquetReader", groups: RowGroups, leaves: list[int], rows: int
) -> Iterator[pa.RecordBatch]:
    """Batches of `rows` rows. It never reads past the end, where some types make pyarrow abort."""
    batches, left = reader.iter_batches(rows, groups.indices, leaves, False), groups.rows
    while left:
        batch = next(batches, None)
        if batch is None or not 0 < len(batch) <= left:
            raise ValueError("its columns differ in length")
        left -= len(batch)
        yield batch


def bounded_batches(
    reader: "pq.ParquetReader",
    groups: RowGroups,
    leaves: list[int],
    rows: int,
    size: int,
    max_step: int,
) -> Iterator[pa.RecordBatch]:
    """Batches that end at each multiple of `rows`, or once they have passed `size` bytes.

    A few stored bytes can decode to any size, so a batch is built in steps, each sized by the one
    before. This changes the batch size of `reader`, which nothing else may use.
    """
    step, position = min(FIRST_STEP_ROWS, rows), 0
    parts: list[pa.RecordBatch] = []
    held = 0
    for part in plain_batches(reader, groups, leaves, step):
        count, weight = len(part), part.get_total_buffer_size()
        if weight >= size and parts:  # rather than copy it
            yield _joined(parts)
        parts.append(part)
        position, held = position + count, held + weight
        step = min(step * STEP_GROWTH, max_step, size * count // max(weight, 1) + 1)
        reader.set_batch_size(min(step, rows - position % rows))
        if held >= size or not position % rows:
            yield _joined(parts)
            held = 0
    if parts:
        yield _joined(parts)


class ColumnDecoder:
    """A queue of some columns' batches, which are decoded in order and ahead of their use."""

    def __init__(self, batches: Iterator[pa.RecordBatch], max_rows: int, max_bytes: int) -> None:
        self.batches, self.max_rows, self.max_bytes = batches, max_rows, max_bytes
        self.ready: deque[pa.RecordBatch] = deque()
        self.low_mark = 0  # batches; with no more than these, it is worth reading ahead again

    def read_ahead(self) -> None:
        """Decode until `max_rows` or `max_bytes` are ready, or the columns end."""
        rows = sum(map(len, self.ready))
        size = sum(batch.get_total_buffer_size() for batch in self.ready)
        while rows < self.max_rows and size < self.max_bytes:
            if (batch := next(self.batches, None)) is None:
                break
            self.ready.append(batch)
            rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        self.low_mark = len(self.ready) // 5

    def take(self, rows: int) -> dict[str, pa.Array]:
        """The first rows of the first batch that is ready, by column name."""
        batch = self.ready.popleft()
        if len(batch) > rows:
            self.ready.appendleft(batch.slice(rows))
            batch = batch.slice(0, rows)
        return dict(zip(batch.schema.names, batch.columns, strict=True))


def aligned_columns(
    decoders: Sequence[ColumnDecoder], rows: int, threads: int
) -> Iterator[dict[str, pa.Array]]:
    """Columns of equal length by name, from decoders that each cut the same `rows` their own way.

    When one has nothing ready, all that are low read ahead together, on up to `threads` threads.
    """
    while rows:
        if not all(decoder.ready for decoder in decoders):
            low = [decoder for decoder in decoders if len(decoder.ready) <= decoder.low_mark]
            low.sort(key=lambda decoder: -decoder.max_rows)  # so that the threads end together
            list(ordered_map(ColumnDecoder.read_ahead, low, threads))
        count = min(len(decoder.ready[0]) for decoder in decoders)
        rows -= count
        yield {name: cells for each in decoders for name, cells in each.take(count).items()}


def _joined(parts: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Empties the list, so that the parts are freed before the batch is used."""
    batch = pa.concat_batches(parts) if len(parts) > 1 else parts[0]
    parts.clear()
    return batch
