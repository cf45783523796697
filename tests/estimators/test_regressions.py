import doctest
import io
import pickle

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastlogreg import LinearRegression, LogisticRegression, estimators, load

# The two that scikit-learn excuses for its own SGD estimators.
EXCUSED = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "a weight is not the same as repeating a row, for a learner that takes steps",
)


@parametrize_with_checks(
    [
        kind(interactions=each)
        for kind in (LogisticRegression, LinearRegression)
        for each in (None, "fm")
    ],
    expected_failed_checks=lambda _: EXCUSED,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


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


def test_any_two_labels_and_a_threshold(matrix):
    X, y = matrix
    model = LogisticRegression().fit(X, np.array(["spam", "ham"])[y])
    assert model.classes_.tolist() == ["ham", "spam"]
    spam = model.predict_proba(X)[:, 1]
    assert ((model.predict(X) == "spam") == (spam > 0.5)).all()
    assert ((model.set_params(threshold=0.9).predict(X) == "spam") == (spam > 0.9)).all()


def test_classes_of_an_array_stay_sorted_for_scorers(matrix):
    X, y = matrix[0], np.array(["view", "click"])[matrix[1]]
    model = LogisticRegression(positive="click").fit(X, y)
    assert model.classes_.tolist() == ["click", "view"]
    assert get_scorer("roc_auc")(model, X, y) == pytest.approx(model.evaluate(X, y)["auc"])
    assert model.score(X, y) == (model.predict(X) == y).mean() > 0.85
    np.testing.assert_allclose(X @ model.coef_[0] + model.intercept_, model.decision_function(X))


@pytest.mark.parametrize("kind", [LogisticRegression, LinearRegression])
def test_a_pickle_names_no_inner_module(matrix, kind):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    model = kind().fit(*matrix)
    copy = Recorder(io.BytesIO(pickle.dumps(model))).load()
    assert (copy.predict(matrix[0]) == model.predict(matrix[0])).all()
    assert {pair for pair in named if "fastlogreg" in pair[0]} == {("fastlogreg", kind.__name__)}


@pytest.mark.parametrize("classes", [["b", "a"], ["b", "c", "a"]], ids=len)
def test_softmax_has_scikit_learns_shapes(matrix, tmp_path, classes):
    X = matrix[0]
    y = np.array(classes)[np.argmax(X[:, : len(classes)], axis=1)]
    LogisticRegression(multiclass=True).fit(X, y).save(tmp_path / "m")
    model, theirs = load(tmp_path / "m"), linear_model.LogisticRegression().fit(X, y)
    assert model.classes_.tolist() == theirs.classes_.tolist() and model.score(X, y) > 0.9
    theirs.coef_[:], theirs.intercept_[:] = model.coef_, model.intercept_
    assert model.coef_.shape == theirs.coef_.shape and (model.predict(X) == theirs.predict(X)).all()
    for method in "decision_function", "predict_proba":
        np.testing.assert_allclose(*(getattr(m, method)(X) for m in (model, theirs)), atol=1e-9)


def test_partial_fit_is_told_classes_that_come_later(matrix):
    X, y = matrix[0], np.argmax(matrix[0][:, :3], axis=1)
    model = LogisticRegression().partial_fit(X[y == 1], y[y == 1], classes=[2, 1, 0])
    assert model.classes_.tolist() == [0, 1, 2] and model.predict_proba(X).shape == (400, 3)
    for _ in range(5):
        model.partial_fit(X, y, classes=[0, 1, 2])
    assert model.score(X, y) > 0.8


def test_a_table_of_many_classes(clicks, monkeypatch):
    rows = clicks(600)
    model = LogisticRegression(bits=12, multiclass=True, numeric="price").fit(rows, "site")
    one = model.predict_proba_one(rows.iloc[0].to_dict())
    np.testing.assert_allclose(one, model.predict_proba(rows)[0])
    dense = model.coef_
    monkeypatch.setattr(estimators.regressions, "DENSE_COEFFICIENTS", 1000)
    assert dense.shape == (len(model.classes_), 2**12) and (model.coef_.toarray() == dense).all()
