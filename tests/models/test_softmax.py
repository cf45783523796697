"""Softmax against SciPy, a plain NumPy reference, and scikit-learn's optimum."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import log_softmax, softmax
from sklearn import linear_model

import fastlogreg
from fastlogreg import LinearRegression, LogisticRegression, OptionError
from fastlogreg.models.softmax import SOFTMAX
from tests.helpers import loss, outcomes


def problem(classes, rows=400, columns=9, density=1.0):
    random = np.random.default_rng(classes)
    X = random.normal(size=(rows, columns)) * (random.random((rows, columns)) < density)
    margins = X[:, :4] @ random.normal(size=(4, classes))
    return X, (margins + random.gumbel(size=margins.shape)).argmax(axis=1)


def weights_of(model):
    return np.column_stack([model.coef_, model.intercept_]).T


def reference(optimizer, X, y, rate, epochs, batch):
    """The algorithms as their papers give them. The intercepts are the last row."""
    X, targets = np.column_stack([X, np.ones(len(X))]), np.eye(y.max() + 1)[y]
    w, z, n, mean = np.zeros((4, X.shape[1], targets.shape[1]))
    steps, losses = 0, np.zeros(epochs)
    for epoch in range(epochs):
        for start in range(0, len(y), batch):
            rows, own = X[start : start + batch], targets[start : start + batch]
            losses[epoch] -= (log_softmax(rows @ w, axis=1) * own).sum() / len(y)
            g, steps = rows.T @ (softmax(rows @ w, axis=1) - own) / len(rows), steps + 1
            if optimizer == "sgd":
                w = w - rate * g
            elif optimizer == "adagrad":
                n = n + g * g
                w = w - rate * g / (np.sqrt(n) + 1e-8)
            elif optimizer == "adam":
                mean, n = 0.9 * mean + 0.1 * g, 0.999 * n + 0.001 * g * g
                w = w - rate * mean / (1 - 0.9**steps) / (np.sqrt(n / (1 - 0.999**steps)) + 1e-8)
            else:
                z, n = z + g - (np.sqrt(n + g * g) - np.sqrt(n)) / rate * w, n + g * g
                w = -z * rate / (1 + np.sqrt(n))
    return w, losses


@pytest.mark.parametrize("classes", [1, 2, 7, 8, 9, 150])
def test_formulas(classes):
    random = np.random.default_rng(0)
    margins = random.normal(size=(40, classes)) * 10.0 ** random.integers(-2, 4, (40, 1))
    labels, changes = random.integers(classes, size=40), random.normal(size=(40, classes))
    predictions, step = softmax(margins, axis=1), 1e-6 * changes
    np.testing.assert_allclose(SOFTMAX.prediction(margins), predictions, rtol=1e-12, atol=1e-300)
    expected = -log_softmax(margins, axis=1)[np.arange(40), labels]
    np.testing.assert_allclose(SOFTMAX.value(margins, labels), expected, atol=1e-11)
    for function, derivative in (
        (SOFTMAX.value, (SOFTMAX.gradient(margins, labels) * changes).sum(axis=1)),
        (SOFTMAX.gradient, SOFTMAX.hessian_product(changes, predictions, None, np.ones(40))),
    ):
        difference = function(margins + step, labels) - function(margins - step, labels)
        np.testing.assert_allclose(derivative, difference / 2e-6, atol=1e-5)


@pytest.mark.parametrize(
    ("optimizer", "classes", "batch", "form"),
    [
        ("ftrl", 3, 1, np.array),
        ("ftrl", 21, 1, sp.csr_array),
        ("adagrad", 7, 1, sp.csr_array),
        ("sgd", 3, 7, sp.csr_array),
        ("sgd", 21, 7, sp.csr_array),
        ("adam", 21, 400, np.array),
    ],
)
def test_steps_as_the_book_does(optimizer, classes, batch, form):
    X, y = problem(classes, density=0.6)
    options = {"learning_rate": 0.05, "epochs": 2, "shuffle": False, "l2": 0}
    model = LogisticRegression(optimizer=optimizer, batch_size=batch, **options).fit(form(X), y)
    w, losses = reference(optimizer, X, y, 0.05, 2, batch)
    np.testing.assert_allclose(weights_of(model), w, atol=1e-9)
    np.testing.assert_allclose(model.history_, losses, rtol=1e-9)
    expected = softmax(X @ w[:-1] + w[-1], axis=1)
    for either in X, sp.csr_array(X):
        np.testing.assert_allclose(model.predict_proba(either), expected, atol=1e-9)


@pytest.mark.parametrize(("classes", "form"), [(3, np.array), (21, sp.csr_array)])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0.5), (2, 0)])
def test_lbfgs_reaches_scikit_learns_objective(classes, form, l1, l2):
    X, y = problem(classes, density=0.6)
    weights, by_class = np.random.default_rng(0).uniform(0.2, 3, len(y)), {0: 2.0, 2: 0.5}

    def objective(model):
        losses = -log_softmax(model.decision_function(X), axis=1)[np.arange(len(y)), y]
        total = losses @ (weights * [by_class.get(label, 1) for label in y])
        return total + l1 * abs(model.coef_).sum() + l2 / 2 * (model.coef_**2).sum()

    ours = LogisticRegression(optimizer="lbfgs", l1=l1, l2=l2, class_weight=by_class)
    penalty = {"solver": "saga", "l1_ratio": 1} if l1 else {}
    theirs = linear_model.LogisticRegression(C=1 / (l1 + l2), tol=1e-6, max_iter=5000, **penalty)
    ours.fit(form(X), y, weights)
    theirs.fit(X, y, weights * [by_class.get(label, 1) for label in y])
    assert objective(ours) == pytest.approx(objective(theirs), rel=1e-5)
    assert abs((ours.coef_ == 0).mean() - (theirs.coef_ == 0).mean()) < 0.05


def test_l1_leaves_true_zeros_on_useless_columns():
    X, y = problem(3, rows=2000)
    coefficients = LogisticRegression(l1=60, learning_rate=0.1, epochs=5).fit(X, y).coef_
    assert not coefficients[:, 4:].any() and np.count_nonzero(coefficients[:, :4]) >= 4


def test_balanced_classes_are_predicted_equally_often():
    frame = outcomes(3000)
    frame = frame[(frame.kind != "kind01") | (frame.index % 10 == 0)]
    model = LogisticRegression(multiclass=True, class_weight="balanced").fit(frame, "kind")
    weights = 1 / frame.kind.map(frame.kind.value_counts())
    shares = np.average(model.predict_proba(frame), axis=0, weights=weights)
    np.testing.assert_allclose(shares, 0.25, atol=0.005)


def test_tuning_ranks_by_held_out_loss():
    frame, test = outcomes(2000), outcomes(2000, seed=1)
    grid = {"learning_rate": [0.001, 0.2], "l2": [1, 1000]}
    best = fastlogreg.tune(frame, "kind", validation=test, multiclass=True, **grid)
    assert (best.learning_rate, best.l2, len(best.tuning_)) == (0.2, 1, 4)
    assert best.tuning_.log_loss[0] == pytest.approx(loss(best, test), rel=1e-5)


@pytest.mark.parametrize(
    "option",
    [
        {"negative_rate": 0.5},
        {"threshold": 0.2},
        {"positive": "kind01"},
        {"impressions_column": "price"},
        {"offset_column": "price"},
        {"interactions": "fm"},
    ],
)
def test_what_has_no_meaning_is_refused(option):
    with pytest.raises(OptionError, match=f"{next(iter(option))}.* needs two classes"):
        LogisticRegression(multiclass=True, **option).fit(outcomes(50), "kind")


def test_regression_has_no_classes():
    with pytest.raises(OptionError, match="logistic loss only"):
        LinearRegression(multiclass=True).fit(outcomes(50), "price")
