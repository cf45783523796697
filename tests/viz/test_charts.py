import numpy as np
import pytest
from scipy.special import expit
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_auc_score, roc_curve

from fastlogreg import DataError
from fastlogreg.models.histogram import EXACT_ROWS
from fastlogreg.models.losses import LOGISTIC
from fastlogreg.viz import charts


def scored(rows):
    random = np.random.default_rng(0)
    margins = random.normal(-1, 1.5, rows)
    return margins, (random.logistic(size=rows) < margins).astype(float)


def metrics_of(margins, labels, weights=None):
    metrics = LOGISTIC.new_metrics(0.5, -1.0)
    metrics.add(margins, labels, np.ones(len(labels)) if weights is None else weights)
    return metrics


def test_weighted_curves_with_ties_are_scikit_learns():
    margins, labels = scored(400)
    margins, weights = margins.round(1), np.arange(400) % 3.0
    metrics, given = metrics_of(margins, labels, weights), {"sample_weight": weights}
    false, true, _ = roc_curve(labels, margins, drop_intermediate=False, **given)
    np.testing.assert_allclose(charts.roc(metrics).lines[0][:2], [false, true])
    precision, recall, _ = precision_recall_curve(labels, margins, **given)
    line = charts.precision_recall(metrics).lines[0]
    np.testing.assert_allclose([line.x[1:], line.y[1:]], [recall[-2::-1], precision[-2::-1]])


def test_calibration_is_scikit_learns_by_quantile():
    margins, labels = scored(1000)
    observed, predicted = calibration_curve(labels, expit(margins), n_bins=10, strategy="quantile")
    line = charts.calibration(metrics_of(margins, labels)).lines[0]
    np.testing.assert_allclose([line.x, line.y], [predicted, observed])


def test_a_long_curve_is_thinned_and_keeps_its_area():
    margins, labels = scored(EXACT_ROWS + 1)
    line = charts.roc(metrics_of(margins, labels)).lines[0]
    assert len(line.x) <= charts.MOST_POINTS
    assert (line.x[0], line.y[0], line.x[-1], line.y[-1]) == (0, 0, 1, 1)
    assert np.trapezoid(line.y, line.x) == pytest.approx(roc_auc_score(labels, margins), abs=1e-4)


def test_rows_that_give_no_curve():
    with pytest.raises(DataError, match="only one class"):
        charts.roc(metrics_of(np.arange(3.0), np.ones(3)))
    with pytest.raises(DataError, match="weight of zero"):
        charts.calibration(metrics_of(np.arange(3.0), np.ones(3), np.zeros(3)))
