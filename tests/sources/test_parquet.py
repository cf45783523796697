import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlogreg import DataError, LogisticRegression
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
    monkeypatch.setattr("fastlogreg.sources.chunk.CHUNK_CELLS", 1 << 15)
    random = np.random.default_rng(0)
    columns = {f"c{n}": random.zipf(1.1, 200_000) % 9000 for n in range(3)}
    table = pa.table({name: codes.astype(str) for name, codes in columns.items()})
    pq.write_table(table, path := tmp_path / "log.parquet")
    model = LogisticRegression(epochs=1).fit(table, columns["c0"] % 2)
    expected = model.decision_function(table)
    for _ in range(5):
        assert (model.decision_function(path, n_jobs=4) == expected).all()
