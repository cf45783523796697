"""Public files with their own quirks. They are not part of the project, so these tests may skip."""

import gzip
import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import compose, linear_model, metrics, pipeline, preprocessing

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


def split_lines(path, folder, has_header):
    """Two files that keep the original's quirks; the second has every fourth row."""
    data = path.read_bytes()
    lines = (gzip.decompress(data) if path.suffix == ".gz" else data).rstrip().split(b"\n")
    header, rows = lines[:has_header], lines[has_header:]
    parts = {"train": [row for at, row in enumerate(rows) if at % 4], "test": rows[::4]}
    for name, part in parts.items():
        (folder / name).write_bytes(b"\n".join(header + part) + b"\n")
    return folder / "train", folder / "test"


def read_with_pandas(path, name, label, options):
    separator = r"\s+" if name.endswith(".txt") else ";" if name.startswith("bank") else ","
    header = 0 if options.get("header", True) else None
    X = pd.read_csv(path, sep=separator, header=header, skipinitialspace=True).rename(columns=str)
    y = X.pop(label)
    if label != "Pizzas":
        y = y.isin([1, "yes", options.get("positive")])
    return X.astype(str) if name.startswith("amazon") else X, y


def baseline(X, y):
    """scikit-learn's linear model of one-hot text and standardised numbers."""
    encoder = compose.make_column_transformer(
        (preprocessing.StandardScaler(), list(X.select_dtypes("number"))),
        remainder=preprocessing.OneHotEncoder(handle_unknown="ignore"),
    )
    is_binary = y.dtype == bool
    model = (
        linear_model.LogisticRegression(solver="newton-cg") if is_binary else linear_model.Ridge()
    )
    return pipeline.make_pipeline(encoder, model).fit(X, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", TABLES)
def test_held_out_loss_keeps_up_with_scikit_learns(shared, name, tmp_path):
    (rows, label, options), path = TABLES[name], shared / "tables" / name
    train, test = split_lines(path, tmp_path, options.get("header", True))
    kind = LinearRegression if label == "Pizzas" else LogisticRegression
    model = kind(bits=18, **options).fit(train, label)
    assert model.info()["rows"] + len(model.predict(test)) == len(model.predict(path)) == rows

    reference = baseline(*read_with_pandas(train, name, label, options))
    X, y = read_with_pandas(test, name, label, options)
    if kind is LinearRegression:
        loss, predictions = metrics.mean_squared_error, (model.predict(test), reference.predict(X))
    else:
        loss, predictions = (
            metrics.log_loss,
            (model.predict_proba(test), reference.predict_proba(X)),
        )
    ours, theirs = (loss(y, each) for each in predictions)
    assert ours < theirs * (1.02 if rows > 1000 else 1.5)  # a handful of rows is mostly chance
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
        expected = pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read()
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
                assert refusal, error
                owner = (
                    refusal[1] if refusal[1] in expected.column_names else refusal[1].split(".")[0]
                )
                assert pa.types.is_nested(expected[owner].type) and owner not in ignored, error
                ignored.append(owner)
            else:
                assert len(model.predict(path)) == len(expected)
                assert np.array_equal(weights, model.fit(expected, y).coef_), path.name
                break
