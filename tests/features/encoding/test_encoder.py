"""One value is one feature, whatever carried it."""

import datetime as dt
import os
import time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlogreg import DataError, LogisticRegression


def trained(values, **options):
    """A model in which each of the values has a score of its own."""
    rows = [
        {"x": value, "y": repeat <= rank}
        for repeat in range(40)
        for rank, value in enumerate(values)
    ]
    return LogisticRegression(bits=18, learning_rate=0.5, epochs=3, shuffle=True, **options).fit(
        rows, "y"
    )


@pytest.fixture
def scores(tmp_path):
    def of(model, cells):
        """Text cells go through a CSV file, and Arrow arrays through Parquet; each also in bulk."""
        if isinstance(cells, list):
            (path := tmp_path / "x.csv").write_text(
                "x,z\n" + "".join(f"{c},0\n" for c in cells) * 40
            )
        else:
            pq.write_table(
                pa.table({"x": pa.concat_arrays([cells] * 40)}), path := tmp_path / "x.pq"
            )
        margins = model.decision_function(path).reshape(40, -1)
        assert (margins == margins[0]).all()
        if not isinstance(cells, list):
            assert (model.decision_function(pa.table({"x": cells})) == margins[0]).all()
        return margins[0].tolist()

    return of


@pytest.mark.parametrize("categorical", [None, "x"])
def test_whole_numbers(scores, categorical):
    model = trained([5, -3, None, 120], categorical=categorical)
    expected = scores(model, ["5", "-3", "", "120"])
    assert len(set(expected)) == 4
    assert scores(model, ["5.0", " -3.0", '""', "120 "]) == expected
    for kind in pa.int8(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.decimal128(30):
        assert scores(model, pa.array([5, -3, None, 120]).cast(kind)) == expected
    assert scores(model, pa.array([5, -3, np.nan, 120])) == expected
    for dtype in "category", "Int16", object:
        frame = pd.DataFrame({"x": pd.Series([5, -3, None, 120], dtype="Int64").astype(dtype)})
        assert model.decision_function(frame).tolist() == expected
    assert model.decision_function(pl.DataFrame({"x": [5, -3, None, 120]})).tolist() == expected


@pytest.mark.parametrize("categorical", [None, "x"])
def test_booleans(scores, categorical):
    model = trained([True, False, None], categorical=categorical)
    expected = scores(model, pa.array([True, False, None]))
    assert len(set(expected)) == 3
    for spelling in "true false", "TRUE False", "1 0", "1.0 0.0", "yes no", "t f":
        assert scores(model, [*spelling.split(), ""]) == expected


def test_fractions(scores):
    values = [0.1, 1 / 3, -2.5e-7, 123456.789, None]
    model = trained(values)
    expected = scores(model, pa.array(values))
    assert scores(model, pa.array(values, pa.float32())) == expected
    assert scores(model, [*map(repr, values[:-1]), "NaN"]) == expected
    assert scores(model, [str(np.float32(value)) for value in values[:-1]] + ["NULL"]) == expected
    assert scores(model, pa.array([Decimal("0.10")])) == expected[:1]


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "07"],
        ["12e45678", "12e45679", "deadbeef", "1e3", "1000"],
        ["12345678901234567890", "12345678901234567891", "123456789012345678901234567890"],
        ["9007199254740992", "9007199254740993"],
        ["NA", "", "DE", "null"],
    ],
)
def test_ids_survive(scores, ids):
    model = trained(ids)
    assert len(set(scores(model, ids))) == len(ids)
    assert scores(model, pa.array(ids).dictionary_encode()) == scores(model, ids)


@pytest.mark.parametrize("categorical", [None, "x"])
def test_long_ids_agree_with_integers_and_refuse_floats(scores, categorical):
    ids = [2**63 + 1, 2**64 - 1, 2**53 + 1]
    model = trained(ids, categorical=categorical)
    assert scores(model, pa.array(ids, pa.uint64())) == scores(model, ids)
    for cells in pa.array([float(ids[2])]), pa.array([2.0**25], pa.float32()):
        with pytest.raises(DataError, match=r"row 1: .* too large to hold an id of 'x'"):
            scores(model, cells)


def test_columns_match_by_name(clicks):
    frame = clicks(300)
    model = LogisticRegression().fit(frame, "click")
    turned = frame[frame.columns[::-1]]
    assert (LogisticRegression().fit(turned, "click").coef_ == model.coef_).all()
    assert (
        model.predict_proba(turned.assign(extra=1).rename(columns=str.upper))
        == model.predict_proba(frame)
    ).all()
    with pytest.raises(DataError, match="no column 'price'"):
        model.predict(frame.drop(columns="price"))


def test_times_are_hours_and_weekdays_in_any_zone(scores, monkeypatch, request):
    moments = [
        dt.datetime(2026, 3, 2, 23, 59, 59),
        dt.datetime(2026, 3, 7, 0, 0),
        dt.datetime(1969, 12, 31, 5),
        None,
    ]
    model = trained(moments)
    assert set(model.top_features().value) >= {
        "hour 23",
        "hour 00",
        "hour 05",
        "Monday",
        "Saturday",
        "Wednesday",
    }
    expected = scores(model, pa.array(moments))
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as patch:
        patch.setitem(os.environ, "TZ", "XYZ-9")
        time.tzset()
        for unit, zone in ("ms", None), ("ns", "Asia/Tokyo"):
            assert scores(model, pa.array(moments, pa.timestamp(unit, zone))) == expected
        assert (
            scores(model, ["2026-03-09 23:00:00", "2026-03-07", "1969-12-31T05:30", ""]) == expected
        )
        assert (
            scores(
                model,
                ["2026-03-03T08:00:00+09:00", "2026-03-07T00:00:00.5Z", "1969-12-31 05:00", ""],
            )
            == expected
        )
    assert scores(model, pa.array([dt.date(2026, 3, 7)])) == expected[1:2]
    with pytest.raises(DataError, match=r"line 2: '3/7/26' in 'x' is not an ISO time"):
        scores(model, ["3/7/26"])


def test_times_with_a_format(scores):
    model = trained([14102100, 14102117], time_format={"x": "%y%m%d%H"})
    assert set(model.top_features().value) == {"hour 00", "hour 17", "Tuesday"}
    assert scores(model, ["14102817"]) == scores(model, pa.array([14102117]))


def test_lists_are_sets_in_any_format(scores):
    lists = [["a", "b"], ["b"], [], ["7", "a", "c"]]
    model = trained(lists, multi_valued={"x": "|"})
    expected = scores(model, pa.array(lists))
    assert len(set(expected)) == 4
    assert scores(model, ["b|a|b", " b |", "", "c|7|a"]) == expected
    assert scores(model, pa.array([None, [None]], pa.large_list(pa.int8()))) == [expected[2]] * 2


def test_ordinal_and_numeric_columns_are_one_weight(scores):
    model = trained(["S", "M", "L"], ordinal={"x": ["S", "M", "L"]})
    assert np.diff(scores(model, ["S", "M", "L"])) == pytest.approx([model.coef_[0, 0]] * 2)
    assert np.count_nonzero(model.coef_) == 1
    with pytest.raises(DataError, match=r"line 3: 'XL' is not a level of 'x'"):
        scores(model, ["S", "XL"])
    model = trained([1, 2, None, 3], numeric="x")
    assert np.diff(scores(model, ["1", "02", "1e3"])) == pytest.approx(
        model.coef_[0, 0] * np.array([1, 998])
    )
    assert model.top_features().value.tolist().count("(missing)") == 1
