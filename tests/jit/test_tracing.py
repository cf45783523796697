import numpy as np
import pytest

from fastlogreg.jit import Total, array_at, kernel, lowest_bit, traced, when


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
