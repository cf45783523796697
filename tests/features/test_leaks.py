import numpy as np
import pytest

from fastlogreg import LogisticRegression, OptionError
from tests.helpers import same


@pytest.mark.parametrize(
    "y",
    [
        lambda f: f.click,
        lambda f: f.click.to_numpy(),
        lambda f: f.click > 0,
        lambda f: f.click.rename("target"),
        lambda f: f[["click"]],
    ],
)
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_the_label_never_leaks(clicks, y):
    frame = clicks(500)
    assert same(LogisticRegression().fit(frame, y(frame)), LogisticRegression().fit(frame, "click"))


def test_a_label_made_from_a_column_is_neither_learned_nor_confused_with_it(clicks):
    frame = clicks(500)
    model = LogisticRegression().fit(frame, 1 - frame.click)
    assert "click" not in model.info()["columns"] and model.info()["label"] is None
    assert "price" not in LogisticRegression().fit(frame, frame.price > 50).info()["columns"]
    assert "price" in LogisticRegression().fit(frame, frame.price.shift() > 50).info()["columns"]
    with pytest.warns(UserWarning, match="'click' tells y exactly"):
        LogisticRegression().fit(frame, np.where(frame.click, "c", "n"))
    with pytest.raises(OptionError, match="'mobile' is one of the model's features"):
        LogisticRegression().fit(frame, "click").partial_fit(frame, "mobile")
