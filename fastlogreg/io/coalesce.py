"""Joining the chunks of small files, since each chunk costs as much as a thousand more rows."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fastlogreg.io.arrays import frozen, with_wide_codes
from fastlogreg.io.chunk import Chunk, ChunkTask, Spans, decoded_bytes, ready_task

SMALL_BYTES = 1 << 20
JOINED_BYTES = 3 << 20


def coalesce_small(chunk_tasks: Iterable[tuple[ChunkTask, int | None]]) -> Iterator[ChunkTask]:
    """Join neighbouring chunks of small files. Rows and errors keep their order.

    Each task comes with the size of its file.
    """
    waiting: list[Chunk] = []
    size = 0
    try:
        for task, file_size in chunk_tasks:
            chunk = task() if file_size is not None and file_size < SMALL_BYTES else None
            if waiting and not (chunk and size < JOINED_BYTES and _alike(waiting[0], chunk)):
                yield _join(waiting)
            if chunk is None:
                yield task
            else:
                size = _size(chunk) + (size if waiting else 0)
                waiting.append(chunk)
    except Exception:
        if waiting:
            yield _join(waiting)
        raise
    if waiting:
        yield _join(waiting)


def _size(chunk: Chunk) -> int:
    arrays = sum(
        max(cells.nbytes, decoded_bytes(cells))
        for cells in chunk.cells
        if not isinstance(cells, int)
    )
    return arrays + (len(chunk.spans.data) if chunk.spans else 0)


def _alike(first: Chunk, second: Chunk) -> bool:
    def form(chunk: Chunk) -> tuple[object, ...]:
        columns = [cells if isinstance(cells, int) else cells.type for cells in chunk.cells]
        return chunk.point, chunk.spans and chunk.spans[2:], columns

    kinds = (cells.type for cells in first.cells if not isinstance(cells, int))
    return form(first) == form(second) and all(map(_can_join, kinds))


def _can_join(kind: pa.DataType) -> bool:
    """Dictionaries with narrow codes may overflow, and those inside other types are hard to see."""
    return not pa.types.is_nested(kind) and with_wide_codes(kind) == kind


def _join(waiting: list[Chunk]) -> ChunkTask:
    """Takes the chunks out of the list."""
    chunks, waiting[:] = waiting[:], []
    if len(chunks) == 1:
        return ready_task(chunks[0])
    *starts, rows = itertools.accumulate((chunk.rows for chunk in chunks), initial=0)

    def locate(row: int) -> str:
        part = bisect.bisect_right(starts, row) - 1
        return chunks[part].locate(row - starts[part])

    return lambda: replace(
        chunks[-1],
        rows=rows,
        cells=[
            parts[0] if isinstance(parts[0], int) else pa.concat_arrays(parts)
            for parts in zip(*(chunk.cells for chunk in chunks), strict=True)
        ],
        locate=locate,
        spans=_joined_spans([(chunk.spans, chunk.rows) for chunk in chunks if chunk.spans]),
        rejected=[
            start + row
            for start, chunk in zip(starts, chunks, strict=True)
            for row in chunk.rejected
        ],
        passed_over=sum((chunk.passed_over for chunk in chunks), Counter()),
        cache=None,
    )


def _joined_spans(parts: list[tuple[Spans, int]]) -> Spans | None:
    if not parts:
        return None
    bounds, size = [], 0
    for spans, rows in parts:
        bounds.append(spans.bounds[: rows * spans.stride] + size)
        size += len(spans.data)
    return parts[0][0]._replace(
        data=frozen(np.concatenate([spans.data for spans, _ in parts])),
        bounds=frozen(np.concatenate([*bounds, [size]], dtype=np.int32)),
    )
