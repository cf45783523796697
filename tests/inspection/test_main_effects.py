import numpy as np
import pytest
from scipy import sparse

import fastlogreg
from fastlogreg import LinearRegression, LogisticRegression
from fastlogreg.errors import OptionError
from tests.helpers import loss, planted_pair


@pytest.fixture(scope="module")
def rows():
    return planted_pair(12_000)


@pytest.fixture(scope="module", params=["fm", "fwfm", "ffm"])
def model(request, rows):
    """Its linear weights learn so slowly that the vectors carry the main effects."""
    options = {"learning_rate": 1e-4, "factor_rate": 0.5, "factor_l2": 0.001, "epochs": 4}
    return LogisticRegression(interactions=request.param, bits=16, **options).fit(rows, "click")


def test_keeping_everything_changes_nothing(model, rows):
    same = model.select_features(10**6)
    np.testing.assert_allclose(
        same.decision_function(rows), model.decision_function(rows), atol=1e-4
    )


def test_without_vectors_the_main_effects_stay(model, rows):
    linear, best = model.select_features(vectors=0), LogisticRegression(bits=16).fit(rows, "click")
    assert linear.info()["vectors"] == 0
    assert loss(linear, rows) < loss(best, rows) * 1.02
    assert linear.evaluate(rows)["calibration"] == pytest.approx(1, abs=0.06)
    sites = model.top_features(None).query("column == 'site'").set_index("value").weight
    assert np.corrcoef([sites[f"site{n}"] for n in range(8)], np.sin(range(8)))[0, 1] > 0.95


def test_the_vectors_that_matter_are_kept(model, rows, tmp_path):
    model.select_features(vectors=70).save(tmp_path / "m")
    small = fastlogreg.load(tmp_path / "m")
    assert small.info()["vectors"] == 70 < model.info()["vectors"]
    assert loss(small, rows) < loss(model, rows) * 1.04


def test_dropped_columns_need_not_be_there(model, rows, tmp_path):
    model.select_features(columns=["user", "item"]).save(tmp_path / "m")
    small, narrow = fastlogreg.load(tmp_path / "m"), rows[["user", "item", "click"]]
    assert loss(small, narrow) < loss(model.select_features(vectors=0), rows) * 0.95
    assert small.evaluate(narrow)["calibration"] == pytest.approx(1, abs=0.06)
    assert small.pair_importance()[["column", "other"]].to_numpy().tolist() == [["item", "user"]]
    row = narrow.iloc[0].to_dict()
    assert small.predict_proba_one(row) == pytest.approx(small.predict_proba([row])[0, 1])


def test_only_a_linear_selection_is_fitted_again(model, rows):
    with pytest.raises(OptionError, match="--vectors 0"):
        model.select_features(50, X=rows)
    assert model.select_features(8, vectors=0, X=rows).info()["nonzero_weights"] == 8


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_matrix_keeps_the_columns_that_interact(form, tmp_path):
    X = np.random.default_rng(0).normal(0.5, size=(3000, 6)) * [1, 300, 1, 1, 1, 1]
    y = X[:, 0] * X[:, 1] / 300
    LinearRegression(interactions="fm").fit(form(X), y).select_features(2).save(tmp_path / "m")
    assert fastlogreg.load(tmp_path / "m").score(X, y) > 0.9
