import numpy as np
import pytest

from fastlogreg import DataError, LogisticRegression
from tests.helpers import FIXED


def test_partial_fit_takes_one_class_and_fit_does_not(clicks):
    frame = clicks(300)
    with pytest.raises(DataError, match="only one class"):
        LogisticRegression().fit(frame[frame.click == 1], "click")
    model = LogisticRegression().partial_fit(frame[frame.click == 1], "click")
    assert model.partial_fit(frame[frame.click == 0], "click").classes_.tolist() == [0, 1]
    words = LogisticRegression().partial_fit(frame[:5], ["b"] * 5, classes=["b", "a"])
    assert words.predict(frame[:2]).tolist() == ["b", "b"]
    with pytest.raises(DataError, match="'c' is not one of the model's labels"):
        words.partial_fit(frame[:1], ["c"])


def test_class_weights_are_row_weights(clicks):
    frame = clicks(1000)
    share = frame.click.mean()
    for given, weights in ({1: 5}, [1, 5]), ("balanced", [0.5 / (1 - share), 0.5 / share]):
        model = LogisticRegression(class_weight=given, **FIXED).fit(frame, "click")
        expected = LogisticRegression(**FIXED).fit(frame, "click", np.array(weights)[frame.click])
        np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-6)
