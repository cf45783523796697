"""Each low-level trick against its plain form."""

import numpy as np
import pytest

from fastlogreg.jit import traced_kernel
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


def signs(a, b):
    return np.where((a <= b) ^ (a == 1) ^ (b > 2), -a, 1 << (b & 31)) + (3 - a) + (6 ^ b) + (9 | a)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_comparisons_and_reflected_operators(dtype):
    a, b = np.random.default_rng(1).integers(-4, 5, (2, 800)).astype(dtype)
    np.testing.assert_array_equal(in_lanes(signs, "signs", a, b), signs(a, b))


@pytest.mark.parametrize("old", ["i1", "u1", "i4", "u4", "u8", "f4", "f8"])
def test_conversions_are_numpys(old):
    random, news = np.random.default_rng(2), ("i2", "u2", "i8", "u8", "f4", "f8")
    is_float = old[0] == "f"  # out of an integer's range, a float converts to anything
    a = (random.uniform(0, 30_000, 8) if is_float else random.integers(-(2**62), 2**62, 8)).astype(
        old
    )

    @traced_kernel(variant=old)
    def convert(source, *outs):
        for out in outs:
            out.store(0, source.load(0, 8).astype(out.dtype))

    convert(a, *(outs := [np.empty(8, new) for new in news]))
    assert [out.tolist() for out in outs] == [a.astype(new).tolist() for new in news]


A = np.random.default_rng(3).integers(1, 1000, 8) * 2 ** np.arange(8)
ARRANGEMENTS = {
    "slice": (lambda a: a[6:0:-2], A[6:0:-2]),
    "picks": (lambda a: a[[7, 0, 0, 3]], A[[7, 0, 0, 3]]),
    "tile": (lambda a: a[:2].tile(8), np.tile(A[:2], 4)),
    "repeat": (lambda a: a[:4].repeat(3), A[:4].repeat(3)),
    "concatenate": (
        lambda a: np.concatenate([a[6:], a[:2], a[4:6], a[2:4]]),
        A[[6, 7, 0, 1, 4, 5, 2, 3]],
    ),
    "narrower": (lambda a: a[:2].astype("i4") - a, np.tile(A[:2], 4) - A),
    "constant": (lambda a: a.constant([3, -1, 4]), np.array([3, -1, 4])),
    "view": (lambda a: a.view(np.uint16), A.view(np.uint16)),
    "fold": (lambda a: a.fold(2), A.reshape(4, 2).sum(axis=0)),
    "negated": (lambda a: -a.astype("f4"), -A.astype("f4")),
    "bits": (lambda a: (a > 5000).bits(), np.packbits(A > 5000, bitorder="little")),
    "trailing_zeros": (lambda a: a.trailing_zeros(), np.bitwise_count((A & -A) - 1)),
}


@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_lanes_are_arranged_as_arrays_are(name):
    formula, expected = ARRANGEMENTS[name]

    @traced_kernel(variant=name)
    def arrange(source, out):
        lanes = formula(source.load(0, 8))
        assert len(lanes) == len(expected)
        out.store(0, lanes)

    arrange(A, out := np.empty_like(expected))
    np.testing.assert_array_equal(out, expected)


def test_a_python_branch_on_lanes_is_refused():
    with pytest.raises(TypeError, match=r"use np\.where"):
        in_lanes(lambda a: a if a[:1] > 0 else -a, "branch", A)


MIXES = {
    "half": lambda a, b: a * 0.5,
    "integer_by_float": lambda a, b: a * (b.astype("f8") / 7),
    "mask_by_float": lambda a, b: (a > b) * b.astype("f4"),
    "mask_by_number": lambda a, b: (a > b) * 3,
    "below_fraction": lambda a, b: a < 0.5,
    "small_by_large": lambda a, b: a.astype("i1") * (b << 40),
    "where_fraction": lambda a, b: np.where(a > b, a, 0.25),
    "where_numbers": lambda a, b: np.where(a & 2, 1, 0.25),
    "truth": lambda a, b: (a * 2).astype(bool),
    "magnitude": lambda a, b: abs(a) + np.abs(b),
    "numpy_scalar": lambda a, b: np.float64(1.5) - np.int64(3) * a,
    "rounding": lambda a, b: np.rint(a * 0.5) + np.ceil(b * 0.25) * np.trunc(b * 0.75),
    "larger_of": lambda a, b: np.maximum(0.5, a) + np.minimum(a, b * 0.5),
}


@pytest.mark.parametrize("name", MIXES)
def test_mixed_dtypes_give_what_numpy_does(name):
    a, b = np.random.default_rng(4).integers(-9, 9, (2, 80))
    formula = MIXES[name]
    found = in_lanes(lambda *each: formula(*each) * 1, name, a, b)
    np.testing.assert_array_equal(found, formula(a, b))


REFUSED = {
    "no np.sin": lambda a: np.sin(a * 1.0),
    "no np.add.reduce": lambda a: np.add.reduce(a),
    "no np.maximum with dtype=": lambda a: np.maximum(a, 1, dtype="f4"),
    "no implementation found for 'numpy.clip'": lambda a: np.clip(a, 0, 1),
    "no implementation found for 'numpy.concatenate'": lambda a: np.concatenate([a, a], dtype="f4"),
    "joined in twos": lambda a: np.concatenate([a, a, a]),
    "int64 have no `/`": lambda a: a / 2,
    "int64 have no `sqrt`": lambda a: np.sqrt(a),
    "int64 have no `exp or log`": lambda a: np.exp(a),
    "float64 have no `&`": lambda a: a * 1.0 & 1,
    "bool have no `-`": lambda a: (a > 1) - (a > 2),
    "unsupported operand": lambda a: a // 2,
    "shifted by 64": lambda a: a << 64,
    "300 out of bounds": lambda a: a.astype("u1") == 300,
    "-1 out of bounds": lambda a: a.astype("u8") > -1,
    "cannot hold 0.5": lambda a: a.constant([0.5]),
    "cannot hold float16": lambda a: a.astype("f2"),
    "cannot be tiled": lambda a: a + a[:3],
    "never leaves 1": lambda a: a[:6].fold(),
    "out of range": lambda a: a[[8]],
    "int64 would be cut to the uint8": lambda a: a.astype("u1") == a[:1],
    "would be cut to int64": lambda a: a * 0.5,
}


@pytest.mark.parametrize("problem", REFUSED)
def test_what_lanes_cannot_do_is_refused(problem):
    @traced_kernel()
    def apply(source, out):
        out.store(0, REFUSED[problem](source.load(0, 8)))

    with pytest.raises((TypeError, ValueError, OverflowError, IndexError), match=problem):
        apply(A, np.empty(32, np.int64))
