import gc
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlogreg import DataError, LogisticRegression
from fastlogreg.io.parquet.decoders import columns_of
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
    monkeypatch.setattr("fastlogreg.io.parquet.layout.CHUNK_BYTES", 10_000)
    pq.write_table(mixed, path := tmp_path / "log.parquet")
    chunks = [task() for task in Table(path, ReadRequest(RunOptions())).chunk_tasks(["many"])]
    assert sum(chunk.rows for chunk in chunks) == len(mixed)
    assert max(chunk.cells[0].nbytes for chunk in chunks) <= 10_000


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
    monkeypatch.setattr("fastlogreg.io.parquet.layout.CHUNK_BYTES", 1 << 20)
    table = pa.table({"agent": [str(row % 10) * 4000 for row in range(6000)]})
    path = tmp_path / "log.parquet"
    pq.write_table(table, path, row_group_size=group_rows, write_statistics=False)
    cells = [
        task().cells[0] for task in Table(path, ReadRequest(RunOptions())).chunk_tasks(["agent"])
    ]
    assert max(part.nbytes for part in cells) < 1 << 20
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


@pytest.mark.parametrize(("first", "expected"), [("1.parquet", [4, 1, 1, 1]), ("1.csv", [1, 1])])
def test_only_a_table_s_first_chunk_takes_all_threads(tmp_path, monkeypatch, first, expected):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_CELLS", 2)
    monkeypatch.setattr("fastlogreg.io.coalesce.SMALL_BYTES", 0)
    (tmp_path / "1.csv").write_text("a\n1\n")
    for name in "1.parquet", "2.parquet":
        pq.write_table(pa.table({"a": range(4)}), tmp_path / name)
    asked = []

    def decoding(strands, index, threads):
        asked.append(threads)
        return columns_of(strands, index, threads)

    monkeypatch.setattr("fastlogreg.io.parquet.reader.columns_of", decoding)
    table = Table([tmp_path / first, tmp_path / "2.parquet"], ReadRequest(RunOptions(n_jobs=4)))
    for task in table.chunk_tasks(["a"]):
        task()
    assert asked == expected
