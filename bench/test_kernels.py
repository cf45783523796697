"""Each kernel of the main job on one block of the synthetic log: `pytest bench/test_kernels.py`."""

import numpy as np
import pytest

from bench.files import LABEL
from bench.synthetic import Log
from fastlogreg import LogisticRegression
from fastlogreg.features.encoding.encoder import EncodedChunk
from fastlogreg.io.writers import CsvWriter
from fastlogreg.optim.learner import Learner
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter

LOG = Log(200_000)


@pytest.fixture(scope="module")
def model():
    return LogisticRegression().fit(LOG.file("csv"), LABEL).model_


def first_task(model, form):
    table = model.spec.featurizer.open(LOG.file(form), RunOptions(), Reporter())
    return next(table.chunk_tasks(model.spec.featurizer.feature_spec.names))


@pytest.fixture
def encoded(model):
    encoded = EncodedChunk(model.spec.featurizer.feature_spec, first_task(model, "csv")())
    encoded.batch.labels = np.arange(len(encoded.batch)) % 4 // 3 * 1.0
    return encoded


@pytest.mark.parametrize("form", ["csv", "quoted.csv"])
def test_scan(benchmark, model, form):
    assert benchmark(first_task(model, form)).spans


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_encode(benchmark, model, form):
    assert (
        benchmark(
            EncodedChunk, model.spec.featurizer.feature_spec, first_task(model, form)()
        ).batch.width
        == 52
    )


def test_count(benchmark, model, encoded):
    sketch = model.spec.featurizer.new_sketch(model.spec.settings)
    benchmark(sketch.observe, encoded, None)
    assert sketch.named[0]


@pytest.mark.parametrize("settings", [1, 8])
def test_learn(benchmark, model, encoded, settings):
    single = model.learner
    learner = Learner(single.config, [single.hyperparams] * settings)
    benchmark(learner.learn, encoded.batch)
    assert learner.storage.slot_state.any()


def test_score(benchmark, model, encoded):
    assert np.isfinite(benchmark(model.weights.margins, encoded.batch)).all()


def test_write(benchmark):
    writer = CsvWriter(["probability"], ",", None, 9, False)
    assert (
        bytes(benchmark(writer.render, [], np.random.default_rng(0).random(10_000))).count(b"\n")
        == 10_000
    )
