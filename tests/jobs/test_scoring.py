import csv
import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlogreg import DataError, LogisticRegression, OptionError
from fastlogreg.jobs.scoring.writers import CsvWriter
from fastlogreg.sources import delimited


@pytest.fixture(scope="module")
def model(clicks):
    return LogisticRegression().fit(clicks(), "click")


@pytest.mark.parametrize("digits", [9, 15])
def test_numbers_keep_their_digits(digits):
    random = np.random.default_rng(0)
    numbers = 10.0 ** random.uniform(-280, 280, 3000) * random.choice([-1, 1], 3000)
    numbers = np.concatenate(
        [numbers, 10.0 ** np.arange(-20, 20), random.random(3000), [0, 1 - 1e-12, 99.9999999999]]
    )
    text = bytes(CsvWriter(["p"], ",", None, digits, False).render([], numbers))
    np.testing.assert_allclose(list(map(float, text.split())), numbers, rtol=10.0 ** (1 - digits))


@pytest.mark.parametrize("output", ["out.csv", "out.csv.gz", "out.parquet"])
def test_kept_columns_come_out_as_they_came(model, clicks, tmp_path, monkeypatch, output):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 5000)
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


def test_kept_types_survive_in_parquet(model, clicks, tmp_path):
    frame = clicks(50).assign(at=pd.Timestamp("2026-01-01", tz="UTC"), tags=[[1, 2]] * 50)
    table = pa.table(frame.astype({"user": "int32"}))
    model.predict_to(table, tmp_path / "out.parquet", keep=["user", "at", "tags"])
    assert pq.read_table(tmp_path / "out.parquet").to_pylist()[0]["tags"] == [1, 2]
    assert pq.read_schema(tmp_path / "out.parquet").types[:2] == [pa.int32(), table["at"].type]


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
