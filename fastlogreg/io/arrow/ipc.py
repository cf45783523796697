"""The reader of Arrow's IPC format: its files, which Feather's are, and its streams."""

import mmap
from collections.abc import Iterator

import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.io.arrow.batches import BatchFileReader
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.failures import reading
from fastlogreg.io.nested import FlatColumn, top_level
from fastlogreg.io.paths import File
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.splits import Segment
from fastlogreg.io.streams import Contents
from fastlogreg.runtime import urls

MAGIC = b"ARROW1"
LARGE_BATCH_BYTES = 1 << 25
FOOTER_BYTES = 1 << 26  # at most; it takes 24 for each batch
AS_BYTES = {pa.string().id: pa.binary(), pa.large_string().id: pa.large_binary()}


class IpcReader(BatchFileReader):
    """Reads a file on disk or in a store by its footer, and anything else from start to end."""

    def __init__(self, file: File, contents: Contents, request: ReadRequest) -> None:
        super().__init__(file, contents, request)
        self.has_footer = contents.start.startswith(MAGIC)
        self.source: pa.NativeFile | None = None
        self.mapped: mmap.mmap | None = None
        self.done = 0.0  # the fraction of the batches that have been read
        if self.has_footer and self.stream is self.raw and file.size is not None:
            self.source = file.arrow_source()
            opened = pa.ipc.open_file(self.source)
            self.count = opened.num_record_batches
            if file.size > self.count * LARGE_BATCH_BYTES and not urls.is_url(file.path):
                # A batch is read whole, unless it is mapped and its pages are let go of in turn.
                self.source.close()
                self.mapped = mmap.mmap(self.raw.fileno(), 0, access=mmap.ACCESS_READ)
                self.source = pa.BufferReader(pa.py_buffer(self.mapped))
        else:
            self.stream.read(8 * self.has_footer)  # a file holds a stream after its padded magic
            opened = self.first_stream = pa.ipc.open_stream(self.stream)
        self.schema = opened.schema
        self._set_schema(self.schema)

    def segments(self, start: int, stop: int, size: int) -> list[Segment]:
        if start or self.source is None:
            return super().segments(start, stop, size)
        batches = enumerate(self._batches(self.flat.columns[:1]))
        return [Segment((at, at + 1), len(batch)) for at, batch in batches]

    def close(self) -> None:
        if self.source is not None:
            self.source.close()
        super().close()

    def _batches(self, columns: list[FlatColumn]) -> Iterator[pa.RecordBatch]:
        positions, span = top_level(columns), self.file.span
        if self.source is None:
            yield from (batch.select(positions) for batch in self._streamed())
            return
        options = pa.ipc.IpcReadOptions(
            included_fields=positions if len(positions) < len(self.schema) else None,
            use_threads=self.request.run.n_jobs != 1,
        )
        opened = pa.ipc.open_file(self.source, options=options)
        for index in range(span.start, span.stop) if span else range(self.count):
            self.done = (index + 1) / self.count
            yield _checked(opened.get_batch(index))

    def _streamed(self) -> Iterator[pa.RecordBatch]:
        """pyarrow stops at the end of one stream, and `cat` may have put others behind it."""
        yield from map(_checked, self.first_stream)
        if self.has_footer:
            rest = self.stream.read(FOOTER_BYTES)
            size = int.from_bytes(rest[-10:-6], "little") + 10
            if not rest.endswith(MAGIC) or not 0 <= len(rest) - size < 64:  # which may be padding
                raise EOFError("it does not end in its footer")
        while self.stream.peek(1):
            if (batches := pa.ipc.open_stream(self.stream)).schema != self.schema:
                raise DataError(f"{self.name} is several Arrow streams with different columns")
            yield from map(_checked, batches)

    def _progress(self, rows: int) -> float | None:
        if self.source is None:
            return self.file.size and self.raw.tell() / self.file.size
        return self.done

    def _chunk(self, rows: int, cells: list[pa.Array], start: int, progress: float | None) -> Chunk:
        if self.mapped and hasattr(mmap, "MADV_DONTNEED"):
            self.mapped.madvise(mmap.MADV_DONTNEED)
        with reading(self.name):  # the format has no checksum, and kernels trust offsets and codes
            for array in cells:
                as_bytes = AS_BYTES.get(array.type.id)  # which spares checking the UTF-8
                (array.view(as_bytes) if as_bytes else array).validate(full=True)
        return super()._chunk(rows, cells, start, progress)


def _checked(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch, once its buffers have proved as long as its rows need."""
    batch.validate()
    return batch
