"""What the defaults must withstand."""

import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.metrics import log_loss

import fastlogreg
from fastlogreg import LinearRegression, LogisticRegression
from fastlogreg.learning import feed, store


def loss(model, test):
    return model.evaluate(test)["log_loss"]


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(feed, "SMALL_ROWS", 5000)
    monkeypatch.setattr(store, "RUN_ENTRIES", 50_000)


def test_small_tables_get_passes_and_large_logs_one(clicks, capsys):
    small = LogisticRegression(verbose=True).fit(clicks(3000), "click")
    assert f"epochs={small.choices_['epochs']}" in capsys.readouterr().err
    assert small.choices_["epochs"] == len(small.history_) > 1 and small.choices_["l2"] > 0
    assert LogisticRegression().fit(clicks(3000), "click").choices_ == small.choices_
    assert LogisticRegression().fit(clicks(160_000), "click").choices_["epochs"] == 1


def test_a_small_start_does_not_spoil_a_large_sequel(clicks):
    log, test = clicks(100_000, seed=1), clicks(20_000, seed=2)
    resumed = LogisticRegression().fit(clicks(3000), "click").partial_fit(log, "click")
    assert loss(resumed, test) < 1.01 * loss(LogisticRegression(epochs=1).fit(log, "click"), test)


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


def test_a_sorted_part_far_into_a_log_is_shuffled(clicks, all_are_large):
    mixed, late, test = clicks(20_000), clicks(40_000, seed=1), clicks(20_000, seed=2)
    model = LogisticRegression().fit(pd.concat([mixed, late.sort_values("click")]), "click")
    assert loss(model, test) < 1.01 * loss(
        LogisticRegression().fit(pd.concat([mixed, late]), "click"), test
    )


def test_drift_keeps_its_order_and_writes_no_file(clicks, all_are_large, monkeypatch):
    monkeypatch.setattr(store.Spill, "_write", None)
    frame = pd.concat([clicks(8000, seed, level) for seed, level in enumerate([-4, -2, 0, 1])])
    kept = LogisticRegression(shuffle=False).fit(frame, "click")
    assert (LogisticRegression().fit(frame, "click").coef_ == kept.coef_).all()


@pytest.mark.parametrize("shuffle", [False, True])
def test_spilled_epochs_learn_what_held_ones_do(clicks, monkeypatch, shuffle):
    frame = clicks(20_000).assign(tags=[["a", "b"][: n % 3] for n in range(20_000)])
    model = LogisticRegression(learning_rate=0.1, epochs=3, shuffle=shuffle)
    held = model.fit(frame, "click").decision_function(frame)
    monkeypatch.setattr(feed, "SMALL_ROWS", 1000)
    monkeypatch.setattr(store, "RUN_ENTRIES", 30_000)
    spilled = model.fit(frame, "click").decision_function(frame)
    assert abs(held - spilled).mean() <= (0.1 if shuffle else 0)
    assert (
        model.set_params(random_state=1).fit(frame, "click").decision_function(frame) != spilled
    ).any() == shuffle


@pytest.mark.parametrize("seed", range(2))
def test_rare_clicks_stay_calibrated(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.zipf(1.6, (2_000_000, 8)) % 1000).add_prefix("c")
    chance = 1 / (1 + np.exp(7.6 - 0.6 * np.sin(frame.c0) - 0.5 * np.cos(frame.c1 * 3)))
    y = random.random(len(frame)) < chance
    predicted = LogisticRegression().fit(frame, y).predict_proba(frame[:200_000])[:, 1]
    assert 0.0005 < y.mean() < 0.0015
    assert predicted.mean() / y.mean() == pytest.approx(1, abs=0.05)


def test_useless_and_wild_columns_do_little_harm(clicks):
    def wild(frame, seed):
        random, rows = np.random.default_rng(seed), len(frame)
        return frame.assign(
            unique=[f"{seed}-{row}" for row in range(rows)],
            constant=7,
            spread=10.0 ** random.uniform(-6, 12, rows),
            endless=np.where(random.random(rows) < 0.1, np.inf, random.normal(size=rows)),
        )

    frame, test = clicks(8000), clicks(8000, seed=1)
    plain = loss(LogisticRegression().fit(frame, "click"), test)
    assert loss(LogisticRegression().fit(wild(frame, 0), "click"), wild(test, 1)) < 1.015 * plain


