"""What the defaults must withstand."""

import numpy as np
import pandas as pd
import pytest

from fastlogreg import LogisticRegression
from tests.helpers import cross_gain, loss


def test_small_tables_get_passes_and_large_logs_one(clicks, capsys, hold_at_most):
    small = LogisticRegression(verbose=True).fit(clicks(3000), "click")
    assert f"epochs={small.choices_['epochs']}" in capsys.readouterr().err
    assert small.choices_["epochs"] == len(small.history_) > 1 and small.choices_["l2"] > 0
    assert LogisticRegression().fit(clicks(3000), "click").choices_ == small.choices_
    hold_at_most(2000)
    assert LogisticRegression().fit(clicks(3000), "click").choices_["epochs"] == 1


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


def letters(rows, seed, crossed):
    """Twelve columns, whose 66 pairs are useless; or all but one."""
    random = np.random.default_rng(seed)
    codes = random.integers(0, 6, (rows, 12))
    margin = np.sin(codes * np.arange(1, 13)).sum(axis=1) / 2
    margin += crossed * 1.5 * (-1) ** (codes[:, 0] + codes[:, 1])
    frame = pd.DataFrame(np.array(list("abcdef"))[codes]).add_prefix("c")
    return frame.assign(y=random.logistic(size=rows) < margin)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 12 / 66),
        ({"epochs": 1}, 12 / 66),
        ({"learning_rate": 0.1}, 1),
        ({"l1": 1}, 1),
        ({"l2": 1}, 1),
        ({"optimizer": "sgd"}, 1),
        ({"crosses": ["c0:c1"]}, 1),
    ],
)
def test_only_a_crowd_of_crosses_left_to_auto_is_held_back(options, expected):
    model = LogisticRegression(**{"crosses": "all", "bits": 16} | options)
    assert cross_gain(model.fit(letters(300, 0, False), "y")) == pytest.approx(expected)


@pytest.mark.parametrize(("crossed", "most"), [(False, 1.01), (True, 0.9)])
def test_all_pairs_cost_little_if_useless_and_find_a_planted_one(crossed, most):
    frame, test = letters(4000, 0, crossed), letters(20_000, 1, crossed)
    plain, paired = (LogisticRegression(crosses=each).fit(frame, "y") for each in (None, "all"))
    assert loss(paired, test) < most * loss(plain, test)


def test_one_very_heavy_row_does_not_make_the_choices(clicks):
    frame, weights = clicks(3000), np.ones(3000)
    weights[1] = 1e6
    plain, heavy = (LogisticRegression().fit(frame, "click", each) for each in (None, weights))
    assert heavy.choices_["l2"] < 10 * plain.choices_["l2"]
    assert loss(heavy, clicks(3000, seed=1)) < 1
    row = frame[1:2]
    assert loss(heavy, row) < loss(plain, row) / 2
