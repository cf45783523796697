import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlogreg import LogisticRegression
from fastlogreg.training.loaders import caches
from fastlogreg.training.loaders.order import LabelRuns
from tests.helpers import loss


@pytest.mark.parametrize("rows", [3000, 60_000])
@pytest.mark.parametrize("ascending", [True, False])
def test_sorted_labels_are_shuffled(clicks, all_are_large, tmp_path, capsys, rows, ascending):
    frame, test = clicks(rows), clicks(20_000, seed=1)
    text = frame.sort_values("click", ascending=ascending, kind="stable").to_csv(index=False)
    (path := tmp_path / "sorted.gz").write_bytes(gzip.compress(text.encode(), 1))
    model = LogisticRegression(verbose=True, temp_dir=tmp_path).fit(path, "click")
    assert "shuffling" in capsys.readouterr().err
    assert loss(model, test) < 1.01 * loss(LogisticRegression().fit(frame, "click"), test)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("column", ["price", "user", "site", "mobile"])
def test_rows_sorted_by_a_feature_are_shuffled(clicks, all_are_large, column):
    frame, test = clicks(60_000), clicks(20_000, seed=1)
    ordered = frame.sort_values(column, kind="stable")
    model, mixed = (LogisticRegression().fit(rows, "click") for rows in (ordered, frame))
    assert model.choices_["shuffle"]
    assert not mixed.choices_["shuffle"]
    assert loss(model, test) < 1.005 * loss(mixed, test)
    assert model.evaluate(test)["calibration"] == pytest.approx(1, abs=0.04)


def test_sorting_leaves_a_columns_importance(clicks):
    def importance(rows):
        table = LogisticRegression().fit(rows, "click").column_importance()
        return table.set_index("column").loc["site"].iloc[0]

    frame = clicks(20_000)
    assert importance(frame.sort_values("site")) == pytest.approx(importance(frame), rel=0.25)


def test_a_sorted_part_far_into_a_log_is_shuffled(clicks, all_are_large):
    mixed, late, test = clicks(20_000), clicks(40_000, seed=1), clicks(20_000, seed=2)
    model = LogisticRegression().fit(pd.concat([mixed, late.sort_values("click")]), "click")
    assert loss(model, test) < 1.01 * loss(
        LogisticRegression().fit(pd.concat([mixed, late]), "click"), test
    )


def test_drift_keeps_its_order_and_writes_no_file(clicks, all_are_large, monkeypatch):
    monkeypatch.setattr(caches.DiskCache, "_write", None)
    frame = pd.concat([clicks(8000, seed, level) for seed, level in enumerate([-4, -2, 0, 1])])
    kept = LogisticRegression(shuffle=False).fit(frame, "click")
    assert (LogisticRegression().fit(frame, "click").coef_ == kept.coef_).all()


def test_hours_are_learned_from_a_log_in_time_order(clicks, all_are_large):
    def week(seed):
        hours = [clicks(300, seed + hour, -2 + hour % 24 / 12) for hour in range(168)]
        seconds = np.arange(168).repeat(300) * 3600
        return pd.concat(hours).assign(time=pd.to_datetime(seconds, unit="s"))

    model, test = LogisticRegression().fit(week(0), "click"), week(1000)
    assert model.evaluate(test)["calibration"] == pytest.approx(1, abs=0.05)
    assert loss(model, test) < 0.99 * loss(
        LogisticRegression(ignore="time").fit(week(0), "click"), test
    )


def test_ratings_that_are_mostly_the_highest_show_their_order():
    ratings = np.random.default_rng(0).choice([1.0, 3.0, 5.0], 5000, p=[0.1, 0.2, 0.7])
    mixed = LabelRuns(ratings)
    assert not (mixed.is_sorted or mixed.one_class) and LabelRuns(np.sort(ratings)).is_sorted


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=12), max_size=8))
def test_a_long_run_is_found_where_a_plain_count_finds_it(batches):
    runs = LabelRuns(np.array([0.0, 1.0]))
    runs.limits = [4, 2]
    last, length = None, 0
    for batch in batches:
        expected = None
        for row, label in enumerate(batch):
            last, length = label, length + 1 if label == last else 1
            if expected is None and length > runs.limits[label]:
                expected = row
        assert runs.too_long(np.array(batch, float)) == expected
        if expected is not None:
            break
