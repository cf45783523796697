import numpy as np
import pandas as pd
import pytest

from fastlogreg import LogisticRegression, OptionError
from fastlogreg.features.encoding import sketch
from fastlogreg.features.table_stats import SHARED
from fastlogreg.inspection.ranking import phrase
from fastlogreg.persistence import model_file


def test_names_weights_and_counts_are_the_datas(clicks):
    frame = clicks(3000)
    model = LogisticRegression().fit(frame, "click")
    top = model.top_features(None)
    assert list(top) == ["column", "value", "weight", "count", "effect"]
    assert top.effect.is_monotonic_decreasing and len(model.top_features()) == 20
    sites, counts = top[top.column == "site"].dropna().set_index("value"), frame.site.value_counts()
    assert sites["count"].to_dict() == counts[counts >= 10].to_dict()
    row = frame.iloc[0].to_dict()
    change = np.diff(
        [model.decision_function([row | {"site": site}])[0] for site in sites.index[:2]]
    )
    assert change == pytest.approx(np.diff(sites.weight[:2]))
    visits = top[top.column == "visits"].set_index("value")["count"]
    assert visits["[4, 6)"] == frame.visits.between(4, 5).sum()
    assert (
        visits["(missing)"] == frame.visits.isna().sum()
        and visits["3"] == (frame.visits == 3).sum()
    )
    assert phrase({"column": "age", "value": "[32, 48)"}) == "age in [32, 48)"


def test_orders_and_least_counts(clicks):
    model = LogisticRegression().fit(clicks(), "click")
    weights = model.top_features(None).weight
    assert model.top_features(1, "positive", ranking="weight").weight[0] == weights.max()
    assert model.top_features(1, "negative", ranking="weight").weight[0] == weights.min()
    assert (
        abs(model.top_features(1, "smallest", ranking="weight").weight[0])
        == weights.abs().min()
        > 0
    )
    assert model.top_features(None, min_count=100)["count"].min() >= 100


@pytest.mark.parametrize("bits", [4, 22])
@pytest.mark.filterwarnings("ignore:collisions")
def test_rare_values_are_never_stored(bits):
    values = ["common-value"] * 500 + [f"secret-{n}" for n in range(60) for _ in range(9)]
    frame = pd.DataFrame(
        {"who": values, "pay": np.arange(1040) * 1009.25 + 7654321, "y": np.arange(1040) % 2}
    )
    frame = frame.sample(frac=1, random_state=0)
    stored = model_file.to_bytes(
        LogisticRegression(bits=bits, crosses="all").fit(frame, "y").model_
    )
    assert b"common-value" in stored and b"secret" not in stored
    assert not any(str(int(pay)).encode() in stored for pay in frame.pay)
    model = LogisticRegression(bits=bits, names=False).fit(frame, "y")
    assert b"common-value" not in model_file.to_bytes(model.model_)
    assert model.top_features(None).query("column == 'who'").value.isna().all()


def test_a_crowded_table_says_so_and_names_truly(clicks):
    frame = clicks(4000)[["site", "click"]]
    with pytest.warns(UserWarning, match=r"train with --bits [5-8]"):
        model = LogisticRegression(bits=3).fit(frame, "click")
    top = model.top_features().dropna()
    assert top.value.str.endswith(SHARED).any()
    for row in top.itertuples():
        margin = model.decision_function([{"site": row.value.removesuffix(SHARED)}])
        assert margin - model.intercept_ == pytest.approx(row.weight)


def test_later_rows_are_sampled(clicks, monkeypatch):
    monkeypatch.setattr(sketch, "EXACT_ENTRIES", 8000)
    frame = clicks(100_000)
    frame.loc[50_000:, "site"] += ".late"
    top = LogisticRegression().fit(frame, "click").top_features(None).set_index("value")
    for site, count in frame.site.value_counts()[:6].items():
        assert top["count"][site] == pytest.approx(count, rel=0.2)


def test_a_linear_weight_ranks_in_units_of_its_spread():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"strong": random.normal(size=3000) * 1e4, "weak": random.normal(size=3000) / 1e4}
    )
    y = random.logistic(size=3000) < frame.strong / 1e4 * 2 + frame.weak * 1e4 / 2
    for data, names, numeric in (
        (frame, list(frame), list(frame)),
        (frame.to_numpy(), ["x0", "x1"], None),
    ):
        model = LogisticRegression(numeric=numeric).fit(data, y.to_numpy())
        assert (
            model.top_features().column.tolist()
            == model.column_importance().column.tolist()
            == names
        )
        assert model.top_features().weight.tolist() == pytest.approx([2, 0.5], abs=0.2)


def test_an_effect_is_a_weight_times_the_deviation_of_its_feature():
    random = np.random.default_rng(0)
    site = random.choice(["rare", "a", "b"], 20_000, p=[0.004, 0.498, 0.498])
    cost = np.where(random.random(20_000) < 0.02, np.nan, random.lognormal(0, 1, 20_000))
    margin = 4 * (site == "rare") + (site == "a") + 2 * np.isnan(cost) + np.nan_to_num(cost) / 8
    frame = pd.DataFrame({"site": site, "cost": cost})
    model = LogisticRegression(numeric="cost").fit(frame, random.logistic(size=20_000) < margin - 1)
    top = model.top_features().set_index("value")
    for value, is_set in ("rare", site == "rare"), ("a", site == "a"), ("(missing)", cost != cost):
        assert top.effect[value] == pytest.approx(abs(top.weight[value]) * is_set.std(), rel=0.01)
        assert top["count"][value] == pytest.approx(is_set.sum(), rel=0.01)
    linear = model.decision_function(frame.dropna().assign(site="a")).std()
    assert top.effect.filter(like="linear").item() == pytest.approx(linear, rel=0.03)

    assert top.index[0] in ("a", "b") and model.top_features(1, ranking="weight").value[0] == "rare"
    assert model.select_features(1, ranking="weight").top_features().value.tolist() == ["rare"]
    assert set(model.select_features(min_weight=1.5).top_features().value) == {"rare", "(missing)"}
    with pytest.raises(OptionError, match="ranking must be effect or weight"):
        model.top_features(ranking="size")


def test_explain_sums_to_the_score(clicks):
    frame = clicks(600).assign(tags=[["a", "b"], [], ["b"]] * 200)
    model = LogisticRegression(crosses=["site:tags", "mobile:price"], numeric="visits").fit(
        frame, "click"
    )
    row = frame.iloc[0].to_dict()
    shares = model.explain(row)
    assert shares.contribution.sum() == pytest.approx(model.decision_function([row])[0])
    assert set(shares[shares.column == "site:tags"].value) == {
        f"{row['site']}:{tag}" for tag in "ab"
    }
