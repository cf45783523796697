import numpy as np
import pandas as pd
import pytest

from fastlogreg import LogisticRegression
from fastlogreg.training.loaders import caches
from tests.helpers import loss


def days(drift, count=8, rows=8000):
    """A synthetic log in time order, whose ads' effects take a random walk; and its next day."""
    random, frames = np.random.default_rng(0), []
    effects = random.normal(0, 0.7, 30)
    for day in range(count + 1):
        ads, seconds = random.integers(30, size=rows), np.sort(random.integers(86400, size=rows))
        click = random.random(rows) < 1 / (1 + np.exp(1 - effects[ads]))
        time = pd.Timestamp("2026-03-02") + pd.to_timedelta(day * 86400 + seconds, unit="s")
        frames.append(pd.DataFrame({"time": time, "ad": [f"a{n}" for n in ads], "click": click}))
        effects = effects + random.normal(0, drift, 30)
    return pd.concat(frames[:-1]), frames[-1]


@pytest.mark.parametrize("options", [{}, {"half_life": 16_000}])
@pytest.mark.parametrize("fits_in_memory", [True, False])
def test_drift_is_followed(hold_at_most, monkeypatch, fits_in_memory, options):
    if not fits_in_memory:
        hold_at_most(5000)
        monkeypatch.setattr(caches, "RUN_ENTRIES", 20_000)
    log, test = days(drift=0.3)
    followed = LogisticRegression(**options).fit(log, "click")
    assert loss(followed, test) < 0.98 * loss(
        LogisticRegression(shuffle=True).fit(log, "click"), test
    )


def test_validation_still_stops_a_run_that_forgets(clicks):
    model = LogisticRegression(half_life=1000).fit(clicks(), "click", validation=clicks(seed=1))
    assert 1 < len(model.validation_history_) == len(model.history_) < 30


def test_a_log_without_drift_keeps_its_optimum(capsys):
    log, test = days(drift=0)
    model = LogisticRegression(verbose=True).fit(log, "click")
    assert "drift" not in capsys.readouterr().err
    shuffled = LogisticRegression(shuffle=True).fit(log, "click")
    assert loss(model, test) == pytest.approx(loss(shuffled, test), rel=1e-3)
