import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlogreg import DataError, LogisticRegression
from fastlogreg.io.csv.writer import CsvWriter


@pytest.fixture(scope="module")
def model():
    return LogisticRegression(bits=10).fit(pa.table({"x": [0.5, 1.5] * 20}), [0, 1] * 20)


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_a_kept_interval_is_refused_by_name(model, tmp_path, output):
    # pyarrow writes no intervals, so the footer's converted type (21) is put in after the name.
    table = pa.table({"x": [0.5], "gap": pa.array([bytes(12)], pa.binary(12))})
    pq.write_table(table, path := tmp_path / "in.parquet", store_schema=False)
    data = path.read_bytes().replace(b"\x03gap\x00", b"\x03gap\x25\x2a\x00")
    size = int.from_bytes(data[-8:-4], "little") + 2
    path.write_bytes(data[:-8] + size.to_bytes(4, "little") + b"PAR1")
    stream = pa.table({"x": [0.5], "gap": pa.array([(1, 2, 3)], pa.month_day_nano_interval())})
    for source in path, stream:
        with pytest.raises(DataError, match="'gap' holds intervals"):
            model.predict_to(source, tmp_path / output, keep=["gap"])


@pytest.mark.parametrize("source", ["frame", "categorical", "stream", "small files"])
def test_repeated_long_text_is_written_a_few_rows_at_a_time(model, tmp_path, monkeypatch, source):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_BYTES", 1 << 20)
    frame = pd.DataFrame({"x": 0.5, "text": pd.Series(["a" * 4000] * 3000, dtype=object)})
    coded = frame.astype({"text": "category"})
    pq.write_table(pa.table(frame), path := tmp_path / "in.parquet")
    sources = {"frame": frame, "categorical": coded, "stream": pa.table(coded)}
    render, rows = CsvWriter.render, []

    def counting(writer, kept, predictions):
        rows.append(len(predictions))
        return render(writer, kept, predictions)

    monkeypatch.setattr(CsvWriter, "render", counting)
    model.predict_to(sources.get(source, [path, path]), tmp_path / "out.csv", keep=["text"])
    assert sum(rows) >= 3000 and max(rows) <= 1100
