"""Reading objects that give record batches: Arrow streams, pyarrow datasets and lazy frames."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from fastlogreg.io.arrow.batches import BatchReader
from fastlogreg.io.chunk import rows_per_chunk
from fastlogreg.io.nested import FlatColumn, top_level
from fastlogreg.io.request import ReadRequest

if TYPE_CHECKING:
    import polars
    import pyarrow.dataset

UNKNOWN = 0.0  # the progress of an input that can be read again, but has no known length


def is_stream(source: object) -> bool:
    """Whether this exports an Arrow stream of rows, as against one of a single column."""
    return hasattr(source, "__arrow_c_stream__") and not hasattr(source, "dtype")


def is_dataset(source: object) -> bool:
    """Whether this is a pyarrow `Dataset`, without importing that module to find out."""
    return isinstance(source, getattr(sys.modules.get("pyarrow.dataset"), "Dataset", ()))


def is_lazy_frame(source: object) -> bool:
    """Whether this is a Polars `LazyFrame`, without importing Polars to find out."""
    return isinstance(source, getattr(sys.modules.get("polars"), "LazyFrame", ()))


class StreamReader(BatchReader):
    """Reads anything that exports an Arrow stream, such as a pyarrow table or a Polars frame."""

    name = "the Arrow stream"

    def __init__(self, source: object, request: ReadRequest) -> None:
        # Exporting some tables' string views crashes pyarrow 21 to 24, at least.
        is_table = isinstance(source, pa.Table)
        self.stream = (pa.Table.to_reader if is_table else pa.RecordBatchReader.from_stream)(source)
        self._set_schema(self.stream.schema)

    def close(self) -> None:
        self.stream.close()

    def _batches(self, columns: list[FlatColumn]) -> Iterator[pa.RecordBatch]:
        positions = top_level(columns)
        return (batch.select(positions) for batch in self.stream)


class DatasetReader(BatchReader):
    """Reads a pyarrow dataset in its own order, with its filter, and only the wanted fields."""

    name = "the dataset"

    def __init__(self, dataset: "pyarrow.dataset.Dataset", request: ReadRequest) -> None:
        self.dataset = dataset
        self._set_schema(dataset.schema)

    def _batches(self, columns: list[FlatColumn]) -> Iterator[pa.RecordBatch]:
        from pyarrow import dataset

        names = [self.dataset.schema.names[position] for position in top_level(columns)]
        is_parquet = isinstance(getattr(self.dataset, "format", None), dataset.ParquetFileFormat)
        # By default pyarrow reads many batches ahead, and holds on to all of a Parquet file.
        unbuffered = dataset.ParquetFragmentScanOptions(pre_buffer=False, use_buffered_stream=True)
        return self.dataset.to_batches(
            columns={name: dataset.field(name) for name in names},
            batch_size=rows_per_chunk(len(columns)),
            batch_readahead=1,
            fragment_readahead=1,
            fragment_scan_options=unbuffered if is_parquet else None,
        )

    def _progress(self, rows: int) -> float:
        return UNKNOWN


class LazyFrameReader(BatchReader):
    """Runs a Polars query in its streaming engine, for the wanted columns only."""

    name = "the lazy frame"

    def __init__(self, frame: "polars.LazyFrame", request: ReadRequest) -> None:
        import polars

        self.frame, empty = frame, polars.DataFrame(schema=frame.collect_schema())
        self._set_schema(pa.RecordBatchReader.from_stream(empty).schema)

    def _batches(self, columns: list[FlatColumn]) -> Iterator[pa.RecordBatch]:
        import polars

        query = self.frame.select(polars.nth(top_level(columns)))
        for frame in query.collect_batches(chunk_size=rows_per_chunk(len(columns))):
            yield from pa.RecordBatchReader.from_stream(frame)

    def _progress(self, rows: int) -> float:
        return UNKNOWN
