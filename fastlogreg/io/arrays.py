"""Between Arrow and NumPy through buffers, because pyarrow's own conversions import pandas."""

from collections.abc import Sequence, Sized

import numpy as np
import pyarrow as pa
from pyarrow import types

OFFSETS = {
    pa.string(): np.int32,
    pa.binary(): np.int32,
    pa.large_string(): np.int64,
    pa.large_binary(): np.int64,
}
NO_BYTES = np.frombuffer(b"", np.uint8)


def view(buffer: pa.Buffer, dtype: type | np.dtype, start: int, count: int) -> np.ndarray:
    """Some elements of a buffer. Always read-only, so that one kernel serves every source."""
    if not count:
        return np.frombuffer(b"", dtype)
    return frozen(np.frombuffer(buffer, dtype, count, start * np.dtype(dtype).itemsize))


def frozen(array: np.ndarray) -> np.ndarray:
    """The array, made read-only."""
    array.flags.writeable = False
    return array


def values(array: pa.Array) -> np.ndarray:
    """A boolean or fixed-width array's values. Those under nulls are arbitrary."""
    if types.is_boolean(array.type):
        return _bits(array.buffers()[1], array)
    kind = "f" if types.is_floating(array.type) else "iu"[types.is_unsigned_integer(array.type)]
    dtype = np.dtype(f"{kind}{array.type.byte_width}")
    return view(array.buffers()[1], dtype, array.offset, len(array))


def nulls(array: pa.Array) -> np.ndarray:
    """A mask of the null cells."""
    return ~_bits(array.buffers()[0], array) if array.null_count else np.zeros(len(array), bool)


