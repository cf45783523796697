import math
import pickle
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import fastlogreg
from docs.reference_scorer import Scorer
from fastlogreg import DataError, LinearRegression, LogisticRegression
from tests.helpers import FIXED, cross_gain, loss, same, unlearned
from tests.persistence import test_saved_models as saved

pytestmark = pytest.mark.filterwarnings("ignore:ignoring", "ignore:.*wholly unseen")
OPTIMIZERS = [
    {},
    {"l1": 0.5, "epochs": 3},
    {"optimizer": "adagrad", "half_life": 500},
    {"optimizer": "sgd", "l1": 0.5, "l2": 1},
    {"optimizer": "adam", "batch_size": 10},
    {"optimizer": "lbfgs"},
]


class PaperFtrl:
    """FTRL-Proximal as McMahan et al. give it, on named features."""

    def __init__(self, rate, l1, l2):
        self.rate, self.l1, self.l2, self.kept = rate, l1, l2, 1.0
        self.z, self.n = defaultdict(float), defaultdict(float)

    def terms(self, key):
        l1, l2 = (0, 0) if key == "intercept" else (self.l1, self.l2)
        return l1, (1 + math.sqrt(self.n[key])) / self.rate + l2

    def weight(self, key):
        l1, precision = self.terms(key)
        return -math.copysign(max(abs(self.z[key]) - l1, 0), self.z[key]) / precision

    def change(self, **values):
        weights = {key: self.weight(key) for key in list(self.z)}
        vars(self).update(values)
        for key, weight in weights.items():
            l1, precision = self.terms(key)
            moved = -weight * precision - math.copysign(l1, weight)
            self.z[key] = moved if weight else min(max(self.z[key], -l1), l1)

    def learn(self, rows, features, learns=True):
        margins = []
        for row in rows.to_dict("records"):
            keys = ["intercept", *((own, *(row[name] for name in own)) for own in features)]
            weights = list(map(self.weight, keys))
            margins.append(sum(weights))
            gradient = 1 / (1 + math.exp(-margins[-1])) - row["click"]
            for key, weight in zip(keys, weights, strict=True) if learns else ():
                n = self.n[key] * self.kept + gradient**2
                self.z[key] += gradient - (n**0.5 - self.n[key] ** 0.5) / self.rate * weight
                self.n[key] = n
        return margins


def with_news(rows, seed=0):
    """Some rows with a further column of each role."""
    random, count = np.random.default_rng(seed), len(rows)
    words = [f"{a}{b}ing" for a in "bcdfghjklm" for b in "aeiou"]
    return rows.assign(
        country=random.choice(["de", "fr", "us"], count),
        age=random.integers(18, 70, count),
        bid=random.normal(5, 1, count).round(3) + rows.click,
        cost=random.normal(500, 90, count),
        size=random.choice(list("SML"), count),
        seen=pd.Timestamp("2026-03-02") + pd.to_timedelta(random.integers(1e6, size=count), "s"),
        tags=[list(random.choice(list("abcdef"), 2, replace=False)) for _ in range(count)],
        topics=[f"sport:{value:.2f}|art:1" for value in random.random(count)],
        title=[" ".join(random.choice(words, 6)) for _ in range(count)],
        embedding=list(random.normal(size=(count, 8))),
    )


