"""Short cuts for numbers that are plainly spelled, read many at a time in vector lanes.

Each says which cells it could read, and gives for those just what `numbers.read_number` would.
"""

from typing import NamedTuple

import numpy as np

from fastlogreg.features.cells import hashing
from fastlogreg.features.cells.hashing import hash_word
from fastlogreg.features.cells.modes import POINT
from fastlogreg.features.cells.numbers import (
    MINUS,
    POWERS,
    ZERO,
    ZEROS,
    canonical,
    float_key,
    join_digits,
    not_digits,
)
from fastlogreg.jit import Value


def read_short_wholes(word: Value, size: Value) -> tuple[Value, Value]:
    """Cells of up to eight bytes such as `-12` and `5.0`: their values, and which are such."""
    ending = word >> (8 * size - 16 & 63)
    size = np.where((size > 2) & (ending == POINT | ZERO << 8), size - 2, size)
    negative = (word & 255) == MINUS
    word = np.where(negative, word >> 8, word)
    size = np.where(negative, size - 1, size)
    digits = (word ^ ZEROS) << (64 - 8 * size & 63)
    padded = ((word & 255) == ZERO) & (size > 1)
    value = join_digits(digits).astype(np.int64)
    return np.where(negative, -value, value), (not_digits(digits) == 0) & (size > 0) & ~padded


LONG_WORDS = 3


class Decimals(NamedTuple):
    """Cells such as `-0.375` and `1700000000000`, as read."""

    number: Value  # not rounded
    digits: Value  # as one integer, with the sign
    mark: Value  # the decimal mark, or 0
    is_plain: Value  # which cells are such


def read_decimals(head: Value, tails: list[Value], size: Value, point: Value) -> Decimals:
    """Read cells by their first eight bytes, `head`, and the words that end them, last first."""
    negative = (head & 255) == MINUS
    head = np.where(negative, head >> 8, head)
    size = np.where(negative, size - 1, size)
    leading = (not_digits(head ^ ZEROS) | 1 << 63).trailing_zeros() >> 3
    mark = head >> 8 * leading & 255
    has_point = ((mark == POINT) | (mark == point)) & (leading < size)
    whole = np.where(has_point, join_digits((head ^ ZEROS) << (64 - 8 * leading & 63)), 0)
    trailing = np.where(has_point, size - leading - 1, size)

    parts, flaws = [], 0
    for index, tail in enumerate(tails):
        count = np.minimum(trailing - np.minimum(trailing, 8 * index), 8)
        digits = np.where(count > 0, (tail ^ ZEROS) & -(1 << (64 - 8 * count & 63)), 0)
        parts.append(join_digits(digits))
        flaws |= not_digits(digits)
    rest = parts[0] + parts[1] * 10**8 + parts[2] * 10**16

    power = _ten_to(np.where(has_point, trailing, 0))
    whole_part, top = (part.astype(np.int32).astype(np.float64) for part in (whole, parts[2]))
    fits = (whole_part * power + top * 1e16 < 9e18) & (trailing < len(POWERS))
    padded = ((head & 255) == ZERO) & (leading > 1) & (size > 1)
    is_plain = fits & (flaws == 0) & (leading > 0) & (trailing > 0) & ~padded

    value = whole * np.minimum(power, 1e18).astype(np.int64) + rest
    number = np.where(rest == 0, whole_part, value.astype(np.int64).astype(np.float64) / power)
    number, value = (np.where(negative, -each, each) for each in (number, value))
    return Decimals(number, value, np.where(has_point, mark, 0), is_plain)


def read_long_numbers(
    head: Value, tails: list[Value], size: Value, point: Value, thousands: Value, seed: Value
) -> tuple[Value, Value, Value]:
    """The keys and values of `Decimals`, and which are such and lack the `thousands` mark."""
    number, digits, mark, is_plain = read_decimals(head, tails, size, point)
    fraction, has_point = canonical(number), mark != 0
    key = np.where(has_point, float_key(fraction, seed), hash_word(digits, seed, hashing.WHOLE))
    is_plain &= ~(has_point & (mark == thousands))
    return key, np.where(has_point, fraction, number + 0.0), is_plain


def _ten_to(exponent: Value) -> Value:
    """Ten to a power, as exact as `POWERS`."""
    power = exponent.astype(np.int32).astype(np.float64) * 0 + 1
    for bit in 1, 2, 4, 8, 16:
        power = np.where(exponent & bit != 0, power * 10.0**bit, power)
    return power
