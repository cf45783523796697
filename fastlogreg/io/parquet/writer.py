"""Scores as Parquet."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from fastlogreg.errors import DataError, quoted
from fastlogreg.io import arrays, chunk
from fastlogreg.io.parquet.kept_types import common_type, converted

ROW_GROUP_ROWS = 1 << 18
ROW_GROUP_CHUNKS = 2  # a row group also ends at the bytes of so many full chunks


class ParquetWriter:
    """Writes the kept columns and the predictions, which are the last of `names`, as Parquet.

    `types` has the type of each kept column, or None where the first row group is to decide it.
    """

    def __init__(
        self, names: list[str], types: list[pa.DataType | None], order: Sequence[int] | None = None
    ) -> None:
        self.names, self.types = names, types
        self.order = list(order or range(len(names)))

    def render(self, kept: list[pa.Array], predictions: np.ndarray) -> pa.RecordBatch:
        """One chunk's rows, ready to be written. Safe on any thread."""
        columns = [
            array if kind is None else converted(array, kind, name)
            for array, kind, name in zip(kept, self.types, self.names, strict=False)
        ]
        numbers = np.ascontiguousarray(np.atleast_2d(predictions.T))
        skipped = np.isnan(numbers[0])
        missing = skipped if skipped.any() else None
        columns += [arrays.from_numpy(each, missing) for each in numbers]
        return pa.RecordBatch.from_arrays(columns, self.names).select(self.order)

    @contextlib.contextmanager
    def writing(self, file: BinaryIO) -> Iterator[Callable[[pa.RecordBatch], None]]:
        """Gives the function that writes what `render` returns. Leaving ends the file."""
        import pyarrow.parquet as pq

        waiting: list[pa.RecordBatch] = []
        writer: pq.ParquetWriter | None = None
        rows = size = 0

        def flush() -> None:
            nonlocal writer, rows, size
            if writer is None:
                writer = pq.ParquetWriter(file, self._schema(waiting), use_dictionary=False)
            batches = [_conformed(batch, writer.schema) for batch in waiting]
            writer.write_table(pa.Table.from_batches(batches, writer.schema))
            waiting.clear()
            rows = size = 0

        def write(batch: pa.RecordBatch) -> None:
            nonlocal rows, size
            waiting.append(batch)
            rows, size = rows + len(batch), size + sum(map(chunk.decoded_bytes, batch.columns))
            size += 8 * len(batch) * (len(self.names) - len(self.types))
            if rows >= ROW_GROUP_ROWS or size >= ROW_GROUP_CHUNKS * chunk.CHUNK_BYTES:
                flush()

        try:
            yield write
            if waiting or writer is None:
                flush()
        finally:
            if writer is not None:
                writer.close()

    def _schema(self, batches: list[pa.RecordBatch]) -> pa.Schema:
        kinds = [pa.float64()] * len(self.names)
        for at, (name, declared) in enumerate(zip(self.names, self.types, strict=False)):
            found = [batch.schema.field(name).type for batch in batches] or [pa.string()]
            kinds[at] = common_type(found, name) if declared is None else declared
        return pa.schema((self.names[at], kinds[at]) for at in self.order)


def _conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """A data frame's column of Python objects may have another type in each chunk."""
    if batch.schema == schema:
        return batch
    columns = []
    for array, field in zip(batch.columns, schema, strict=True):
        if common_type([field.type, array.type], field.name) != field.type:
            raise DataError(
                f"the kept column {quoted(field.name)} changes from {field.type} to {array.type};"
                " give it one type, or write to a .csv file"
            )
        columns.append(converted(array, field.type, field.name))
    return pa.RecordBatch.from_arrays(columns, schema=schema)
