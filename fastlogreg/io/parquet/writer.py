"""Scores as Parquet."""

import contextlib
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from fastlogreg.io import arrays

ROW_GROUP_ROWS = 1 << 18


class ParquetWriter:
    def __init__(self, names: list[str], types: list[pa.DataType | None]) -> None:
        self.names, self.types = names, types

    def render(self, kept: list[pa.Array], predictions: np.ndarray) -> pa.RecordBatch:
        columns = [
            array.cast(kind) if kind else array
            for array, kind in zip(kept, self.types, strict=True)
        ]
        skipped = np.isnan(predictions)
        return pa.RecordBatch.from_arrays(
            [*columns, arrays.from_numpy(predictions, skipped if skipped.any() else None)],
            self.names,
        )

    @contextlib.contextmanager
    def writing(self, file: BinaryIO) -> Iterator[Callable[[pa.RecordBatch], None]]:
        import pyarrow.parquet as pq

        waiting: list[pa.RecordBatch] = []
        writers: list[pq.ParquetWriter] = []
        rows = 0

        def flush() -> None:
            if not writers:
                kinds = [*(kind or pa.string() for kind in self.types), pa.float64()]
                schema = (
                    waiting[0].schema if waiting else pa.schema(zip(self.names, kinds, strict=True))
                )
                writers.append(pq.ParquetWriter(file, schema, use_dictionary=False))
            schema = writers[0].schema
            batches = [batch if batch.schema == schema else batch.cast(schema) for batch in waiting]
            writers[0].write_table(pa.Table.from_batches(batches, schema))
            waiting.clear()

        def write(batch: pa.RecordBatch) -> None:
            nonlocal rows
            waiting.append(batch)
            if (rows + len(batch)) // ROW_GROUP_ROWS > rows // ROW_GROUP_ROWS:
                flush()
            rows += len(batch)

        try:
            yield write
            flush()
        finally:
            for writer in writers:
                writer.close()
