import os
from dataclasses import replace

import pandas as pd
import pytest

from fastlogreg.errors import DataError
from fastlogreg.io.formats import find_segments
from fastlogreg.io.paths import find_files
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions

ROWS = pd.DataFrame({"site": "a" * 40, "n": range(100_000, 160_000)})
TEXT = ROWS.to_csv(index=False).encode()
CHANGES = {
    "cut short": lambda data: data[: len(data) // 2],
    "emptied": lambda data: b"",
    "grown": lambda data: data + b"b,1\n",
    "rewritten": lambda data: data.replace(b"aaa", b"bbb"),
}
CHANGED = "log changed while it was being read"


def request():
    return ReadRequest(RunOptions.of({}))


@pytest.fixture(params=["disk", "s3"])
def put(request, tmp_path, monkeypatch):
    """Writes the file `log`, in place, and returns its path."""
    bucket = request.getfixturevalue("bucket") if request.param == "s3" else None
    path = tmp_path / "log"
    monkeypatch.setattr("fastlogreg.runtime.urls.RETRY_SECONDS", 0)

    def write(data):
        if bucket:
            bucket.put("log", data)
            return f"{bucket.url}/log"
        is_new = not path.exists()
        path.write_bytes(data)
        if is_new:
            os.utime(path, (1, 1))  # as if it were written long before
        return path

    return write


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_no_chunk_comes_from_a_file_that_changed(put, blocks_of, form, change):
    data = TEXT if form == "csv" else ROWS.to_parquet(compression=None)
    with blocks_of(100_000):
        tasks = Table(put(data), request()).chunk_tasks(["site", "n"])
        if form == "csv":
            next(tasks)()
        put(CHANGES[change](data))
        with pytest.raises(DataError, match=CHANGED):
            next(tasks)()


@pytest.mark.parametrize("change", CHANGES)
def test_later_passes_splits_and_fingerprints_see_what_was_listed(put, change):
    [file] = find_files(put(TEXT))
    table = Table([file], request())
    put(CHANGES[change](TEXT))
    for use in (
        lambda: next(table.reopened().chunk_tasks(["n"]))(),
        lambda: find_segments(file, request(), 0, 1000, 1000),
        lambda: file.fingerprint(100),
    ):
        with pytest.raises(DataError, match=CHANGED):
            use()


def test_a_file_cut_where_a_chunk_ends(tmp_path, blocks_of):
    (path := tmp_path / "log").write_bytes(TEXT)
    with blocks_of(100_000):
        tasks = Table(path, request()).chunk_tasks(["n"])
        next(tasks)()
        os.truncate(path, 0)
        with pytest.raises(DataError, match=f"had {len(TEXT):,} bytes and now has 0"):
            list(tasks)


def test_a_file_replaced_by_one_of_the_same_size_and_time(tmp_path):
    for name in "log", "new":
        (tmp_path / name).write_text(name)
        os.utime(tmp_path / name, (1, 1))
    [file] = find_files(tmp_path / "log")
    os.replace(tmp_path / "new", tmp_path / "log")
    replace(file, version=file.version._replace(host="another")).verify()
    with pytest.raises(DataError, match="written again"):
        file.verify()
    os.unlink(tmp_path / "log")
    with pytest.raises(DataError, match="it is gone"):
        file.verify()


@pytest.mark.parametrize("value", [7, "x", 1.25, ["a", "b"]])
def test_a_fixed_column_is_constant_where_it_is_first_wanted(tmp_path, value):
    (path := tmp_path / "rows.csv").write_text("a,b\n1,p\n2,q\n")
    request = ReadRequest(RunOptions(fixed={"A": value, "absent": "z"}))
    [task] = Table(path, request).chunk_tasks(["a", "absent", "b", "a"])
    chunk, cell = task(), str(value) if isinstance(value, int) else value
    columns = [chunk.column(index).to_pylist() for index in range(4)]
    assert columns == [[cell, cell], ["z", "z"], ["p", "q"], ["1", "2"]]
