import os
import re

import numpy as np
import pandas as pd
import pytest

import fastlogreg
from fastlogreg.errors import DataError
from fastlogreg.persistence.model_file import to_bytes
from fastlogreg.sharding.pool import WorkerPool
from tests.features.member_rows import members
from tests.helpers import outcomes

pytestmark = pytest.mark.usefixtures("shares")


def fit(source, scheduler=None, kind=fastlogreg.LogisticRegression, validation=None, **options):
    options = {"bits": 16, "epochs": 1} | options
    return kind(**options).fit(source, "click", validation=validation, scheduler=scheduler)


def loss(model, rows):
    return model.evaluate(rows)["log_loss"]


@pytest.fixture(scope="module")
def unseen(clicks):
    return clicks(30_000, seed=1)


@pytest.mark.parametrize("count", [2, 32])
def test_as_good_as_one_machine_and_an_ordinary_model(client, shares, log, unseen, count, tmp_path):
    shares(count)
    fit(log, client, learning_rate=0.1).save(tmp_path / "m")
    ours, home = fastlogreg.load(tmp_path / "m"), fit(log, learning_rate=0.1)
    assert loss(ours, unseen) < loss(home, unseen) * 1.005 < 0.6
    for key in "rows", "runs", "classes", "files", "columns", "mean_label":
        assert ours.info()[key] == home.info()[key]
    assert ours.column_importance().column[0] == home.column_importance().column[0]
    assert ours.partial_fit(unseen).info()["rows"] == 70_000


def test_one_shard_gives_the_model_of_one_machine(client, shares, log, unseen):
    shares(1)
    local, remote = fit(log), fit(log, client)
    np.testing.assert_array_equal(remote.predict_proba(unseen), local.predict_proba(unseen))


def test_counts_add_up_and_rare_values_stay_unnamed(client, shares, log):
    shares(8)
    rows = pd.read_csv(log)
    found = fit(log, client, bits=20, categorical="user", min_name_count=30).top_features(None)
    sites = found[found.column == "site"]
    assert dict(zip(sites.value, sites["count"], strict=True)) == rows.site.value_counts().to_dict()
    named = set(found[found.column == "user"].value.dropna().astype(int))
    seen = rows.user.value_counts()
    assert set(seen[seen >= 200].index) <= named <= set(seen[seen >= 30].index)


def test_copies_of_a_column_do_not_overshoot_together(client, shares, clicks, unseen, tmp_path):
    def copied(rows):
        return rows.assign(**{f"user{number}": rows.user for number in range(30)})

    shares(32)
    copied(clicks(40_000)).to_parquet(path := tmp_path / "log.parquet", row_group_size=200)
    ours, home = (
        loss(fit(path, on, bits=20, learning_rate=0.05), copied(unseen)) for on in (client, None)
    )
    assert ours < home * 1.03


def test_a_killed_worker_changes_nothing(client, shares, log, monkeypatch):
    shares(4)
    calm, pids = to_bytes(fit(log, client).model_), set(client.run(os.getpid).values())

    def kill_after_the_first_shares(cluster, *arguments):
        results = fetch(cluster, *arguments)
        if arguments[1] == "report" and len(pids) == 2:
            os.kill(pids.pop(), 9)  # a worker of this test's own cluster
        return results

    fetch = WorkerPool.fetch
    monkeypatch.setattr(WorkerPool, "fetch", kill_after_the_first_shares)
    assert to_bytes(fit(log, client).model_) == calm
    assert len(pids) == 1
    client.wait_for_workers(2, 60)


@pytest.mark.parametrize("count", [2, 5])
def test_lbfgs_finds_the_same_optimum(client, shares, clicks, unseen, count, tmp_path):
    shares(count)
    clicks(6000)[["site", "mobile", "click"]].to_csv(path := tmp_path / "log.csv", index=False)
    ours, home = (fit(path, on, optimizer="lbfgs", l2=5, epochs="auto") for on in (client, None))
    assert ours.history_[-1] == pytest.approx(home.history_[-1], rel=1e-7)
    assert np.allclose(ours.predict_proba(unseen), home.predict_proba(unseen), atol=1e-3)


def test_sorted_labels_are_shuffled_on_one_worker(client, clicks, tmp_path):
    for label, rows in clicks(12_000).groupby("click"):
        rows.to_csv(tmp_path / f"{label}.csv", index=False)
    with pytest.warns(UserWarning, match="the rows are sorted"):
        ours = fit(tmp_path, client)
    assert np.array_equal(ours.coef_, fit(tmp_path).coef_)


def test_one_class_is_refused(client, clicks, tmp_path):
    clicks(6000).assign(click=0).to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(DataError, match="only one class"):
        fit(tmp_path, client)


