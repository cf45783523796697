"""INT96, the timestamp of Spark, Hive and Impala, which no one Arrow unit can hold.

Nanoseconds end in 2262, where pyarrow wraps around silently. Microseconds reach the common
placeholder 9999-12-31, but drop Impala's last three digits. So the values decide.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from fastlogreg.io import arrays

NANOSECOND_RANGE_MS = 2**63 // 10**6

Int96Reader = Callable[[str], Iterable[pa.Array]]  # a column's values in a given unit


def reading_unit(read: Int96Reader) -> str:
    """Nanoseconds, unless some value is out of their range."""
    is_far = any((abs(_ticks(part)) >= NANOSECOND_RANGE_MS).any() for part in read("ms"))
    return "us" if is_far else "ns"


def output_unit(read: Int96Reader) -> str:
    """Microseconds, which will hold other files' values too, unless they would drop digits."""
    has_nanoseconds = any((_ticks(part) % 1000).any() for part in read("ns"))
    return reading_unit(read) if has_nanoseconds else "us"


def _ticks(times: pa.Array) -> np.ndarray:
    return arrays.values(times)[~arrays.nulls(times)]
