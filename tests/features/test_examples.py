import numpy as np
import pytest

from fastlogreg import DataError, LogisticRegression


def test_weights_counts_and_repeated_rows_reach_one_optimum(clicks):
    rows = clicks(3000)[["site", "mobile", "click"]]
    weighted = rows.value_counts().reset_index()
    counted = rows.groupby(["site", "mobile"]).click.agg(clicks="sum", shown="size").reset_index()
    options = {"optimizer": "lbfgs", "l2": 1}
    plain = LogisticRegression(**options).fit(rows, "click")
    by_array = LogisticRegression(ignore="count", **options).fit(
        weighted, "click", weighted["count"]
    )
    by_column = LogisticRegression(weight_column="count", **options).fit(weighted, "click")
    by_counts = LogisticRegression(impressions_column="shown", **options).fit(counted, "clicks")
    expected = plain.evaluate(rows)
    for model, own in (
        (by_array, (weighted, "click", weighted["count"])),
        (by_column, [weighted]),
        (by_counts, [counted]),
    ):
        np.testing.assert_allclose(model.predict_proba(rows), plain.predict_proba(rows), atol=1e-4)
        assert model.evaluate(*own) | {"rows": 3000} == pytest.approx(expected, abs=1e-4)
    untuned = LogisticRegression(impressions_column="shown").fit(counted, "clicks")
    assert untuned.evaluate(counted)["log_loss"] < 1.02 * expected["log_loss"]


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_bad_weights_are_errors(clicks, bad):
    frame = clicks(50).assign(w=[1] * 49 + [bad])
    with pytest.raises(DataError, match=r"row 50: .* is no weight"):
        LogisticRegression(weight_column="w").fit(frame, "click")
    with pytest.raises(DataError, match="sample_weight of row 50"):
        LogisticRegression().fit(frame, "click", frame.w)
    with pytest.raises(DataError, match="row 50"):
        LogisticRegression(impressions_column="w").fit(frame, "click")
