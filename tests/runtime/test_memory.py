import threading
import time
import weakref

import numpy as np
import pytest

from fastlogreg.runtime import memory
from fastlogreg.runtime.memory import BufferPool, release_freed
from tests.helpers import LINUX_ONLY


def borrow(recycler, count, fill=None):
    array = np.ndarray(count, np.int32, recycler.lend(4 * count))
    if fill is not None:
        array[:] = fill
    return array


def test_a_buffer_is_lent_again_only_once_its_last_view_has_gone():
    recycler = BufferPool()
    view = borrow(recycler, 1000, fill=1)[10:].reshape(-1, 2).T
    other = borrow(recycler, 1000, fill=2)
    assert (view == 1).all()
    del view
    assert (borrow(recycler, 900) == 1).all()
    assert (other == 2).all()


def test_a_buffer_that_is_too_small_or_released_is_not_lent_again():
    recycler = BufferPool()
    borrow(recycler, 1000, fill=1)
    assert not borrow(recycler, 2000).any()
    borrow(recycler, 1000, fill=1)
    release_freed()
    assert not borrow(recycler, 1000).any()


def test_no_room_is_a_memory_error():
    with pytest.raises(MemoryError):
        BufferPool().lend(1 << 60)


@pytest.fixture
def mappings(monkeypatch):
    """Weak references to what is mapped, as in a process of ours."""
    made, mapped = [], memory._mapped

    def mapping(size):
        made.append(weakref.ref(new := mapped(size)))
        return new

    monkeypatch.setattr(memory, "_is_ours", True)
    monkeypatch.setattr(memory, "_mapped", mapping)
    return made


@LINUX_ONLY
def test_warmed_memory_is_held_until_the_body_ends_however_it_ends(mappings):
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt), memory.warming(3 * memory.WARMING_STEP):
        for _ in range(10_000):
            if len(mappings) < 3:
                time.sleep(0.001)
        assert [len(mapping()) for mapping in mappings] == [memory.WARMING_STEP] * 3
        raise KeyboardInterrupt
    assert [mapping() for mapping in mappings] == [None] * 3
    assert threading.active_count() <= threads


@LINUX_ONLY
@pytest.mark.parametrize("is_ours", [True, False])
def test_nothing_is_warmed_under_a_cap_or_in_a_process_of_others(mappings, monkeypatch, is_ours):
    monkeypatch.setattr(memory, "_is_ours", is_ours)
    if is_ours:
        monkeypatch.setattr("resource.getrlimit", lambda _: (1 << 40, 1 << 40))
    before = set(threading.enumerate())
    with memory.warming(memory.WARMING_STEP):
        assert set(threading.enumerate()) <= before
    assert not mappings
