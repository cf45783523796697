"""What the defaults must withstand."""

import numpy as np
import pandas as pd

from fastlogreg import LogisticRegression
from tests.helpers import loss


def test_small_tables_get_passes_and_large_logs_one(clicks, capsys):
    small = LogisticRegression(verbose=True).fit(clicks(3000), "click")
    assert f"epochs={small.choices_['epochs']}" in capsys.readouterr().err
    assert small.choices_["epochs"] == len(small.history_) > 1 and small.choices_["l2"] > 0
    assert LogisticRegression().fit(clicks(3000), "click").choices_ == small.choices_
    assert LogisticRegression().fit(clicks(160_000), "click").choices_["epochs"] == 1


def test_useless_and_wild_columns_do_little_harm(clicks):
    def wild(frame, seed):
        random, rows = np.random.default_rng(seed), len(frame)
        return frame.assign(
            unique=[f"{seed}-{row}" for row in range(rows)],
            constant=7,
            spread=10.0 ** random.uniform(-6, 12, rows),
            endless=np.where(random.random(rows) < 0.1, np.inf, random.normal(size=rows)),
        )

    frame, test = clicks(8000), clicks(8000, seed=1)
    plain = loss(LogisticRegression().fit(frame, "click"), test)
    assert loss(LogisticRegression().fit(wild(frame, 0), "click"), wild(test, 1)) < 1.015 * plain


def test_separable_rows_stay_finite():
    frame = pd.DataFrame({"side": ["left", "right"] * 500, "y": [0, 1] * 500})
    model = LogisticRegression().fit(frame, "y")
    assert np.isfinite(model.coef_).all() and loss(model, frame) < 0.01


def test_a_planted_cross_lowers_the_loss():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "a": random.choice(list("pqrs"), 8000),
            "b": random.integers(0, 4, 8000),
            "c": random.choice(list("xy"), 8000),
        }
    )
    frame["y"] = random.random(8000) < np.where((frame.a < "r") == (frame.b < 2), 0.8, 0.2)
    losses = [
        LogisticRegression(crosses=crosses)
        .fit(frame[:4000], "y")
        .evaluate(frame[4000:])["log_loss"]
        for crosses in (None, [("a", "b")], "all", ["c:b:a"])
    ]
    assert losses[0] > 0.68 and max(losses[1:]) < 0.52
