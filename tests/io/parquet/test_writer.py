from datetime import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlogreg import DataError, LogisticRegression


def test_kept_types_survive_in_parquet(clicks, tmp_path):
    model = LogisticRegression().fit(clicks(), "click")
    noon = pd.Timestamp("2026-01-01 12:00", tz="UTC").as_unit("us")
    frame = clicks(50).assign(at=noon, tags=[[1, 2]] * 50)
    table = pa.table(frame.astype({"user": "int32"}))
    model.predict_to(table, tmp_path / "out.parquet", keep=["user", "at", "tags"])
    assert pq.read_table(tmp_path / "out.parquet").to_pylist()[0]["tags"] == [1, 2]
    assert pq.read_schema(tmp_path / "out.parquet").types[:2] == [pa.int32(), table["at"].type]


@pytest.fixture(scope="module")
def model():
    return LogisticRegression(bits=10).fit(pa.table({"x": [0.5, 1.5] * 20}), [0, 1] * 20)


@pytest.fixture
def kept(model, tmp_path):
    """The kept column after scoring a file for each of some arrays; a list goes to a CSV file."""

    def score(*columns, **how):
        paths = [tmp_path / f"in{index}" for index in range(len(columns))]
        for path, column in zip(paths, columns, strict=True):
            table = pa.table({"x": [0.5] * len(column), "id": column})
            if isinstance(column, list):
                table.to_pandas().to_csv(path, index=False)
            else:
                pq.write_table(table, path, **how)
        model.predict_to(paths, tmp_path / "out.parquet", keep=["id"])
        return pq.read_table(tmp_path / "out.parquet")["id"]

    return score


ID = 2**62 + 1


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pa.array([1]), pa.array([2.5, None]), [1.0, 2.5, None]),
        (pa.array([ID]), pa.array([Decimal("2.50")]), [ID, Decimal("2.5")]),
        (pa.array([Decimal(ID)]), pa.array([2.0]), [str(ID), "2"]),
        (pa.array([ID]), ["007"], [str(ID), "007"]),
        (pa.array([1e10, 0.5]), ["a"], ["10000000000", "0.5", "a"]),
        (pa.array([None]), pa.array([ID]), [None, ID]),
        (pa.array([1]).dictionary_encode(), pa.array([2], pa.int8()), [1, 2]),
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"], pa.large_string()), ["a", "b"]),
        (pa.array([[1]], pa.list_(pa.int8())), pa.array([[ID]]), [[1], [ID]]),
    ],
    ids=str,
)
def test_a_type_that_differs_between_files_keeps_every_value(kept, first, second, expected):
    assert kept(first, second).to_pylist() == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [([ID], [2.5]), ([[1]], ["a"]), ([[Decimal(ID)]], [[2.5]])],
    ids=str,
)
def test_values_that_no_one_type_holds_are_refused_by_column(kept, tmp_path, first, second):
    with pytest.raises(DataError, match=r"^the kept column 'id' .*apart"):
        kept(pa.array(first), pa.array(second))
    assert not (tmp_path / "out.parquet").exists()


def test_int96_times_are_kept_whole(kept):
    how = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    times = [datetime(2026, 1, 1), datetime(9999, 12, 31)]
    assert kept(pa.array(times[:1]), pa.array(times[1:]), **how).to_pylist() == times
    fine = pa.array([10**18 + 1], pa.timestamp("ns"))
    assert kept(fine, pa.array(times[:1]), **how)[0] == fine[0]


def test_heavy_rows_make_short_row_groups_of_the_declared_type(kept, tmp_path, monkeypatch):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_BYTES", 100_000)
    column = pa.array(["x" * 1000] * 2000)
    assert kept(column) == pa.chunked_array([column])
    footer = pq.read_metadata(tmp_path / "out.parquet")
    assert max(footer.row_group(at).num_rows for at in range(footer.num_row_groups)) <= 300


def test_a_frame_s_objects_may_differ_between_chunks_but_never_change(model, tmp_path, monkeypatch):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_CELLS", 2)
    frame = pd.DataFrame({"x": 0.5, "id": pd.Series([None, 1, "007"], dtype=object)})
    model.predict_to(frame, path := tmp_path / "out.parquet", keep=["id"])
    assert pq.read_table(path)["id"].to_pylist() == [None, "1", "007"]
    monkeypatch.setattr("fastlogreg.io.parquet.writer.ROW_GROUP_ROWS", 2)
    with pytest.raises(DataError, match="'id' changes from int64 to string"):
        model.predict_to(frame, path, keep=["id"])
