"""Interruptions, full disks, odd installs and limits: nothing is lost, and nothing hangs."""

import concurrent.futures
import contextlib
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.exceptions import NotFittedError

import fastlogreg
from fastlogreg import LogisticRegression, limits
from fastlogreg.errors import DataError
from fastlogreg.io import chunk
from fastlogreg.persistence import model_file
from tests.helpers import LINUX_ONLY

PACKAGE = Path(fastlogreg.__file__).parent
PATIENCE = 90  # seconds, after which a process counts as hung
TRAIN = ("train", "log.csv", "--label", "click", "-o", "model")
PREDICT = ("predict", "model", "log.csv", "-o", "scores.csv")


@pytest.fixture
def folder(tmp_path, clicks):
    """A log, with an earlier model and earlier scores."""
    clicks(20_000).to_csv(tmp_path / "log.csv", index=False)
    LogisticRegression(epochs=1).fit(tmp_path / "log.csv", "click").save(tmp_path / "model")
    (tmp_path / "scores.csv").write_text("earlier")
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextlib.contextmanager
def python(folder, code, *arguments, env=None, **streams):
    env = dict(os.environ if env is None else env)
    installs = [folder / "package.zip", folder, PACKAGE.parent]
    env["PYTHONPATH"] = os.pathsep.join(map(str, installs))
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
    command = [sys.executable, "-c", code, *arguments]
    with subprocess.Popen(command, cwd=folder, env=env, bufsize=0, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def command(folder, *arguments, limit=None, before="", **keywords):
    code = (
        "import resource, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # a background job ignores it
        + (f"resource.setrlimit(resource.{limit[0]}, ({limit[1]},) * 2)\n" if limit else "")
        + f"{before}\nfrom fastlogreg.cli.main import run; run()"
    )
    return python(folder, code, *arguments, **keywords)


def ending(process):
    """The exit status and the last line of standard error."""
    status, lines = process.wait(PATIENCE), process.stderr.read().decode().splitlines()
    assert not any("Traceback" in line for line in lines), lines
    return status, "".join(lines[-1:])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("job", [TRAIN, PREDICT], ids=["train", "predict"])
def test_a_stopped_run_leaves_earlier_outputs_intact(folder, job, stop):
    before = contents(folder)
    piped = ["-" if word == "log.csv" else word for word in job]
    with command(folder, *piped, "--threads", "3") as process:
        rows = before["log.csv"] + before["log.csv"].split(b"\n", 1)[1] * 20
        process.stdin.write(rows)  # returns once several blocks are read; then the pipe is silent
        process.send_signal(stop)
        assert ending(process)[0] == (-stop if stop == signal.SIGKILL else 130)
    after = contents(folder)
    drafts = {name for name in after if stop == signal.SIGKILL and name.startswith(".")}
    assert {name: after[name] for name in after.keys() - drafts} == before


ON_IMPORT = """
import sys, time, weakref
def stop(*_):
    signal.raise_signal(signal.SIGINT)
def swallowed():
    try: stop()
    except KeyboardInterrupt: sys.excepthook(*sys.exc_info())
def wrapped():
    try: stop()
    except KeyboardInterrupt: raise ImportError("failed")
def dropped():
    weakref.finalize(set(), stop), time.sleep(5)
def unmapped():
    raise ImportError("failed to map segment")
class Finder:
    def find_spec(self, name, *_):
        if name == "{}": {}()
sys.meta_path.insert(0, Finder())
"""


@pytest.mark.parametrize(
    ("module", "event", "status", "line"),
    [
        ("argparse", "stop", 130, "interrupted"),
        ("numpy", "swallowed", 130, "interrupted"),
        ("pyarrow.parquet", "wrapped", 130, "interrupted"),
        ("pyarrow.parquet", "dropped", 130, "interrupted"),
        ("numpy", "unmapped", 1, "error: cannot load a library: failed to map segment"),
    ],
)
def test_trouble_during_an_import_ends_in_one_line(folder, module, event, status, line):
    before, job = contents(folder), (*PREDICT[:-1], "scores.parquet")
    with command(folder, *job, before=ON_IMPORT.format(module, event)) as process:
        assert ending(process) == (status, line)
    assert contents(folder) == before


@LINUX_ONLY
def test_a_job_that_can_start_no_thread_gives_the_same_model(folder, clicks):
    clicks(200_000).to_csv(folder / "log.csv", index=False)
    job = (*TRAIN[:-1], "new", "--threads", "8", "--epochs", "1")
    no_room = "import threading; threading.stack_size(1 << 40)"
    models = []
    for before in "", no_room:
        with command(folder, *job, limit=("RLIMIT_AS", 1 << 36), before=before) as process:
            assert ending(process)[0] == 0
        models.append(fastlogreg.load(folder / "new").coef_)
    assert models[0].any() and np.array_equal(*models)


def test_python_exits_while_a_thread_waits_on_a_silent_pipe(tmp_path):
    code = """
import os, threading
from fastlogreg.runtime.threads import ordered_map
waiting = threading.Event()
def items():
    yield from range(2)
    waiting.set()
    os.read(0, 1)
for item in ordered_map(lambda item: item and waiting.wait(), items(), 3):
    if item:
        break"""
    with python(tmp_path, code) as process:
        assert ending(process) == (0, "")


@pytest.mark.parametrize("job", [TRAIN, PREDICT, (*PREDICT[:-1], "scores.parquet")], ids=str)
def test_a_full_disk_leaves_earlier_outputs_intact(folder, job):
    before = contents(folder)
    with command(folder, *job, limit=("RLIMIT_FSIZE", 4096)) as process:
        assert ending(process) == (1, f"error: cannot write {job[-1]}: File too large")
    assert contents(folder) == before


def test_predict_into_head_ends_quietly(folder):
    with command(folder, *PREDICT[:3]) as process:
        assert process.stdout.readline() == b"probability\n"
        process.stdout.close()
        assert ending(process) == (0, "")


def test_training_goes_on_when_its_messages_are_no_longer_read(folder):
    with command(folder, *TRAIN[:-1], "new") as process:
        process.stderr.close()
        assert process.wait(PATIENCE) == 0
    assert fastlogreg.load(folder / "new").info()["rows"] == 20_000


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ((*TRAIN[:-1], "./log.csv"), "is both an input and the output"),
        ((*PREDICT[:-1], "log.csv"), "is both an input and the output"),
        ((*PREDICT[:-1], "model"), "is both an input and the output"),
        (("train", "-", *TRAIN[2:-1], "absent/model"), "cannot write absent/model"),
    ],
)
def test_a_bad_output_is_refused_before_any_row_is_read(folder, arguments, problem):
    before = contents(folder)
    with command(folder, *arguments) as process:
        status, line = ending(process)
    assert status == 1 and problem in line
    assert contents(folder) == before


