import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fastlogreg import LogisticRegression
from fastlogreg.features.survey import row_sets, survey
from tests.helpers import FIXED, same

RANDOM = np.random.default_rng(0)
PRICES = RANDOM.normal(1000, 10, 30_000).round(2)
FRAME = pd.DataFrame(
    {
        "price": PRICES,
        "tax": PRICES / 5 + RANDOM.normal(size=30_000),
        "site": RANDOM.choice(list("abc"), 30_000),
        "click": (RANDOM.logistic(size=30_000) < (PRICES - 1000) / 5) * 1,
    }
)


@pytest.fixture(autouse=True)
def short_sample(monkeypatch):
    monkeypatch.setattr(row_sets, "SAMPLE_ROWS", 1000)


def fit(source, **options):
    return LogisticRegression(**FIXED | options).fit(source, "click")


def columns(model):
    return {column.name: column for column in model.model_.spec.featurizer.feature_spec.columns}


@pytest.mark.parametrize("lookahead", [4000, 40_000])
@pytest.mark.parametrize("key", ["price", "click"])
def test_a_sorted_table_is_scaled_as_a_whole(monkeypatch, tmp_path, lookahead, key):
    monkeypatch.setattr(row_sets, "LOOKAHEAD_ROWS", lookahead)
    model = fit(frame := FRAME.sort_values(key, kind="stable"), n_jobs=1)
    for name in "price", "tax":
        column, values = columns(model)[name], frame[name]
        assert column.spread == pytest.approx(values.std(), rel=0.25)
        shares = [np.mean(values < edge) for edge in column.edges]
        assert np.diff([0, *shares, 1]).max() < 0.13
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=700, index=False)
    for source in tmp_path / "a.csv", tmp_path / "a.parquet":
        assert same(fit(source, n_jobs=3), model)


def test_a_sorted_stream_is_read_once(monkeypatch):
    table = pa.Table.from_pandas(FRAME.sort_values("price"), preserve_index=False)
    assert same(fit(table.to_reader(700)), fit(table))
    monkeypatch.setattr(row_sets, "LOOKAHEAD_ROWS", 4000)
    model = fit(table.to_reader(700))
    assert columns(model)["price"].role == "open" and model.info()["rows"] == len(table)


def test_rows_in_time_order_are_read_once(monkeypatch):
    monkeypatch.setattr(row_sets, "LOOKAHEAD_ROWS", 4000)
    monkeypatch.delattr(survey, "spread_rows")
    rising = np.arange(len(FRAME))
    frame = FRAME.assign(ts=1_774_000_000 + rising * 3, n=rising, visit_id=rising // 3, site="a")
    assert columns(fit(frame))["ts"].role == "time"


def test_copies_of_rows_do_not_make_values_repeat():
    assert not columns(fit(pd.concat([FRAME[:100]] * 30)))["tax"].repeats
    alike = FRAME[["click"]].assign(price=(PRICES / 3).round(1))
    assert columns(fit(alike))["price"].repeats


@pytest.mark.parametrize("as_text", [False, True])
def test_long_lists_shorten_the_sample(monkeypatch, as_text):
    monkeypatch.setattr(row_sets, "SAMPLE_CELLS", 30_000)
    cell = "|".join(items := list(map(str, range(98))))
    frame = FRAME[["price", "click"]][:1000].assign(tags=[cell if as_text else items] * 1000)
    frame.loc[300:, "price"] = 5000.5
    options = {"multi_valued": {"tags": "|"}} if as_text else {}
    assert columns(fit(frame, **options))["price"].largest < 2000
