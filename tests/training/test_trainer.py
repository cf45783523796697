import pandas as pd
import pytest

import fastlogreg
from fastlogreg import DataError, LogisticRegression
from fastlogreg.io.csv import reader as csv_reader
from tests.helpers import loss, same


@pytest.mark.parametrize(
    ("options", "stop_after", "validated"),
    [
        ({}, 3, False),
        ({"shuffle": True}, 2, False),
        ({"epochs": 4, "shuffle": True, "decay": 0.8, "l1": 1}, 2, False),
        ({"epochs": 4, "optimizer": "sgd", "batch_size": 8, "l2": 1}, 2, False),
        ({"epochs": 30, "learning_rate": 0.3}, 1, True),
    ],
)
def test_a_killed_run_resumes_to_the_same_model(
    clicks, tmp_path, hold_at_most, monkeypatch, killed, options, stop_after, validated
):
    hold_at_most(3000)
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", 20_000)
    frame = clicks(30_000, intercept=-5.5)
    frame.to_csv(path := tmp_path / "log.csv", index=False)
    validation = clicks(3000, 1, -5.5) if validated else None
    unbroken = LogisticRegression(bits=16, **options).fit(path, "click", validation=validation)
    places = []

    def is_fatal(epoch, rows):
        places.extend([epoch or rows] * (bool(epoch) if "epochs" in options else rows > 12_000))
        return len(places) == stop_after

    with killed(is_fatal):
        doomed = LogisticRegression(
            bits=16, checkpoint=tmp_path / "saved", checkpoint_seconds=0, **options
        )
        doomed.fit(path, "click", validation=validation)
    model = fastlogreg.load(tmp_path / "saved")
    assert model.info()["unfinished"]
    with pytest.raises(DataError, match="unfinished run on other data"):
        model.partial_fit(frame, "click")
    model.partial_fit(path, "click", validation=validation)
    assert same(model, unbroken) and model.info() == unbroken.info()
    pd.testing.assert_frame_equal(model.top_features(None), unbroken.top_features(None))
    pd.testing.assert_frame_equal(model.column_importance(), unbroken.column_importance())


def test_validation_stops_early_and_keeps_the_best(clicks):
    frame, held_out = clicks(1500), clicks(1500, seed=1)
    model = LogisticRegression(learning_rate=0.3, epochs=100).fit(
        frame, "click", validation=held_out
    )
    losses = model.validation_history_
    assert len(model.history_) == len(losses) < 20 and min(losses) < losses[-1]
    assert loss(model, held_out) == pytest.approx(min(losses), rel=1e-6)
