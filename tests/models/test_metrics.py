import numpy as np
import pytest
from sklearn import metrics

from fastlogreg import DataError, LinearRegression, LogisticRegression
from fastlogreg.models.losses import LOGISTIC


@pytest.mark.parametrize(("level", "spread"), [(-1, 1), (-7.4, 1), (-7, 0.01), (0, 30)])
@pytest.mark.parametrize("ties", [False, True])
def test_binned_and_merged_auc_is_scikit_learns(level, spread, ties):
    random = np.random.default_rng(0)
    margins = random.normal(size=600_000)
    margins = level + spread * (margins.round(1) if ties else margins)
    labels = (random.logistic(size=len(margins)) < margins).astype(float)
    whole = LOGISTIC.new_metrics(0.5, level + 0.3)
    for rows in np.split(np.arange(len(margins)), [300_000, 310_000]):
        part = LOGISTIC.new_metrics(0.5, level + 0.3)
        part.add(margins[rows], labels[rows], np.ones(len(rows)))
        whole.merge(part)
    assert whole.histogram.bins is not None
    assert whole.auc() == pytest.approx(metrics.roc_auc_score(labels, margins), abs=2e-5)
    precision = metrics.average_precision_score(labels, margins)
    assert whole.result()["average_precision"] == pytest.approx(precision, abs=1e-4)


def test_evaluate_agrees_with_scikit_learn(clicks):
    model, test = LogisticRegression(threshold=0.4).fit(clicks(), "click"), clicks(seed=1)
    weights, p = np.random.default_rng(0).random(len(test)), model.predict_proba(test)[:, 1]
    mean = np.average(test.click, weights=weights)
    loss = metrics.log_loss(test.click, p, sample_weight=weights)
    assert model.evaluate(test, sample_weight=weights) == pytest.approx(
        {
            "rows": len(test),
            "log_loss": loss,
            "auc": metrics.roc_auc_score(test.click, p, sample_weight=weights),
            "average_precision": metrics.average_precision_score(
                test.click, p, sample_weight=weights
            ),
            "normalized_entropy": loss
            / metrics.log_loss(test.click, p * 0 + mean, sample_weight=weights),
            "calibration": np.average(p, weights=weights) / mean,
            "accuracy": metrics.accuracy_score(test.click, p > 0.4, sample_weight=weights),
        }
    )
    undefined = model.evaluate(test[test.click == 0])
    assert undefined["auc"] is undefined["calibration"] is undefined["normalized_entropy"] is None


def test_squared_loss_metrics(clicks):
    model, test = LinearRegression().fit(clicks(), "user"), clicks(seed=1)
    pair = test.user, model.predict(test)
    assert model.evaluate(test) == pytest.approx(
        {
            "rows": len(test),
            "mse": metrics.mean_squared_error(*pair),
            "mae": metrics.mean_absolute_error(*pair),
            "r2": metrics.r2_score(*pair),
        }
    )


def test_slices(clicks):
    model, test = LogisticRegression().fit(clicks(), "click"), clicks(seed=1)
    slices = {part.pop("value"): part for part in model.evaluate(test, by="visits")["slices"]}
    assert sum(part["rows"] for part in slices.values()) == len(test)
    for value, rows in ("2", test.visits == 2), ("(missing)", test.visits.isna()):
        with (
            pytest.warns(UserWarning, match="missing in every row")
            if value != "2"
            else np.errstate()
        ):
            alone = model.evaluate(test[rows])
        assert slices[value] == pytest.approx(alone)
    with pytest.raises(DataError, match="did you mean 'site'"):
        model.evaluate(test, by="sight")
