"""Each optimiser against a plain NumPy reference, and against scikit-learn's optimum."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.datasets import load_iris
from sklearn.feature_extraction import DictVectorizer

from fastlogreg import LinearRegression, LogisticRegression, OptionError, TrainingError
from tests.helpers import FIXED


def sigmoid(margin):
    return 1 / (1 + np.exp(-margin))


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def weights_of(model):
    return np.append(model.coef_, model.intercept_)


def problem(rows=300, columns=20, seed=0, density=1.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns)) * (random.random((rows, columns)) < density)
    truth = np.where(np.arange(columns) < 4, 1.5, 0) * (-1) ** np.arange(columns)
    return X, (random.logistic(size=rows) < X @ truth + 0.5).astype(int)


def reference(optimizer, X, y, rate, epochs, batch=1, decay=1.0, l1=0.0, l2=0.0):
    """The algorithms as their papers give them. The intercept is the last weight."""
    X, size = with_ones(X), X.shape[1] + 1
    w, z, n, mean, steps, losses = *np.zeros((4, size)), 0, []
    penalised = np.arange(size) < size - 1
    for epoch in range(epochs):
        step, total = rate * decay**epoch, 0.0
        for start in range(0, len(y), batch):
            rows, labels = X[start : start + batch], y[start : start + batch]
            total += (np.logaddexp(0, rows @ w) - labels * (rows @ w)).sum()
            g, steps = rows.T @ (sigmoid(rows @ w) - labels) / len(rows), steps + 1
            if optimizer == "sgd":
                w = w - step * (g + l2 / len(y) * w * penalised)
            elif optimizer == "adagrad":
                n = n + g * g
                w = w - step * g / (np.sqrt(n) + 1e-8)
            elif optimizer == "adam":
                mean, n = 0.9 * mean + 0.1 * g, 0.999 * n + 0.001 * g * g
                w = w - step * mean / (1 - 0.9**steps) / (np.sqrt(n / (1 - 0.999**steps)) + 1e-8)
            else:
                z, n = z + g - (np.sqrt(n + g * g) - np.sqrt(n)) / rate * w, n + g * g
                shrunk = np.sign(z) * np.maximum(abs(z) - l1 * penalised, 0)
                w = -shrunk / ((1 + np.sqrt(n)) / rate + l2 * penalised)
        losses.append(total / len(y))
    return w, losses


@pytest.mark.parametrize("batch", [1, 7, "all"])
@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "adam"])
def test_steps_as_the_book_does(optimizer, batch):
    X, y = problem()
    options = {"learning_rate": 0.02, "epochs": 3, "decay": 0.7, "shuffle": False}
    model = LogisticRegression(optimizer=optimizer, batch_size=batch, **options).fit(X, y)
    w, losses = reference(optimizer, X, y, 0.02, 3, len(y) if batch == "all" else batch, 0.7)
    np.testing.assert_allclose(weights_of(model), w, atol=1e-10)
    np.testing.assert_allclose(model.history_, losses, rtol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_ftrl_is_the_published_algorithm(form):
    X, y = problem(columns=37, density=0.5)
    model = LogisticRegression(learning_rate=0.3, epochs=1, l1=2, l2=3).fit(form(X), y)
    w, losses = reference("ftrl", X, y, 0.3, 1, l1=2, l2=3)
    np.testing.assert_allclose(weights_of(model), w, atol=1e-10)
    np.testing.assert_allclose(model.history_, losses, rtol=1e-10)
    assert 0 < np.count_nonzero(model.coef_) == np.count_nonzero(w[:-1]) < 37


def test_ftrl_on_a_table_is_the_same_in_single_precision():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.choice(list("abcde"), (500, 21))).add_prefix("c")
    y = (random.random(500) < np.where(frame.c0 == "a", 0.8, 0.2)).astype(int)
    model = LogisticRegression(learning_rate=0.3, epochs=1, l1=0.5, l2=1).fit(frame, y)
    one_hot = pd.get_dummies(frame).to_numpy(float)
    w, losses = reference("ftrl", one_hot, y, 0.3, 1, l1=0.5, l2=1)
    np.testing.assert_allclose(model.decision_function(frame), with_ones(one_hot) @ w, atol=1e-5)
    np.testing.assert_allclose(model.history_, losses, rtol=1e-6)


@pytest.mark.parametrize("batch", [1, 16])
def test_sparse_sgd_equals_dense(batch):
    X, y = problem(density=0.2)
    model = LogisticRegression(optimizer="sgd", learning_rate=0.1, epochs=4, batch_size=batch)
    w, _ = reference("sgd", X, y, 0.1, 4, batch)
    np.testing.assert_allclose(weights_of(model.fit(sp.csr_matrix(X), y)), w, atol=1e-10)


def test_sgd_spreads_l2_over_the_rows():
    X, y = problem()
    model = LogisticRegression(
        optimizer="sgd", learning_rate=0.1, epochs=60, batch_size="all", l2=5
    )
    w, _ = reference("sgd", X, y, 0.1, 60, len(y), l2=5)
    np.testing.assert_allclose(weights_of(model.fit(X, y)), w, atol=1e-10)


def test_adam_is_lazy_on_sparse_rows():
    X = sp.csr_array(np.array([[1.0, 0]] + [[0, 1.0]] * 9))
    model = LogisticRegression(optimizer="adam", learning_rate=0.1, epochs=1, shuffle=False)
    assert model.fit(X, np.arange(10) % 2).coef_[0, 0] == pytest.approx(-0.1)


def objective(w, X, y, l1, l2):
    margins = with_ones(X) @ w
    loss = (np.logaddexp(0, margins) - y * margins).sum()
    return loss + l1 * abs(w[:-1]).sum() + l2 / 2 * (w[:-1] ** 2).sum()


def optimum(X, y, l1, l2):
    peer = linear_model.LogisticRegression(
        C=1 / (l1 + l2),
        l1_ratio=l1 / (l1 + l2),
        solver="saga",
        tol=1e-8,
        max_iter=5000,
        random_state=0,
    )
    return weights_of(peer.fit(X, y))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("l1", "l2"), [(0, 10), (4, 0), (2, 2)])
@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "ftrl", "learning_rate": 0.3, "epochs": 200},
        {"optimizer": "ftrl", "epochs": 200},
        {"optimizer": "ftrl", "learning_rate": 1.0, "epochs": 300, "batch_size": 20},
        {"optimizer": "adagrad", "learning_rate": 0.3, "epochs": 200, "decay": 0.99},
        {"optimizer": "sgd", "learning_rate": 0.05, "epochs": 150, "decay": 0.96},
        {"optimizer": "sgd", "learning_rate": 2.0, "epochs": 500, "batch_size": "all"},
        {"optimizer": "adam", "learning_rate": 0.01, "epochs": 150, "decay": 0.96},
        {"optimizer": "lbfgs"},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_penalties_mean_the_same_for_every_optimizer(options, l1, l2, form):
    X, y = problem(density=0.3)
    model = LogisticRegression(l1=l1, l2=l2, shuffle=True, **options)
    if options["optimizer"] == "adam" and l1:
        with pytest.raises(OptionError, match="adam cannot take an L1"):
            model.fit(form(X), y)
        return
    ours, best = weights_of(model.fit(form(X), y)), optimum(X, y, l1, l2)
    assert objective(ours, X, y, l1, l2) <= 1.005 * objective(best, X, y, l1, l2)
    assert (ours == 0).sum() >= (best == 0).sum() - 2
    assert (best == 0).any() == bool(l1)


def test_a_given_penalty_falls_on_the_raw_weights_of_scaled_columns():
    X, y = problem(columns=5)
    X = X * [100, 0.1, 1, 30, 1] + [0, 0, 50, 0, -7]
    peer = linear_model.LogisticRegression(C=0.2, solver="newton-cholesky", tol=1e-10).fit(X, y)
    frame = pd.DataFrame(X).add_prefix("x")
    for data, numeric in (X, None), (sp.csr_array(X), None), (frame, list(frame)):
        model = LogisticRegression(optimizer="lbfgs", l2=5, numeric=numeric).fit(data, y)
        np.testing.assert_allclose(model.coef_[0, :5], peer.coef_[0], rtol=2e-3, atol=1e-5)


def test_l1_recovers_a_sparse_truth_as_liblinear_does():
    X, y = problem(rows=1000, columns=200)
    peer = linear_model.LogisticRegression(C=1 / 40, l1_ratio=1, solver="liblinear").fit(X, y)
    ours = LogisticRegression(l1=40).fit(X, y)
    mistakes = [((m.coef_[0] != 0) != (np.arange(200) < 4)).sum() for m in (ours, peer)]
    assert mistakes[0] <= mistakes[1] <= 2


def test_squared_loss_reaches_ridge():
    X, _ = problem(columns=6)
    y = 1000 + X @ np.arange(6) + np.random.default_rng(1).normal(size=len(X))
    ridge = linear_model.Ridge(alpha=20).fit(X, y)
    model = LinearRegression(optimizer="lbfgs", l2=20).fit(X, y)
    np.testing.assert_allclose(weights_of(model), weights_of(ridge), atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(optimizer="sgd", learning_rate=5.0, epochs=50),
        LinearRegression(optimizer="sgd", learning_rate=3.0, epochs=15, batch_size="all"),
        LogisticRegression(learning_rate=1e8, epochs=1),
    ],
)
def test_divergence_stops_the_run(model):
    with pytest.raises(TrainingError, match="diverged; lower --learning-rate"):
        model.fit(*problem())
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("optimizer", ["ftrl", "adagrad", "sgd", "adam"])
def test_a_heavy_row_does_not_blow_up_a_step(optimizer):
    X, y = problem()
    weights = np.where(np.arange(len(y)) == 150, 1e9, 1)
    model = LogisticRegression(optimizer=optimizer, learning_rate=0.05, epochs=1).fit(X, y, weights)
    assert abs(weights_of(model)).max() < 5


# The tutorial's five examples.


@pytest.mark.parametrize("rate", [0.5, 0.3, 0.1, 0.05, 0.01])
def test_full_batch_descent(rate):
    X, y = problem(columns=3)
    model = LogisticRegression(optimizer="sgd", learning_rate=rate, epochs=500, batch_size="all")
    w, losses = reference("sgd", X, y, rate, 500, len(y))
    np.testing.assert_allclose(model.fit(X, y).history_, losses, rtol=1e-10)
    np.testing.assert_allclose(weights_of(model), w, atol=1e-10)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_recovers_a_boundary(optimizer):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y = (2 * X[:, 0] - 3 * X[:, 1] > 1).astype(int)
    model = LogisticRegression(optimizer=optimizer, learning_rate=0.001, epochs=100).fit(X, y)
    w = weights_of(model)
    np.testing.assert_allclose(w, reference(optimizer, X, y, 0.001, 100)[0], atol=1e-8)
    assert w @ [2, -3, -1] / np.linalg.norm(w) / np.sqrt(14) > 0.999


def test_iris_from_two_starts():
    X, y = load_iris(return_X_y=True)
    X, y = X[:, 1:3], y == 0
    starts = [np.random.default_rng(0).normal(size=3), [10, -1, 0]]

    def solutions(**options):
        models = [
            LogisticRegression(**options).fit(X, y, coef_init=start[:2], intercept_init=start[2])
            for start in starts
        ]
        assert [model.score(X, y) for model in models] == [1.0, 1.0]
        return [weights_of(model) for model in models]

    first, second = solutions(
        optimizer="sgd", batch_size=10, learning_rate=0.5, decay=0.95, epochs=200
    )
    assert abs(first - second).max() > 1
    np.testing.assert_allclose(*solutions(optimizer="lbfgs", l2=1), atol=1e-3)


def test_pizzas(shared):
    path = shared / "tables" / "pizza_3_vars.txt"
    table, names = np.loadtxt(path, skiprows=1), ["Reservations", "Temperature", "Tourists"]
    options = {"optimizer": "sgd", "learning_rate": 0.002, "epochs": 100_000, "batch_size": "all"}
    for data, numeric in ((table[:, :3], table[:, 3]), None), ((path, "Pizzas"), names):
        model = LinearRegression(numeric=numeric, **options).fit(*data)
        found = [model.intercept_, *model.coef_[:3], model.evaluate(*data)["mse"]]
        expected = [2.41178207, 1.23368396, -0.02689984, 3.12460558, 6.69817817]
        np.testing.assert_allclose(found, expected, atol=1e-7)


def test_hashed_one_hot_equals_dict_vectorizer(clicks):
    frame = clicks(1500)
    rows = frame[["site", "user", "mobile"]].astype(str).to_dict("records")
    one_hot = DictVectorizer().fit_transform(rows)
    peer = linear_model.LogisticRegression(tol=1e-10, max_iter=2000).fit(one_hot, frame.click)
    model = LogisticRegression(optimizer="lbfgs", l2=1, categorical="user").fit(rows, frame.click)
    assert np.count_nonzero(model.coef_) == one_hot.shape[1]
    np.testing.assert_allclose(model.predict_proba(rows), peer.predict_proba(one_hot), atol=1e-4)


def test_forgetting_follows_drift(clicks):
    old, new, test = clicks(60_000), clicks(10_000, seed=1), clicks(10_000, seed=2)
    for frame in new, test:
        frame["site"] = frame.site.str.replace("site1.", "site0.").str.replace("site2.", "site1.")
    log = pd.concat([old, new])
    losses = [
        LogisticRegression(half_life=rows, **FIXED | {"learning_rate": 0.02})
        .fit(log, "click")
        .evaluate(test)["log_loss"]
        for rows in (None, 100)
    ]
    assert losses[1] < 0.995 * losses[0]
