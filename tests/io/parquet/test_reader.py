import gc
import os
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlogreg import DataError, LogisticRegression
from fastlogreg.io import arrays
from fastlogreg.io.chunk import decoded_bytes
from fastlogreg.io.parquet.reader import MAX_STEPS
from fastlogreg.io.paths import find_files
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions
from tests.helpers import fitted_weights


def test_a_folder_as_spark_writes_it(clicks, tmp_path):
    frame = clicks(600)
    parts = {
        "day=9/part-0": frame[:200].astype({"user": "int32", "click": "int8"}),
        "day=9/part-1": frame[:0],
        "day=10/part-0": frame[200:].iloc[:, ::-1],
    }
    for name, part in parts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        part.to_parquet(tmp_path / name, index=False, row_group_size=3)
    for name in "_SUCCESS", "day=9/.part-0.crc":
        (tmp_path / name).write_bytes(b"crc\0")
    (tmp_path / "day=9/part-2").touch()
    assert fitted_weights(tmp_path) == fitted_weights(frame)


def test_parquet_that_is_cut_off_or_lacks_a_column_is_named(clicks, tmp_path):
    clicks().to_parquet(tmp_path / "1.parquet")
    clicks().drop(columns="site").to_parquet(second := tmp_path / "2.parquet")
    with pytest.raises(DataError, match=r"2\.parquet: there is no column 'site'"):
        fitted_weights(tmp_path)
    second.write_bytes(second.read_bytes()[:-100])
    with pytest.raises(DataError, match=r"2\.parquet is cut off"):
        fitted_weights(tmp_path)


def test_columns_without_names_are_refused_as_such(tmp_path, read):
    pq.write_table(pa.table([[1], [2], [3]], ["", "", "a"]), path := tmp_path / "log.parquet")
    with pytest.raises(DataError, match="several columns have no name"):
        read(path)


def test_threads_that_share_a_dictionary_score_alike(tmp_path, monkeypatch):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_CELLS", 1 << 15)
    random = np.random.default_rng(0)
    columns = {f"c{n}": random.zipf(1.1, 200_000) % 9000 for n in range(3)}
    table = pa.table({name: codes.astype(str) for name, codes in columns.items()})
    pq.write_table(table, path := tmp_path / "log.parquet")
    model = LogisticRegression(epochs=1).fit(table, columns["c0"] % 2)
    expected = model.decision_function(table)
    for _ in range(5):
        assert (model.decision_function(path, n_jobs=4) == expected).all()


@pytest.fixture(scope="module")
def mixed():
    random, rows = np.random.default_rng(0), 3000
    return pa.table(
        {
            "row": np.arange(rows),
            "few": pa.array(
                random.integers(0, 5, rows).astype(str), mask=random.random(rows) < 0.2
            ),
            "many": random.integers(0, 10**9, rows).astype(str),
            "coded": pa.array(random.integers(0, 9, rows).astype(str)).dictionary_encode(),
        }
    )


@pytest.mark.parametrize("n_jobs", [1, 4])
@pytest.mark.parametrize("columns", [3, 4])
@pytest.mark.parametrize("groups", [[3000], [1, 2000, 0, 999], [10] * 300, [777] * 4])
def test_rows_are_the_same_however_they_are_grouped(
    mixed, tmp_path, read, monkeypatch, groups, columns, n_jobs
):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_CELLS", 400)
    table = mixed.select(range(columns))
    with pq.ParquetWriter(path := tmp_path / "log.parquet", table.schema) as writer:
        for start, count in zip(np.cumsum([0, *groups]), groups, strict=False):
            writer.write_table(table.slice(start, count))
    assert read(path, n_jobs=n_jobs) == read(table)


def test_long_values_make_short_chunks(mixed, tmp_path, monkeypatch):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_BYTES", 10_000)
    pq.write_table(mixed, path := tmp_path / "log.parquet")
    chunks = [task() for task in Table(path, ReadRequest(RunOptions())).chunk_tasks(["many"])]
    assert sum(chunk.rows for chunk in chunks) == len(mixed)
    assert max(decoded_bytes(chunk.cells[0]) for chunk in chunks) <= 10_000


