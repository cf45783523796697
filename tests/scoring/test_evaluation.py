import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from fastlogreg import LinearRegression, LogisticRegression
from fastlogreg.io.csv import reader as csv_reader


def within_groups(rows):
    aucs, sizes, ndcgs = [], [], []
    for _, own in rows.groupby("request"):
        if own.click.nunique() == 2:
            aucs.append(metrics.roc_auc_score(own.click, own.p))
            sizes.append(len(own))
        if own.click.any():
            ndcgs.append(metrics.ndcg_score([own.click], [own.p]) if len(own) > 1 else 1)
    return pytest.approx([np.average(aucs, weights=sizes), np.mean(ndcgs)], rel=1e-12)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_groups_whose_rows_are_scattered(model, clicks, tmp_path, monkeypatch, short_runs, form):
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", 5000)
    rows = clicks(1500, seed=1)
    rows["request"] = np.random.default_rng(0).zipf(1.3, len(rows)) % 90.0
    rows.loc[::9, "request"] = np.nan
    getattr(rows, f"to_{form}")(tmp_path / "rows", index=False)
    result = model.evaluate(tmp_path / "rows", group="request", temp_dir=tmp_path)
    scored = rows.assign(p=model.predict_proba(rows)[:, 1])
    assert [result["group_auc"], result["ndcg"]] == within_groups(scored)


def test_impressions_count_as_so_many_rows(model, clicks):
    rows = clicks(300, seed=1).assign(request=np.arange(300) % 7, shown=np.arange(300) % 4)
    rows["click"] = np.random.default_rng(0).binomial(rows.shown, 0.3)
    each = rows.loc[rows.index.repeat(rows.shown)]
    each["click"] = (each.groupby(level=0).cumcount() < each.click).astype(int)
    asked = {"group": "request", "by": "mobile"}
    found, expected = (
        model.evaluate(rows, impressions_column="shown", **asked),
        model.evaluate(each, **asked),
    )
    for name in "auc", "average_precision", "group_auc", "ndcg":
        assert found[name] == pytest.approx(expected[name])
    assert found["slices"][0]["auc"] == pytest.approx(expected["slices"][0]["auc"])


@pytest.mark.parametrize("is_large", [False, True])
def test_slices_rank_as_scikit_learn_does(model, clicks, request, is_large):
    if is_large:
        request.getfixturevalue("short_runs")
    rows = clicks(3000, seed=1).assign(w=np.random.default_rng(0).random(3000))
    rows["p"], rows["part"] = model.predict_proba(rows)[:, 1], np.arange(3000) % 3
    result = model.evaluate(rows, by=["mobile", "part"], weight_column="w")
    assert result["by"] == ["mobile", "part"] and len(result["slices"]) == 5
    for found in result["slices"]:
        own = rows[rows[found["by"]].astype(str).str.lower() == found["value"]]
        expected = [
            score(own.click, own.p, sample_weight=own.w)
            for score in (metrics.roc_auc_score, metrics.average_precision_score)
        ]
        ranked = [found["auc"], found["average_precision"]]
        assert ranked == pytest.approx(expected, abs=3e-4 if is_large else 1e-8)


def test_groups_of_one_class_have_no_figures(model, clicks):
    rows = clicks(100, seed=1).assign(click=0)
    result = model.evaluate(rows, group="site")
    assert result["group_auc"] is result["ndcg"] is result["average_precision"] is None


def test_options_that_cannot_apply_say_so(clicks, matrix):
    rows = clicks(200)
    model = LinearRegression(bits=12).fit(rows, "price")
    with pytest.warns(UserWarning, match="--group changes nothing"):
        assert list(model.evaluate(rows, group="site")) == ["rows", "mse", "mae", "r2"]
    with pytest.warns(UserWarning, match="--positive changes nothing"):
        model.evaluate(rows, positive=1)
    with pytest.raises(ValueError, match="no named columns"):
        LogisticRegression().fit(*matrix).evaluate(*matrix, group="x0")
    assert len(pd.DataFrame(model.evaluate(rows, by="mobile")["slices"])) == 2
