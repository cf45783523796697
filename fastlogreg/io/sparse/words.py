"""What the kernels that cut lines share: small steps over words, and finding a name's column."""

from collections.abc import Mapping

import numpy as np

from fastlogreg.io.sparse.marks import COLON, NEWLINE, SPACE
from fastlogreg.jit import helper

TAB, RETURN, ZERO, NINE, PLUS, MINUS, POINT = b"\t\r09+-."
FNV_BASIS, FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3
U64 = np.uint64


def name_table(columns: Mapping[bytes, int]) -> np.ndarray:
    """An open hash table for `find_column`: rows of a name's hash, and its column plus one."""
    table = np.zeros((4 << len(columns).bit_length(), 2), U64)
    for name, column in columns.items():
        key = FNV_BASIS
        for byte in name:
            key = (key ^ byte) * FNV_PRIME % 2**64
        at = key % len(table)
        while table[at, 1]:
            at = (at + 1) % len(table)
        table[at] = key, column + 1
    return table.view(np.int64)


@helper
def find_column(
    table: np.ndarray, data: np.ndarray, at: int, end: int, other: int
) -> tuple[int, int]:
    """The column of the name at a place, or else `other`; and the name's end."""
    key = U64(FNV_BASIS)
    while at < end and data[U64(at)] > SPACE and data[U64(at)] != COLON:
        key = (key ^ U64(data[U64(at)])) * U64(FNV_PRIME)
        at += 1
    last = U64(len(table) - 1)
    slot = key & last
    while table[slot, 1] and U64(table[slot, 0]) != key:
        slot = slot + U64(1) & last
    return table[slot, 1] - 1 if table[slot, 1] else other, at


@helper
def line_start(data: np.ndarray, at: int, end: int) -> int:
    """A line's first word, past any byte order mark that joining files has left there."""
    if end - at >= 3 and data[at] == 0xEF and data[at + 1] == 0xBB and data[at + 2] == 0xBF:
        at += 3
    return word_start(data, at, end)


@helper
def word_start(data: np.ndarray, at: int, end: int) -> int:
    """The first byte from a place on that is not white space, or else `end`."""
    while at < end and data[U64(at)] <= SPACE:
        at += 1
    return at


@helper
def word_end(data: np.ndarray, at: int, end: int) -> int:
    """The first white space from a place on, or else `end`."""
    while at < end and data[U64(at)] > SPACE:
        at += 1
    return at


@helper
def trimmed_end(data: np.ndarray, start: int, end: int) -> int:
    """The end of some text without the white space that closes it."""
    while start < end and data[U64(end - 1)] <= SPACE:
        end -= 1
    return end


@helper
def digits_end(data: np.ndarray, at: int) -> int:
    """The first byte from a place on that is no digit, as a line's last never is."""
    while ZERO <= data[U64(at)] <= NINE:
        at += 1
    return at


@helper
def holds(data: np.ndarray, start: int, end: int, byte: int) -> bool:
    """Whether some text has a byte."""
    while start < end and data[U64(start)] != byte:
        start += 1
    return start < end


@helper
def starts_number(data: np.ndarray, at: int) -> bool:
    """Whether a digit is at a place, perhaps after a sign and a point."""
    at += data[U64(at)] == PLUS or data[U64(at)] == MINUS
    at += data[U64(at)] == POINT
    return ZERO <= data[U64(at)] <= NINE


@helper
def is_white(data: np.ndarray, at: int) -> bool:
    """Whether a control character is a tab, or a carriage return at the end of its line."""
    return data[at] == TAB or (data[at] == RETURN and data[at + 1] in (RETURN, NEWLINE))
