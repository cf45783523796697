"""Times as seconds since 1970: in UTC if they carry a zone, else as written."""

import contextlib
import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg.io import arrays

ISO = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d)")
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def is_time(kind: pa.DataType) -> bool:
    return types.is_timestamp(kind) or types.is_date(kind)


def parse_time(text: str, format: str | None) -> float:
    """NaN if the text is not a time."""
    text = text.strip()
    try:
        if format:
            time = datetime.strptime(re.sub(r"^(\d+)\.0$", r"\1", text), format)
        elif ISO.match(text):
            time = datetime.fromisoformat(text.removesuffix(" UTC"))
        else:
            return np.nan
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() // 1
    except (ValueError, OverflowError):
        return np.nan


def seconds(array: pa.Array, format: str | None) -> np.ndarray:
    array = arrays.decoded(array)
    if is_time(array.type):
        unit = PER_SECOND.get(getattr(array.type, "unit", "ms"), 1)
        ticks = arrays.values(array)
        whole = ticks * 86400.0 if types.is_date32(array.type) else ticks // unit
        return np.where(arrays.nulls(array), np.nan, whole)
    text = _without_empties(arrays.as_text(array))
    if not format:
        # pyarrow is far faster, but takes only a column that is all zoned or all not.
        for zone in (None, "UTC"):
            with contextlib.suppress(pa.ArrowException):
                text.slice(0, 8).cast(pa.timestamp("ns", zone))  # failing is slow, so fail early
                return seconds(text.cast(pa.timestamp("ns", zone)), None)
    coded = text.dictionary_encode()
    distinct = (cell.decode(errors="replace") for cell in arrays.to_bytes(coded.dictionary))
    parsed = np.array([*(parse_time(cell, format) for cell in distinct), np.nan])
    return parsed[np.where(arrays.nulls(coded), -1, arrays.values(coded.indices))]


def _without_empties(text: pa.Array) -> pa.Array:
    data, offsets = arrays.text_buffers(text)
    return arrays.from_text_buffers(data, offsets, arrays.nulls(text) | (np.diff(offsets) == 0))
