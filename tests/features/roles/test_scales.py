import numpy as np
import pandas as pd
import pytest

from docs.reference_scorer import Scorer
from fastlogreg import DataError, LinearRegression, LogisticRegression


def test_a_regression_follows_a_long_tail_but_no_code(tmp_path):
    frame = pd.DataFrame({"x": np.random.default_rng(0).lognormal(0, 2, 3000)})
    y, coded = 3 * frame.x.to_numpy(), frame.copy()
    coded.loc[2000, "x"] = 999_999_999
    model = LinearRegression(bits=12).fit(frame, y)
    assert model.score(frame, y) > 0.999
    assert model.predict(coded).max() < 100 * y.max()
    assert LinearRegression(bits=12).fit(coded, y).predict(coded).max() < 100 * y.max()
    model.export(tmp_path / "m.json")
    for x in frame.x.max(), 1e30:
        expected = Scorer(tmp_path / "m.json").predict({"x": str(x)})
        assert model.predict_one({"x": x}) == pytest.approx(expected)
        assert model.predict([{"x": x}]) == pytest.approx([expected])


@pytest.mark.parametrize(
    ("estimator", "value"),
    [(LogisticRegression, "1e100"), (LogisticRegression, "-1e12"), (LinearRegression, "9999999")],
)
@pytest.mark.parametrize(("rows", "at"), [(30, 7), (12_000, 11_000)])
def test_a_wild_numeric_value_is_named(tmp_path, estimator, value, rows, at):
    x = np.random.default_rng(0).normal(size=rows)
    frame = pd.DataFrame({"x": x.astype(str), "y": (x > 0) * 1})
    frame.loc[at, "x"] = value
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(DataError, match=rf"a.csv, line {at + 2}: '{value}' is too far .* 'x'"):
        estimator(numeric="x").fit(path, "y")
    with pytest.warns(UserWarning, match="1 bad row"):
        model = estimator(numeric="x", on_bad_rows="skip").fit(path, "y")
    assert model.info()["rows"] == rows - 1


def test_a_wild_label_is_named():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["x", "y"])
    frame.loc[7, "y"] = 1e100
    with pytest.raises(DataError, match=r"row 8: '1e\+100' is too far .* 'y'"):
        LinearRegression().fit(frame, "y")
    with pytest.raises(DataError, match=r"row 8, 1e\+100, is too far"):
        LinearRegression().fit(frame[["x"]].to_numpy(), frame.y)
