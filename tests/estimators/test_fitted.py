import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.base import clone
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import cross_validate

import fastlogreg
from fastlogreg import LinearRegression, LogisticRegression


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_frames_columns_are_recorded_whether_used_or_not(clicks, matrix, convert, method):
    X = clicks(200)
    y, model = X.pop("click"), LogisticRegression(bits=12, ignore=["user"])
    getattr(model, method)(convert(X), y)
    for each in model, pickle.loads(pickle.dumps(model)), model.select_features(3):
        assert each.feature_names_in_.tolist() == list(X) and each.n_features_in_ == 5
    assert not hasattr(clone(model), "feature_names_in_")
    assert not hasattr(model.set_params(ignore=None).fit(*matrix), "feature_names_in_")


def test_a_files_ignored_columns_count(clicks, tmp_path):
    clicks(200).to_csv(path := tmp_path / "log.csv", index=False)
    model = LogisticRegression(bits=12, ignore=["user"]).fit(path, "click")
    assert model.n_features_in_ == len(model.feature_importances_) == 5


@pytest.mark.parametrize("kind", [LogisticRegression, LinearRegression])
def test_selectors_choose_a_frames_columns(clicks, kind):
    X = clicks(3000).assign(id=range(3000))[["id", "price", "user", "site", "click"]]
    y, model = X.pop("click"), kind(bits=14, crosses="site:price")
    selector = SelectFromModel(model, max_features=2, threshold=-np.inf).fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["price", "site"]
    assert selector.transform(X).shape == (3000, 2) and selector.estimator_.coef_.size == 2**14
    numbers = X[["id", "price", "user"]]
    chosen = RFE(kind(), n_features_to_select=1).fit(numbers / numbers.std(), y)
    assert chosen.get_feature_names_out().tolist() == ["price"]


def test_metadata_requests_outlive_clone_and_pickle(matrix):
    X, y = matrix
    weights = np.where(y == 1, 20.0, 1.0)
    with sklearn.config_context(enable_metadata_routing=True):
        model = LogisticRegression(epochs=1).set_fit_request(sample_weight=True)
        model = pickle.loads(pickle.dumps(model.set_score_request(sample_weight=False)))
        found = cross_validate(
            model, X, y, cv=2, params={"sample_weight": weights}, return_estimator=True
        )
    assert all(each.predict_proba(X)[:, 1].mean() > y.mean() + 0.05 for each in found["estimator"])


def test_a_pickle_keeps_the_tuning_table(matrix):
    model = fastlogreg.tune(*matrix, l2=[0, 1])
    assert pickle.loads(pickle.dumps(model)).tuning_.equals(model.tuning_)
    assert not hasattr(clone(model), "tuning_")


@pytest.mark.filterwarnings("error")
def test_a_lazy_frame_is_not_asked_for_its_columns(clicks):
    model = LogisticRegression(bits=12).fit(pl.from_pandas(clicks(200)).lazy(), "click")
    assert model.n_features_in_ == 5
