"""`exp` and `log` for lanes, from arithmetic alone, to the precision of their dtype.

The C library's would take lanes one at a time, and round differently from machine to machine.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastlogreg.jit.lanes import UFUNCS, Lanes, Value

LN2_HIGH = 0.693359375  # short, so that its multiples are exact
LN2_LOW = -2.1219444005469058e-4


def exp(x: Lanes) -> Lanes:
    """What `np.exp` does to lanes, for any float."""
    info = _info(x)
    limit = (info.maxexp + info.nmant + 1) * math.log(2)  # beyond it, the result is 0 or infinity
    factor, exponent = _split_exp(np.minimum(np.maximum(x, -limit), limit))
    # In two halves, each a normal number, so that only the last product overflows or underflows.
    exponent = exponent.astype(np.int16).astype(exponent.dtype)
    half = exponent >> 1
    return factor * _two_to(half, x.dtype) * _two_to(exponent - half, x.dtype)


def log(x: Value) -> Value:
    """What `np.log` does to lanes, for any float."""
    info, integer = _info(x), f"i{x.dtype.itemsize}"
    is_subnormal = x < info.smallest_normal
    bits = np.where(is_subnormal, x * 2.0**info.nmant, x).view(integer)
    # x = factor * 2^power, with the factor from sqrt(1/2) to sqrt(2), so that nothing cancels.
    exponent = bits - np.array(math.sqrt(0.5), x.dtype).view(integer).item() >> info.nmant
    factor = (bits - (exponent << info.nmant)).view(x.dtype)
    power = np.where(is_subnormal, exponent - info.nmant, exponent).astype(np.int32).astype(x.dtype)
    finite = power * LN2_HIGH + (_log_series(factor) + power * LN2_LOW)
    other = np.where(x == 0, -np.inf, np.where(x < 0, np.nan, x))
    return np.where((x > 0) & (x < np.inf), finite, other)


def exp_nonpositive(x: Value) -> Value:
    """`np.exp` for x up to 0 only, which is quicker in lanes. There it stops short of zero."""
    if not isinstance(x, Lanes):
        return np.exp(x)
    factor, exponent = _split_exp(np.maximum(x, _info(x).minexp * math.log(2)))
    return factor * _two_to(exponent, x.dtype)


def log_1_to_2(x: Value) -> Value:
    """`np.log` for x from 1 to 2 only, which is quicker in lanes."""
    return _log_series(x) if isinstance(x, Lanes) else np.log(x)


def _info(x: Value) -> np.finfo:
    return np.finfo(x.of_kind("f", "exp or log").dtype)


def _split_exp(x: Value) -> tuple[Lanes, Lanes]:
    """exp(x) as a factor near 1 and a power of two, which is in the low bits of an integer."""
    mantissa = _info(x).nmant
    rounder = 1.5 * 2.0**mantissa  # adding it leaves a whole number in the lowest bits
    shifted = x * (1 / math.log(2)) + rounder
    power = shifted - rounder
    rest = x - power * LN2_HIGH - power * LN2_LOW
    terms = [1 / math.factorial(n) for n in range(8 if mantissa < 24 else 14)]
    return _polynomial(rest, terms), shifted.view(f"i{x.dtype.itemsize}")


def _two_to(exponent: Lanes, dtype: np.dtype) -> Lanes:
    info = np.finfo(dtype)
    return (exponent + (info.maxexp - 1) << info.nmant).view(dtype)


def _log_series(x: Lanes) -> Lanes:
    """2 * atanh((x - 1) / (x + 1)), with terms enough for x from 1/2 to 2."""
    ratio = (x - 1) / (x + 1)
    terms = [2 / (2 * n + 1) for n in range(7 if _info(x).nmant < 24 else 16)]
    return ratio * _polynomial(ratio * ratio, terms)


def _polynomial(x: Lanes, coefficients: Sequence[Value]) -> Lanes:
    """By Estrin's scheme, whose steps do not wait for each other as Horner's do."""
    if len(coefficients) == 1:
        return coefficients[0]
    pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
    joined = [low + high * x for low, high in pairs]
    return _polynomial(x * x, [*joined, *coefficients[2 * len(joined) :]])


UFUNCS[np.exp], UFUNCS[np.log] = exp, log
