import gzip
import json
import logging
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import csv, orc, parquet

import fastlogreg
from fastlogreg.errors import DataError

pytestmark = pytest.mark.filterwarnings("ignore:.*(has learned|missing in every row)")


def write_json(table, path, opener=open):
    """As a logger would: with no key for a null, and the keys in any order."""
    random = np.random.default_rng(0)

    def sparse(row):
        items = [(k, sparse(v) if isinstance(v, dict) else v) for k, v in row.items()]
        return dict(items[at] for at in random.permutation(len(items)) if items[at][1] is not None)

    with opener(path, "wt") as file:
        file.writelines(json.dumps(sparse(row)) + "\n" for row in table.to_pylist())


def ipc(new_writer, **options):
    def write(table, path):
        with new_writer(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(table, max_chunksize=1500)

    return write


WRITERS = {
    "parquet": lambda table, path: parquet.write_table(table, path, row_group_size=1500),
    "jsonl": write_json,
    "jsonl.gz": lambda table, path: write_json(table, path, gzip.open),
    "feather": ipc(pa.ipc.new_file, compression="lz4"),
    "arrows": ipc(pa.ipc.new_stream),
    # A copy, since older pyarrows write a sliced struct wrongly.
    "orc": lambda table, path: orc.write_table(
        table.take(np.arange(len(table))), path, stripe_size=1 << 14
    ),
}


@pytest.fixture(scope="module")
def events():
    """Nested rows, in which `late` is null until long after the sample."""
    random, rows = np.random.default_rng(1), 14_000
    country, age = random.choice(["de", "fr", "jp"], rows), random.integers(18, 70, rows)
    is_early, late = np.arange(rows) < 12_000, random.choice(["x", "y"], rows)
    margin = (country == "de") * 2.0 - 1 + np.where(is_early, 0, (late == "x") * 3.0)
    inner = pa.StructArray.from_arrays([pa.array(age, mask=age > 65)], ["age"])
    user = [pa.array(country), inner]
    return pa.table(
        {
            "click": (random.random(rows) < 1 / (1 + np.exp(-margin))).astype(int),
            "user": pa.StructArray.from_arrays(user, ["country", "is"], mask=pa.array(age < 20)),
            "price": random.lognormal(size=rows).round(2),
            "ad": random.integers(0, 40, rows) + 2**62,
            "time": [f"2026-03-02T{hour:02}:10:00Z" for hour in random.integers(0, 24, rows)],
            "mobile": random.random(rows) < 0.5,
            "late": pa.array(late, mask=is_early),
        }
    )


@pytest.fixture(scope="module")
def from_csv(events, tmp_path_factory):
    csv.write_csv(events.flatten().flatten(), path := tmp_path_factory.mktemp("flat") / "log.csv")
    model = fastlogreg.LogisticRegression(bits=16).fit(path, "click")
    assert {"user.is.age", "late"} < model.info()["columns"].keys()
    return model, model.predict_proba(path)[:, 1]


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_model_and_the_scores_of_csv(name, events, from_csv, tmp_path):
    (log := tmp_path / "log").mkdir()
    WRITERS[name](events[:11_000], str(log / "1"))
    WRITERS[name](events[11_000:], str(log / "2"))
    expected, scores = from_csv
    model = fastlogreg.LogisticRegression(bits=16).fit(log, "click")
    assert np.array_equal(model.coef_, expected.coef_)
    assert np.array_equal(expected.predict_proba(log / "1")[:, 1], scores[:11_000])
    expected.predict_to(log, tmp_path / "out.parquet", keep=["late", "user.country", "ad"])
    found = parquet.read_table(tmp_path / "out.parquet")
    assert np.array_equal(found["probability"], scores)
    assert found.drop("probability").equals(events.flatten().select(found.column_names[:-1]))


@pytest.mark.parametrize("kind", ["table", "dicts", "objects", "arrow-backed", "dataset", "lazy"])
def test_nested_tables_in_python_give_the_model_of_csv(kind, events, from_csv):
    import pyarrow.dataset

    source = {
        "table": lambda: events,
        "dicts": events.to_pylist,
        "objects": events.to_pandas,
        "arrow-backed": lambda: events.to_pandas(types_mapper=pd.ArrowDtype),
        "dataset": lambda: pyarrow.dataset.dataset(events),
        "lazy": lambda: pytest.importorskip("polars").from_arrow(events).lazy(),
    }[kind]()
    model = fastlogreg.LogisticRegression(bits=16).fit(source, "click")
    assert np.array_equal(model.coef_, from_csv[0].coef_)
    assert np.array_equal(model.predict_proba(source)[:, 1], from_csv[1])


@pytest.mark.parametrize("name", ["jsonl.gz", "feather", "arrows"])
def test_a_pipe_gives_the_same_model_without_pandas(name, events, from_csv, tmp_path):
    WRITERS[name](events, str(tmp_path / "log"))
    command = [sys.executable, "-X", "importtime", "-m", "fastlogreg", "train", "-"]
    options = ["--label", "click", "--bits", "16", "-o", tmp_path / "m"]
    data = (tmp_path / "log").read_bytes()
    done = subprocess.run([*command, *options], input=data, capture_output=True, check=True)
    assert b" pandas\n" not in done.stderr
    assert np.array_equal(fastlogreg.load(tmp_path / "m").coef_, from_csv[0].coef_)


def test_a_structs_name_in_an_option_stands_for_its_fields(events):
    def columns(**options):
        model = fastlogreg.LogisticRegression(bits=12, epochs=1, **options)
        found = model.fit(events[:500], "click").info()["columns"]
        return sorted(name for name in found if name.startswith("user"))

    assert columns(ignore=["user"]) == []
    assert columns(ignore=["user"], numeric=["user.is.age"]) == ["user.is.age"]
    assert columns(weighted={"user.is": ":"}) == ["user.country", "user.is"]


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None,
            host="127.0.0.1", protocol="tcp://", silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):  # fmt: skip
        yield client


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_works_on_a_cluster(name, scheduler, events, tmp_path, monkeypatch):
    monkeypatch.setattr("fastlogreg.sharding.training.WARM_ROWS", 1000)
    monkeypatch.setattr("fastlogreg.sharding.training.fits_in_memory", lambda *_: False)
    (log := tmp_path / "log").mkdir()
    for part, start in enumerate(range(0, len(events), 5000)):
        WRITERS[name](events[start : start + 5000], str(log / str(part)))
    model = fastlogreg.LogisticRegression(bits=16, scheduler=scheduler).fit(log, "click")
    assert model.info()["rows"] == len(events) and "late" in model.info()["columns"]
    assert model.evaluate(log)["auc"] > 0.7
    model.predict_to(log, tmp_path / "scores.parquet", keep=["late"])
    scores = parquet.read_table(tmp_path / "scores.parquet")
    assert np.array_equal(scores["probability"], model.predict_proba(events)[:, 1])
    assert scores["late"].equals(events["late"])


