import numpy as np
import pytest

from fastlogreg import LogisticRegression
from fastlogreg.features import table_featurizer
from tests.helpers import FIXED, same


def test_crosses_come_in_parts_that_change_nothing(clicks, tmp_path, monkeypatch):
    frame = clicks(3000).assign(**{f"c{n}": np.arange(3000) % (n + 2) for n in range(4)})
    (path := tmp_path / "log.csv").write_text(frame.to_csv(index=False) + "short,row\n")
    whole = LogisticRegression(crosses="all", **FIXED).fit(frame, "click")
    monkeypatch.setattr(table_featurizer, "CROSSED_ENTRIES", 5000)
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