def test_the_parts_of_a_cut_agree_whatever_columns_they_read(mixed, tmp_path, monkeypatch):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_CELLS", 400)
    pq.write_table(mixed, path := tmp_path / "log.parquet")
    [file], rows = find_files(path), []
    for chunks, names in ((0, 2), ["row", "few", "many"]), ((2, None), ["row", "few"]):
        for task in Table([replace(file, chunks=chunks)], ReadRequest(RunOptions())).chunk_tasks(
            names
        ):
            rows += task().cells[0].to_pylist()
    assert rows == list(range(len(mixed)))


@pytest.mark.parametrize("n_jobs", [1, 4])
def test_a_damaged_page_is_named(mixed, tmp_path, read, monkeypatch, n_jobs):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_CELLS", 400)
    path = tmp_path / "log.parquet"
    pq.write_table(mixed, path, row_group_size=1000, write_page_checksum=True)
    data = bytearray(path.read_bytes())
    data[pq.read_metadata(path).row_group(2).column(2).data_page_offset - 9] ^= 1
    path.write_bytes(data)
    with pytest.raises(DataError, match=r"log\.parquet is cut off or damaged .*CRC"):
        read(path, n_jobs=n_jobs)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs Linux")
def test_files_are_closed_without_the_collector(mixed, tmp_path, read, monkeypatch):
    monkeypatch.setattr("fastlogreg.io.coalesce.SMALL_BYTES", 0)
    for number in range(20):
        pq.write_table(mixed, tmp_path / f"{number}.parquet")
    gc.disable()
    try:
        read(tmp_path, n_jobs=2)
        assert not [fd for fd in Path("/proc/self/fd").iterdir() if fd.resolve().parent == tmp_path]
    finally:
        gc.enable()


@pytest.mark.parametrize("group_rows", [100, 1000, 6000])
def test_long_text_that_repeats_is_not_spelled_out_at_length(tmp_path, monkeypatch, group_rows):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_BYTES", 1 << 20)
    table = pa.table({"agent": [str(row % 10) * 4000 for row in range(6000)]})
    path = tmp_path / "log.parquet"
    pq.write_table(table, path, row_group_size=group_rows, write_statistics=False)
    cells = [
        task().cells[0] for task in Table(path, ReadRequest(RunOptions())).chunk_tasks(["agent"])
    ]
    assert max(arrays.decoded(part).nbytes for part in cells) < 1.01 * 2**20
    assert [cell for part in cells for cell in part.to_pylist()] == table["agent"].to_pylist()


def test_small_row_groups_are_joined_unless_a_type_hides_a_dictionary(mixed, tmp_path):
    kind = pa.opaque(mixed["coded"].type, "site", "vendor")
    table = mixed.append_column("hidden", kind.wrap_array(mixed["coded"]))
    pq.write_table(table, path := tmp_path / "log.parquet", row_group_size=100)
    for names, rows in (["row", "few"], [3000]), (["row", "hidden"], [100] * 30):
        assert [
            task().rows for task in Table(path, ReadRequest(RunOptions())).chunk_tasks(names)
        ] == rows


def test_a_struct_stays_whole_beside_a_column_named_like_its_field(tmp_path, monkeypatch):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_CELLS", 4)
    table = pa.table({"a": [{"b": 1, "z": 2}] * 6, "a.b": [3] * 6})
    pq.write_table(table, path := tmp_path / "log.parquet")
    first = next(Table(path, ReadRequest(RunOptions(n_jobs=2))).chunk_tasks(["a", "a.b"]))()
    assert [cells[0].as_py() for cells in first.cells] == [{"b": 1, "z": 2}, 3]


def test_a_row_group_that_undercounts_its_rows_is_refused(tmp_path, read):
    pq.write_table(pa.table({"a": [0] * 60}), path := tmp_path / "log.parquet")
    data = path.read_bytes()
    at = data.rindex(b"\x16\x78")  # the footer's last count of 60 is the row group's own
    path.write_bytes(data[:at] + b"\x16\x64" + data[at + 2 :])
    assert pq.read_metadata(path).row_group(0).num_rows == 50
    with pytest.raises(DataError, match="row group 1 has two different counts"):
        read(path)


def chunks_of(path, names, **options):
    return (task() for task in Table(path, ReadRequest(RunOptions(**options))).chunk_tasks(names))


