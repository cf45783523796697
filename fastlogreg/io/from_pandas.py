"""Columns of pandas or Python values as Arrow arrays, of a type that their values decide."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fastlogreg.io import arrays
from fastlogreg.io.nested import SEQUENCES
from fastlogreg.io.values import NUMBER_MAP, TEXT_MAP, array_of, cell_text, json_or_text

PANDAS_TYPES = ("pandas.period", "pandas.interval")


def to_arrow(values: Any) -> pa.Array:
    """A column of Python or pandas values. Mixed types go as text, for their column to read."""
    kind = getattr(getattr(values, "categories", values), "dtype", None)
    if type(kind).__name__ in ("IntervalDtype", "PeriodDtype"):  # which Arrow holds as bare numbers
        return pa.array([cell_text(value) for value in values], pa.string())
    is_objects = getattr(values, "dtype", np.dtype(object)) == np.dtype(object)
    if is_objects and (maps := _as_maps(values)) is not None:
        return maps
    try:
        array = pa.array(values, from_pandas=True)
        # Among objects pyarrow would turn True into 1.0, and a number into a time.
        if not is_objects or array.type == pa.string() or _is_uniform(values, array.type):
            return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        pass

    def as_bytes(value: Any) -> bytes:
        return json_or_text(value).encode(errors="surrogateescape")

    if any(isinstance(value, SEQUENCES) for value in values):
        lists = (value if isinstance(value, SEQUENCES) else [value] for value in values)
        return pa.array([list(map(as_bytes, items)) for items in lists], pa.list_(pa.binary()))
    return pa.array(list(map(as_bytes, values)), pa.binary())


def _as_maps(values: Any) -> pa.Array | None:
    """Dicts, or the lists of pairs that pyarrow makes of maps, as Arrow maps; else None."""

    def is_pairs(value: object) -> bool:
        pair = value[0] if isinstance(value, list) and value else None
        return isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str)

    filled = (value for value in values if isinstance(value, Mapping) or not _is_blank(value))
    if not (isinstance(first := next(filled, None), Mapping) or is_pairs(first)):
        return None
    dicts = [dict(value) if is_pairs(value) else value for value in values]
    if not all(isinstance(each, Mapping) or _is_blank(each) for each in dicts):
        return array_of(dicts, pa.string())
    items = (item for each in dicts if isinstance(each, Mapping) for item in each.values())
    kinds = set(map(type, items)) - {type(None)}
    is_numbers = bool not in kinds and all(issubclass(kind, numbers.Real) for kind in kinds)
    return array_of(dicts, NUMBER_MAP if is_numbers else TEXT_MAP)


def _is_blank(value: object) -> bool:
    if isinstance(value, SEQUENCES):
        return not len(value)
    return not cell_text(value)


def _is_uniform(values: Any, kind: pa.DataType) -> bool:
    """Whether pyarrow's type suits some objects. Lists inside lists are text, as in JSON lines."""
    kinds = set(map(type, values)) - {type(None)}
    if list in kinds and pa.types.is_list(kind) and pa.types.is_list(kind.value_type):
        return False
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
