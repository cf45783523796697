import numpy as np
import pandas as pd
import pytest

import fastlogreg
from fastlogreg import DataError, LogisticRegression, OptionError


@pytest.fixture(scope="module")
def logs(clicks):
    return clicks(60_000, 0, -3.5), clicks(60_000, 1, -3.5)


@pytest.fixture(scope="module")
def model(logs):
    return LogisticRegression(epochs=1).fit(logs[0], "click")


@pytest.mark.parametrize("k", [1, 5, 30, 300])
def test_keeps_the_largest_and_stays_calibrated(model, logs, k):
    small = model.select_features(k)
    assert small.top_features(None).equals(model.top_features(k))
    level = model.evaluate(logs[1])["calibration"]
    assert small.evaluate(logs[1])["calibration"] == pytest.approx(level, abs=0.04)
    twice = model.select_features(1000).select_features(k)
    assert twice.intercept_ == pytest.approx(small.intercept_, abs=1e-6)


def test_a_small_model_is_a_small_file_that_only_scores(model, logs, tmp_path):
    model.save(tmp_path / "whole")
    model.select_features(min_weight=0.3).save(tmp_path / "small")
    assert (tmp_path / "small").stat().st_size < (tmp_path / "whole").stat().st_size / 15
    small = fastlogreg.load(tmp_path / "small")
    assert small.top_features(None).weight.abs().min() >= 0.3
    with pytest.raises(DataError, match="only scores"):
        small.partial_fit(logs[0], "click")


def test_a_large_k_keeps_all(model, logs):
    assert (
        model.select_features(10**9).predict_proba(logs[1]) == model.predict_proba(logs[1])
    ).all()
    with pytest.raises(OptionError, match="say what to keep"):
        model.select_features()


@pytest.mark.parametrize("k", [1, 5, 20])
def test_a_sampled_log_stays_calibrated(clicks, logs, k):
    frame = clicks(120_000, 2, -3.5)
    sampled = frame[(frame.click == 1) | (np.arange(len(frame)) % 10 == 0)]
    model = LogisticRegression(negative_rate=0.1).fit(sampled, "click")
    for given in {}, {"X": sampled, "negative_rate": 0.1}:
        small = model.select_features(k, **given)
        assert small.evaluate(frame)["calibration"] == pytest.approx(1, abs=0.06)


def test_skewed_margins_stay_calibrated():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.random(30_000) < 0.5, "b": random.random(30_000) < 0.04})
    y = random.logistic(size=30_000) < 3 * frame.a + 9 * frame.b - 5
    model = LogisticRegression().fit(frame, y)
    for k in 1, 2, 3:
        calibration = model.select_features(k).evaluate(frame, y)["calibration"]
        assert calibration == pytest.approx(1, abs=0.06)


def test_dropped_columns_are_not_read(model, logs):
    small, test = model.select_features(columns=["site", "Price"]), logs[1]
    narrow = small.evaluate(test[["price", "site", "click"]])
    assert narrow == small.evaluate(test.assign(user=[{"not": "usable"}] * len(test)))
    assert narrow["calibration"] == pytest.approx(model.evaluate(test)["calibration"], abs=0.04)
    assert (
        set(small.top_features(None).column)
        == set(small.column_importance().column)
        == {"site", "price"}
    )
    row = test.iloc[0][["site", "price"]].to_dict()
    assert small.predict_proba_one(row) == pytest.approx(small.predict_proba(test[:1])[0, 1])


def test_the_size_curve_is_each_selections_loss(model, logs):
    curve = model.size_curve(logs[1]).set_index("weights").log_loss
    assert curve.index[0] == np.count_nonzero(model.coef_)
    assert curve[30] == pytest.approx(model.select_features(30).evaluate(logs[1])["log_loss"])
    by_weight = model.size_curve(logs[1], ranking="weight").set_index("weights").log_loss
    assert by_weight[10] > curve[10]


def test_a_matrix_model_too():
    random = np.random.default_rng(0)
    X = random.normal(5, 1, (5000, 6))
    y = random.logistic(size=5000) < (X - 5) @ [1.5, 1, 0.7, 0, 0, 0] - 2
    small = LogisticRegression().fit(X, y).select_features(1)
    assert np.flatnonzero(small.coef_).tolist() == [0]
    assert small.evaluate(X, y)["calibration"] == pytest.approx(1, abs=0.04)
