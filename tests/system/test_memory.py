import numpy as np
import pytest

from fastlogreg.system.memory import Recycler, release_freed


def borrow(recycler, count, fill=None):
    array = np.ndarray(count, np.int32, recycler.lend(4 * count))
    if fill is not None:
        array[:] = fill
    return array


def test_a_buffer_is_lent_again_only_once_its_last_view_has_gone():
    recycler = Recycler()
    view = borrow(recycler, 1000, fill=1)[10:].reshape(-1, 2).T
    other = borrow(recycler, 1000, fill=2)
    assert (view == 1).all()
    del view
    assert (borrow(recycler, 900) == 1).all()
    assert (other == 2).all()


def test_a_buffer_that_is_too_small_or_released_is_not_lent_again():
    recycler = Recycler()
    borrow(recycler, 1000, fill=1)
    assert not borrow(recycler, 2000).any()
    borrow(recycler, 1000, fill=1)
    release_freed()
    assert not borrow(recycler, 1000).any()


def test_no_room_is_a_memory_error():
    with pytest.raises(MemoryError):
        Recycler().lend(1 << 60)
