import numpy as np
import pytest
import scipy.sparse as sp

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


def test_refitting_helps_and_adds_no_weight(model, logs):
    small, refitted = model.select_features(10), model.select_features(10, X=logs[0])
    assert ((refitted.coef_ != 0) == (small.coef_ != 0)).all()
    assert refitted.evaluate(logs[1])["log_loss"] < small.evaluate(logs[1])["log_loss"]
    assert refitted.evaluate(logs[0])["calibration"] == pytest.approx(1, abs=1e-3)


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


def test_a_matrix_model_too():
    random = np.random.default_rng(0)
    X = random.normal(5, 1, (5000, 6))
    y = random.logistic(size=5000) < (X - 5) @ [1.5, 1, 0.7, 0, 0, 0] - 2
    small = LogisticRegression().fit(X, y).select_features(1)
    assert np.flatnonzero(small.coef_).tolist() == [0]
    assert small.evaluate(X, y)["calibration"] == pytest.approx(1, abs=0.04)


def test_refitting_a_sparse_matrix_of_small_values():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 6))
    y, tiny = random.logistic(size=2000) < X @ [2, 2, 1, 0, 0, 0], sp.csr_array(X / 100)
    model = LogisticRegression().fit(tiny, y)
    losses = [
        model.select_features(3, X=given, y=y).evaluate(tiny, y)["log_loss"]
        for given in (None, tiny)
    ]
    assert losses[1] < 1.02 * losses[0]
