import threading
import time
import weakref

import numpy as np
import pytest

import fastlogreg
from fastlogreg import DataError, LogisticRegression
from fastlogreg.features.encoding.sketch import SlotSketch
from fastlogreg.io import chunk
from fastlogreg.optim.grid import LearnerGrid
from fastlogreg.persistence import model_file
from tests.helpers import FIXED


def test_partial_fit_takes_one_class_and_fit_does_not(clicks):
    frame = clicks(300)
    with pytest.raises(DataError, match="only one class"):
        LogisticRegression().fit(frame[frame.click == 1], "click")
    model = LogisticRegression().partial_fit(frame[frame.click == 1], "click")
    assert model.partial_fit(frame[frame.click == 0], "click").classes_.tolist() == [0, 1]
    words = LogisticRegression().partial_fit(frame[:5], ["b"] * 5, classes=["b", "a"])
    assert words.predict(frame[:2]).tolist() == ["b", "b"]
    with pytest.raises(DataError, match="'c' is not one of the model's labels"):
        words.partial_fit(frame[:1], ["c"])


def test_class_weights_are_row_weights(clicks):
    frame = clicks(1000)
    share = frame.click.mean()
    for given, weights in ({1: 5}, [1, 5]), ("balanced", [0.5 / (1 - share), 0.5 / share]):
        model = LogisticRegression(class_weight=given, **FIXED).fit(frame, "click")
        expected = LogisticRegression(**FIXED).fit(frame, "click", np.array(weights)[frame.click])
        np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-6)


@pytest.fixture(params=[{"n_jobs": 4}, {"n_jobs": 2, "crosses": "all"}], ids=["spare", "crowded"])
def beside(request, monkeypatch, all_are_large):
    """Options that give the sketch its own thread, where it stalls halfway through each chunk."""
    count, lagged = SlotSketch._count, []

    def in_halves(self, encoded, rows, weight):
        count(self, encoded, rows[: len(rows) // 2], weight)
        if threading.current_thread() is not threading.main_thread():
            lagged.append(len(rows))
            time.sleep(0.04)
        count(self, encoded, rows[len(rows) // 2 :], weight)

    monkeypatch.setattr(SlotSketch, "_count", in_halves)
    monkeypatch.setattr(chunk, "CHUNK_CELLS", 13_000)
    yield FIXED | request.param
    assert lagged


def on_one_thread(options, frame):
    return LogisticRegression(**options | {"n_jobs": 1}).fit(frame, "click")


def test_counting_beside_the_learner_changes_no_bit(clicks, beside):
    frame = clicks(14_000)
    model = LogisticRegression(**beside).fit(frame, "click")
    assert model_file.to_bytes(model.model_) == model_file.to_bytes(
        on_one_thread(beside, frame).model_
    )


def test_a_checkpoint_waits_for_the_counting(clicks, tmp_path, beside, killed):
    frame = clicks(14_000)
    with killed(lambda epoch, rows: rows > 8000):
        LogisticRegression(checkpoint=tmp_path / "m", checkpoint_seconds=0, **beside).fit(
            frame, "click"
        )
    model = fastlogreg.load(tmp_path / "m").partial_fit(frame, "click", n_jobs=beside["n_jobs"])
    assert model_file.to_bytes(model.model_) == model_file.to_bytes(
        on_one_thread(beside, frame).model_
    )


def test_a_failed_run_waits_for_the_counting_before_it_is_undone(clicks, beside):
    start, more, bad = clicks(400), clicks(100, seed=2), clicks(14_000, seed=1)
    model = LogisticRegression(**beside).partial_fit(start, "click")
    twin = LogisticRegression(**beside | {"n_jobs": 1}).partial_fit(start, "click")
    bad.loc[13_999, "click"] = 2
    with pytest.raises(DataError, match="row 14000: '2'"):
        model.partial_fit(bad, "click")
    ours, theirs = (each.partial_fit(more, "click").model_ for each in (model, twin))
    assert model_file.to_bytes(ours) == model_file.to_bytes(theirs)


def test_an_error_in_counting_the_last_chunk_is_not_lost(clicks, monkeypatch, beside):
    observe = SlotSketch.observe

    def fail_at_the_end(self, *arguments):
        observe(self, *arguments)
        if self.rows == 14_000:
            raise MemoryError

    monkeypatch.setattr(SlotSketch, "observe", fail_at_the_end)
    with pytest.raises(MemoryError):
        LogisticRegression(**beside).fit(clicks(14_000), "click")


def test_raw_cells_are_freed_before_their_batch_is_learned(
    clicks, tmp_path, hold_at_most, monkeypatch
):
    monkeypatch.setattr(chunk, "CHUNK_CELLS", 4000)
    hold_at_most(2000)
    clicks(10_000).to_parquet(path := tmp_path / "log.parquet")
    counted, alive = [], []
    observe, learn = SlotSketch.observe, LearnerGrid.learn

    def observing(self, encoded, *arguments):
        counted[:] = map(weakref.ref, encoded.chunk.cells)
        observe(self, encoded, *arguments)

    def learning(self, *arguments):
        alive.append(sum(cells() is not None for cells in counted))
        learn(self, *arguments)

    monkeypatch.setattr(SlotSketch, "observe", observing)
    monkeypatch.setattr(LearnerGrid, "learn", learning)
    LogisticRegression(n_jobs=1).fit(path, "click")
    assert len(counted) > 1 and max(alive) <= 1  # the label
