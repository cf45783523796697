import pandas as pd
import pytest

from fastlogreg import DataError, LogisticRegression, OptionError, limits
from fastlogreg.io.csv import reader as csv_reader

TIMES = pd.Series(pd.date_range("2026-03-13 22:00:01", periods=600, freq="307s"))
SPELLINGS = {
    "typed": TIMES,
    "iso": TIMES.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "day first": TIMES.dt.strftime("%d/%m/%Y %H:%M"),
    "unix": TIMES.astype("datetime64[ms]").astype("int64"),
}


def sizes(model, rows, by):
    return {part["value"]: part["rows"] for part in model.evaluate(rows, by=by)["slices"]}


def counts(times, format):
    return times.dt.strftime(format).value_counts().to_dict()


@pytest.mark.parametrize("is_feature", [False, True])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_time_goes_by_day_or_by_hour(model, clicks, spelling, is_feature):
    rows = clicks(600).assign(time=SPELLINGS[spelling])
    model = LogisticRegression(bits=12).fit(rows, "click") if is_feature else model
    assert sizes(model, rows, "time") == counts(TIMES, "%Y-%m-%d")
    assert sizes(model, rows, "time:hour") == counts(TIMES, "%Y-%m-%d %H:00")
    one_day = TIMES.dt.day == 14
    assert sizes(model, rows[one_day], "time") == counts(TIMES[one_day], "%Y-%m-%d %H:00")
    assert sizes(model, rows[one_day], "time:day") == {"2026-03-14": one_day.sum()}


def test_dates_clock_times_and_gaps(model, clicks, tmp_path, monkeypatch):
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", 5000)
    late = TIMES.where(TIMES.index >= 300)
    rows = clicks(600).assign(date="2026-03-14", clock=TIMES.dt.strftime("%H:%M:%S"), late=late)
    rows.assign(never=None).to_csv(path := tmp_path / "rows.csv", index=False)
    assert sizes(model, path, "date") == {"2026-03-14": 600}
    assert sizes(model, rows, "clock") == counts(TIMES, "%H:00")
    assert sizes(model, path, "late") == counts(late, "%Y-%m-%d") | {"(missing)": 300}
    assert sizes(model, path, "never") == sizes(model, path, "never:day") == {"(missing)": 600}


def test_a_models_time_column_that_is_now_empty(clicks):
    model = LogisticRegression(bits=12).fit(clicks(600).assign(time=TIMES), "click")
    for by in "time", "time:hour":
        assert sizes(model, clicks(9).assign(time=None), by) == {"(missing)": 9}


def test_what_cannot_be_sliced_is_refused(model, clicks, monkeypatch):
    with pytest.raises(DataError, match="'site' does not hold times"):
        model.evaluate(clicks(100), by="site:day")
    with pytest.raises(OptionError, match="group must be the name of a column"):
        model.evaluate(rows := clicks(100), group=rows.user)
    with pytest.raises(DataError, match="need one value a row, but 'tags'"):
        model.evaluate(clicks(2).assign(tags=[["a"], []]), by="tags")
    monkeypatch.setattr(limits, "MAX_SLICES", 30)
    for by in "price", "time:hour":
        with pytest.raises(DataError, match=f"--by {by} has over 30 values"):
            model.evaluate(clicks(600).assign(time=TIMES), by=by)
