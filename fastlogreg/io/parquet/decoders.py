"""Sharing among threads the decoding of columns, each of which can only be decoded in order."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from fastlogreg.runtime.threads import ordered_map


class ColumnDecoder:
    """Some columns of a run of rows, cut into chunks. A batch holds a whole number of chunks.

    Each turn at decoding goes on for `burst` bytes, even past the chunk that is wanted, since the
    columns' dictionaries are in the cache by then.
    """

    def __init__(
        self, batches: Iterator[pa.RecordBatch], chunk_rows: int, rows: int, burst: int = 0
    ) -> None:
        self.batches, self.chunk_rows, self.left = batches, chunk_rows, rows
        self.burst = burst
        self.parts: dict[int, pa.RecordBatch] = {}  # by chunk, until they are taken
        self.decoded = 0
        self.failure: Exception | None = None
        self.lock = threading.Lock()

    def advance(self, index: int, waits: bool) -> bool:
        """Decode as far as a chunk. False if that would mean waiting for another thread."""
        if index >= self.decoded:
            if not self.lock.acquire(waits):
                return False
            try:
                burst = self.burst if index >= self.decoded else 0
                while (index >= self.decoded or (burst > 0 and self.left)) and not self.failure:
                    burst -= self._decode()
            except Exception as error:
                self.failure = error  # for every thread that needs those rows
            finally:
                self.lock.release()
        if index >= self.decoded and self.failure:
            raise self.failure
        return True

    def _decode(self) -> int:
        """One batch. Returns its bytes."""
        batch: Any = next(self.batches, ())
        count, rows = len(batch), self.chunk_rows
        if not 0 < count <= self.left or (count < self.left and count % rows):
            raise ValueError("its columns differ in length, or a batch has over 2 GB of text")
        for start in range(0, count, rows):
            self.parts[self.decoded] = batch[start : start + rows] if count > rows else batch
            self.decoded += 1
        self.left -= count
        if not self.left:
            self.batches = iter(())  # frees the decoders before the next run makes its own
        return batch.get_total_buffer_size()


def columns_of(
    strands: Sequence[ColumnDecoder], index: int, threads: int = 1
) -> dict[str, pa.Array]:
    """One chunk's columns by name. Each chunk is asked for once, on any thread and in any order."""
    are_ready = ordered_map(lambda strand: strand.advance(index, waits=False), strands, threads)
    for busy in [strand for strand, ready in zip(strands, are_ready, strict=True) if not ready]:
        busy.advance(index, waits=True)
    parts = [strand.parts.pop(index) for strand in strands]
    return {
        name: column
        for part in parts
        for name, column in zip(part.schema.names, part.columns, strict=True)
    }
