import numpy as np
import pytest

from fastlogreg import LogisticRegression, OptionError
from fastlogreg.io.csv import reader as csv_reader
from fastlogreg.persistence import model_file


@pytest.mark.parametrize(
    "options", [{}, {"epochs": 2, "shuffle": True}, {"optimizer": "lbfgs", "epochs": 5}]
)
def test_the_file_is_the_same_for_any_threads_and_chunks(
    clicks, tmp_path, hold_at_most, monkeypatch, options
):
    hold_at_most(4000)
    clicks(30_000).to_csv(path := tmp_path / "log.csv", index=False)
    files = set()
    for threads, size in (1, 1 << 22), (2, 50_000), (5, 7001):
        monkeypatch.setattr(csv_reader, "BLOCK_BYTES", size)
        model = LogisticRegression(n_jobs=threads, crosses=["site:user"], **options).fit(
            path, "click"
        )
        files.add(model_file.to_bytes(model.model_))
    assert len(files) == 1


def test_a_sampled_log_predicts_unsampled_rates(clicks):
    def sampled(frame):
        return frame[(frame.click == 1) | (np.random.default_rng(0).random(len(frame)) < 0.1)]

    full, test = clicks(400_000, 0, -4), clicks(400_000, 1, -4)
    model = LogisticRegression(negative_rate=0.1).fit(
        sampled(full), "click", validation=sampled(test)
    )
    metrics, thinned = model.evaluate(test), model.evaluate(sampled(test), negative_rate=0.1)
    assert metrics["calibration"] == pytest.approx(1, abs=0.03)
    assert thinned["log_loss"] == pytest.approx(metrics["log_loss"], rel=0.01)
    assert min(model.validation_history_) == pytest.approx(thinned["log_loss"], rel=1e-5)
    with pytest.raises(OptionError, match=r"kept 0\.1 of its negatives"):
        model.set_params(negative_rate=None).partial_fit(full, "click")
    model.partial_fit(full, "click", negative_rate=1)
    assert model.evaluate(test)["calibration"] == pytest.approx(1, abs=0.05)
