import bisect

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn import datasets, linear_model, metrics, model_selection, pipeline, preprocessing

from fastlogreg import LinearRegression, LogisticRegression


def expected_loss(truth, model, X, weights=(1, 1)):
    """Against the true probabilities, so that the held-out labels add no chance."""
    logs = np.log(model.predict_proba(X))
    return -(logs * np.c_[1 - truth, truth] * weights).sum(axis=1).mean()


@pytest.mark.filterwarnings("ignore::FutureWarning")  # about scikit-learn's next defaults
@pytest.mark.parametrize(("name", "positive"), [("iris", 2), ("wine", 1), ("breast_cancer", 1)])
def test_small_frames_of_numbers_keep_up_with_cross_validation(name, positive):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    reference = pipeline.make_pipeline(
        preprocessing.StandardScaler(),
        linear_model.LogisticRegressionCV(scoring="neg_log_loss", solver="newton-cholesky"),
    )
    folds, y = model_selection.StratifiedKFold(4, shuffle=True, random_state=0), y == positive
    ours, theirs = (
        metrics.log_loss(
            y, model_selection.cross_val_predict(model, X, y, cv=folds, method="predict_proba")
        )
        for model in (LogisticRegression(bits=14), reference)
    )
    assert ours < 1.1 * theirs


@pytest.mark.parametrize("form", [np.asarray, lambda X: pd.DataFrame(X).add_prefix("price")])
@pytest.mark.parametrize("rows", [2000, 20_000])
def test_the_difference_of_correlated_floats_is_found(form, rows):
    random = np.random.default_rng(0)
    X = random.normal(100, 30, (rows + 5000, 1)) + random.normal(size=(rows + 5000, 3))
    truth = expit(X[:, 0] - X[:, 1] - 1)
    y = (random.random(len(X)) < truth)[:rows]
    ours = LogisticRegression(bits=14).fit(form(X[:rows]), y)
    theirs = linear_model.LogisticRegression(solver="newton-cholesky").fit(X[:rows], y)
    best = expected_loss(truth[rows:], theirs, X[rows:])
    assert expected_loss(truth[rows:], ours, form(X[rows:])) < 1.01 * best


def test_balanced_classes_with_a_hundred_clicks():
    random = np.random.default_rng(0)
    ids = random.integers(0, (8, 3, 24), (100_000, 3))
    truth = expit(random.normal(0, 0.6, (3, 24))[range(3), ids].sum(axis=1) - 7.5)
    X, y = pd.DataFrame(ids, columns=["a", "b", "c"]), random.random(len(ids)) < truth
    ours = LogisticRegression(bits=14, class_weight="balanced", categorical=list(X)).fit(X, y)
    theirs = pipeline.make_pipeline(
        preprocessing.OneHotEncoder(),
        linear_model.LogisticRegression(class_weight="balanced", solver="newton-cholesky"),
    ).fit(X, y)
    X, truth = X[:5000], truth[:5000]

    def recall_and_auc(model):
        scores, mass = model.predict_proba(X)[:, 1], np.r_[1 - truth, truth]
        labels, scores = np.repeat([0, 1], len(X)), np.tile(scores, 2)
        recalls = metrics.recall_score(labels, scores > 0.5, sample_weight=mass, average=None)
        return recalls, metrics.roc_auc_score(labels, scores, sample_weight=mass)

    # One class's recall trades against the other's, by chance, so their mean is compared.
    (recalls, auc), (their_recalls, their_auc) = map(recall_and_auc, (ours, theirs))
    assert recalls.min() > 0.55 and recalls.mean() > their_recalls.mean() - 0.01
    assert auc > their_auc - 0.01
    balance = 1 / (1 - truth.mean()), 1 / truth.mean()
    assert expected_loss(truth, ours, X, balance) < expected_loss(truth, theirs, X, balance)


@pytest.mark.parametrize("sigma", [1, 2])
def test_a_line_through_a_long_tail(sigma):
    x = np.random.default_rng(0).lognormal(0, sigma, 4000)
    X, y = pd.DataFrame({"x": x}), 3 * x
    model = LinearRegression(bits=14).fit(X[:2000], y[:2000])
    assert metrics.r2_score(y[2000:], model.predict(X[2000:])) > 0.9999


@pytest.mark.parametrize("x", [[1, 2, 3, 4], [0.5, 1.25, 3.0, 7.5]], ids=["whole", "real"])
def test_four_rows_on_a_line_are_fitted_exactly(x):
    X, y = pd.DataFrame({"x": x}), 2 * np.array(x) + 1
    model = LinearRegression(bits=14).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-3)
    np.testing.assert_allclose(model.predict(X + 1), y + 2, atol=1e-2)


def test_the_loss_has_no_step_where_the_rows_stop_fitting_in_memory(clicks, hold_at_most):
    train, test = clicks(12_000), clicks(20_000, seed=1)

    def fit(limit):
        hold_at_most(limit)
        model = LogisticRegression(bits=14).fit(train, "click")
        return model.evaluate(test)["log_loss"], model.choices_["epochs"] > 1

    limits = range(1000, 60_000, 100)
    least = limits[bisect.bisect(limits, False, key=lambda limit: fit(limit)[1])]
    (streamed, _), (full, _), (roomy, _) = map(fit, [least - 100, least, least * 3])
    assert roomy < streamed and abs(full - streamed) < (streamed - roomy) / 4


@pytest.mark.parametrize(
    ("form", "columns"),
    [(np.asarray, 120), (sparse.csr_array, 120), (lambda X: pd.DataFrame(X).add_prefix("x"), 50)],
    ids=["array", "sparse", "frame"],
)
def test_more_weights_than_rows_are_neither_all_shrunk_away_nor_left_free(form, columns):
    random = np.random.default_rng(1)
    X = random.normal(size=(1100, columns))
    y = random.normal(X @ random.normal(0, 3 / columns**0.5, columns))
    ours = LinearRegression(bits=14).fit(form(X[:100]), y[:100]).predict(form(X[100:]))
    theirs = linear_model.RidgeCV(np.logspace(-2, 4, 13)).fit(X[:100], y[:100]).predict(X[100:])
    assert ((ours - y[100:]) ** 2).mean() < 1.1 * ((theirs - y[100:]) ** 2).mean()


@pytest.mark.parametrize(("classes", "rows"), [(3, 60), (3, 300), (20, 3000)])
def test_classes_that_one_column_gives_away_are_learned(classes, rows):
    y = np.random.default_rng(0).integers(classes, size=rows)
    X = pd.DataFrame({"x": [f"v{each}" for each in y]})
    assert LogisticRegression(categorical="x").fit(X, y).score(X, y) == 1
