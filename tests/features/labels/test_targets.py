import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from fastlogreg import DataError, LinearRegression, LogisticRegression, OptionError, load
from tests.helpers import FIXED, same


@pytest.fixture(scope="module")
def rows(clicks):
    frame = clicks(1500)[["price", "click"]]
    return frame.assign(prior=np.random.default_rng(1).normal(size=1500).round(2) + frame.click)


@pytest.fixture(scope="module")
def model(rows):
    options = {"optimizer": "lbfgs", "l2": 0, "numeric": "price", "offset_column": "prior"}
    return LogisticRegression(**options).fit(rows, "click")


def test_the_fit_is_the_optimum_on_top_of_the_offset(rows, model):
    def margins(weights):
        return weights[0] + weights[1] * (rows.price - 50) / 10 + rows.prior

    best = minimize(lambda w: np.logaddexp(0, margins(w) * (1 - 2 * rows.click)).mean(), [0, 0])
    np.testing.assert_allclose(model.decision_function(rows), margins(best.x), atol=1e-3)
    assert model.evaluate(rows)["log_loss"] == pytest.approx(best.fun, abs=1e-6)
    assert model.info()["not_features"] == {"click": "label", "prior": "offset"}


def test_every_way_of_scoring_adds_it(rows, model, tmp_path):
    model.save(tmp_path / "m")
    loaded, few = load(tmp_path / "m"), rows[:20]
    expected = expit(loaded.decision_function(few.assign(prior=0)) + few.prior)
    np.testing.assert_allclose(loaded.predict_proba(few)[:, 1], expected, atol=1e-6)
    loaded.predict_to(few, tmp_path / "scores.csv")
    np.testing.assert_allclose(np.loadtxt(tmp_path / "scores.csv", skiprows=1), expected, atol=1e-5)
    for records in few.to_dict("records"), few.astype(str).to_dict("records"):
        np.testing.assert_allclose([*map(loaded.predict_proba_one, records)], expected, atol=1e-6)


def test_it_keeps_the_spelling_of_its_file(rows, tmp_path):
    rows.to_csv(tmp_path / "log.csv", sep=";", decimal=",", index=False)
    options = FIXED | {"offset_column": "Prior"}
    from_file = LogisticRegression(**options).fit(tmp_path / "log.csv", "click")
    assert same(from_file, LogisticRegression(**options).fit(rows, "click"))
    assert (from_file.predict_proba(tmp_path / "log.csv") == from_file.predict_proba(rows)).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf, "high"])
def test_a_row_without_a_finite_offset_is_bad(rows, model, bad):
    spoiled = rows[:50].assign(prior=[0.5] * 49 + [bad])
    fit = LogisticRegression(offset_column="prior").fit
    for job in (lambda X: fit(X, "click")), model.predict_proba, model.evaluate:
        with pytest.raises(DataError, match=r"row 50: .* is no offset"):
            job(spoiled)
    with pytest.raises(DataError, match="is no offset"):
        model.predict_proba_one({"price": 50, "prior": bad})
    with pytest.warns(UserWarning, match="1 bad row"):
        scores = model.decision_function(spoiled, on_bad_rows="skip")
    assert np.isnan(scores).tolist() == [False] * 49 + [True]
    with pytest.warns(UserWarning, match="1 bad row"):
        assert model.evaluate(spoiled, on_bad_rows="skip")["rows"] == 49


def test_scoring_needs_the_column_and_it_is_no_feature(rows, model):
    with pytest.raises(DataError, match="no column 'prior'"):
        model.predict_proba(rows[["price"]])
    with pytest.raises(OptionError, match="is the offset"):
        LogisticRegression(offset_column="prior", numeric="prior").fit(rows, "click")


@pytest.mark.parametrize("estimator", [LogisticRegression, LinearRegression])
@pytest.mark.parametrize(
    "options", [{}, {"epochs": 1}, {"interactions": "fm"}], ids=["auto", "one pass", "pairs"]
)
def test_only_what_the_offset_leaves_is_learned(estimator, options):
    """The offset holds one column's whole effect, so only the other's is left."""
    random = np.random.default_rng(0)
    known, new = random.integers(4, size=(2, 6000))
    frame = pd.DataFrame({"known": known, "new": new}).astype(str).radd("v")
    frame["prior"], truth = 1.5 * known - 1, 1.5 * known - 0.8 * new - 1
    is_logistic = estimator is LogisticRegression
    frame["y"] = random.logistic(size=6000) < truth if is_logistic else random.normal(truth)
    model = estimator(offset_column="prior", bits=10, **options).fit(frame, "y")
    margins = model.decision_function(frame) if is_logistic else model.predict(frame)
    assert abs(margins - truth).mean() < 0.25
