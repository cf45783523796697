import numpy as np
import pandas as pd
import pytest

from fastlogreg import LinearRegression, LogisticRegression
from tests.helpers import FIXED, same

RANDOM = np.random.default_rng(0)
ROWS = np.arange(3000)
FRAME = pd.DataFrame({"x": RANDOM.normal(size=3000), "click": RANDOM.integers(0, 2, 3000)})


def fit(frame, **options):
    return LogisticRegression(**FIXED | options).fit(frame, "click")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", ROWS + 1),
        ("n", 10**12 - 1000 * ROWS),
        ("n", RANDOM.integers(1, 20, 3000).cumsum()),
        ("n", RANDOM.permutation(3000) * 1.0),
        ("n", [f"{row:06}" for row in ROWS]),
        ("n", [f"row-{row}" for row in ROWS]),
        ("eventId", RANDOM.integers(0, 10**14, 3000)),
    ],
)
def test_a_row_id_is_no_feature(name, values):
    model = fit(frame := FRAME.assign(**{name: values}))
    assert same(model, fit(FRAME)) and model.info()["not_features"][name] == "row id"
    assert name in fit(frame, categorical=name).info()["columns"]
    assert name in fit(frame.drop(columns="x")).info()["columns"]


def test_lists_that_never_repeat_are_features():
    frame = FRAME[:50].assign(tags=[[n, n + 1] for n in range(50)])
    assert "tags" in fit(frame).info()["columns"]


def test_amounts_and_ids_that_come_again_are_features():
    frame = FRAME.assign(
        bid=np.sort(RANDOM.integers(0, 10**8, 3000)),
        income=np.sort(RANDOM.integers(0, 10**5, 3000)),
    )
    assert set(fit(frame).info()["columns"]) == {"x", "bid", "income"}
    panel = pd.concat([FRAME] * 8).assign(user_id=np.arange(24_000) % 12_000)
    assert "user_id" in fit(panel).info()["columns"]
    report = FRAME.assign(ad_id=ROWS, shown=9)
    assert "ad_id" in fit(report, impressions_column="shown").info()["columns"]


def test_a_regression_keeps_a_count_that_its_label_follows():
    def is_kept(y):
        return "day" in LinearRegression(bits=12).fit(FRAME.assign(day=ROWS), y).info()["columns"]

    x = FRAME.x.to_numpy()
    assert is_kept(2.0 * ROWS) and is_kept(ROWS + 300 * x)
    assert not is_kept(2 * x) and not is_kept(np.sort(x))


def test_a_rank_is_kept_but_not_the_row_number_of_sorted_labels():
    rank = np.random.default_rng(1).permutation(3000)
    frame = FRAME.assign(n=rank, click=(rank / 1000 + FRAME.x > 2) * 1)
    assert "n" in fit(frame).info()["columns"]
    numbered = FRAME.sort_values("click").assign(n=ROWS)
    for rows in numbered, numbered.sample(frac=1, random_state=0):
        assert "n" not in fit(rows).info()["columns"]
