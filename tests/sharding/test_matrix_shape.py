"""The sparse formats on a cluster."""

import gzip

import numpy as np
import pandas as pd
import pytest

from fastlogreg import LogisticRegression
from tests.helpers import loss, planted_pair

pytestmark = pytest.mark.filterwarnings("ignore:the model has learned")


def lines(kind, rows, seed=0):
    """The last rows have a feature that no others do: the highest index, or a new namespace."""
    frame = planted_pair(rows, seed)
    codes = frame.drop(columns="click").replace(r"\D", "", regex=True).astype(int).to_numpy()
    spell = {
        "libsvm": lambda field, code: f"{50 * field + code + 1}:1",
        "scaled": lambda field, code: f"{50 * field + code + 1}:{10.0**field / 10}",
        "libffm": lambda field, code: f"{field}:{code}:1",
        "vw": lambda field, code: f"|n{field} {code}",
    }[kind]
    for at, (click, row) in enumerate(zip(frame.click, codes.tolist(), strict=True)):
        row += [0] * (click and at > 0.8 * rows and at % 20 == 0)
        yield f"{click} {' '.join(spell(*each) for each in enumerate(row))}\n"


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("libsvm", {}),
        ("scaled", {"l2": 1}),
        ("libsvm", {"interactions": "fm", "epochs": 2}),
        ("scaled", {"optimizer": "lbfgs"}),
        ("libffm", {"interactions": "ffm", "epochs": 2}),
        ("vw", {}),
    ],
    ids=str,
)
def test_workers_learn_and_score_as_one_machine_does(client, shares, tmp_path, kind, options):
    shares(4)
    (path := tmp_path / "log").write_text("".join(lines(kind, 60_000)))
    (test := tmp_path / "test").write_text("".join(lines(kind, 10_000, seed=1)))
    options = {"bits": 16, "epochs": 1} | options
    home = LogisticRegression(**options).fit(path)
    ours = LogisticRegression(**options).fit(path, scheduler=client, validation=test)
    assert ours.n_features_in_ == home.n_features_in_ and (ours.coef_ != home.coef_).any()
    assert loss(ours, test) < 1.01 * loss(home, test)
    assert ours.evaluate(test, scheduler=client) == pytest.approx(ours.evaluate(test))
    ours.predict_to(test, tmp_path / "scores.parquet", scheduler=client)
    scores = pd.read_parquet(tmp_path / "scores.parquet").probability
    np.testing.assert_allclose(scores, ours.predict_proba(test)[:, 1])
    assert ours.partial_fit(test, scheduler=client).info()["rows"] == 70_000


@pytest.mark.parametrize("kind", ["libsvm", "vw"])
def test_a_compressed_file_that_two_workers_share_is_learned_once(
    client, shares, tmp_path, kind, monkeypatch
):
    monkeypatch.setattr("fastlogreg.sharding.shards.HEAD_CHUNKS", 1)
    shares(2)
    text = "".join(lines(kind, 10_000)) * 20
    (path := tmp_path / "log.gz").write_bytes(gzip.compress(text.encode(), 1))
    model = LogisticRegression(bits=16, epochs=1).fit(path, scheduler=client)
    assert model.info()["rows"] == 200_000


def test_workers_add_the_offset(client, shares, clicks, tmp_path):
    shares(4)
    rows = clicks(40_000)
    rows["prior"] = np.random.default_rng(0).normal(size=len(rows)).round(2) + rows.click - 0.5
    rows.to_csv(path := tmp_path / "log.csv", index=False)
    model = LogisticRegression(bits=16, epochs=1, offset_column="prior")
    home = loss(model.fit(path, "click"), path)
    ours = model.fit(path, "click", scheduler=client).evaluate(path, scheduler=client)["log_loss"]
    assert ours == pytest.approx(home, rel=0.02) and ours == pytest.approx(loss(model, path))


@pytest.mark.parametrize("rows", [1000, 10_000])
def test_a_resumed_model_grows(client, shares, tmp_path, rows):
    shares(2)
    (first := tmp_path / "1").write_text("".join([*lines("libsvm", 5000)][:3000]))
    (second := tmp_path / "2").write_text("".join(lines("libsvm", rows)))
    model = LogisticRegression(epochs=1).fit(first)
    assert model.n_features_in_ < model.partial_fit(second, scheduler=client).n_features_in_ == 201
    assert model.coef_[0, 200] > 0
