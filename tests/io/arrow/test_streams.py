import numpy as np
import pandas as pd
import pytest
from pyarrow import dataset

import fastlogreg


@pytest.fixture(params=["dataset", "lazy frame"])
def scanned(request, tmp_path):
    """Saves rows as two Parquet files, and gives a scan of those whose `x` is not negative."""

    def scan(rows):
        for part, own in enumerate([rows[: len(rows) // 2], rows[len(rows) // 2 :]]):
            own.to_parquet(tmp_path / f"{part}.parquet", index=False)
        if request.param == "dataset":
            return dataset.dataset(tmp_path).filter(dataset.field("x") >= 0)
        polars = pytest.importorskip("polars")
        return polars.scan_parquet(tmp_path).filter(polars.col("x") >= 0)

    return scan


def test_a_scan_is_read_as_often_as_training_needs(scanned, monkeypatch):
    """Rows that are sorted past the look-ahead are sampled in a pass of their own."""
    monkeypatch.setattr("fastlogreg.features.survey.row_sets.LOOKAHEAD_ROWS", 11_000)
    random = np.random.default_rng(0)
    x = np.sort(random.normal(1, 1, 20_000))
    rows = pd.DataFrame({"x": x, "a.b": x > 1, "click": x + random.logistic(size=len(x)) > 1})
    source, new = scanned(rows), lambda: fastlogreg.LogisticRegression(bits=12, epochs=2)
    model, expected = new().fit(source, "click"), new().fit(rows[x >= 0], "click")
    assert np.array_equal(model.coef_, expected.coef_)
    assert np.array_equal(model.predict_proba(source), expected.predict_proba(rows[x >= 0]))


def test_a_datasets_row_groups_keep_their_order_and_their_partition(columns_in, tmp_path):
    for day in 1, 2:
        (tmp_path / f"day={day}").mkdir()
        pd.DataFrame({"n": range(5)}).to_parquet(tmp_path / f"day={day}/part", row_group_size=2)
    found = columns_in(dataset.dataset(tmp_path, partitioning="hive"))
    assert found == {"n": [*range(5)] * 2, "day": [1] * 5 + [2] * 5}
