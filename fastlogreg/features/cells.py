"""Reading one cell of text: it gets a key, and in a column of numbers also a value.

This is the rule. The readers in `tiles` are short cuts for plain cells, and are tested against it.
"""

import numpy as np

from fastlogreg.features.hashing import U64, hash_span
from fastlogreg.features.numbers import MINUS, POINT, TEXT, ZERO, read_number
from fastlogreg.jit import helper

SPACE = ord(" ")


@helper
def read_cell(
    data: np.ndarray, start: int, end: int, point: int, mode: int, seed: int
) -> tuple[int, float]:
    while start < end and data[U64(start)] <= SPACE:
        start += 1
    while start < end and data[U64(end - 1)] <= SPACE:
        end -= 1
    if mode != TEXT and start < end:
        return read_number(data, start, end, point, mode, seed)
    mark = data[U64(end - 2)] if end - start > 2 else 0
    if ((mark == POINT) | (mark == point)) and data[end - 1] == ZERO:
        at = start + (data[start] == MINUS)
        while ZERO <= data[at] <= ZERO + 9:
            at += 1
        if at == end - 2:  # `5.0`, as pandas writes ids in a column with gaps
            end = at
    return hash_span(data, start, end, seed), np.nan
