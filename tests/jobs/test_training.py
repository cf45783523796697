"""Weights, sampled logs, and going on from day to day."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import fastlogreg
from fastlogreg import DataError, LogisticRegression, OptionError
from fastlogreg.jobs import walking
from fastlogreg.jobs.training import course
from fastlogreg.learning import feed
from fastlogreg.model import file
from fastlogreg.sources import chunk, delimited

FIXED = {"learning_rate": 0.1, "epochs": 1, "bits": 18}


def same(left, right):
    return (left.coef_ == right.coef_).all() and left.intercept_ == right.intercept_


@pytest.mark.parametrize(
    "options", [{}, {"epochs": 2, "shuffle": True}, {"optimizer": "lbfgs", "epochs": 5}]
)
def test_the_file_is_the_same_for_any_threads_and_chunks(clicks, tmp_path, monkeypatch, options):
    monkeypatch.setattr(feed, "SMALL_ROWS", 4000)
    clicks(30_000).to_csv(path := tmp_path / "log.csv", index=False)
    files = set()
    for threads, size in (1, 1 << 22), (2, 50_000), (5, 7001):
        monkeypatch.setattr(delimited, "BLOCK_BYTES", size)
        model = LogisticRegression(n_jobs=threads, crosses=["site:user"], **options).fit(
            path, "click"
        )
        files.add(file.to_bytes(model.model_))
    assert len(files) == 1


@pytest.mark.parametrize(
    "y",
    [
        lambda f: f.click,
        lambda f: f.click.to_numpy(),
        lambda f: f.click > 0,
        lambda f: f.click.rename("target"),
        lambda f: f[["click"]],
    ],
)
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_the_label_never_leaks(clicks, y):
    frame = clicks(500)
    assert same(LogisticRegression().fit(frame, y(frame)), LogisticRegression().fit(frame, "click"))


@pytest.mark.parametrize(
    "options",
    [
        {"l1": 1, "l2": 2},
        {"optimizer": "adagrad", "half_life": 500},
        {"optimizer": "sgd", "l1": 0.5, "l2": 1, "decay": 0.5},
        {"optimizer": "adam", "batch_size": 10, "learning_rate": 0.01},
    ],
)
def test_two_days_give_the_same_bits_as_one_run(clicks, tmp_path, options):
    first, second = clicks(1000), clicks(3000, seed=1)
    both = LogisticRegression(**FIXED | options).fit(pd.concat([first, second]), "click")
    model = LogisticRegression(**FIXED | options).partial_fit(first, "click")
    model.save(tmp_path / "model")
    assert same(model.partial_fit(second, "click"), both)
    assert same(fastlogreg.load(tmp_path / "model").partial_fit(second), both)
    assert model.info()["rows"] == 4000


def test_partial_fit_takes_one_class_and_fit_does_not(clicks):
    frame = clicks(300)
    with pytest.raises(DataError, match="only one class"):
        LogisticRegression().fit(frame[frame.click == 1], "click")
    model = LogisticRegression().partial_fit(frame[frame.click == 1], "click")
    assert model.partial_fit(frame[frame.click == 0], "click").classes_.tolist() == [0, 1]
    words = LogisticRegression().partial_fit(frame[:5], ["b"] * 5, classes=["b", "a"])
    assert words.predict(frame[:2]).tolist() == ["b", "b"]
    with pytest.raises(DataError, match="'c' is not one of the model's labels"):
        words.partial_fit(frame[:1], ["c"])


@pytest.mark.parametrize("rows", [50, 9000])
def test_a_failed_run_changes_nothing(clicks, monkeypatch, rows):
    monkeypatch.setattr(feed, "SMALL_ROWS", 500)
    monkeypatch.setattr(chunk, "CHUNK_CELLS", 3000)
    model, twin = (LogisticRegression(bits=16).fit(clicks(400), "click") for _ in range(2))
    bad = clicks(rows, seed=1)
    bad.loc[rows - 1, "click"] = 2
    for attempt in model.partial_fit, model.fit, model.partial_fit:
        with pytest.raises(DataError, match=f"row {rows}: '2'"):
            attempt(bad, "click")
        models = [each.partial_fit(clicks(100, seed=2), "click").model_ for each in (model, twin)]
        assert file.to_bytes(models[0]) == file.to_bytes(models[1])


def test_a_changed_option_conflicts(clicks):
    model = LogisticRegression(**FIXED).fit(clicks(300), "click")
    model.set_params(categorical=["site"], epochs=2).partial_fit(clicks(300), "click")
    for change in {"bits": 20}, {"categorical": ["user"]}, {"crosses": ["all"]}:
        with pytest.raises(OptionError, match="conflicts with the model"):
            fastlogreg.LogisticRegression.partial_fit(
                model.set_params(**{"bits": 18, "categorical": None} | change), clicks(300), "click"
            )


def test_a_retried_job_learns_no_file_twice(cli, clicks, tmp_path):
    for day in 1, 2:
        clicks(800, day).to_csv(tmp_path / f"day{day}.csv", index=False)
    shutil.copy(tmp_path / "day1.csv", tmp_path / "renamed.csv")
    cli("train", "day1.csv", "--label", "click", "-o", "m")

    def resume(*arguments, **keywords):
        return cli("train", *arguments, "--resume", "m", "-o", "m", "--json", **keywords)

    done = resume("renamed.csv", "day2.csv")
    assert json.loads(done.stdout)["rows"] == 800 and "skipping renamed.csv" in done.stderr
    before = (tmp_path / "m").read_bytes()
    assert json.loads(resume("day*.csv").stdout)["rows"] == 0
    with open(tmp_path / "day2.csv", "a") as grown:
        grown.write("a,1,1,1.5,True,0\n")
    assert "day2.csv has grown" in resume("day2.csv", status=1).stderr
    assert "conflicts" in resume("day2.csv", "--repeat", "--bits", "20", status=2).stderr
    assert (tmp_path / "m").read_bytes() == before
    assert json.loads(resume("day2.csv", "--repeat").stdout)["rows"] == 801


@pytest.mark.parametrize(
    ("options", "stop_after", "validated"),
    [
        ({}, 3, False),
        ({"shuffle": True}, 2, False),
        ({"epochs": 4, "shuffle": True, "decay": 0.8, "l1": 1}, 2, False),
        ({"epochs": 4, "optimizer": "sgd", "batch_size": 8, "l2": 1}, 2, False),
        ({"epochs": 30, "learning_rate": 0.3}, 1, True),
    ],
)
def test_a_killed_run_resumes_to_the_same_model(
    clicks, tmp_path, monkeypatch, options, stop_after, validated
):
    monkeypatch.setattr(feed, "SMALL_ROWS", 3000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 20_000)
    frame = clicks(30_000, intercept=-5.5)
    frame.to_csv(path := tmp_path / "log.csv", index=False)
    validation = clicks(3000, 1, -5.5) if validated else None
    unbroken = LogisticRegression(bits=16, **options).fit(path, "click", validation=validation)
    save_if_due, places = course.Course._save_if_due, []

    def save_and_die(self, epoch, rows):
        save_if_due(self, epoch, rows)
        places.extend([epoch or rows] * (bool(epoch) if "epochs" in options else rows > 12_000))
        if len(places) == stop_after:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(course.Course, "_save_if_due", save_and_die)
        killed = LogisticRegression(
            bits=16, checkpoint=tmp_path / "saved", checkpoint_seconds=0, **options
        )
        killed.fit(path, "click", validation=validation)
    model = fastlogreg.load(tmp_path / "saved")
    assert model.info()["unfinished"]
    with pytest.raises(DataError, match="unfinished run on other data"):
        model.partial_fit(frame, "click")
    model.partial_fit(path, "click", validation=validation)
    assert same(model, unbroken) and model.info() == unbroken.info()
    pd.testing.assert_frame_equal(model.top_features(None), unbroken.top_features(None))
    pd.testing.assert_frame_equal(model.column_importance(), unbroken.column_importance())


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


def test_class_weights_are_row_weights(clicks):
    frame = clicks(1000)
    share = frame.click.mean()
    for given, weights in ({1: 5}, [1, 5]), ("balanced", [0.5 / (1 - share), 0.5 / share]):
        model = LogisticRegression(class_weight=given, **FIXED).fit(frame, "click")
        expected = LogisticRegression(**FIXED).fit(frame, "click", np.array(weights)[frame.click])
        np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-6)


def test_a_sampled_log_predicts_unsampled_rates(clicks):
    def sampled(frame):
        return frame[(frame.click == 1) | (np.random.default_rng(0).random(len(frame)) < 0.1)]

    full, test = clicks(400_000, 0, -4), clicks(400_000, 1, -4)
    model = LogisticRegression(negative_rate=0.1).fit(
        sampled(full), "click", validation=sampled(test)
    )
    metrics, thinned = model.evaluate(test), model.evaluate(sampled(test), negative_rate=0.1)
    assert metrics["calibration"] == pytest.approx(1, abs=0.03)
    assert thinned["log_loss"] == pytest.approx(metrics["log_loss"], rel=0.01)
    assert min(model.validation_history_) == pytest.approx(thinned["log_loss"], rel=1e-5)
    with pytest.raises(OptionError, match=r"kept 0\.1 of its negatives"):
        model.set_params(negative_rate=None).partial_fit(full, "click")
    model.partial_fit(full, "click", negative_rate=1)
    assert model.evaluate(test)["calibration"] == pytest.approx(1, abs=0.05)


def test_forgetting_follows_drift(clicks):
    old, new, test = clicks(60_000), clicks(10_000, seed=1), clicks(10_000, seed=2)
    for frame in new, test:
        frame["site"] = frame.site.str.replace("site1.", "site0.").str.replace("site2.", "site1.")
    log = pd.concat([old, new])
    losses = [
        LogisticRegression(half_life=rows, **FIXED | {"learning_rate": 0.02})
        .fit(log, "click")
        .evaluate(test)["log_loss"]
        for rows in (None, 100)
    ]
    assert losses[1] < 0.995 * losses[0]


def test_a_planted_cross_lowers_the_loss():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "a": random.choice(list("pqrs"), 8000),
            "b": random.integers(0, 4, 8000),
            "c": random.choice(list("xy"), 8000),
        }
    )
    frame["y"] = random.random(8000) < np.where((frame.a < "r") == (frame.b < 2), 0.8, 0.2)
    losses = [
        LogisticRegression(crosses=crosses)
        .fit(frame[:4000], "y")
        .evaluate(frame[4000:])["log_loss"]
        for crosses in (None, [("a", "b")], "all", ["c:b:a"])
    ]
    assert losses[0] > 0.68 and max(losses[1:]) < 0.52


def test_crosses_come_in_parts_that_change_nothing(clicks, tmp_path, monkeypatch):
    frame = clicks(3000).assign(**{f"c{n}": np.arange(3000) % (n + 2) for n in range(4)})
    (path := tmp_path / "log.csv").write_text(frame.to_csv(index=False) + "short,row\n")
    whole = LogisticRegression(crosses="all", **FIXED).fit(frame, "click")
    monkeypatch.setattr(walking, "CROSSED_ENTRIES", 5000)
    with pytest.warns(UserWarning, match="1 bad row, the first at .*line 3002"):
        parts = LogisticRegression(crosses="all", **FIXED).fit(path, "click", on_bad_rows="skip")
    assert same(parts, whole) and same(
        LogisticRegression(crosses="all", **FIXED).fit(frame, "click"), whole
    )


def test_a_label_made_from_a_column_is_neither_learned_nor_confused_with_it(clicks):
    frame = clicks(500)
    model = LogisticRegression().fit(frame, 1 - frame.click)
    assert "click" not in model.info()["columns"] and model.info()["label"] is None
    assert "price" not in LogisticRegression().fit(frame, frame.price > 50).info()["columns"]
    assert "price" in LogisticRegression().fit(frame, frame.price.shift() > 50).info()["columns"]
    with pytest.warns(UserWarning, match="'click' tells y exactly"):
        LogisticRegression().fit(frame, np.where(frame.click, "c", "n"))
    with pytest.raises(OptionError, match="'mobile' is one of the model's features"):
        LogisticRegression().fit(frame, "click").partial_fit(frame, "mobile")


def test_other_labels_are_not_kept_and_class_weights_must_name_one(clicks):
    frame = clicks(300)
    frame["click"] = np.where(frame.click, "click", [f"secret{row}" for row in range(300)])
    model = LogisticRegression(positive="click").fit(frame, "click")
    assert b"secret" not in file.to_bytes(model.model_)
    assert model.score(frame) == (model.predict(frame) == (frame.click == "click")).mean()
    with pytest.raises(OptionError, match="'clik', which is not one"):
        model.set_params(class_weight={"clik": 5}).fit(frame, "click")
