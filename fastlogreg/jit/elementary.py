"""`exp` and `log` from arithmetic alone, to the precision of their dtype.

The C library's would take lanes one at a time, and round differently from machine to machine.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

LN2_HIGH = 0.693359375  # short, so that its multiples are exact
LN2_LOW = -2.1219444005469058e-4


def _polynomial(x: Any, coefficients: Sequence[Any]) -> Any:
    """By Estrin's scheme, whose steps do not wait for each other as Horner's do."""
    if len(coefficients) == 1:
        return coefficients[0]
    pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
    joined = [low + high * x for low, high in pairs]
    return _polynomial(x * x, [*joined, *coefficients[2 * len(joined) :]])


def _layout(x: Any) -> tuple[np.dtype, int, int]:
    """The integer type of the same size, the bits of the mantissa, and the exponent's bias."""
    info = np.finfo(x.dtype)
    return np.dtype(f"i{x.dtype.itemsize}"), info.nmant, info.maxexp - 1


def exp(x: Any) -> Any:
    """For x up to 0. It stops at the smallest normal number, rather than reach zero."""
    integer, mantissa, bias = _layout(x)
    x = np.maximum(x, (1 - bias) * math.log(2))
    rounder = 1.5 * 2.0**mantissa  # adding it leaves a whole number in the lowest bits
    shifted = x * (1 / math.log(2)) + rounder
    power = shifted - rounder
    rest = x - power * LN2_HIGH - power * LN2_LOW
    terms = [1 / math.factorial(n) for n in range(8 if mantissa < 24 else 14)]
    return _polynomial(rest, terms) * (shifted.view(integer) + bias << mantissa).view(x.dtype)


def log(x: Any) -> Any:
    """For x from 1 to 2."""
    ratio = (x - 1) / (x + 1)
    terms = [2 / (2 * n + 1) for n in range(7 if _layout(x)[1] < 24 else 16)]
    return ratio * _polynomial(ratio * ratio, terms)
