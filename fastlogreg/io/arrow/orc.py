"""The reader of ORC files."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.orc

from fastlogreg.io.arrow.batches import BatchFileReader
from fastlogreg.io.chunk import CHUNK_BYTES, decoded_bytes, rows_per_chunk
from fastlogreg.io.nested import FlatColumn, top_level
from fastlogreg.io.paths import File
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.splits import Segment
from fastlogreg.io.streams import Contents

SAMPLED_ROWS = 256


class OrcReader(BatchFileReader):
    """Reads an ORC file, or a span of its stripes."""

    def __init__(self, file: File, contents: Contents, request: ReadRequest) -> None:
        super().__init__(file, contents, request)
        self.source = self._random_access("ORC")
        self.orc = pyarrow.orc.ORCFile(self.source)
        self._set_schema(self.orc.schema)

    def segments(self, start: int, stop: int, size: int) -> list[Segment]:
        stripes, columns = range(0 if start else self.orc.nstripes), self.flat.columns[:1]
        counts = (sum(map(len, self._read([at], columns, rows_per_chunk(1)))) for at in stripes)
        return [Segment((at, at + 1), rows) for at, rows in enumerate(counts)]

    def close(self) -> None:
        self.source.close()

    def _batches(self, columns: list[FlatColumn]) -> Iterator[pa.RecordBatch]:
        span, rows = self.file.span, rows_per_chunk(len(columns))
        stripes = list(range(span.start, span.stop) if span else range(self.orc.nstripes))
        # The footer does not bound the decoded size of text or lists, so the first rows must tell.
        if self.orc.nrows > SAMPLED_ROWS and hasattr(self.orc, "iter_batches"):
            first = next(self._read(stripes, columns, SAMPLED_ROWS), None)
            if first is not None and (size := sum(map(decoded_bytes, first.columns))):
                rows = min(rows, CHUNK_BYTES * len(first) // size + 1)
        return self._read(stripes, columns, rows)

    def _read(
        self, stripes: list[int], columns: list[FlatColumn], rows: int
    ) -> Iterator[pa.RecordBatch]:
        # ORC selects by paths with dots, so it cannot be given names that have any.
        keys = [str(key) for column in self.flat.columns for key in column.path]
        is_plain = all(key and "." not in key for key in keys)
        paths = [".".join(map(str, column.path)) for column in columns] if is_plain else None
        if hasattr(self.orc, "iter_batches"):
            batches = self.orc.iter_batches(rows, stripes, paths)
        else:  # an older pyarrow decodes whole stripes
            batches = (self.orc.read_stripe(stripe, paths) for stripe in stripes)
        positions = top_level(columns)
        return iter(batches) if is_plain else (batch.select(positions) for batch in batches)

    def _progress(self, rows: int) -> float:
        return rows / max(self.orc.nrows, rows)
