import numpy as np
import pandas as pd
import pytest

from fastlogreg import LinearRegression, LogisticRegression
from tests.helpers import loss, unlearned


def mean(model, rows):
    return model.predict_proba(rows).mean(axis=0)


@pytest.mark.parametrize(
    "options", [{}, {"epochs": 1}, {"optimizer": "sgd", "fit_intercept": False}]
)
@pytest.mark.parametrize("columns", [["site"], ["price", "mobile"]])
def test_the_mean_prediction_stays(clicks, options, columns):
    model = LogisticRegression(crosses=["site:mobile"], **options)
    model.fit(clicks(20_000, intercept=-3.5), "click")
    day = clicks(10_000, 1)
    before = mean(model, day)
    day = day.drop(columns=columns)
    assert mean(unlearned(model, day, drop_columns=columns), day) == pytest.approx(before, rel=0.04)
    assert not model.info()["crosses"] and model.info()["not_features"][columns[0]] == "dropped"


def test_it_is_the_latest_rate_that_stays_even_if_the_run_has_few_rows(clicks):
    model = LogisticRegression(half_life=2000).fit(clicks(20_000, intercept=-1), "click")
    model.partial_fit(clicks(20_000, 1, intercept=-3.5))
    day = clicks(10_000, 2)
    before = mean(model, day)
    assert mean(unlearned(model, day[:3], drop_columns="site"), day) == pytest.approx(
        before, rel=0.08
    )


def test_every_class_keeps_its_share(clicks):
    def days(seed):
        day = clicks(10_000, seed, intercept=-2.5)
        return day.assign(click=np.where(day.click, 2, day.mobile ^ (day.index % 5 == 0)))

    model, day = LogisticRegression(multiclass=True).fit(days(0), "click"), days(1)
    before = mean(model, day)
    unlearned(model, day, drop_columns="mobile,price")
    assert mean(model, day) == pytest.approx(before, rel=0.04)


def test_a_regression_keeps_its_mean(clicks):
    days = [
        clicks(5000, seed).assign(click=lambda x: x.price * 3 + x.mobile * 50) for seed in (0, 1)
    ]
    model = LinearRegression().fit(days[0], "click")
    before = model.predict(days[1]).mean()
    unlearned(model, days[1], drop_columns="price,mobile")
    assert model.predict(days[1]).mean() == pytest.approx(before, rel=0.01)


@pytest.mark.parametrize("column", ["site", "price"])
def test_a_copy_takes_over_from_the_column_that_goes(clicks, column):
    first, day = (clicks(20_000, seed).assign(twin=lambda x: x[column]) for seed in (0, 1))
    model = LogisticRegression(epochs=1, numeric=["price", "twin"][: 1 + (column == "price")])
    before = loss(model.fit(first, "click"), day)
    assert loss(unlearned(model, day, drop_columns=column), day) < before + 0.002


def test_a_dropped_column_leaves_no_weight_or_name(clicks, tmp_path):
    model = LogisticRegression(crosses=["site:mobile"]).fit(clicks(), "click")
    model.partial_fit(clicks(seed=1), drop_columns="site").save(tmp_path / "m")
    assert b".example" not in (tmp_path / "m").read_bytes()
    both = pd.concat([clicks(), clicks(seed=1)]).drop(columns="site")
    assert (
        model.info()["nonzero_weights"]
        == LogisticRegression().fit(both, "click").info()["nonzero_weights"]
    )
