import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from fastlogreg import LinearRegression, LogisticRegression
from fastlogreg.inspection import refit


def test_refitting_by_weight_keeps_the_same_features(clicks):
    frame, test = clicks(20_000), clicks(20_000, 1)
    model = LogisticRegression(epochs=1).fit(frame, "click")
    small, refitted = (model.select_features(10, ranking="weight", X=X) for X in (None, frame))
    assert ((refitted.coef_ != 0) == (small.coef_ != 0)).all()
    assert refitted.evaluate(test)["log_loss"] < small.evaluate(test)["log_loss"]
    assert refitted.evaluate(frame)["calibration"] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("estimator", [LogisticRegression, LinearRegression])
def test_no_weight_goes_to_a_copy_even_if_a_sorted_log_is_sampled(estimator, monkeypatch):
    monkeypatch.setattr(refit, "SAMPLE_ENTRIES", 8000)
    random = np.random.default_rng(0)
    a, b, c = random.random((3, 10_000)) < 0.5
    y = (random.logistic(size=10_000) < 3 * a + 0.8 * b - 2).astype(int)
    frame = pd.DataFrame({"a": a, "copy": a, "b": b, "c": c, "y": y})
    model = estimator().fit(frame, "y")
    assert set(model.select_features(2).top_features().column) <= {"a", "copy"}
    chosen = model.select_features(2, X=frame.sort_values("b")).top_features().column
    assert len(chosen) == 2 and chosen[0] in ("a", "copy") and chosen[1] == "b"
    chosen = model.select_features(2, columns="a,copy,c", X=frame[["a", "copy", "c", "y"]])
    assert "b" not in set(chosen.top_features().column)


def test_the_choice_is_the_same_for_any_threads(clicks, monkeypatch):
    monkeypatch.setattr(refit, "SPARE_CANDIDATES", 50)
    monkeypatch.setattr(refit, "SAMPLE_ENTRIES", 20_000)
    frame = clicks(10_000)
    model = LogisticRegression(epochs=1).fit(frame, "click")
    one, two = (model.select_features(20, X=frame, n_jobs=n).coef_ for n in (1, 2))
    assert np.count_nonzero(one) == 20 and (one == two).all()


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


@pytest.mark.parametrize("weight", [1, 1000])
def test_a_refit_does_not_fit_the_noise_that_training_had_shrunk(clicks, weight):
    frame, test = (
        clicks(8000, seed).assign(id=[f"id{n}" for n in random.integers(2000, size=8000)])
        for seed in (0, 1)
        for random in [np.random.default_rng([seed, 1])]
    )
    weights = np.full(8000, weight)
    model = LogisticRegression().fit(frame, "click", weights)
    small = model.select_features(2000)
    refitted = model.select_features(2000, X=frame, sample_weight=weights)
    assert refitted.evaluate(test)["log_loss"] < small.evaluate(test)["log_loss"] + 0.001


def test_a_refit_of_overlapping_features_takes_few_passes(clicks, monkeypatch):
    frame, passes = clicks(8000), []
    frame = frame.assign(copy=frame.site, near=frame.price.round(-1))
    model, gradient = LogisticRegression(epochs=1).fit(frame, "click"), refit.loader_gradient
    monkeypatch.setattr(refit, "loader_gradient", lambda *own: passes.append(1) or gradient(*own))
    model.select_features(500, X=frame)
    assert 0 < len(passes) < 12