def test_a_failed_fit_leaves_the_estimator_as_it_was(clicks, monkeypatch):
    monkeypatch.setattr(chunk, "CHUNK_CELLS", 600)
    good = clicks()
    bad = pd.concat([clicks(seed=1), good[:1].assign(click=7)])
    model, twin = (LogisticRegression(bits=14, epochs=1, shuffle=False) for _ in range(2))
    for fit in model.fit, model.partial_fit:
        with pytest.raises(DataError, match="row 2001"):
            fit(bad, "click")
        with pytest.raises(NotFittedError):
            model.predict(good)
    for each in model, twin:
        each.partial_fit(good, "click")
    for fit in model.fit, model.partial_fit:
        with pytest.raises(DataError, match="row 2001"):
            fit(bad, "click")
    saved = [model_file.to_bytes(each.partial_fit(good, "click").model_) for each in (model, twin)]
    assert saved[0] == saved[1]


def test_threads_share_one_model(clicks):
    frames = [clicks(3000, seed) for seed in range(8)]
    model = LogisticRegression(epochs=1).fit(frames[0], "click")

    def score(frame):
        rows = frame[:50].to_dict("records")
        return [*model.predict_proba(frame)[:, 1], *map(model.predict_proba_one, rows)]

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(score, frames)) == list(map(score, frames))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_trains_and_scores(clicks, tmp_path, monkeypatch):
    monkeypatch.setattr(chunk, "CHUNK_CELLS", 600)
    clicks().to_parquet(path := tmp_path / "log.parquet")

    def scores():
        return (
            LogisticRegression(bits=14, epochs=1, n_jobs=3).fit(path, "click").predict_proba(path)
        )

    expected = scores()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(not np.array_equal(scores(), expected)), daemon=True
    )
    child.start()
    child.join(PATIENCE)
    assert child.exitcode == 0


@pytest.fixture
def install(tmp_path):
    """A copy of the package that has never run, with a kernel whose callee is in another file."""
    copy = tmp_path / "fastlogreg"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "callee.py").write_text("from .jit import helper\n@helper\ndef inner(): return 1\n")
    (copy / "caller.py").write_text(
        "from .jit import kernel\nfrom .callee import inner\n@kernel\ndef outer(): return inner()\n"
    )
    return tmp_path


