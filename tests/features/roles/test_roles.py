"""A table as people's tools write it gives the model of the clean table, from every source."""

import csv
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

from docs.reference_scorer import Scorer
from fastlogreg import DataError, LinearRegression, LogisticRegression, load
from fastlogreg.features.survey import row_sets
from tests.helpers import FIXED, same

pytestmark = pytest.mark.filterwarnings("error")
RANDOM = np.random.default_rng(0)
PRICES = RANDOM.uniform(1, 3000, 300).round(2)
COUNTS = RANDOM.integers(1, 9000, 300)
TIMES = pd.Timestamp("2026-03-01") + pd.to_timedelta(RANDOM.integers(0, 40_000, 300), "min")
CLICKS = RANDOM.integers(0, 2, 300)


def german(text):
    return text.translate(str.maketrans(".,", ",."))


def fit(source, **options):
    return LogisticRegression(**FIXED | options).fit(source, "click")


def roles(model):
    return {
        column.name: column.role for column in model.model_.spec.featurizer.feature_spec.columns
    }


@pytest.fixture
def written(tmp_path):
    def write(sep=",", file="a.csv", **columns):
        columns.setdefault("click", CLICKS)
        with open(tmp_path / file, "w", newline="", encoding="utf-8") as out:
            rows = zip(*columns.values(), strict=False)
            csv.writer(out, delimiter=sep).writerows([list(columns), *rows])
        return tmp_path / file

    return write


@pytest.fixture
def assert_one_score(tmp_path):
    def check(model, expected, cells, name="x"):
        """The cells get these scores in a batch, one by one, in `explain` and from the export."""
        rows = [{name: cell} for cell in cells]
        model.save(tmp_path / "m.model")
        np.testing.assert_allclose(load(tmp_path / "m.model").predict_proba(rows)[:, 1], expected)
        np.testing.assert_allclose(list(map(model.predict_proba_one, rows)), expected)
        margin = model.explain(rows[-1]).contribution.sum()
        assert 1 / (1 + np.exp(-margin)) == pytest.approx(expected[-1])
        if all(isinstance(cell, str) for cell in cells):
            model.export(tmp_path / "m.json")
            np.testing.assert_allclose(
                list(map(Scorer(tmp_path / "m.json").predict, rows)), expected
            )

    return check


@pytest.mark.parametrize(
    ("values", "sep", "spell"),
    [
        (PRICES, ",", "${:,.2f}".format),
        (PRICES, ",", "{:.2f}%".format),
        (PRICES, ",", "{:09.2f}".format),
        (PRICES, "\t", lambda price: german(f"{price:.2f}")),
        (PRICES, ";", lambda price: german(f"{price:,.2f} €")),
        (COUNTS, ",", "{:,}".format),
        (COUNTS, ";", "{:,}".format),
        (COUNTS, "\t", lambda count: german(f"{count:,}")),
        (COUNTS, ";", lambda count: f"{count:,}".replace(",", "\u202f")),
        (COUNTS * 123_456_789, ",", "{:.18e}".format),
    ],
)
def test_formatted_numbers(written, assert_one_score, values, sep, spell):
    frame, texts = pd.DataFrame({"x": values, "click": CLICKS}), list(map(spell, values))
    clean, model = fit(frame), fit(written(sep, x=texts))
    assert same(model, clean)
    assert model.top_features().equals(clean.top_features())
    expected = clean.predict_proba(frame)[:, 1]
    assert_one_score(model, expected, texts)
    assert_one_score(model, expected, values.tolist())


def test_typed_fractions_are_never_thousands(written, assert_one_score):
    model = fit(written(";", x=[german(f"{price:,.2f}") for price in PRICES]))
    expected = model.predict_proba([{"x": "1,234"}, {"x": "2"}])[:, 1]
    for cells in [1.234, 2], [Decimal("1.234"), Decimal("2.000")]:
        assert_one_score(model, expected, cells)


def test_points_that_could_be_either(written):
    counts = COUNTS % 900 * 10 + 1001
    path = written(";", x=[german(f"{count:,}") for count in counts])
    with pytest.raises(DataError, match=r"'x' has numbers like .* thousands; .*--decimal"):
        fit(path)
    assert same(fit(path, decimal=","), fit(pd.DataFrame({"x": counts, "click": CLICKS})))
    assert same(fit(path, decimal="."), fit(pd.DataFrame({"x": counts / 1000, "click": CLICKS})))
    path = written(";", x=[german(f"{count:,}") for count in counts], z=["0,5", "2,25"] * 150)
    assert roles(fit(path)) == {"x": "whole", "z": "real"}
    with pytest.warns(UserWarning, match="read as thousands; .*--decimal"):
        assert roles(fit(written(x=[f"{count:,}" for count in counts]))) == {"x": "whole"}