def test_a_delta_table_works_here_and_on_a_cluster(scheduler, events, from_csv, tmp_path):
    deltalake = pytest.importorskip("deltalake")
    # Copies, since its writer aborts on a slice of nested structs.
    old, new = (events.take(rows) for rows in np.split(np.arange(len(events)), [11_000]))
    deltalake.write_deltalake(log := tmp_path / "log", old.drop("late"))
    deltalake.write_deltalake(log, new, mode="append", schema_mode="merge")
    model = fastlogreg.LogisticRegression(bits=16).fit(log, "click")
    assert np.array_equal(model.coef_, from_csv[0].coef_)
    model.set_params(scheduler=scheduler).predict_to(log, tmp_path / "out.parquet", keep=["late"])
    assert np.array_equal(parquet.read_table(tmp_path / "out.parquet")["probability"], from_csv[1])


def test_a_format_that_the_bytes_contradict_is_refused(read, tmp_path):
    pd.DataFrame({"a": [1]}).to_parquet(path := tmp_path / "log")
    assert read(path, format="parquet") == read(b"a\n1\n", format="csv") == [["a"], ["1"]]
    with pytest.raises(DataError, match="log: this is Parquet; leave out --format csv"):
        read(path, format="csv")
    with pytest.raises(DataError, match="this is not Parquet; leave out --format parquet"):
        read(b"a\n1\n", format="parquet")
    assert read(b"PAR1,b\n1,2\n")[0] == ["PAR1", "b"]
