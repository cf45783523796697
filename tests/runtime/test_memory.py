import os
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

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


@pytest.mark.parametrize(
    ("system", "machine", "pool"),
    [("linux", "x86_64", "jemalloc"), ("linux", "aarch64", None), ("darwin", "x86_64", None)],
)
def test_jemalloc_is_asked_for_only_where_pyarrow_has_it(monkeypatch, system, machine, pool):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        patch.setattr(os, "uname", lambda: SimpleNamespace(machine=machine), raising=False)
        patch.setattr(os, "environ", environment := {})
        memory.choose_arrow_allocator()
    assert environment.get("ARROW_DEFAULT_MEMORY_POOL") == pool


WITHOUT_POSIX = """
import mmap, os, signal, sys
import numba, pyarrow.compute, pyarrow.csv  # which must see the real system
from fastlogreg.cli.main import run

sys.platform = "win32"
sys.modules.update(dict.fromkeys(["resource", "fcntl", "termios"]))
for module, names in [
    (os, "sched_getaffinity register_at_fork fork uname pread getuid"),
    (signal, "SIGALRM SIGPIPE SIGHUP setitimer"),
    (mmap, "MADV_HUGEPAGE MADV_DONTNEED"),
]:
    for name in names.split():
        vars(module).pop(name, None)
run()
"""


def test_commands_need_nothing_that_windows_lacks(cli, clicks, tmp_path):
    def without_posix(*arguments):
        command = [sys.executable, "-c", WITHOUT_POSIX, *arguments]
        env = os.environ | {"PYTHONPATH": str(Path(memory.__file__).parents[2])}
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True, timeout=300)

    clicks(20_000).to_csv(tmp_path / "a.csv", index=False)  # enough to warm memory for
    train = "train", "a.csv", "--label", "click", "--epochs", "1", "--threads", "2", "-o"
    cli(*train, "usual")
    expected = cli("predict", "usual", "a.csv").stdout
    without_posix(*train, "m")
    assert without_posix("predict", "m", "a.csv") == expected