LONG = "x" * 10_000
HEAVY = {
    "dictionary": ("", LONG, {}),
    "plain": ("", LONG, {"use_dictionary": False}),
    "delta": ("", LONG, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
    "fixed size": (None, LONG.encode(), {}),
    "list": ([], [7] * 1000, {}),
    "list of lists of text": ([], [[LONG[:1000]] * 5] * 2, {}),
    "struct": (None, {"text": LONG}, {}),
}


@pytest.mark.parametrize("group_rows", [50, 1000, 4000])
@pytest.mark.parametrize("kind", HEAVY)
def test_memory_follows_the_chunks_when_light_rows_turn_heavy(
    tmp_path, monkeypatch, kind, group_rows
):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_BYTES", size := 1 << 18)
    monkeypatch.setattr("fastlogreg.io.parquet.reader.MAX_STEPS", dict.fromkeys(MAX_STEPS, 64))
    light, heavy, how = HEAVY[kind]
    column = pa.array([light, heavy], pa.binary(len(LONG)) if kind == "fixed size" else None)
    column = column.take([0] * 1000 + [1] * 3000)
    path = tmp_path / "log.parquet"
    pq.write_table(pa.table({"a": column}), path, row_group_size=group_rows, **how)
    before, start = pa.total_allocated_bytes(), 0
    for chunk in chunks_of(path, ["a"]):
        # Of the 30 MB, a plain page alone is 10 MB here.
        assert pa.total_allocated_bytes() - before < 16 * size + (kind == "plain") * 12e6
        assert decoded_bytes(chunk.cells[0]) <= size
        assert arrays.decoded(chunk.cells[0]) == column[start : start + chunk.rows]
        start += chunk.rows
    assert start == 4000


def test_chunks_are_freed_without_the_collector(tmp_path, monkeypatch):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_CELLS", 4000)
    ids = np.arange(200_000)
    table = pa.table({"a": ids, "b": pa.array(ids).cast(pa.string())})
    pq.write_table(table, path := tmp_path / "log.parquet", row_group_size=10_000)
    gc.disable()
    try:
        held = [pa.total_allocated_bytes() for _ in chunks_of(path, ["a", "b"], n_jobs=2)]
    finally:
        gc.enable()
    assert max(held[-10:]) < max(held[:10]) + table.nbytes / 10


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_a_column_may_leave_its_dictionary_in_a_later_row_group(tmp_path, monkeypatch, encoding):
    """pyarrow encodes all row groups alike, so the file is made of two."""
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_CELLS", 1000)
    sites = [f"a{row % 9}" for row in range(600)], [f"u{row}" for row in range(500)]
    first, second, footer = (pa.BufferOutputStream() for _ in range(3))
    pq.write_table(pa.table({"site": sites[0]}), first, metadata_collector=(groups := []))
    how = {"use_dictionary": False, "column_encoding": encoding, "metadata_collector": groups}
    with pq.ParquetWriter(second, pa.schema({"site": pa.string()}), **how) as writer:
        second.write(first.getvalue()[4:])  # after the magic bytes, so that all offsets hold
        writer.write_table(pa.table({"site": sites[1]}))
    groups[0].append_row_groups(groups[1])
    groups[0].write_metadata_file(footer)
    (path := tmp_path / "log.parquet").write_bytes(
        second.getvalue().to_pybytes() + footer.getvalue().to_pybytes()
    )
    assert [chunk.cells[0].to_pylist() for chunk in chunks_of(path, ["site"])] == list(sites)


def test_int96_times_keep_their_range_and_their_nanoseconds(tmp_path):
    far = [datetime(2026, 1, 1), None, datetime(9999, 12, 31), datetime(1, 1, 1)]
    table = pa.table(
        {
            "far": far,
            "fine": pa.array([1, None, 3, 10**18 + 1], pa.timestamp("ns")),
            "nested": [far] * 4,
        }
    )
    how = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(table, path := tmp_path / "log.parquet", row_group_size=2, **how)
    [chunk] = chunks_of(path, ["far", "fine"])
    assert chunk.cells == [table["far"].chunk(0), table["fine"].chunk(0)]
    assert next(chunks_of(path, ["nested"])).cells[0].to_pylist() == [far] * 2
