import numpy as np
import pytest
from scipy import stats

from fastlogreg import DataError, LinearRegression, LogisticRegression, OptionError, compare


def fitted(rows, label="click", kind=LogisticRegression, **options):
    return kind(bits=14, epochs=1, **options).fit(rows, label)


def losses(model, rows):
    return -np.log(model.predict_proba(rows)[np.arange(len(rows)), rows.click])


def paired_t(old, new, rows):
    differences = losses(new, rows) - losses(old, rows)
    interval = stats.ttest_1samp(differences, 0).confidence_interval()
    return pytest.approx([differences.mean(), *interval])


def interval(result):
    return [result[name] for name in ("difference", "low", "high")]


@pytest.fixture(scope="module")
def pair(clicks):
    rows = clicks(3000)
    return fitted(rows, ignore=["site"]), fitted(rows, ignore=["mobile"], crosses="site:visits")


def test_models_of_different_columns_overall_and_by_slice(pair, clicks):
    (old, new), rows = pair, clicks(3000, seed=1)
    result = compare(old, new, rows, by="mobile")
    assert interval(result) == paired_t(old, new, rows) and result["verdict"] == "better"
    assert result["old"] == old.evaluate(rows, by="mobile") and result["rows"] == 3000
    assert result["new"] == new.evaluate(rows, by="mobile") and result["warnings"] == []
    assert interval(result["slices"][1]) == paired_t(old, new, rows[rows.mobile])
    turned = compare(new, old, rows.drop(columns="click"), rows.click)
    assert turned["verdict"] == "worse" and turned["high"] == pytest.approx(-result["low"])
    same = compare(old, old, rows)
    assert interval(same) == [0, 0, 0] and same["verdict"] == "same"


def test_copies_of_a_row_in_one_group_do_not_narrow_the_interval(pair, clicks, short_runs):
    rows = clicks(500, seed=1).assign(id=range(500))
    copies = rows.iloc[np.tile(np.arange(500), 4)]
    once, grouped = (
        compare(*pair, rows, by="mobile"),
        compare(*pair, copies, by="mobile", group="id"),
    )
    assert interval(grouped) == pytest.approx(interval(once))
    assert interval(grouped["slices"][0]) == pytest.approx(interval(once["slices"][0]))


@pytest.mark.parametrize("step", [1, -1])
def test_a_row_that_one_model_cannot_read_is_left_out_for_both(pair, clicks, step):
    models = [pair[1], fitted(clicks(), numeric=["price"])][::step]
    rows = clicks(300, seed=1)
    broken = rows.assign(price=rows.price.astype(str).where(rows.index != 7, "free"))
    with pytest.raises(DataError, match="row 8: 'free'"):
        compare(*models, broken)
    with pytest.warns(UserWarning, match="skipped 1 bad row"):
        result = compare(*models, broken, by="mobile", on_bad_rows="skip")
    assert interval(result) == paired_t(*models, rows.drop(7)) and len(result["warnings"]) == 1


@pytest.mark.parametrize("offsets", [("a", "a"), ("a", "b"), (None, "a"), ("a", None)], ids=str)
def test_each_model_has_its_own_offset_and_both_the_fixed_values(clicks, offsets):
    rows = clicks(400).assign(a=np.sin(np.arange(400)), b=np.cos(np.arange(400)), w=2.0)
    kept = ["site", "price", "click", "w"]
    models = [
        fitted(rows[[*kept, *filter(None, [each])]], offset_column=each, weight_column="w")
        for each in offsets
    ]
    assert interval(compare(*models, rows, by="site")) == paired_t(*models, rows)
    fixed = {"a": 0.5, "price": 40}
    assert interval(compare(*models, rows, fixed=fixed)) == paired_t(*models, rows.assign(**fixed))


def test_squared_loss_and_matrices(clicks, matrix):
    rows = clicks(300)
    old, new = (fitted(rows, "price", LinearRegression, l2=l2) for l2 in (0, 50))
    result = compare(old, new, rows, group="site")
    assert result["difference"] == pytest.approx(result["new"]["mse"] - result["old"]["mse"])
    X, y = matrix
    old, new = LogisticRegression(l2=1e4).fit(X, y), LogisticRegression().fit(X, y)
    assert compare(old, new, X, y)["verdict"] == "better"
    with pytest.raises(DataError, match="a matrix of 3 columns and the new one a matrix of 6"):
        compare(LogisticRegression().fit(X[:, :3], y), new, X, y)


def test_models_of_different_things_are_refused(pair, clicks):
    rows = clicks(200)
    with pytest.raises(DataError, match="logistic and squared loss"):
        compare(pair[0], fitted(rows, kind=LinearRegression), rows)
    with pytest.raises(OptionError, match="predict '1' and '0'"):
        compare(pair[0], fitted(rows, positive=0), rows)
    renamed = fitted(rows.astype({"click": bool}).rename(columns={"click": "hit"}), "hit")
    with pytest.raises(OptionError, match="choose one with --label"):
        compare(pair[0], renamed, rows)
    assert compare(pair[0], renamed, rows, "click")["rows"] == 200