@pytest.mark.parametrize(
    ("scale", "shift"), [(1, 0), (1e-6, 0), (1e12, 0), (0.01, 40.7), (1e200, 0), (1e18, 0)]
)
def test_floats_work_at_any_scale(scale, shift):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 4))
    y = random.logistic(size=6000) < X @ [2, -1, 0.5, 0]
    frame = pd.DataFrame(X * scale + shift).add_prefix("x")
    peer = linear_model.LogisticRegression().fit(X[:3000], y[:3000]).predict_proba(X[3000:])
    ours = LogisticRegression().fit(frame[:3000], y[:3000]).predict_proba(frame[3000:])
    assert log_loss(y[3000:], ours) < 1.01 * log_loss(y[3000:], peer)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_matrices_need_no_scaling(form):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 3))
    y = random.logistic(size=3000) < X @ [2, -1, 1]
    wild = form(X * [1e12, 1e-6, 1])
    best = log_loss(y, linear_model.LogisticRegression().fit(X, y).predict_proba(X))
    assert log_loss(y, LogisticRegression().fit(wild, y).predict_proba(wild)) < 1.005 * best


def test_separable_rows_stay_finite():
    frame = pd.DataFrame({"side": ["left", "right"] * 500, "y": [0, 1] * 500})
    model = LogisticRegression().fit(frame, "y")
    assert np.isfinite(model.coef_).all() and loss(model, frame) < 0.01


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_amounts_work_at_any_scale(clicks, unit):
    frame = clicks(4000)
    noise = np.random.default_rng(0).normal(size=4000)
    frame["cost"] = (1000 + frame.price + 5 * frame.mobile + noise) * unit
    metrics = LinearRegression().fit(frame[:2000], "cost").evaluate(frame[2000:])
    assert metrics["mse"] / unit**2 < 1.15 and metrics["r2"] > 0.98


def test_validation_stops_early_and_keeps_the_best(clicks):
    frame, held_out = clicks(1500), clicks(1500, seed=1)
    model = LogisticRegression(learning_rate=0.3, epochs=100).fit(
        frame, "click", validation=held_out
    )
    losses = model.validation_history_
    assert len(model.history_) == len(losses) < 20 and min(losses) < losses[-1]
    assert loss(model, held_out) == pytest.approx(min(losses), rel=1e-6)


@pytest.mark.parametrize("validated", [False, True])
def test_tune_ranks_what_single_runs_give(clicks, validated):
    frame, held_out = clicks(3000), clicks(2000, seed=1) if validated else None
    best = fastlogreg.tune(
        frame,
        "click",
        validation=held_out,
        epochs=1,
        l1=[0, 1, 8],
        learning_rate=[0.01, 0.1, 0.4, 1e30],
        bits=16,
    )
    ranking = best.tuning_
    assert len(ranking) == 12 and ranking.log_loss.dropna().is_monotonic_increasing
    for row in ranking[:9].itertuples():
        single = LogisticRegression(epochs=1, l1=row.l1, learning_rate=row.learning_rate, bits=16)
        single.fit(frame, "click", validation=held_out)
        assert (single.validation_history_ or single.history_) == pytest.approx(
            [row.log_loss], rel=1e-5
        )
        assert np.count_nonzero(single.coef_) == pytest.approx(row.nonzero_weights, abs=1)
        if row.Index == 0:
            np.testing.assert_allclose(best.coef_, single.coef_, atol=1e-5)
            assert (best.l1, best.learning_rate) == (row.l1, row.learning_rate)


@pytest.mark.parametrize(
    ("levels", "expected"), [([-3, -2, -1, -0.5] * 6, None), ([-3] * 12 + [-1] * 12, -1)]
)
def test_the_level_outlasts_a_daily_cycle_and_follows_a_lasting_change(clicks, levels, expected):
    log = pd.concat([clicks(8000, seed, level) for seed, level in enumerate(levels)])
    test = log if expected is None else clicks(100_000, 99, expected)
    whole = LogisticRegression().fit(log, "click")
    assert whole.evaluate(test)["calibration"] == pytest.approx(1, abs=0.1)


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
