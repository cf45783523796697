"""Reading tables that are in memory already: pandas frames, lists of dicts and Arrow streams."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.io import arrays
from fastlogreg.io.chunk import (
    Chunk,
    ChunkTask,
    decoded_bytes,
    numbered,
    row_ranges,
    rows_per_chunk,
    sliced,
)
from fastlogreg.io.headers import fold
from fastlogreg.io.reader import Reader

FEW_ROWS = 1024
WEIGHED_EVERY = 251  # rows; a prime, so as not to fall in step with the data
SEQUENCES = (list, tuple, set, frozenset, np.ndarray)
PANDAS_TYPES = ("pandas.period", "pandas.interval")


def is_frame(source: object) -> bool:
    """Whether this is a pandas data frame, without importing pandas to find out."""
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def is_records(source: object) -> bool:
    """Whether this is a list of dicts."""
    return isinstance(source, list | tuple) and bool(source) and isinstance(source[0], Mapping)


def cell_text(value: object) -> str:
    """A Python value as a CSV file would hold it."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    text = str(value)
    missing = not isinstance(value, str) and text in ("None", "nan", "NaN", "<NA>", "NaT")
    return "" if missing else text


def to_arrow(values: Any) -> pa.Array:
    """A column of Python or pandas values. Mixed types go as text, for their column to read."""
    kind = getattr(getattr(values, "categories", values), "dtype", None)
    if type(kind).__name__ in ("IntervalDtype", "PeriodDtype"):  # which Arrow holds as bare numbers
        return pa.array([cell_text(value) for value in values], pa.string())
    is_objects = getattr(values, "dtype", np.dtype(object)) == np.dtype(object)
    try:
        array = pa.array(values, from_pandas=True)
        # Among objects pyarrow would turn True into 1.0, and a number into a time.
        if not is_objects or array.type == pa.string() or _is_uniform(values):
            return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        pass

    def as_bytes(value: Any) -> bytes:
        return cell_text(value).encode(errors="surrogateescape")

    if any(isinstance(value, SEQUENCES) for value in values):
        lists = (value if isinstance(value, SEQUENCES) else [value] for value in values)
        return pa.array([list(map(as_bytes, items)) for items in lists], pa.list_(pa.binary()))
    return pa.array(list(map(as_bytes, values)), pa.binary())


def _is_uniform(values: Any) -> bool:
    kinds = set(map(type, values)) - {type(None)}
    return len(kinds) <= 1 or kinds == {int, float}


def register_pandas_types(schema: pa.Schema) -> bool:
    """Teach pyarrow pandas' periods and intervals, if the schema has any as bare numbers.

    Returns whether it had, in which case the schema must be read again.
    """
    names = ((field.metadata or {}).get(b"ARROW:extension:name", b"").decode() for field in schema)
    if is_needed := any(name in PANDAS_TYPES for name in names):
        import pandas as pd

        pa.array(pd.PeriodIndex([], freq="D").array)  # which registers both types
    return is_needed


def with_common_type(array: pa.Array) -> pa.Array:
    """UUIDs, periods and intervals as text, as in a CSV file. Others stay as they are."""
    kind = array.type
    name = getattr(kind, "extension_name", None)
    if name == "arrow.uuid":
        return arrays.uuid_text(array.storage)
    if name in PANDAS_TYPES:
        return to_arrow(kind.to_pandas_dtype().__from_arrow__(array))
    return array


class ColumnsReader(Reader):
    """Reads a table in memory whose columns can be sliced: `column(position)` gives one."""

    def __init__(
        self, name: str, names: list[str], rows: int, column: Callable[[int], Any]
    ) -> None:
        self.name = name
        self.names = names
        self.rows = rows
        self.column = column

    def chunk_tasks(self, positions: list[int]) -> Iterator[ChunkTask]:
        columns = [self.column(position) for position in positions]
        starts = range(0, self.rows, rows_per_chunk(len(columns)))

        def size(start: int, stop: int) -> int:
            """From a sample, since one Python object in many rows is copied into each."""
            rows = range(start + WEIGHED_EVERY // 2, stop, WEIGHED_EVERY)
            samples = (column[rows.start : stop : rows.step] for column in columns if rows)
            weight = sum(decoded_bytes(to_arrow(sample)) for sample in samples)
            return weight * (stop - start) // max(len(rows), 1)

        def chunk(start: int, stop: int) -> Chunk:
            whole = stop - start == self.rows
            cells = [to_arrow(column if whole else column[start:stop]) for column in columns]
            return Chunk(stop - start, cells, numbered(self.name, start), progress=stop / self.rows)

        return (functools.partial(chunk, *ends) for ends in row_ranges(starts, size))


def frame_reader(frame: Any) -> ColumnsReader:
    """A reader of a pandas data frame."""
    series = [column for _, column in frame.items()]

    def column(position: int) -> Any:
        values = series[position]
        return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array

    return ColumnsReader("the data frame", list(map(str, frame.columns)), len(frame), column)


def with_columns(source: Any, names: Sequence[str], others: Iterable[str]) -> Any:
    """A list of dicts that has these columns, if only as missing values. Other sources as they are.

    Dicts with keys, but none among `names` or `others`, are no rows of this table and are left so.
    """
    if not is_records(source):
        return source
    keys = {key for record in source if isinstance(record, Mapping) for key in record}
    found = {fold(str(key)) for key in keys}
    absent = [name for name in names if fold(name) not in found]
    if not absent or (found and found.isdisjoint(map(fold, [*names, *others]))):
        return source
    return [{**source[0], **dict.fromkeys(absent)}, *source[1:]]


def records_reader(records: Sequence[Mapping[Any, Any]]) -> ColumnsReader:
    """A reader of a list of dicts, in which an absent key is a missing value."""
    if not all(issubclass(kind, Mapping) for kind in set(map(type, records))):
        row = next(row for row, record in enumerate(records) if not isinstance(record, Mapping))
        raise DataError(f"the list of rows, row {row + 1}: expected a dict, like the first")
    keys = list(dict.fromkeys(key for record in records for key in record))

    def column(position: int) -> list[Any]:
        return [record.get(keys[position]) for record in records]

    return ColumnsReader("the list of rows", list(map(str, keys)), len(records), column)


class StreamReader(Reader):
    """Reads anything that exports an Arrow stream, such as a pyarrow table or a Polars frame."""

    name = "the Arrow stream"

    def __init__(self, source: Any) -> None:
        self.stream = pa.RecordBatchReader.from_stream(source)
        self.names = self.stream.schema.names

    def chunk_tasks(self, positions: list[int]) -> Iterator[ChunkTask]:
        step, start = rows_per_chunk(len(positions)), 0
        for batch in self._sizeable_batches(positions or [0]):
            for rows, columns in sliced(batch.columns, step):
                cells = columns[: len(positions)]
                yield functools.partial(Chunk, rows, cells, numbered(self.name, start))
                start += rows

    def column_type(self, position: int) -> pa.DataType:
        return self.stream.schema[position].type

    def close(self) -> None:
        self.stream.close()

    def _sizeable_batches(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        """Tiny batches are joined, since each chunk costs a call for each column."""
        waiting, rows = [], 0
        for batch in self.stream:
            waiting.append(batch.select(positions))
            rows += len(batch)
            if rows >= FEW_ROWS:
                yield pa.concat_batches(waiting) if len(waiting) > 1 else waiting[0]
                waiting, rows = [], 0
        if rows:
            yield pa.concat_batches(waiting)
