"""The defaults beside scikit-learn at the C that is best on the test rows."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.metrics import log_loss

import fastlogreg
from fastlogreg import LogisticRegression
from fastlogreg.training.auto.softmax_planner import line_search
from tests.helpers import loss, outcomes


def tuned(X, y, test_X, test_y, grid):
    models = (linear_model.LogisticRegression(C=C, max_iter=500).fit(X, y) for C in grid)
    return min(log_loss(test_y, model.predict_proba(test_X)) for model in models)


def topics(rows, seed):
    """Synthetic texts of six words, about half of which are typical of their class."""
    random = np.random.default_rng(seed)
    y, words = random.integers(20, size=rows), random.integers(400, size=(rows, 6))
    words = np.where(random.random(words.shape) < 0.6, words % 20 + 20 * y[:, None], words)
    parts = np.full(words.size, 6**-0.5), words.ravel(), np.arange(rows + 1) * 6
    (X := sp.csr_array(parts, (rows, 400))).sum_duplicates()
    return X, y


@pytest.mark.parametrize("too_large", [None, "newton"])
def test_a_noisy_table(monkeypatch, too_large):
    if too_large:
        monkeypatch.setattr("fastlogreg.training.auto.softmax_planner.NEWTON_NUMBERS", 0)
    both = pd.concat([frame := outcomes(4000), test := outcomes(8000, seed=1)])
    X = pd.get_dummies(both.drop(columns="kind").assign(price=both.price / 10 - 5))
    peer = tuned(X[:4000], frame.kind, X[4000:], test.kind, [0.1, 0.3, 1])
    model = LogisticRegression(multiclass=True).fit(frame, "kind")
    assert loss(model, test) < (1.02 if too_large else 1.005) * peer
    assert (model.choices_["l2"] == 0) == bool(too_large)


@pytest.mark.parametrize("affords_path", [True, False])
def test_nearly_separable_rows_are_not_over_penalised(monkeypatch, affords_path):
    if not affords_path:
        monkeypatch.setattr("fastlogreg.training.auto.bayes_fit.PATH_PASSES", 10**9)
    (X, y), test = topics(1500, 0), topics(4000, 1)
    model = LogisticRegression().fit(X, y)
    assert model.evaluate(*test)["log_loss"] < 1.05 * tuned(X, y, *test, [3, 10, 30, 100])
    assert (model.choices_["l2"] > 0) == affords_path


def test_climbing_goes_up_or_down_and_out_of_divergence():
    assert line_search(lambda rate: abs(np.log(rate / 0.8)), 0.1, (2, 0.5)) == 0.8
    assert line_search(lambda rate: np.inf if rate > 0.3 else -rate, 1.6, (2, 0.5)) == 0.2


def test_a_checkpoint_from_before_a_late_class_resumes_exactly(all_are_large, killed, tmp_path):
    frame = outcomes(20_000, 6)
    frame = frame[(frame.kind != "kind00") | (frame.index > 15_000)]
    options = {"multiclass": True, "epochs": 2, "shuffle": False}
    whole = LogisticRegression(**options).fit(frame, "kind")
    with killed(lambda epoch, rows: rows > 8000):
        run = {"checkpoint": tmp_path / "c", "checkpoint_seconds": 0}
        LogisticRegression(**options, **run).fit(frame, "kind")
    model = fastlogreg.load(tmp_path / "c")
    assert len(model.classes_) == 5
    assert (
        model.partial_fit(frame, "kind").predict_proba(frame) == whole.predict_proba(frame)
    ).all()