CALL = "from fastlogreg.caller import outer; print(outer(), len(outer.stats.cache_hits))"


def call(install, processes=1, **env):
    """For each process, the kernel's result and whether it came from the cache."""
    env["PYTHONDONTWRITEBYTECODE"] = "1"
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(python(install, CALL, env=env)) for _ in range(processes)]
        assert [ending(process) for process in started] == [(0, "")] * processes
        return [tuple(map(int, process.stdout.read().split())) for process in started]


def test_kernels_survive_racing_starts_damage_and_upgrades(install):
    assert [result for result, _ in call(install, 3)] == [1, 1, 1]
    assert call(install) == [(1, 1)]
    [cached] = install.glob("fastlogreg/jit/__pycache__/*/*")
    cached.write_bytes(cached.read_bytes()[:-9])
    assert call(install) == [(1, 0)]
    callee = install / "fastlogreg/callee.py"
    status = callee.stat()
    callee.write_text(callee.read_text().replace("1", "2"))
    os.utime(callee, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert call(install) == [(2, 0)]


def test_kernels_imported_from_a_zip_are_cached_until_an_upgrade(install):
    def call_zipped():
        shutil.make_archive(folder / "package", "zip", install, "fastlogreg")
        return call(folder, HOME=str(folder))

    (folder := install / "elsewhere").mkdir()
    assert [*call_zipped(), *call_zipped()] == [(1, 0), (1, 1)]
    callee = install / "fastlogreg/callee.py"
    callee.write_text(callee.read_text().replace("1", "2"))
    assert call_zipped() == [(2, 0)]


def test_a_read_only_install_runs_with_or_without_a_home(install):
    # A file in place of a folder stops root too.
    (install / "fastlogreg/jit/__pycache__").touch()
    before = set(install.rglob("*"))
    assert call(install, HOME="/dev/null") == [(1, 0)]
    assert set(install.rglob("*")) == before
    assert [*call(install, HOME=str(install)), *call(install, HOME=str(install))] == [
        (1, 0),
        (1, 1),
    ]


CAP = ("RLIMIT_DATA", 1 << 30)


def wide(columns):
    names = ",".join(map("c{}".format, range(1, columns)))
    return f"click,{names}\n" + "".join(f"{n % 2}{f',{n}' * (columns - 1)}\n" for n in range(4))


@LINUX_ONLY
@pytest.mark.parametrize(
    ("text", "options", "status", "line"),
    [
        (lambda: wide(limits.MAX_COLUMNS), [], 0, "learned 4 rows"),
        (lambda: f"x,click\n{'a' * (limits.MAX_ROW_BYTES - 9)},1\nb,0\n", [], 0, "learned 2 rows"),
        (lambda: wide(200_000), [], 1, "200,000 columns; the limit is 10,000"),
        (lambda: wide(400), ["--cross", "all"], 1, "limit of 65,000 features"),
        (lambda: "a" * 50_000_000, [], 1, "line 1 is longer than the limit of 16 MB"),
        (lambda: wide(2) + "a" * 50_000_000, [], 1, "line 6: the row is longer than the limit"),
        (lambda: wide(2) + '1,"' + "a 1\n" * 9_000_000, [], 1, "line 6: the row is longer"),
        (lambda: wide(2), ["--bits", "29"], 2, "at most 28"),
        (lambda: wide(2), ["--bits", "28"], 1, "out of memory; lower --bits"),
    ],
    ids=["columns", "row", "columns+", "features+", "header+", "row+", "quote+", "bits+", "memory"],
)
def test_limits_under_a_memory_cap(tmp_path, text, options, status, line):
    (tmp_path / "log.csv").write_text(text())
    with command(tmp_path, *TRAIN, "--threads", "2", *options, limit=CAP) as process:
        found = ending(process)
    assert found[0] == status and line in found[1], found


def test_one_huge_row_group_is_read_in_bounded_memory(tmp_path):
    rows = np.arange(2_000_000)
    table = pa.table({"id": np.random.default_rng(0).integers(2**62, size=len(rows)), "n": rows})
    pq.write_table(table, tmp_path / "log", row_group_size=len(rows), use_dictionary=False)
    code = """
import pyarrow as pa
from fastlogreg.options import RunOptions
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.table import Table
tasks = Table("log", ReadRequest(RunOptions())).chunk_tasks(["id", "n"])
rows = sum(task().rows for task in tasks)
print(rows, pa.default_memory_pool().max_memory())"""
    with python(tmp_path, code) as process:
        count, peak = map(int, process.communicate(timeout=PATIENCE)[0].split())
    assert count == len(rows) and peak < table.nbytes / 3
