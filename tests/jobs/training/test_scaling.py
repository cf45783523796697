import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.metrics import log_loss

from fastlogreg import LinearRegression, LogisticRegression


@pytest.mark.parametrize(
    ("scale", "shift"), [(1, 0), (1e-6, 0), (1e12, 0), (0.01, 40.7), (1e200, 0), (1e18, 0)]
)
def test_floats_work_at_any_scale(scale, shift):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 4))
    y = random.logistic(size=6000) < X @ [2, -1, 0.5, 0]
    frame = pd.DataFrame(X * scale + shift).add_prefix("x")
    peer = linear_model.LogisticRegression().fit(X[:3000], y[:3000]).predict_proba(X[3000:])
    ours = LogisticRegression().fit(frame[:3000], y[:3000]).predict_proba(frame[3000:])
    assert log_loss(y[3000:], ours) < 1.01 * log_loss(y[3000:], peer)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_matrices_need_no_scaling(form):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 3))
    y = random.logistic(size=3000) < X @ [2, -1, 1]
    wild = form(X * [1e12, 1e-6, 1])
    best = log_loss(y, linear_model.LogisticRegression().fit(X, y).predict_proba(X))
    assert log_loss(y, LogisticRegression().fit(wild, y).predict_proba(wild)) < 1.005 * best


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_amounts_work_at_any_scale(clicks, unit):
    frame = clicks(4000)
    noise = np.random.default_rng(0).normal(size=4000)
    frame["cost"] = (1000 + frame.price + 5 * frame.mobile + noise) * unit
    metrics = LinearRegression().fit(frame[:2000], "cost").evaluate(frame[2000:])
    assert metrics["mse"] / unit**2 < 1.15 and metrics["r2"] > 0.98
