"""Public files with their own quirks. They are not part of the project, so these tests may skip."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlogreg import LinearRegression, LogisticRegression
from fastlogreg.errors import DataError
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions

TABLES = {
    "open-bandit-men.csv.gz": (10_000, "click", {}),
    "open-bandit-all.csv.gz": (10_000, "click", {}),
    "amazon-access.csv.gz": (32_769, "ACTION", {}),
    "bank-full.csv.gz": (45_211, "y", {}),
    "police.txt": (30, "Police", {}),
    "pizza_3_vars.txt": (30, "Pizzas", {}),
    "adult.data.gz": (32_561, "14", {"header": False, "positive": ">50K"}),
    "census-income.test.gz": (99_762, "41", {"header": False, "positive": "50000+."}),
    "iris.csv": (150, "4", {"header": False, "positive": "Iris-setosa"}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", TABLES)
def test_each_table_trains(shared, name):
    (rows, label, options), path = TABLES[name], shared / "tables" / name
    kind = LinearRegression if label == "Pizzas" else LogisticRegression
    model = kind(bits=18, **options).fit(path, label)
    result = model.evaluate(path)
    assert model.info()["rows"] == result["rows"] == len(model.predict(path)) == rows
    assert result["auc"] > 0.5 if kind is LogisticRegression else result["r2"] > 0.7
    if options:
        with pytest.raises(DataError, match="--no-header"):
            kind().fit(path, label)


def test_the_adult_model_scores_its_test_file_but_refuses_its_labels(shared):
    model = LogisticRegression(positive=">50K", epochs=1)
    model.fit(shared / "tables/adult.data.gz", "14", header=False)
    test = shared / "tables/adult.test.gz"
    assert len(model.predict(test)) == 16_281
    with pytest.raises(DataError, match=r"line 2: '<=50K\.' in '14' is not one of the model's"):
        model.evaluate(test)
    assert model.evaluate(test, positive=">50K.")["auc"] > 0.9


def columns_of(path):
    with Table(path, ReadRequest(RunOptions())) as table:
        chunks = [piece() for piece in table.chunk_tasks(table.header.names)]
    return {
        name: pa.chunked_array([chunk.column(index) for chunk in chunks])
        for index, name in enumerate(table.header.names)
    }


def test_csv_spectrum_reads_to_its_expected_rows(shared):
    paths = sorted((shared / "formats/csv-spectrum/csvs").iterdir())
    assert len(paths) == 11
    for path in paths:
        expected = json.loads((path.parent.parent / "json" / f"{path.stem}.json").read_bytes())
        assert pa.table(columns_of(path)).to_pylist() == expected, path.name


@pytest.mark.filterwarnings("ignore:column", "ignore:collisions")
def test_parquet_testing_reads_as_pyarrow_does_or_is_refused_by_column(shared):
    paths = sorted((shared / "formats/parquet-testing").glob("*.parquet"))
    assert len(paths) == 59
    for path in paths:
        expected = pq.ParquetFile(path).read()
        if not len(expected):
            continue
        y, ignored = np.arange(len(expected)) % 7 + 0.5, []
        while True:
            model = LinearRegression(bits=12, epochs=1, ignore=ignored)
            try:
                weights = model.fit(path, y).coef_
            except DataError as error:
                if len(ignored) == expected.num_columns:
                    break
                refusal = re.search(
                    r"\.parquet.* column '(.*)' has the type .*--ignore", str(error)
                )
                assert refusal and pa.types.is_nested(expected[refusal[1]].type), error
                ignored.append(refusal[1])
            else:
                assert len(model.predict(path)) == len(expected)
                assert np.array_equal(weights, model.fit(expected, y).coef_), path.name
                break
