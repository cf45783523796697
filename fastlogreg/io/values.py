"""Arrow arrays of a given type from Python values. `pyarrow.array` would import pandas."""

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg.io import arrays

NUMBER_MAP = pa.map_(pa.string(), pa.float64())
TEXT_MAP = pa.map_(pa.string(), pa.string())


def cell_text(value: object) -> str:
    """A Python value as a CSV file would hold it."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    text = str(value)
    missing = not isinstance(value, str) and text in ("None", "nan", "NaN", "<NA>", "NaT")
    return "" if missing else text


def array_of(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Values as text, numbers, booleans, or lists, maps or structs of those.

    Anything can be text: a list or a dict as its JSON. Where a list is due, any other value is its
    only item; where a dict is, any other value is null.
    """
    if types.is_map(kind) or types.is_struct(kind):
        return _from_dicts([each if isinstance(each, Mapping) else None for each in values], kind)
    missing = _are_none(values)
    if types.is_list(kind):
        lists = [
            each if type(each) is list else [] if each in (None, "") else [each] for each in values
        ]
        items = array_of(list(itertools.chain.from_iterable(lists)), kind.value_type)
        return arrays.from_items(items, arrays.offsets_of(lists), missing)
    if types.is_string(kind):
        texts = [_utf8(each if type(each) is str else json_or_text(each)) for each in values]
        return arrays.from_bytes(texts, missing)
    missing |= np.array([each == "" for each in values], bool)
    filled = [each or 0 for each in values]
    numbers = np.array(filled, np.float64 if types.is_floating(kind) else np.int64)
    return arrays.from_numpy(numbers, missing).cast(kind)


def _from_dicts(dicts: list[Mapping[Any, Any] | None], kind: pa.DataType) -> pa.Array:
    filled, valid = [each or {} for each in dicts], arrays.validity(_are_none(dicts))
    if types.is_struct(kind):
        fields = [array_of([each.get(f.name) for each in filled], f.type) for f in kind]
        return pa.Array.from_buffers(kind, len(dicts), [valid], children=fields)
    keys = array_of([key for each in filled for key in each], kind.key_type)
    # pyarrow 21 aborts if a map's keys have validity bits, even with none null.
    keys = pa.Array.from_buffers(keys.type, len(keys), [None, *keys.buffers()[1:]])
    items = array_of([item for each in filled for item in each.values()], kind.item_type)
    pairs = pa.Array.from_buffers(kind.field(0).type, len(keys), [None], children=[keys, items])
    buffers = [valid, pa.py_buffer(arrays.offsets_of(filled))]
    return pa.Array.from_buffers(kind, len(dicts), buffers, children=[pairs])


def _are_none(values: Sequence[object]) -> np.ndarray:
    return np.array([each is None for each in values], bool)


def json_or_text(value: object) -> str:
    """A list or a dict as its JSON, and any other value as `cell_text`."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return cell_text(value)


def _utf8(text: str) -> bytes:
    """Half of a surrogate pair, which JavaScript leaves where it cuts a string, becomes `?`."""
    return text.encode(errors="replace")
