"""Each low-level trick against its plain form."""

import numpy as np
import pytest

from tests.helpers import in_lanes

RANDOM = np.random.default_rng(0)


def floats(a, b):
    clipped = np.maximum(np.minimum(a, 0.5), -b)
    return np.where(
        (a < b) | (a != a), np.sqrt(abs(a * b)) / (2 - b), np.floor(3 * clipped) - 1 / a
    )


def integers(a, b):
    mixed = (
        (a * 0x1E3779B97F4A7C15 ^ b >> 7) + (~a << 3 & b | 5) - a.astype(np.int32).astype(a.dtype)
    )
    return np.where(
        (a >= b) & (a != 3), mixed, np.bitwise_count(b >> 1 & 2**62 - 1).astype(a.dtype)
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_round_as_numpys_do(dtype):
    a, b = RANDOM.normal(size=(2, 800)).astype(dtype)
    a[::50] = np.nan
    np.testing.assert_array_equal(in_lanes(floats, "floats", a, b), floats(a, b))


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_integers_wrap_as_numpys_do(dtype):
    a, b = RANDOM.integers(0, 2**64, (2, 800), np.uint64).view(dtype)
    np.testing.assert_array_equal(in_lanes(integers, "integers", a, b), integers(a, b))
