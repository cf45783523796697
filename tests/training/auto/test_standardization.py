import pickle

import numpy as np
import pytest

from fastlogreg import LogisticRegression
from tests.helpers import same


@pytest.fixture
def wide(all_are_large):
    random = np.random.default_rng(0)
    X = random.normal(size=(12_000, 40))
    y = random.logistic(size=len(X)) < X @ random.normal(0, 0.3, 40)
    return X * np.logspace(-6, 6, 40) + 1e6, y


def test_single_precision_learns_what_double_does(wide, monkeypatch):
    single = LogisticRegression().fit(*wide)
    monkeypatch.setattr("fastlogreg.training.auto.standardization.MANY_TERMS", 1000)
    double = LogisticRegression().fit(*wide)
    assert [each.model_.learner.term_state.itemsize for each in (single, double)] == [4, 8]
    assert single.coef_ == pytest.approx(double.coef_, rel=1e-3)
    assert single.predict_proba(wide[0]) == pytest.approx(double.predict_proba(wide[0]), abs=1e-3)


def test_a_saved_model_goes_on_in_its_own_precision(wide):
    live = LogisticRegression().partial_fit(*wide)
    saved = pickle.loads(pickle.dumps(live))
    assert same(live.partial_fit(*wide), saved.partial_fit(*wide))
    assert saved.model_.learner.term_state.dtype == np.float32
