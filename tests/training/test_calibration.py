import numpy as np
import pandas as pd
import pytest

from fastlogreg import LogisticRegression


@pytest.mark.parametrize("seed", range(2))
def test_rare_clicks_stay_calibrated(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.zipf(1.6, (2_000_000, 8)) % 1000).add_prefix("c")
    chance = 1 / (1 + np.exp(7.6 - 0.6 * np.sin(frame.c0) - 0.5 * np.cos(frame.c1 * 3)))
    y = random.random(len(frame)) < chance
    predicted = LogisticRegression().fit(frame, y).predict_proba(frame[:200_000])[:, 1]
    assert 0.0005 < y.mean() < 0.0015
    assert predicted.mean() / y.mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("levels", "expected"), [([-3, -2, -1, -0.5] * 6, None), ([-3] * 12 + [-1] * 12, -1)]
)
def test_the_level_outlasts_a_daily_cycle_and_follows_a_lasting_change(clicks, levels, expected):
    log = pd.concat([clicks(8000, seed, level) for seed, level in enumerate(levels)])
    test = log if expected is None else clicks(100_000, 99, expected)
    whole = LogisticRegression().fit(log, "click")
    assert whole.evaluate(test)["calibration"] == pytest.approx(1, abs=0.1)
