"""Sharing among threads the decoding of columns, each of which can only be decoded in order."""

import threading
from collections.abc import Iterator, Sequence

import pyarrow as pa


class Strand:
    """Some columns of a run of rows, cut into chunks. A batch holds a whole number of chunks."""

    def __init__(self, batches: Iterator[pa.RecordBatch], chunk_rows: int, rows: int) -> None:
        self.batches, self.chunk_rows, self.left = batches, chunk_rows, rows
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
                while index >= self.decoded and not self.failure:
                    self._decode()
            except Exception as error:
                self.failure = error  # for every thread that needs those rows
            finally:
                self.lock.release()
        if index >= self.decoded and self.failure:
            raise self.failure
        return True

    def _decode(self) -> None:
        batch = next(self.batches, ())
        count, rows = len(batch), self.chunk_rows
        if not 0 < count <= self.left or (count < self.left and count % rows):
            raise ValueError("its columns differ in length, or a batch has over 2 GB of text")
        for start in range(0, count, rows):
            self.parts[self.decoded] = batch[start : start + rows] if count > rows else batch
            self.decoded += 1
        self.left -= count
        if not self.left:
            self.batches = iter(())  # frees the decoders before the next run makes its own


def columns_of(strands: Sequence[Strand], index: int) -> dict[str, pa.Array]:
    """One chunk's columns by name. Each chunk is asked for once, on any thread and in any order."""
    for busy in [strand for strand in strands if not strand.advance(index, waits=False)]:
        busy.advance(index, waits=True)
    parts = [strand.parts.pop(index) for strand in strands]
    return {
        name: column
        for part in parts
        for name, column in zip(part.schema.names, part.columns, strict=True)
    }