@pytest.mark.parametrize(("sep", "mark"), [(",", ","), (";", "."), ("\t", ".")])
def test_counts_are_whole(written, tmp_path, sep, mark):
    columns = {"shown": COUNTS + 2000, "click": COUNTS % 700 + 1000}
    clean = fit(written(x=PRICES, **columns), impressions_column="shown")
    marked = {name: [f"{n:,}".replace(",", mark) for n in each] for name, each in columns.items()}
    model = fit(path := written(sep, x=PRICES, **marked), impressions_column="shown")
    model.save(tmp_path / "m.model")
    assert same(model, clean)
    assert same(load(tmp_path / "m.model").partial_fit(path), model.partial_fit(path))


def test_formatted_labels_and_weights(written):
    def trained(amounts):
        path = written(x=CLICKS, click=amounts, w=amounts)
        return LinearRegression(weight_column="w", **FIXED).fit(path, "click")

    assert same(trained([german(f"{price:,.2f} €") for price in PRICES]), trained(PRICES))


@pytest.mark.parametrize("stray", ["?", "-", "#N/A", "#VALUE!", "unknown"])
def test_a_stray_among_numbers_is_missing(written, stray):
    assert same(fit(written(x=[stray, *PRICES])), fit(written(x=["", *PRICES])))


def test_categories_and_ids_stay_text(written):
    cells = {"a": ["yes", "no", "unknown"], "b": ["007", "12", "345"], "c": ["1", "A2", "B3"]}
    model = fit(written(**{name: texts * 100 for name, texts in cells.items()}))
    assert set(roles(model).values()) == {"text"}


@pytest.mark.parametrize(
    "format",
    [
        "%Y/%m/%d %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d/%m/%y %H:%M",
        "%d.%m.%Y %H:%M:%S",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%B %d, %Y at %I:%M %p",
        "[%d/%b/%Y:%H:%M:%S +0000]",
        "%Y-%m-%d %H:%M:%S.000 -0000",
        "%a %b %d %H:%M:%S UTC %Y",
        "%Y%m%d%H%M%S",
        1,
        10**3,
        10**9,
    ],
)
def test_times(written, assert_one_score, format):
    if isinstance(format, str):
        texts = list(TIMES.strftime(format))
    else:
        texts = [str(int(time.timestamp()) * format) for time in TIMES]
    frame = pd.DataFrame({"x": [*TIMES[:-1], None], "click": CLICKS})
    texts[-1] = "0" if texts[0].isdigit() else "0000-00-00 00:00:00"
    clean, model = fit(frame), fit(written(x=texts))
    assert same(model, clean)
    expected = clean.predict_proba(frame)[:, 1]
    assert_one_score(model, expected, texts)
    assert_one_score(model, expected[:-1], list(TIMES[:-1]))


def test_dates_that_could_be_either_keep_their_hour(written, assert_one_score):
    texts = list(TIMES.strftime("3/7/2026 %H:%M"))
    with pytest.warns(UserWarning, match="only the hour is used; .*--time-format"):
        model = fit(written(x=texts))
    assert same(model, fit(written(x=TIMES.strftime("%H:%M:%S"))))
    assert_one_score(model, model.predict_proba(pd.DataFrame({"x": TIMES}))[:, 1], texts)


def test_dates_in_another_order_are_refused(written):
    model = fit(written(x=TIMES.strftime("%m/%d/%Y %H:%M")))
    with pytest.raises(DataError, match=r"'26/03/2026 10:00' in 'x' is not .* the month first"):
        model.predict_proba_one({"x": "26/03/2026 10:00"})


def test_unix_times_are_told_from_ids(written):
    values = 1_774_000_000 + COUNTS * 7
    versions = [f"{1 + n % 9}.{1 + n % 11}.{10 + n % 7}" for n in COUNTS]
    path = written(createdAt=values, user=values, time_id=values, log=np.sort(values), v=versions)
    expected = {
        "createdAt": "time",
        "user": "whole",
        "time_id": "whole",
        "log": "time",
        "v": "text",
    }
    assert roles(fit(path)) == expected
    assert roles(fit(path, time_format={"user": "%s"}))["user"] == "time"


def late(kind, start, rows=6000):
    random = np.random.default_rng(1)
    signal = random.random(rows)
    hours = pd.to_timedelta((signal * 24).astype(int) + 24 * random.integers(0, 99, rows), "h")
    values = signal if kind == "rate" else pd.Timestamp("2026-03-01") + hours
    clicks = (random.logistic(size=rows) < 8 * signal - 4).astype(int)
    return pd.DataFrame(
        {
            "x": pd.Series(values, dtype=object if start == "unknown" else None).where(
                np.arange(rows) >= 1200, start
            ),
            "click": clicks,
        }
    )


