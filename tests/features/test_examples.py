import numpy as np
import pytest

from fastlogreg import DataError, LogisticRegression
from fastlogreg.features import examples
from tests.helpers import FIXED, same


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


def test_crosses_come_in_parts_that_change_nothing(clicks, tmp_path, monkeypatch):
    frame = clicks(3000).assign(**{f"c{n}": np.arange(3000) % (n + 2) for n in range(4)})
    (path := tmp_path / "log.csv").write_text(frame.to_csv(index=False) + "short,row\n")
    whole = LogisticRegression(crosses="all", **FIXED).fit(frame, "click")
    monkeypatch.setattr(examples, "CROSSED_ENTRIES", 5000)
    with pytest.warns(UserWarning, match="1 bad row, the first at .*line 3002"):
        parts = LogisticRegression(crosses="all", **FIXED).fit(path, "click", on_bad_rows="skip")
    assert same(parts, whole) and same(
        LogisticRegression(crosses="all", **FIXED).fit(frame, "click"), whole
    )


def test_a_named_layout_still_knows_a_header(clicks, tmp_path):
    frame = clicks(200)
    frame.to_csv(tmp_path / "bare.csv", index=False, header=False)
    frame[frame.columns[::-1]].to_csv(tmp_path / "headed.csv", index=False)
    model = LogisticRegression().fit(tmp_path / "bare.csv", "click", columns=list(frame))
    assert (model.predict_proba(tmp_path / "headed.csv") == model.predict_proba(frame)).all()
