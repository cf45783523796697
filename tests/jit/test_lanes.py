"""Each low-level trick against its plain form."""

import numpy as np
import pytest

from fastlogreg.jit import Total, array_at, kernel, lowest_bit, steps, traced, when

RANDOM = np.random.default_rng(0)


def in_lanes(formula, name, *arrays):
    @traced()
    def apply(out, *inputs):
        for at in steps(0, out.size, 8):
            out.store(at, formula(*(each.load(at, 8) for each in inputs)))

    def run(*arguments):
        apply(*arguments)

    out = np.empty_like(formula(*arrays))
    kernel(run, name)(out, *arrays)
    return out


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


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_exp_and_log_are_exact_to_a_few_bits(dtype):
    below, between = (
        -np.geomspace(1e-9, 80, 8000, dtype=dtype),
        np.linspace(1, 2, 8000, dtype=dtype),
    )
    close = 4 * np.finfo(dtype).eps
    np.testing.assert_allclose(
        in_lanes(lambda x: np.exp(x), "exp", below), np.exp(below), rtol=close
    )
    np.testing.assert_allclose(
        in_lanes(lambda x: np.log(x), "log", between), np.log(between), rtol=close
    )
    assert (in_lanes(lambda x: np.exp(x), "exp", np.full(8, -np.inf, dtype)) < 1e-37).all()


@traced(np.float64)
def _move(source, places, target, count):
    own = [places[index] for index in range(4)]
    source.prefetch(10**9)
    pairs = source.gather(own, 2)
    target.scatter(own[::-1], pairs)
    total = Total(source.load_some(0, 8, count, 100).fold().astype(np.float64))
    with when(count > 2):
        total.add((pairs > 5).bits())
    return total.get()


@kernel
def move(source, places, target, count):
    return _move(source, places, target, count)


@pytest.mark.parametrize("count", [0, 3])
def test_gathers_scatters_masks_and_branches(count):
    source, places, target = np.arange(10, dtype="f4"), np.array([8, 0, 4, 6]), np.zeros(10, "f4")
    total = move(source, places, target, count)
    assert target.tolist() == [4, 5, 0, 0, 0, 1, 8, 9, 6, 7]
    assert total == source[:count].sum() + 100 * (8 - count) + (count > 2) * 0b11000011


@kernel
def by_address(address, size):
    return lowest_bit(array_at(address, size, np.int32(0))[size - 1])


def test_memory_by_its_address():
    array = np.array([1, 2, 48], np.int32)
    assert by_address(array.ctypes.data, 3) == 4
