import csv
import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlogreg import DataError, LogisticRegression, OptionError
from fastlogreg.io.csv import reader as csv_reader


@pytest.mark.parametrize("output", ["out.csv", "out.csv.gz", "out.parquet"])
def test_kept_columns_come_out_as_they_came(model, clicks, tmp_path, monkeypatch, output):
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", 5000)
    ids = ["007", "", "1.50", 'say "hi"', "a,b", "two\nlines", " padded ", "=1+1", "NA", "é"] * 150
    frame = clicks(1500).assign(id=ids)
    frame.to_csv(tmp_path / "in.csv", index=False)
    assert model.predict_to(tmp_path / "in.csv", tmp_path / output, keep="id,site") == 1500
    if output.endswith("parquet"):
        columns = pq.read_table(tmp_path / output).to_pydict()
    else:
        with (gzip.open if output.endswith("gz") else open)(
            tmp_path / output, "rt", newline=""
        ) as file:
            columns = {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}
    assert list(columns) == ["id", "site", "probability"] and columns["id"] == ids
    np.testing.assert_allclose(
        np.array(columns["probability"], float), model.predict_proba(frame)[:, 1], rtol=1e-8
    )


def test_a_failed_run_leaves_the_old_scores(model, clicks, tmp_path):
    (scores := tmp_path / "out.csv").write_text("old")
    (tmp_path / "in.csv").write_text(clicks(500).to_csv(index=False) + "short,row\n")
    with pytest.raises(DataError, match="line 502: expected 6 fields"):
        model.predict_to(tmp_path / "in.csv", scores)
    with pytest.raises(OptionError, match="two columns 'site'"):
        model.predict_to(tmp_path / "in.csv", scores, keep=["site", "SITE"])
    assert scores.read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_no_rows_give_a_header(model, clicks, tmp_path):
    clicks(5)[:0].to_csv(tmp_path / "in.csv", index=False)
    assert model.predict_to(tmp_path / "in.csv", tmp_path / "out.csv", keep=["site"]) == 0
    assert (tmp_path / "out.csv").read_text() == "site,probability\n"
    model.predict_to(tmp_path / "in.csv", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").shape == (0, 1)


def test_the_score_column_can_be_named(cli, clicks, tmp_path):
    rows = clicks(200)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    (model := LogisticRegression(bits=12).fit(rows, "click")).save(tmp_path / "m")
    printed = cli("predict", "m", "rows.csv", "--keep", "user", "--score-column", "Predicted")
    assert printed.stdout.startswith("user,Predicted\n")
    model.predict_to(rows, tmp_path / "out.parquet", score_column="click")
    assert list(pd.read_parquet(tmp_path / "out.parquet")) == ["click"]
    with pytest.raises(OptionError, match="two columns 'click'"):
        model.predict_to(rows, tmp_path / "out.csv", "click", score_column="click")


def test_a_pattern_keeps_several_columns(model, clicks, tmp_path):
    model.predict_to(clicks(9), tmp_path / "out.csv", keep=["[sp]*e", "USER"])
    assert list(pd.read_csv(tmp_path / "out.csv")) == ["site", "price", "user", "probability"]
    model.predict_to(
        pa.table(clicks(1).assign(ad=[{"id": 1}])), tmp_path / "out.parquet", keep="ad"
    )
    assert pq.read_table(tmp_path / "out.parquet")["ad"].to_pylist() == [{"id": 1}]
