from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.metrics import log_loss, mean_squared_error

import fastlogreg
from fastlogreg import LinearRegression, LogisticRegression
from fastlogreg.state import importance_sums

ROWS = 60_000
SITES = np.random.default_rng(9).normal(size=12)


def near_copies(common, difference, seed=0):
    """The label depends on a site, on what `a` and `b` have in common, and on how they differ."""
    random = np.random.default_rng(seed)
    (a, apart), site = random.normal(size=(2, ROWS)), random.integers(12, size=ROWS)
    frame = pd.DataFrame({"a": a, "b": a + 0.2 * apart, "site": [f"s{n}" for n in site]})
    margin = common * a + difference * apart + 0.6 * SITES[site] - 1
    return frame, (random.logistic(size=ROWS) < margin).astype(int)


def figures(model):
    return model.column_importance().set_index("column").importance


def reference_loss(frame, y, is_logistic=True):
    X = pd.get_dummies(frame, dtype=float)
    if is_logistic:
        peer = linear_model.LogisticRegression(C=100, solver="newton-cholesky").fit(X, y)
        return log_loss(y, peer.predict_proba(X))
    return mean_squared_error(y, linear_model.LinearRegression().fit(X, y).predict(X)) / 2


@pytest.mark.parametrize("estimator", [LogisticRegression, LinearRegression])
@pytest.mark.parametrize(("common", "difference"), [(1.5, 0), (0, 0.8), (0.5, 0.8)])
def test_it_is_what_training_without_the_column_costs(estimator, common, difference):
    frame, y = near_copies(common, difference)
    is_logistic = estimator is LogisticRegression
    whole = reference_loss(frame, y, is_logistic)
    for name, figure in figures(estimator().fit(frame, y)).items():
        rise = reference_loss(frame.drop(columns=name), y, is_logistic) - whole
        assert figure == pytest.approx(rise, rel=0.35, abs=0.001)


@pytest.mark.parametrize("optimizer", ["ftrl", "lbfgs"])
def test_a_column_that_cancelled_against_another_serves_alone(optimizer):
    (frame, y), test = near_copies(0.5, 1), near_copies(0.5, 1, seed=1)
    model = LogisticRegression(optimizer=optimizer, numeric="a,b").fit(frame, y)
    for name in "ab":
        alone = model.select_features(columns=name).evaluate(*test)["log_loss"]
        assert alone == pytest.approx(reference_loss(test[0][[name]], test[1]), rel=0.01)
    sites = model.select_features(columns="site").top_features(None)
    assert set(sites.weight) < set(model.top_features(None).weight)


def test_a_matrix_shares_out_no_more_than_the_model_saves():
    frame, y = near_copies(0, 1)
    X = frame[["a", "b"]].to_numpy()
    model = LogisticRegression(optimizer="lbfgs").fit(X, y)
    saved = log_loss(y, np.full(ROWS, y.mean())) - model.evaluate(X, y)["log_loss"]
    assert figures(model).sum() == pytest.approx(saved, rel=0.1)


def test_wide_tables_are_compared_in_blocks(monkeypatch):
    frame, y = near_copies(0.5, 0.8)
    together = figures(LogisticRegression().fit(frame, y))
    monkeypatch.setattr(importance_sums, "BLOCK_COLUMNS", 2)
    in_blocks = figures(LogisticRegression().fit(frame, y))
    assert dict(in_blocks) == pytest.approx(dict(together), rel=0.15)


@pytest.mark.parametrize("rows", [20_000, 400_000])
def test_noise_columns_rank_last(clicks, rows):
    random = np.random.default_rng(1)
    noise = {
        f"noise{size}": random.integers(size, size=rows).astype(str) for size in (10, 5000, 10**6)
    }
    model = LogisticRegression(categorical=list(noise)).fit(clicks(rows).assign(**noise), "click")
    assert set(model.column_importance().column[-3:]) == set(noise)


def test_the_file_and_a_selection_keep_the_figures(clicks, tmp_path):
    model = LogisticRegression().fit(clicks(), "click")
    for each in model, model.select_features(5):
        each.save(tmp_path / "model")
        assert figures(fastlogreg.load(tmp_path / "model")).equals(figures(model))


def test_a_model_of_format_1_has_figures():
    model = fastlogreg.load(Path(__file__).parents[1] / "model/saved/1/table-ftrl.model")
    assert set(figures(model).index[:2]) == {"site", "count"} and figures(model).iloc[1] > 0


def test_a_broken_column_costs_although_it_has_a_copy():
    model = LogisticRegression().fit(*near_copies(1.5, 0)).model_
    left_out, broken = (model.log.rises(model.spec, adapt)["a"] for adapt in (True, False))
    assert left_out < 0.02 < broken


def test_a_long_vector_is_one_variable():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(2, 6000, 40))
    frame = pd.DataFrame({"signal": list(vectors[0]), "noise": list(vectors[1])})
    model = LogisticRegression().fit(
        frame, vectors[0].mean(axis=1) * 9 > random.logistic(size=6000)
    )
    rises = model.column_importance().set_index("column").importance
    assert rises["signal"] > 0.1 and abs(rises["noise"]) < 0.005
    assert len(model.model_.log.importance_sums.products) == 9