def _bits(buffer: pa.Buffer, array: pa.Array) -> np.ndarray:
    first, skip = divmod(array.offset, 8)
    packed = view(buffer, np.uint8, first, (skip + len(array) + 7) // 8)
    return np.unpackbits(packed, bitorder="little")[skip : skip + len(array)].view(bool)


def text_buffers(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of a string or binary array, and 32-bit offsets into them."""
    if not len(array):
        return NO_BYTES, frozen(np.zeros(1, np.int32))
    _, offset_buffer, data = array.buffers()
    offsets = view(offset_buffer, OFFSETS[array.type], array.offset, len(array) + 1)
    if offsets.dtype == np.int32:
        return view(data, np.uint8, 0, data.size if data else 0), offsets
    first, size = int(offsets[0]), int(offsets[-1] - offsets[0])
    if size >= 2**31:
        raise pa.ArrowCapacityError("over 2 GB of text in one batch of rows")
    return view(data, np.uint8, first, size), frozen((offsets - first).astype(np.int32))


def validity(missing: np.ndarray | None) -> pa.Buffer | None:
    """Arrow's bits for the cells that are not missing."""
    return None if missing is None else pa.py_buffer(np.packbits(~missing, bitorder="little"))


def from_text_buffers(
    data: np.ndarray | bytes, offsets: np.ndarray, missing: np.ndarray | None = None
) -> pa.Array:
    """A string array over these bytes and 32-bit offsets."""
    buffers = [validity(missing), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def with_short_offsets(text: pa.Array) -> pa.Array:
    """The same bytes under 32-bit offsets, where pandas has 64. Its type may become binary."""
    if OFFSETS[text.type] == np.int32:
        return text
    valid, offsets, data = text.buffers()
    if not data or data.size >= 2**31:
        return from_text_buffers(*text_buffers(text), nulls(text))
    byte, bit = divmod(text.offset, 8)  # the bits for nulls can be cut only between bytes
    long = np.frombuffer(offsets, np.int64, text.offset + len(text) + 1)[8 * byte :]
    buffers = [valid and valid[byte:], pa.py_buffer(long.astype(np.int32)), data]
    return pa.Array.from_buffers(pa.binary(), len(text), buffers, offset=bit)


def without_nulls(text: pa.Array) -> pa.Array:
    """Text in which nulls have no bytes, which Arrow does not promise."""
    if text.null_count and np.diff(text_buffers(text)[1])[nulls(text)].any():
        return from_bytes(to_bytes(text))
    return text


def offsets_of(parts: Sequence[Sized]) -> np.ndarray:
    """The 32-bit offsets of some parts that are laid end to end."""
    offsets = np.zeros(len(parts) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, parts), np.int32, len(parts)), out=offsets[1:])
    return offsets


def from_bytes(cells: Sequence[bytes], missing: np.ndarray | None = None) -> pa.Array:
    """A string array of these cells."""
    return from_text_buffers(b"".join(cells), offsets_of(cells), missing)


def to_bytes(array: pa.Array) -> list[bytes]:
    """The cells of a string or binary array. A null has no bytes."""
    data, offsets = text_buffers(array)
    cells = zip(offsets[:-1].tolist(), offsets[1:].tolist(), nulls(array), strict=True)
    return [b"" if null else data[start:end].tobytes() for start, end, null in cells]


def from_numpy(array: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    """An Arrow array of these numbers, null where `missing`."""
    buffers = [validity(missing), pa.py_buffer(np.ascontiguousarray(array))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), buffers)


def list_offsets(lists: pa.Array) -> np.ndarray:
    """Where each list of any type starts in `lists.flatten()`, and where the last one ends."""
    import pyarrow.compute as pc

    offsets = np.zeros(len(lists) + 1, np.int32)
    np.cumsum(np.where(nulls(lists), 0, values(pc.list_value_length(lists))), out=offsets[1:])
    return offsets


def from_items(items: pa.Array, offsets: np.ndarray, missing: np.ndarray) -> pa.Array:
    """A list array of these items and 32-bit offsets."""
    buffers = [validity(missing), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.list_(items.type), len(offsets) - 1, buffers, children=[items])


def take(array: pa.Array, rows: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    """Some rows of an array. pyarrow cannot take from views of text, which Polars uses."""
    kind = _without_views(array.type)
    return (array if kind == array.type else array.cast(kind)).take(from_numpy(rows, missing))


def _without_views(kind: pa.DataType) -> pa.DataType:
    if is_list(kind) and (inner := _without_views(kind.value_type)) != kind.value_type:
        return pa.large_list(inner)
    if types.is_map(kind):
        key, item = (f.with_type(_without_views(f.type)) for f in (kind.key_field, kind.item_field))
        return pa.map_(key, item, kind.keys_sorted)
    if types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return next((plain for view, plain in views.items() if kind == view), kind)


def with_wide_codes(kind: pa.DataType) -> pa.DataType:
    """The type with 32-bit dictionary codes, as pandas' narrow ones may not fit several files."""
    if types.is_dictionary(kind) and kind.index_type.byte_width < 4:
        return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
    if is_list(kind) and (inner := with_wide_codes(kind.value_type)) != kind.value_type:
        return pa.list_(inner)
    return kind


def decoded(array: pa.Array) -> pa.Array:
    """The same values without a dictionary or an extension type around them."""
    if types.is_dictionary(array.type):
        entries = array.dictionary
        return decoded(as_text(entries) if is_text(entries.type) else entries).take(array.indices)
    return decoded(array.storage) if isinstance(array, pa.ExtensionArray) else array


def decimal_text(array: pa.Array) -> pa.Array:
    """Decimals as text, with a plain zero where Arrow writes `0E-9`."""
    import pyarrow.compute as pc

    return pc.replace_substring_regex(as_text(array), r"^0E.*", "0")


def uuid_text(array: pa.Array) -> pa.Array:
    """UUIDs of 16 bytes as their usual 36 characters."""
    data = view(array.buffers()[1], np.uint8, 16 * array.offset, 16 * len(array))
    digits = np.frombuffer(data.tobytes().hex().encode(), np.uint8).reshape(-1, 32)
    text = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
    offsets = np.arange(len(array) + 1, dtype=np.int32) * text.shape[1]
    return from_text_buffers(text.ravel(), offsets, nulls(array))


def value_type(kind: pa.DataType) -> pa.DataType:
    """The type inside a dictionary or an extension type."""
    return kind.value_type if types.is_dictionary(kind) else getattr(kind, "storage_type", kind)


def is_text(kind: pa.DataType) -> bool:
    """Whether this is any type of string or binary."""
    views = types.is_string_view(kind) or types.is_binary_view(kind)
    return kind in OFFSETS or views or types.is_fixed_size_binary(kind)


def is_list(kind: pa.DataType) -> bool:
    """Whether this is any type of list."""
    plain = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return plain or types.is_list_view(kind) or types.is_large_list_view(kind)


def is_spelled_plainly(kind: pa.DataType) -> bool:
    """Whether `plain_bytes` can read cells of this type."""
    kind = kind.value_type if types.is_dictionary(kind) else kind
    return types.is_integer(kind) or types.is_string(kind) or types.is_binary(kind)


def plain_bytes(cell: pa.Scalar) -> bytes:
    """`as_text` for one such cell, without the 20 ms and 9 MB that importing `compute` takes."""
    cell = cell.value if cell.is_valid and types.is_dictionary(cell.type) else cell
    if not cell.is_valid:
        return b""
    return b"%d" % cell.as_py() if types.is_integer(cell.type) else cell.as_buffer().to_pybytes()


def as_text(array: pa.Array) -> pa.Array:
    """Any flat array as a CSV file would hold it: NaN is null, and whole floats have no point."""
    array = decoded(array)
    if array.type in OFFSETS:
        return array
    if is_text(array.type):
        return array.cast(pa.large_binary())
    if not types.is_floating(array.type):
        return array.cast(pa.string())
    import pyarrow.compute as pc

    numbers = values(array).astype("f4" if array.type.byte_width < 8 else "f8")
    missing = nulls(array) | np.isnan(numbers)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        whole = (numbers == np.floor(numbers)) & (abs(numbers) < 2**53) & ~missing
    wholes = from_numpy(np.where(whole, numbers, 0).astype(np.int64), ~whole)
    others = from_numpy(numbers, missing | whole)
    return pc.coalesce(wholes.cast(pa.string()), others.cast(pa.string()))
