import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import fastlogreg
from fastlogreg.runtime import memory
from fastlogreg.runtime.memory import BufferPool, release_freed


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

    clicks(20_000).to_csv(tmp_path / "a.csv", index=False)
    train = "train", "a.csv", "--label", "click", "--epochs", "1", "--threads", "2", "-o"
    cli(*train, "usual")
    expected = cli("predict", "usual", "a.csv").stdout
    without_posix(*train, "m")
    assert without_posix("predict", "m", "a.csv") == expected


@pytest.mark.parametrize(("rows", "calls"), [(100, 1), (50_000, 0)])
def test_only_a_small_input_does_without_huge_pages(clicks, tmp_path, monkeypatch, rows, calls):
    avoid = Mock()
    monkeypatch.setattr("fastlogreg.commands.training.avoid_huge_pages", avoid)
    clicks(rows).to_csv(tmp_path / "a.csv", index=False)
    fastlogreg.train(tmp_path / "a.csv", "click", tmp_path / "m", epochs=1)
    assert avoid.call_count == calls
