"""Reading pandas frames and lists of dicts, whose columns are converted to Arrow arrays."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.io.chunk import (
    Chunk,
    ChunkTask,
    decoded_bytes,
    numbered,
    row_ranges,
    rows_per_chunk,
)
from fastlogreg.io.from_pandas import to_arrow
from fastlogreg.io.headers import fold
from fastlogreg.io.keys import KeyColumns, KeyTree
from fastlogreg.io.nested import SEQUENCES, FlatColumn, FlatSchema, either, field_at, first_item
from fastlogreg.io.reader import Reader
from fastlogreg.io.request import ReadRequest

SAMPLE_STEP = 251  # rows; a prime, so as not to fall in step with the data


def is_frame(source: object) -> bool:
    """Whether this is a pandas data frame, without importing pandas to find out."""
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def is_records(source: object) -> bool:
    """Whether this is a list of dicts."""
    return isinstance(source, list | tuple) and bool(source) and isinstance(source[0], Mapping)


class ColumnsReader(Reader):
    """Reads a table in memory whose columns can be sliced: `column(position)` gives one.

    Columns of dicts and of Arrow structs are flattened.
    """

    def __init__(
        self, name: str, keys: list[str], rows: int, column: Callable[[int], Any], asked: list[str]
    ) -> None:
        self.name, self.rows = name, rows
        self.names: list[str] = []
        self.groups: dict[str, list[str]] = {}
        self.getters: dict[str, list[Callable[[], Any]]] = {}  # of each way to spell a column
        for position, key in enumerate(keys):
            get = functools.partial(column, position)
            kind = getattr(getattr(values := get(), "dtype", None), "pyarrow_dtype", None)
            if kind is not None and (flat := FlatSchema(pa.schema([(key, kind)]))).groups:
                self._add_struct(flat, values)
            elif _holds_dicts(values):
                self._add_dicts(key, values, asked)
            elif key in self.getters and key not in keys[:position]:
                self.getters[key].insert(0, get)
            else:
                self.names.append(key)
                self.getters.setdefault(key, []).append(get)

    def _column(self, position: int) -> Any:
        name = self.name_at(position)
        if not name.strip():  # the only name that two columns may share
            return self.getters[name][self.names[:position].count(name)]()
        first, *others = (get() for get in self.getters[name])
        for other in others:
            first = list(map(functools.partial(either, name), first, other))
        return first

    def _add(self, name: str, get: Callable[[], Any], is_listed: bool) -> None:
        self.names += [name] * (is_listed and name not in self.getters)
        self.getters.setdefault(name, []).append(get)

    def _add_struct(self, flat: FlatSchema, values: Any) -> None:
        def get(column: FlatColumn) -> Any:
            return type(values)(field_at(to_arrow(values), column.path[1:]))

        self.groups |= flat.groups
        for column in flat.columns:
            self._add(column.name, functools.partial(get, column), column.name not in flat.groups)

    def _add_dicts(self, key: str, values: Sequence[object], asked: list[str]) -> None:
        tree = KeyTree()
        for value in values:
            tree.add(value)
        columns = KeyColumns(KeyTree(children={key: tree}), asked)
        known = set(map(fold, [*columns.names, *columns.groups]))
        inside = (name for name in asked if fold(name).startswith(f"{fold(key)}."))
        listed = [*columns.names, *(name for name in inside if fold(name) not in known)]
        self.groups |= columns.groups
        for name in dict.fromkeys([*listed, *columns.groups]):
            get = functools.partial(columns.values, name, {key: values}, self.rows)
            self._add(name, get, name in listed)

    def chunk_tasks(self, positions: list[int]) -> Iterator[ChunkTask]:
        columns = list(map(self._column, positions))
        starts = range(0, self.rows, rows_per_chunk(len(columns)))

        def size(start: int, stop: int) -> int:
            """The rows' decoded bytes, by a sample. An object in many rows is copied into each."""
            rows = range(start + SAMPLE_STEP // 2, stop, SAMPLE_STEP)
            # In two slices, since Arrow joins all of a column's chunks to take from any.
            samples = (column[rows.start : stop][::SAMPLE_STEP] for column in columns if rows)
            sampled = sum(decoded_bytes(to_arrow(sample)) for sample in samples)
            return sampled * (stop - start) // max(len(rows), 1)

        def chunk(start: int, stop: int) -> Chunk:
            whole = stop - start == self.rows
            cells = [to_arrow(column if whole else column[start:stop]) for column in columns]
            return Chunk(stop - start, cells, numbered(self.name, start), progress=stop / self.rows)

        return (functools.partial(chunk, *ends) for ends in row_ranges(starts, size))


def _holds_dicts(values: Any) -> bool:
    """Whether a column of Python objects has a dict, or a list of dicts, in any row."""
    if isinstance(values, np.ndarray) and values.dtype == np.dtype(object):
        if not sys.modules["pandas"].api.types.infer_dtype(values).startswith("mixed"):
            return False  # which is several times as quick to see
    elif not isinstance(values, list):
        return False
    kinds = set(map(type, values))
    if any(issubclass(kind, SEQUENCES) for kind in kinds):
        kinds |= {type(first_item(value)) for value in values if isinstance(value, SEQUENCES)}
    return any(issubclass(kind, Mapping) for kind in kinds)


def frame_reader(frame: Any, request: ReadRequest) -> ColumnsReader:
    """A reader of a pandas data frame."""
    series = [column for _, column in frame.items()]

    def column(position: int) -> Any:
        values = series[position]
        return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array

    keys = list(map(str, frame.columns))
    return ColumnsReader("the data frame", keys, len(frame), column, request.asked)


def with_columns(source: Any, names: Sequence[str], others: Iterable[str]) -> Any:
    """A list of dicts that has these columns, if only as missing values. Other sources as they are.

    Dicts with keys, but none among `names` or `others`, are no rows of this table and are left so.
    """
    if not is_records(source):
        return source
    keys = {key for record in source if isinstance(record, Mapping) for key in record}
    found = {fold(str(key)) for key in keys}
    absent = [name for name in names if fold(name) not in found]
    known = {fold(each) for name in [*names, *others] for each in (name, name.partition(".")[0])}
    if not absent or (found and found.isdisjoint(known)):
        return source
    return [{**source[0], **dict.fromkeys(absent)}, *source[1:]]


def records_reader(records: Sequence[Mapping[Any, Any]], request: ReadRequest) -> ColumnsReader:
    """A reader of a list of dicts, in which an absent key is a missing value."""
    if not all(issubclass(kind, Mapping) for kind in set(map(type, records))):
        row = next(row for row, record in enumerate(records) if not isinstance(record, Mapping))
        raise DataError(f"the list of rows, row {row + 1}: expected a dict, like the first")
    keys = list(dict.fromkeys(key for record in records for key in record))

    @functools.cache
    def column(position: int) -> list[Any]:
        return [record.get(keys[position]) for record in records]

    names = list(map(str, keys))
    return ColumnsReader("the list of rows", names, len(records), column, request.asked)