@pytest.mark.parametrize("lookahead", [600, 5000])
@pytest.mark.parametrize(
    ("kind", "start"), [("rate", 0), ("rate", np.nan), ("rate", "unknown"), ("time", pd.NaT)]
)
def test_a_start_that_says_nothing(monkeypatch, tmp_path, assert_one_score, kind, start, lookahead):
    monkeypatch.setattr(row_sets, "SAMPLE_ROWS", 500)
    monkeypatch.setattr(row_sets, "LOOKAHEAD_ROWS", lookahead)
    frame = late(kind, start)
    frame.to_csv(tmp_path / "a.csv", index=False)
    stored = frame.astype({"x": str}) if start == "unknown" else frame
    stored.to_parquet(tmp_path / "a.parquet", row_group_size=700)
    model, last = fit(frame[:5000], n_jobs=1), frame[5000:]
    assert roles(model)["x"] == ("open" if lookahead < 1200 else kind.replace("rate", "real"))
    scores = model.predict_proba(last)[:, 1]
    assert roc_auc_score(last.click, scores) > 0.87
    assert_one_score(model, scores[:50], list(last.x[:50]))
    assert_one_score(model, scores[:50], list(map(str, last.x[:50])))
    assert model.top_features().value.notna().sum() > 10
    whole = fit(frame, n_jobs=1)
    assert all(same(fit(tmp_path / name, n_jobs=3), whole) for name in ("a.csv", "a.parquet"))


@pytest.mark.parametrize("options", [{}, {"categorical": "x"}])
@pytest.mark.parametrize(
    "cells",
    [
        *(["a", "b", word] for word in ("NULL", "NA", "None", "n/a")),
        ["02134", "10001", "00501"],
        ["02134", "007", "NULL"],
        ["1.50", "2.00", "0.25"],
    ],
)
def test_a_file_and_pandas_reading_of_it_agree(written, assert_one_score, cells, options):
    texts = [cells[count % 3] for count in COUNTS]
    frame = pd.read_csv(path := written(x=texts, click=(COUNTS % 3 + CLICKS > 1) * 1))
    for model in fit(path, **options), fit(frame, **options):
        expected = model.predict_proba(path)[:, 1]
        assert len(set(expected)) == 3
        assert (model.predict_proba(frame)[:, 1] == expected).all()
        assert_one_score(model, expected, frame.x.tolist())
        assert_one_score(model, expected, texts)


@pytest.mark.parametrize(
    "options", [{"ordinal": {"x": "None,a,a|b"}}, {"multi_valued": {"x": "|"}}]
)
def test_null_words_in_levels_and_lists(written, assert_one_score, options):
    texts = ["None", "a", "a|b"] * 100
    model = fit(path := written(x=texts), **options)
    for cells in texts, pd.read_csv(path).x.tolist():
        assert_one_score(model, model.predict_proba(path)[:, 1], cells)


def test_na_beside_empty_cells_stays_a_value(written):
    model = fit(path := written(x=["NA", "", "DE"] * 100))
    assert len(set(model.predict_proba(path)[:, 1])) == 3


IDS = [uuid.UUID(int=n * 3**70) for n in range(3)]
MONTHS = pd.period_range("2026-01", periods=3, freq="M")


@pytest.mark.parametrize(
    ("typed", "texts"),
    [
        (pa.array([each.bytes for each in IDS], pa.uuid()), list(map(str, IDS))),
        (pa.array(map(Decimal, ["0", "7", "120"]), pa.decimal128(38, 9)), ["0", "7", "120"]),
        (pa.array(MONTHS.array), list(map(str, MONTHS))),
        (pa.array(pd.interval_range(0, 3).array), ["(0, 1]", "(1, 2]", "(2, 3]"]),
    ],
)
def test_parquet_types_agree_with_their_text(written, tmp_path, typed, texts):
    table = pa.table({"x": pa.concat_arrays([typed] * 100), "click": CLICKS})
    pq.write_table(table, path := tmp_path / "a.parquet")
    model = fit(written(x=texts * 100), categorical="x")
    assert same(fit(path, categorical="x"), model)
    expected = model.predict_proba(written(x=texts))
    for source in path, pd.read_parquet(path), pd.read_parquet(path).to_dict("records"):
        assert (model.predict_proba(source)[:3] == expected).all()


def test_the_command_knows_periods_without_pandas_loaded(cli, written, tmp_path):
    pd.DataFrame({"x": MONTHS.repeat(100), "click": CLICKS}).to_parquet(tmp_path / "a.parquet")
    fit(written(x=MONTHS.repeat(100))).save(tmp_path / "m.model")
    first, second = (cli("predict", "m.model", name).stdout for name in ("a.csv", "a.parquet"))
    assert first == second


def test_an_interval_column_is_refused_by_name():
    spans = pa.array([(1, 2, 3)] * 300, pa.month_day_nano_interval())
    with pytest.raises(DataError, match=r"'x' has the type .*interval.*--ignore"):
        fit(pa.table({"x": spans, "click": CLICKS}))
