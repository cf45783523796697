import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fastlogreg import LogisticRegression


def test_kept_types_survive_in_parquet(clicks, tmp_path):
    model = LogisticRegression().fit(clicks(), "click")
    frame = clicks(50).assign(at=pd.Timestamp("2026-01-01", tz="UTC"), tags=[[1, 2]] * 50)
    table = pa.table(frame.astype({"user": "int32"}))
    model.predict_to(table, tmp_path / "out.parquet", keep=["user", "at", "tags"])
    assert pq.read_table(tmp_path / "out.parquet").to_pylist()[0]["tags"] == [1, 2]
    assert pq.read_schema(tmp_path / "out.parquet").types[:2] == [pa.int32(), table["at"].type]
