import numpy as np
import pandas as pd
import pytest

from fastlogreg import LinearRegression, LogisticRegression, OptionError
from fastlogreg.features.survey import row_sets
from tests.helpers import FIXED, same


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
    with pytest.warns(UserWarning, match="'click' gives the label away"):
        LogisticRegression().fit(frame, np.where(frame.click, "c", "n"))
    with pytest.raises(OptionError, match="'mobile' is one of the model's features"):
        LogisticRegression().fit(frame, "click").partial_fit(frame, "mobile")


def log(rows=3000, rate=0.1):
    random = np.random.default_rng(0)
    click = random.random(rows) < rate
    return pd.DataFrame({"x": random.normal(size=rows) + click, "click": click * 1})


def left_out(frame, y="click", **options):
    found = LogisticRegression(**FIXED | options).fit(frame, y).info()["not_features"]
    return {name: why for name, why in found.items() if name != "click"}


LEAKS = {
    "recoded": lambda f: np.where(f.click, "won", "lost"),
    "inverted": lambda f: 1 - f.click,
    "time": lambda f: pd.Series(pd.to_datetime(f.index * 61, unit="s")).where(f.click == 1),
    "on some clicks": lambda f: f.x.where((f.click == 1) & (f.x > 1)),
    "amount": lambda f: (f.click * f.x).clip(0),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", LEAKS)
def test_a_restated_label_is_left_out(kind):
    frame = log().assign(leak=LEAKS[kind])
    expected = {"leak": "restates the label"}
    assert left_out(frame) == left_out(frame.drop(columns="click"), frame.click.values) == expected
    named = frame.assign(click=np.where(frame.click, "buy", np.where(frame.x > 0, "see", "skip")))
    assert left_out(named, positive="buy") == expected
    assert left_out(frame, categorical="leak") == left_out(frame[["leak", "click"]]) == {}


@pytest.mark.parametrize("lookahead", [3000, 30_000])
@pytest.mark.parametrize("ascending", [True, False])
def test_a_leak_is_found_among_rare_sorted_clicks(monkeypatch, lookahead, ascending):
    monkeypatch.setattr(row_sets, "SAMPLE_ROWS", 2000)
    monkeypatch.setattr(row_sets, "LOOKAHEAD_ROWS", lookahead)
    frame = log(20_000, 0.0005).assign(leak=LEAKS["time"]).sort_values("click", ascending=ascending)
    assert left_out(frame) == {"leak": "restates the label"}


@pytest.mark.filterwarnings("error")
def test_strong_columns_are_kept():
    frame = log(12_000)
    frame = frame.assign(
        strong=frame.click ^ (frame.index % 500 == 0),
        viewable=(frame.click == 1) | (frame.x > -1),
        error=pd.Series("timeout", frame.index).where((frame.click == 0) & (frame.x > 1)),
        score=frame.click * 10 + frame.x,
        at_first=frame.click.where(frame.index < 11_000, 0),
    )
    assert left_out(frame) == {}


@pytest.mark.filterwarnings("error")
def test_a_regression_leaves_out_copies_only():
    frame = log().assign(y=lambda f: 3 * f.x, copy=lambda f: f.y)
    found = LinearRegression(bits=12).fit(frame, "y").info()["not_features"]
    assert found == {"y": "label", "copy": "restates the label"}
    assert not LinearRegression(bits=12).fit(log(), frame.y.values).info()["not_features"]


@pytest.mark.parametrize("is_array", [False, True])
def test_another_name_for_many_classes_is_a_leak_but_a_coarser_one_is_not(is_array):
    number = np.arange(3000) // 30  # sorted by class, which the row number then follows
    frame = pd.DataFrame({"n": np.arange(3000), "code": number * 7 % 100, "area": number // 10})
    names = np.array([f"c{each}" for each in number])
    X, y = (frame, names) if is_array else (frame.assign(y=names), "y")
    model = LogisticRegression(multiclass=True, learning_rate=0.1, epochs=1, bits=12).fit(X, y)
    unused = model.model_.spec.featurizer.unused
    assert (unused["n"], unused["code"]) == ("row id", "restates the label")
    assert "area" not in unused


def test_a_column_of_lists_is_no_copy_of_an_array_of_text():
    frame, y = pd.DataFrame({"tags": [["a"], ["b", "c"]] * 20}), np.array(["a", "b"] * 20)
    assert LogisticRegression().fit(frame, y).predict(frame).tolist() == y.tolist()