@pytest.mark.parametrize(
    "options",
    [
        {"l1": 3, "l2": 1, "learning_rate": 0.1, "ignore": "price"},
        {"epochs": 3, "l2": 5, "shuffle": True, "learning_rate": 0.1, "ignore": "price"},
        {
            "class_weight": {1: 3},
            "negative_rate": 0.5,
            "weight_column": "price",
            "learning_rate": 0.005,
        },
    ],
)
def test_options_work_as_at_home(client, log, unseen, options, tmp_path):
    unseen.to_parquet(held_out := tmp_path / "unseen.parquet", row_group_size=5000)
    ours, home = (fit(log, on, validation=held_out, **options) for on in (client, None))
    assert ours.validation_history_ == pytest.approx(home.validation_history_, rel=0.01)
    assert ours.info()["nonzero_weights"] == pytest.approx(home.info()["nonzero_weights"], rel=0.15)


def test_rare_clicks_are_calibrated(client, shares, clicks, tmp_path):
    shares(16)
    (rows := clicks(60_000, intercept=-5.5)).to_csv(tmp_path / "log.csv", index=False)
    assert fit(tmp_path, client).evaluate(rows)["calibration"] == pytest.approx(1, abs=0.1)


def test_squared_loss(client, log, unseen):
    ours, home = (fit(log, on, fastlogreg.LinearRegression) for on in (client, None))
    assert ours.evaluate(unseen)["mse"] < home.evaluate(unseen)["mse"] * 1.01


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.csv.gz"])
def test_a_bad_row_reads_as_at_home(client, clicks, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    rows = clicks(9000)
    rows.loc[[7000, 8900], "click"] = 7
    rows.to_parquet(name, row_group_size=500) if "parquet" in name else rows.to_csv(name)
    with pytest.raises(DataError, match=r"^log.*, (line 7002|row 7001): '7'") as home:
        fit(name)
    with pytest.raises(DataError, match=f"^{re.escape(str(home.value))}$"):
        fit(name, client)
    with pytest.warns(UserWarning, match=r"skipped 2 bad rows, the first at log.* 700[12]$"):
        assert fit(name, client, on_bad_rows="skip").info()["rows"] == 8998


def test_a_file_that_cannot_be_cut_is_learned_once(client, clicks, tmp_path, monkeypatch):
    monkeypatch.setattr("fastlogreg.sharding.shards.HEAD_CHUNKS", 1)
    clicks(80_000).to_parquet(tmp_path / "log.parquet")
    model = fit(tmp_path, client)
    assert model.info()["rows"] == 80_000
    assert model.model_.log.curve[-2][0] == 40_000  # where the warm start ended


def test_a_small_table_gives_the_model_of_one_machine(client, clicks, tmp_path):
    clicks().to_csv(tmp_path / "log.csv", index=False)
    ours, home = (fit(tmp_path, on, epochs="auto").model_ for on in (client, None))
    assert to_bytes(ours) == to_bytes(home)


def test_resuming_from_a_bucket_on_the_command_line(client, bucket, clicks, unseen, capsys):
    from fastlogreg.cli.main import main

    model, losses = f"{bucket.url}/m", []
    common = ["train", f"{bucket.url}/log/", "-o", model, "--scheduler", client.scheduler.address]
    for day, more in enumerate([["--label", "click", "--epochs", "1"], ["--resume", model]]):
        bucket.put(f"log/day={day}/a.csv", clicks(6000, seed=day + 2).to_csv(index=False))
        assert main([*common, *more]) == 0
        assert "round 1 of" in capsys.readouterr().err
        losses.append(loss(fastlogreg.load(model), unseen))
    facts = fastlogreg.load(model).info()
    assert (facts["rows"], facts["runs"], len(facts["files"])) == (12_000, 2, 2)
    assert losses[1] < losses[0]


@pytest.mark.parametrize("options", [{"learning_rate": 0.1}, {"optimizer": "lbfgs", "l2": 3}])
def test_classes_that_only_later_shards_have(client, shares, tmp_path, options):
    shares(4)
    frame = outcomes(40_000, 6).rename(columns={"kind": "click"})
    frame = frame[(frame.click != "kind01") | (frame.index > 15_000)]
    frame.to_csv(path := tmp_path / "log.csv", index=False)
    test = outcomes(5000, 6, seed=1).rename(columns={"kind": "click"})
    options |= {"multiclass": True, "epochs": 15 if "l2" in options else 1, "shuffle": False}
    ours, home = (fit(path, on, numeric="price", **options) for on in (client, None))
    assert ours.classes_.tolist() == home.classes_.tolist() == sorted(set(test.click))
    assert ours.model_.log.class_sums == home.model_.log.class_sums
    assert loss(ours, test) == pytest.approx(
        loss(home, test), rel=0.005 if "l2" in options else 0.015
    )
    ours.partial_fit(path, "click", scheduler=client, validation=path)
    assert ours.info()["rows"] == 2 * len(frame)


def test_words_lists_and_vectors(client, shares, tmp_path):
    shares(3)
    rows = members(9000)
    rows.to_csv(path := tmp_path / "a.csv", index=False)
    options = {"learning_rate": 0.2, "crosses": ["query:tags"]}
    ours, home = fit(path, client, **options), fit(path, **options)
    assert loss(ours, path) < loss(home, path) * 1.02 < 0.55
    names = set(ours.top_features(4).value)
    assert names == set(home.top_features(4).value) and {"w3", "k1", "t1"} < names
    assert ours.evaluate(path, scheduler=client)["log_loss"] == pytest.approx(loss(ours, path))
