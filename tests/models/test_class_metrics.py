import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from fastlogreg import DataError, LogisticRegression, OptionError
from fastlogreg.models.softmax import SOFTMAX


def test_merged_parts_give_scikit_learns_figures():
    random = np.random.default_rng(0)
    margins = random.normal(size=(900, 6)) - [0, 0, 0, 9, 0, 9]  # two are never predicted
    labels, weights = random.integers(4, size=900), random.random(900)  # and two never occur
    whole = SOFTMAX.new_metrics(0.5, 0)
    for rows in np.array_split(np.arange(900), 3):
        part = SOFTMAX.new_metrics(0.5, 0)
        part.add(margins[rows], labels[rows].astype(float), weights[rows])
        whole.merge(part)
    pair, given = (labels, margins.argmax(axis=1)), {"sample_weight": weights}
    every = given | {"labels": range(6)}
    assert whole.result() == pytest.approx(
        {
            "rows": 900,
            "log_loss": metrics.log_loss(labels, SOFTMAX.prediction(margins), **every),
            "accuracy": metrics.accuracy_score(*pair, **given),
            "macro_f1": metrics.f1_score(*pair, average="macro", **given),
        }
    )
    expected = metrics.precision_recall_fscore_support(*pair, zero_division=np.nan, **every)[:3]
    found = pd.DataFrame(whole.by_class())[["precision", "recall", "f1"]].to_numpy(float)
    np.testing.assert_allclose(found.T, expected)
    np.testing.assert_allclose(whole.confusion, metrics.confusion_matrix(*pair, **every))


def test_evaluate_names_the_classes_and_takes_rows_in_steps(clicks, monkeypatch):
    monkeypatch.setattr("fastlogreg.scoring.prediction.STEP_MARGINS", 100)
    rows = clicks(600).assign(kind=lambda own: np.array(["b", "a", "c"])[own.click + own.mobile])
    model = LogisticRegression(bits=12, multiclass=True, ignore="click").fit(rows, "kind")
    result, p = model.evaluate(rows, by="mobile"), model.predict_proba(rows)
    assert result["log_loss"] == pytest.approx(metrics.log_loss(rows.kind, p))
    assert {own["class"]: own["rows"] for own in result["classes"]} == dict(
        rows.kind.value_counts()
    )
    accuracy = (model.predict(rows) == rows.kind)[rows.mobile].mean()
    assert result["slices"][1]["accuracy"] == pytest.approx(accuracy)
    with pytest.raises(DataError, match="not one of the model's 3 classes"):
        model.evaluate(rows.assign(kind="d"))
    for option in {"positive": "a"}, {"negative_rate": 0.5}, {"impressions_column": "user"}:
        with pytest.raises(OptionError, match="two classes"):
            model.evaluate(rows, **option)
    with pytest.raises(OptionError, match="two classes"):
        model.predict(rows, negative_rate=0.5)
    with pytest.raises(OptionError, match="two classes"):
        model.set_params(threshold=0.3).predict(rows)
