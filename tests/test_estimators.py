import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastlogreg
from fastlogreg import DataError, LinearRegression, LogisticRegression, OptionError, estimators

# The two that scikit-learn excuses for its own SGD estimators.
EXCUSED = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "a weight is not the same as repeating a row, for a learner that takes steps",
)


@parametrize_with_checks(
    [LogisticRegression(), LinearRegression()], expected_failed_checks=lambda _: EXCUSED
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture
def matrix():
    random = np.random.default_rng(0)
    X = random.integers(-5, 6, (400, 6)).astype(float)
    return X, (X[:, 0] - X[:, 3] + random.logistic(size=400) > 0).astype(int)


def test_docstring_examples():
    [example] = doctest.DocTestFinder(recurse=False).find(
        LogisticRegression, globs=vars(estimators).copy()
    )
    results = doctest.DocTestRunner().run(example)
    assert results.attempted and not results.failed


def test_in_pipelines_searches_and_selectors(matrix, clicks):
    X, y = matrix
    assert make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y).score(X, y) > 0.85
    chosen = SelectFromModel(LogisticRegression(), max_features=2).fit(X, y).get_support(True)
    assert chosen.tolist() == [0, 3]
    frame = clicks(600)
    search = GridSearchCV(
        LogisticRegression(bits=16), {"l1": [0, 1e4]}, scoring="neg_log_loss", cv=2
    )
    assert search.fit(frame, frame.click).best_params_ == {"l1": 0}


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda X: X.astype("f4"),
        lambda X: X.astype("i1"),
        lambda X: X.astype(">f8"),
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: X.tolist(),
        sp.csc_matrix,
        lambda X: sp.coo_array(X.astype("i4")),
        lambda X: sp.csr_array((X.ravel(), np.tile(np.arange(6), 400), np.arange(401) * 6)),
    ],
)
def test_any_layout_of_a_matrix_fits_and_scores_alike(matrix, form):
    X, y = matrix
    model = LogisticRegression(learning_rate=0.1, epochs=2)
    expected = clone(model).fit(X, y)
    np.testing.assert_allclose(model.fit(form(X), y).coef_, expected.coef_, atol=1e-12)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(form(X)), atol=1e-12)
    model.partial_fit(X, y), expected.partial_fit(form(X), y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-12)


def test_repeated_entries_of_a_sparse_matrix_add_up(matrix):
    X, y = matrix
    halves = X.ravel().repeat(2) / 2, np.tile(np.arange(6).repeat(2), 400), np.arange(401) * 12
    repeated, model = sp.csr_array(halves), LogisticRegression(learning_rate=0.1, epochs=1)
    np.testing.assert_allclose(
        clone(model).fit(repeated, y).coef_, model.fit(X, y).coef_, atol=1e-12
    )
    assert repeated.nnz == 4800


def test_any_two_labels_and_a_threshold(matrix):
    X, y = matrix
    model = LogisticRegression().fit(X, np.array(["spam", "ham"])[y])
    assert model.classes_.tolist() == ["ham", "spam"]
    spam = model.predict_proba(X)[:, 1]
    assert ((model.predict(X) == "spam") == (spam > 0.5)).all()
    assert ((model.set_params(threshold=0.9).predict(X) == "spam") == (spam > 0.9)).all()


def test_no_intercept(matrix):
    model = LogisticRegression(fit_intercept=False).fit(matrix[0] + 3, matrix[1])
    assert model.intercept_ == 0 and model.decision_function(np.zeros((1, 6))) == 0


def test_pickle_and_file_keep_everything(clicks, tmp_path):
    frame, more = clicks(), clicks(seed=1)
    model = LogisticRegression(l1=0.5, crosses=[("site", "mobile")], bits=18).fit(frame, "click")
    model.save(tmp_path / "model")
    copies = pickle.loads(pickle.dumps(model)), fastlogreg.load(tmp_path / "model")
    model.partial_fit(more, "click")
    for copy in copies:
        assert (copy.partial_fit(more, "click").coef_ == model.coef_).all()
        pd.testing.assert_frame_equal(copy.top_features(), model.top_features())
    assert model.coef_.shape == (1, 2**18)


def test_misuse_is_named(matrix, clicks):
    with pytest.raises(NotFittedError):
        LogisticRegression().predict_proba_one({})
    with pytest.raises(OptionError, match="--bits must be a whole number"):
        LogisticRegression(bits=99).fit(*matrix)
    with pytest.raises(OptionError, match="needs a table"):
        LogisticRegression(ignore=["a"]).fit(*matrix)
    with pytest.raises(TypeError, match="unexpected option 'l1'"):
        LogisticRegression().fit(*matrix, l1=1)
    with pytest.raises(DataError, match="trained on a table"):
        LogisticRegression().fit(clicks(200), "click").predict(matrix[0])
    with pytest.raises(DataError, match="y has 199 values"):
        LogisticRegression().fit(clicks(200), clicks(199).click.to_numpy())


def test_classes_of_an_array_stay_sorted_for_scorers(matrix):
    X, y = matrix[0], np.array(["view", "click"])[matrix[1]]
    model = LogisticRegression(positive="click").fit(X, y)
    assert model.classes_.tolist() == ["click", "view"]
    assert get_scorer("roc_auc")(model, X, y) == pytest.approx(model.evaluate(X, y)["auc"])
    assert model.score(X, y) == (model.predict(X) == y).mean() > 0.85
    np.testing.assert_allclose(X @ model.coef_[0] + model.intercept_, model.decision_function(X))


def test_intervals_and_periods_are_text(clicks):
    frame = clicks(200)
    frame = frame.assign(
        band=pd.qcut(frame.price, 4),
        month=pd.period_range("2026-01", periods=2, freq="M").repeat(100),
    )
    model = LogisticRegression().fit(frame, "click")
    assert (model.predict_proba(frame) == model.predict_proba(frame.to_dict("records"))).all()


def test_a_named_layout_still_knows_a_header(clicks, tmp_path):
    frame = clicks(200)
    frame.to_csv(tmp_path / "bare.csv", index=False, header=False)
    frame[frame.columns[::-1]].to_csv(tmp_path / "headed.csv", index=False)
    model = LogisticRegression().fit(tmp_path / "bare.csv", "click", columns=list(frame))
    assert (model.predict_proba(tmp_path / "headed.csv") == model.predict_proba(frame)).all()
