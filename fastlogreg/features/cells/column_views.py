"""Column views: a column's cells, described to kernels by the addresses of their buffers.

So one kernel call can read all the columns of a chunk, whatever their types.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg.features.cells.modes import KIND, POINT, TEXT
from fastlogreg.io import arrays
from fastlogreg.io.chunk import Spans
from fastlogreg.jit import Lanes, Memory, Value

SPANS, CODES, INT32, INT64, FLOAT64 = range(5)
TYPED = {INT32: np.int32, INT64: np.int64, FLOAT64: np.float64}
TEXT_TYPES = {pa.string().id, pa.binary().id}
NUMBER_TYPES = {pa.from_numpy_dtype(dtype).id: kind for kind, dtype in TYPED.items()}
LONGEST_DICTIONARY = 8  # times the rows; a longer one costs more to read than they would


class ColumnView(NamedTuple):
    """One column's buffers and mode, as integers. A buffer is an address and an element count."""

    kind: Value
    column: Value  # its row in `keys` and `numbers`
    mode: Value
    values: Value  # typed values, dictionary codes, or the bounds of spans
    values_size: Value
    data: Value = 0  # the bytes of spans, or the keys of a dictionary
    data_size: Value = 0
    field: Value = 0  # these four are as in `Spans`
    stride: Value = 1
    gap: Value = 0
    point: Value = POINT
    valid: Value = 0  # a bit for each row; none if no row is null
    valid_size: Value = 0
    first_bit: Value = 0
    numbers: Value = 0  # of a dictionary
    numbers_size: Value = 0

    @classmethod
    def at(cls, table: Memory, row: Lanes) -> "ColumnView":
        """In a kernel, from a table of them."""
        return cls(*(table[row * FIELDS + field] for field in range(FIELDS)))


FIELDS = len(ColumnView._fields)


def placed(array: np.ndarray) -> tuple[int, int]:
    """The address and the length of an array."""
    return array.__array_interface__["data"][0], len(array)


def of_spans(spans: Spans) -> ColumnView:
    """The view of a block of text, still without its column, mode and field."""
    return ColumnView(SPANS, 0, 0, *placed(spans.bounds), *placed(spans.data), 0, *spans[2:])


def of_array(array: pa.Array, column: int, mode: int, point: int) -> ColumnView:
    """The view of a `readable` array. That of a dictionary still lacks its keys and numbers."""
    valid, values, *data = array.buffers()
    kind, rows, offset = array.type, len(array), array.offset
    if not rows:
        return ColumnView(INT64, column, mode, 0, 0)
    if kind.id in TEXT_TYPES:
        view_kind, start, count = SPANS, values.address + 4 * offset, rows + 1
    else:
        view_kind = NUMBER_TYPES.get(kind.id, CODES)
        start, count = values.address + kind.byte_width * offset, rows
    text = _extent(data[0] if data else None)
    address, size = _extent(valid)
    return ColumnView(
        view_kind, column, mode, start, count, *text, 0, 1, 0, point, address, size, offset
    )


def _extent(buffer: pa.Buffer | None) -> tuple[int, int]:
    return (buffer.address, buffer.size) if buffer else (0, 0)


def readable(array: pa.Array, mode: int) -> pa.Array:
    """The same cells in one of the few types that kernels read."""
    kind = array.type
    if kind.id in TEXT_TYPES or (mode & KIND != TEXT and kind.id in NUMBER_TYPES):
        return array
    if types.is_dictionary(kind) and 0 < len(array.dictionary) <= LONGEST_DICTIONARY * len(array):
        if kind.index_type.byte_width == 4:
            return array
        codes = arrays.from_numpy(arrays.values(array.indices).astype(np.int32), _nulls(array))
        return pa.DictionaryArray.from_arrays(codes, array.dictionary, safe=False)
    if types.is_dictionary(kind) or isinstance(kind, pa.BaseExtensionType):
        return readable(arrays.decoded(array), mode)
    if mode & KIND != TEXT and (numbers := _widened(array)) is not None:
        return arrays.from_numpy(numbers, _nulls(array))
    return arrays.with_short_offsets(arrays.as_text(array))


def _nulls(array: pa.Array) -> np.ndarray | None:
    return arrays.nulls(array) if array.null_count else None


def _widened(array: pa.Array) -> np.ndarray | None:
    """The values as int64 or float64, if one of those holds them."""
    kind = array.type
    if not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        return None
    values = arrays.values(array)
    if values.dtype == np.uint64 and values.max(initial=0) >= 2**63:
        return None
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
