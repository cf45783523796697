from typing import Any, NamedTuple

import numpy as np
import pytest
from numba.core import config

from fastlogreg.jit import (
    Memory,
    Var,
    array_at,
    for_range,
    if_,
    kernel,
    lowest_bit,
    traced,
    traced_kernel,
)


@traced(np.float64)
def _move(source, places, target, count):
    own = [places[index] for index in range(4)]
    source.prefetch(10**9)
    pairs = source.gather(own, 2)
    target.scatter(own[::-1], pairs)
    total = Var(source.load_some(0, 8, count, 100).fold().astype(np.float64))
    with if_(count > 2):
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


@traced_kernel()
def copy_some(source, target, count):
    target.store_some(1, source.load(0, 8), count)


@pytest.mark.parametrize("count", [-1, 0, 3, 8, 20])
def test_a_masked_store_leaves_the_rest_alone(count):
    stored = min(max(count, 0), 8)
    target = np.full(12, -1, "f4")
    copy_some(np.arange(8.0), target[: 1 + stored], count)
    assert target.tolist() == [-1, *range(stored), *[-1] * (11 - stored)]


@kernel
def by_address(address, size):
    return lowest_bit(array_at(address, size, np.int32(0))[size - 1])


def test_memory_by_its_address():
    array = np.array([1, 2, 48], np.int32)
    assert by_address(array.ctypes.data, 3) == 4


class Terms(NamedTuple):
    values: Any
    factor: Any
    extra: Any


@traced_kernel(np.float64)
def scaled_sum(terms, start):
    total = Var(terms.values.zeros(1))
    for at in for_range(start, terms.values.size, 3):
        total.add(terms.values[at] * terms.factor)
    if terms.extra is not None:
        total.set(total.get() + terms.extra)
    return total.get()


@pytest.mark.parametrize("extra", [None, 0.5])
@pytest.mark.parametrize("start", [0, 4, 12])
def test_a_traced_kernel_takes_named_tuples_and_none(start, extra):
    values = np.arange(12.0).reshape(3, 4) ** 2
    expected = 2 * values.ravel()[start::3].sum() + (extra or 0)
    assert scaled_sum(Terms(values, 2, extra), start) == expected


def test_each_variant_of_a_traced_kernel_has_its_own_name():
    def adding(amount):
        @traced_kernel(np.int64, f"plus{amount}")
        def add(number):
            return number + amount

        return add

    kernels = [adding(1), adding(2)]
    assert [each(10) for each in kernels] == [11, 12]
    assert [each._cache.name for each in kernels] == [f"{__name__}.add_plus{n}" for n in (1, 2)]


@traced_kernel()
def views(matrix, address, out):
    octets, far = matrix.view(np.uint8), out.elsewhere(address, matrix.size, np.uint16)
    parts = *matrix.shape, octets.size, octets[9], far[2], Memory.first(matrix.shape[1], 8).bits()
    for at, part in enumerate(parts):
        out.store(at, part)


def test_shapes_views_and_memory_elsewhere():
    matrix, far = np.arange(6, dtype="i4").reshape(2, 3) * 1001, np.arange(6, dtype="u2") * 30_000
    views(matrix, far.ctypes.data, out := np.empty(6, np.int64))
    assert out.tolist() == [2, 3, matrix.nbytes, matrix.tobytes()[9], far[2], 0b111]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_first_of_equal_places_is_scattered_last(dtype):
    @traced_kernel()
    def scatter(source, places, target):
        target.scatter([places[index] for index in range(4)], source.load(0, 8))

    scatter(np.arange(8, dtype=dtype), np.array([2, 0, 0, 0]), target := np.empty(4, dtype))
    assert target.tolist() == [2, 3, 0, 1]


def test_memory_obeys_the_bounds_check_and_refuses_strides(monkeypatch):
    @traced_kernel(np.float64)
    def four(source, at):
        return source.load(at, 4).fold()

    monkeypatch.setattr(config, "BOUNDSCHECK", 1)
    inside = np.arange(20.0)[5:15]
    assert four(inside, 6) == inside[6:].sum()
    for at in -1, 7:
        with pytest.raises(IndexError):
            four(inside, at)
    with pytest.raises(TypeError, match="C-contiguous"):
        four(inside[::2], 0)


def test_the_lowest_bit_in_every_place():
    masks = np.uint64(2**64 - 3) << np.arange(64, dtype=np.uint64)
    lowest = kernel(lambda mask: lowest_bit(mask))
    assert [lowest(mask) for mask in masks] == list(range(64))


REFUSED = {
    "only counts up": lambda a: list(for_range(9, a.size, -1)),
    "float64 would be cut to int64": lambda a: list(for_range(0, a.size * 0.5)),
    "one lane is needed": lambda a: if_(a.load(0, 4) > 0).__enter__(),
    "float64 would be cut to int32": lambda a: Var(a[0]).add(0.5),
    "float32 would be cut to int64": lambda a: a[a[0].astype("f4")],
    "float32 would be cut to int32": lambda a: a[0].astype("f4"),
    "not indexed from its end": lambda a: a[-1],
    "not iterable": lambda a: sum(a),
    "booleans as uint8": lambda a: a.view(bool)[0],
    "do not divide among 3": lambda a: a.scatter([0, 1, 2], a.load(0, 4)),
}


@pytest.mark.parametrize("problem", REFUSED)
def test_what_cannot_be_traced_is_refused(problem):
    with pytest.raises((TypeError, ValueError, IndexError), match=problem):
        traced_kernel(np.int32)(REFUSED[problem])(np.arange(4, dtype="i4"))


def test_a_keyword_is_not_dropped_on_its_way_to_a_traced_function():
    @traced(np.int64)
    def plus(number, more=0):
        return number + more

    with pytest.raises(TypeError, match="by position"):
        kernel(lambda number: plus(number, more=1))(1)


def test_a_view_as_larger_elements_and_a_number_as_a_condition():
    @traced_kernel(np.int64)
    def words_if(octets, condition):
        size = Var(condition * 0)
        with if_(condition):
            size.set(octets.view(np.uint32).size)
        return size.get()

    assert [words_if(np.zeros(14, "u1"), condition) for condition in (0, 2)] == [0, 3]