def scores(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


def test_a_changed_model_learns_as_the_published_algorithm(clicks):
    days = [
        clicks(1500, seed).assign(user=lambda rows: "u" + (rows.user % 9).astype(str))
        for seed in range(4)
    ]
    days = [day[["site", "user", "mobile", "click"]] for day in days]
    model = LogisticRegression(learning_rate=0.1, l1=0.3, l2=1, epochs=1, shuffle=False)
    reference, features = PaperFtrl(0.1, 0.3, 1), [("site",), ("mobile",)]
    model.fit(days[0].drop(columns="user"), "click")
    reference.learn(days[0], features)

    model.partial_fit(days[1], add_columns="user", add_crosses="mobile:site")
    reference.learn(days[1], features := [*features, ("user",), ("mobile", "site")])
    model.set_params(l1=0.1, l2=20, learning_rate=0.3, half_life=200)
    model.partial_fit(days[2], change=True)
    reference.change(l1=0.1, l2=20, rate=0.3, kept=0.5 ** (1 / 200))
    reference.learn(days[2], features)
    expected = reference.learn(days[3], features, learns=False)
    np.testing.assert_allclose(model.decision_function(days[3]), expected, atol=2e-4)


@pytest.mark.parametrize("options", OPTIMIZERS)
def test_additions_and_hyperparameters_change_no_prediction(clicks, options):
    model, day = LogisticRegression(**options).fit(clicks(1000), "click"), with_news(clicks(300, 1))
    before = model.decision_function(day)
    model.set_params(numeric=["cost"], l2=7, learning_rate=0.02)
    model.set_params(l1=0 if "batch_size" in options else 2)
    unlearned(model, day, add_columns="bid,cost,country", add_crosses="site:bid", change=True)
    np.testing.assert_allclose(model.decision_function(day), before, atol=1e-5)
    assert model.choices_.items() >= {"l2": 7, "learning_rate": 0.02}.items()
    test = with_news(clicks(2000, 3))
    first = loss(model, test)
    assert loss(model.partial_fit(with_news(clicks(4000, 2), 2)), test) < first - 0.01


@pytest.mark.parametrize("kind", ["logistic", "squared", "softmax"])
def test_a_column_of_every_role_is_added_as_a_new_model_has_it(clicks, tmp_path, kind):
    def labelled(rows):
        label = {"squared": rows.click * 10 + rows.price, "softmax": rows.click + rows.mobile}
        return rows.assign(click=label.get(kind, rows.click))

    model = LinearRegression() if kind == "squared" else LogisticRegression()
    model.set_params(multiclass=kind == "softmax").fit(labelled(clicks(1000)), "click")
    day = labelled(with_news(clicks(600, 1)))
    model.set_params(numeric=["cost"], ordinal={"size": list("SML")}, weighted={"topics": ":"})
    new, before = clone(model).fit(day, "click"), scores(model, day)
    unlearned(model, day, add_columns="*", add_crosses=["tags:country", "size:site"])
    np.testing.assert_allclose(scores(model, day), before, atol=1e-4)
    columns, expected = (
        {column.name: column for column in each.model_.spec.featurizer.feature_spec.columns[at:]}
        for each, at in ((model, 5), (new, 0))
    )
    assert len({column.role for column in columns.values()}) == 10
    assert columns == {name: expected[name] for name in columns}

    model.partial_fit(day).partial_fit(day, drop_columns="price,tags")
    model.save(tmp_path / "m")
    loaded, rest = fastlogreg.load(tmp_path / "m"), day.drop(columns=["price", "tags"])
    assert (scores(loaded, rest) == scores(model, rest)).all()
    names = model.model_.stats.names(range(len(model.model_.stored_weights())))
    named = pd.DataFrame(names, columns=["column", "value"]).dropna()
    assert set(named.column) == {*model.info()["columns"], "site:size"}
    assert {*named[named.column == "country"].value} == {"de", "fr", "us"}
    assert np.count_nonzero(model.coef_) == model.info()["nonzero_weights"]


def test_the_export_and_one_row_agree_after_linear_terms_come_and_go(clicks, tmp_path):
    model, day = LogisticRegression().fit(clicks(1000), "click"), with_news(clicks(1000, 1))
    model.set_params(numeric=["cost"])
    for changes in {"add_columns": "bid,cost,age"}, {"drop_columns": "price,bid,cost,age"}:
        model.partial_fit(day, **changes).export(tmp_path / "weights.json")
        rows = day[:30][list(model.info()["columns"])].astype(str).fillna("").to_dict("records")
        scorer, expected = Scorer(tmp_path / "weights.json"), model.predict_proba(rows)[:, 1]
        np.testing.assert_allclose(list(map(scorer.predict, rows)), expected, atol=1e-6)
        np.testing.assert_allclose(list(map(model.predict_proba_one, rows)), expected, atol=1e-6)
        small = model.select_features(columns=["site", "user"])
        assert np.corrcoef(small.predict_proba(rows)[:, 1], expected)[0, 1] > 0.3


def test_a_frequent_new_value_does_not_inherit_the_weight_in_its_slot(clicks):
    model = LogisticRegression(**FIXED | {"bits": 12, "learning_rate": 1.0})
    model.fit(clicks(20_000), "click")
    day = clicks(4000, 1).assign(country=np.arange(4000) % 20 * 1000).astype({"country": str})
    day["country"] = "c" + day.country
    before, weights = model.decision_function(day), model.info()["nonzero_weights"]
    jumps = abs(unlearned(model, day, add_columns="country").decision_function(day) - before)
    assert 3 <= weights - model.info()["nonzero_weights"] <= 20
    assert np.mean(jumps > 0.02) < 0.07  # a value of the 20 has 5% of the rows


def test_a_later_column_is_ranked_and_selected_by_its_own_rows(clicks):
    def days(rows, seed):
        day = clicks(rows, seed)
        flips = np.random.default_rng(seed).random(rows) < 0.2
        return day.assign(hint=np.where(day.click ^ flips, "hot", "cold"))

    model = LogisticRegression(epochs=1).fit(clicks(100_000), "click")
    earlier = model.column_importance().set_index("column").importance
    model.partial_fit(days(100, 1), add_columns="hint")
    assert (
        model.column_importance().set_index("column").importance[earlier.index] == earlier
    ).all()
    model.partial_fit(days(8000, 2))
    assert model.column_importance().column[0] == "hint"
    assert set(model.top_features(3).column) > {"hint"}
    test = days(10_000, 3)
    assert model.select_features(columns="site,price").evaluate(test)[
        "calibration"
    ] == pytest.approx(1, abs=0.1)


def test_crosses_stay_held_back_as_they_grow_in_number(clicks):
    model = LogisticRegression(crosses="all", epochs=1).fit(clicks(), "click")
    first, day = cross_gain(model), with_news(clicks(seed=1))
    model.partial_fit(day, add_columns="country,size,age")
    assert len(model.info()["crosses"]) == 28 and cross_gain(model) < first
    assert cross_gain(model.partial_fit(day, drop_crosses="all")) == 1
    assert model.crosses is None and not model.partial_fit(day, add_columns="bid").info()["crosses"]


def test_a_matrix_takes_other_hyperparameters(matrix):
    X, y = matrix
    model = LogisticRegression().fit(X * 100, y)
    before = model.decision_function(X * 100)
    model.set_params(l2=1e9).partial_fit(X * 100, y, sample_weight=y * 0, change=True)
    np.testing.assert_allclose(model.decision_function(X * 100), before, atol=1e-9)
    weights = model.coef_
    np.testing.assert_allclose(model.partial_fit(X * 100, 1 - y).coef_, weights, atol=1e-3)
    with pytest.raises(fastlogreg.OptionError, match="needs a model of a table"):
        model.partial_fit(X, y, drop_columns="x1")


@pytest.mark.parametrize("name", ["ftrl", "sgd", "adam", "squared"])
def test_a_model_of_format_1_changes_too(name, tmp_path):
    model = fastlogreg.load(Path(saved.SAVED, "1", f"table-{name}.model"))
    rows = [
        row | {"bid": f"{at % 3}.5", "zone": "xyz"[at % 3]} for at, row in enumerate(saved.ROWS)
    ]
    before = scores(model, rows)
    unlearned(model, rows, saved.Y, add_columns="bid,zone")
    np.testing.assert_allclose(scores(model, rows), before, atol=1e-5)
    model.partial_fit(rows, saved.Y, drop_columns="tags,time,cost").export(tmp_path / "w.json")
    model = pickle.loads(pickle.dumps(model))
    texts = [{key: "" if own is None else str(own) for key, own in row.items()} for row in rows]
    expected = model.predict(texts) if name == "squared" else model.predict_proba(texts)[:, 1]
    np.testing.assert_allclose(
        list(map(Scorer(tmp_path / "w.json").predict, texts)), expected, atol=1e-6
    )


def test_a_failed_run_changes_nothing(clicks):
    model, twin = (LogisticRegression(**FIXED).partial_fit(clicks(), "click") for _ in range(2))
    day = with_news(clicks(500, 1)).astype({"click": object})
    day.loc[499, "click"] = None
    with pytest.raises(DataError, match="label missing"):
        model.partial_fit(day, add_columns="bid", drop_columns="site")
    assert model.info() == twin.info() and model.get_params() == twin.get_params()
    assert same(model.partial_fit(clicks(seed=2)), twin.partial_fit(clicks(seed=2)))
