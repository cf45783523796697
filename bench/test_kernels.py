"""Each kernel of the main job on one block of the synthetic log: `pytest bench/test_kernels.py`."""

import numpy as np
import pytest

from bench.files import LABEL
from bench.synthetic import Log
from fastlogreg import LogisticRegression
from fastlogreg.features.encoder import EncodedChunk
from fastlogreg.features.table_featurizer import open_table
from fastlogreg.io.writers import CsvWriter
from fastlogreg.optim.learner import Learner
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.training.state import TrainState, new_sketch

LOG = Log(200_000)


@pytest.fixture(scope="module")
def model():
    return LogisticRegression().fit(LOG.file("csv"), LABEL).model_


def first_piece(model, form):
    table = open_table(LOG.file(form), model.schema, RunOptions(), Reporter())
    return next(table.chunk_tasks(model.schema.encoding.names))


@pytest.fixture
def encoded(model):
    encoded = EncodedChunk(model.schema.encoding, first_piece(model, "csv")())
    encoded.batch.labels = np.arange(len(encoded.batch)) % 4 // 3 * 1.0
    return encoded


@pytest.mark.parametrize("form", ["csv", "quoted.csv"])
def test_scan(benchmark, model, form):
    assert benchmark(first_piece(model, form)).spans


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_encode(benchmark, model, form):
    assert (
        benchmark(EncodedChunk, model.schema.encoding, first_piece(model, form)()).batch.width == 52
    )


def test_count(benchmark, model, encoded):
    census = new_sketch(model.schema)
    benchmark(census.observe, encoded, None)
    assert census.named[0]


@pytest.mark.parametrize("settings", [1, 8])
def test_learn(benchmark, model, encoded, settings):
    single = TrainState.resume(model).learner
    learner = Learner(single.design, single.settings * settings)
    benchmark(learner.learn, encoded.batch)
    assert learner.table.any()


def test_score(benchmark, model, encoded):
    assert np.isfinite(benchmark(model.weights.margins, encoded.batch)).all()


def test_write(benchmark):
    writer = CsvWriter(["probability"], ",", None, 9, False)
    assert (
        bytes(benchmark(writer.render, [], np.random.default_rng(0).random(10_000))).count(b"\n")
        == 10_000
    )
