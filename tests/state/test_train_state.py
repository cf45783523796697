import pytest

from fastlogreg import DataError, LogisticRegression
from fastlogreg.io import chunk
from fastlogreg.persistence import model_file


@pytest.mark.parametrize("rows", [50, 9000])
def test_a_failed_run_changes_nothing(clicks, hold_at_most, monkeypatch, rows):
    hold_at_most(500)
    monkeypatch.setattr(chunk, "CHUNK_CELLS", 3000)
    model, twin = (LogisticRegression(bits=16).fit(clicks(400), "click") for _ in range(2))
    bad = clicks(rows, seed=1)
    bad.loc[rows - 1, "click"] = 2
    for attempt in model.partial_fit, model.fit, model.partial_fit:
        with pytest.raises(DataError, match=f"row {rows}: '2'"):
            attempt(bad, "click")
        models = [each.partial_fit(clicks(100, seed=2), "click").model_ for each in (model, twin)]
        assert model_file.to_bytes(models[0]) == model_file.to_bytes(models[1])
