import pytest

from fastlogreg import LogisticRegression
from tests.helpers import loss, planted_pair


@pytest.fixture(scope="module")
def pairs_log(tmp_path_factory):
    """Some users come only after the rows of the warm start."""
    rows = planted_pair(40_000)
    rows = rows.drop(rows.index[(rows.index < 3000) & (rows.user > "user3")])
    rows.to_csv(path := tmp_path_factory.mktemp("pairs") / "log.csv", index=False)
    return path


@pytest.mark.parametrize("kind", ["fm", "fwfm", "ffm"])
def test_shards_learn_an_interaction_nearly_as_one_machine_does(
    kind, client, shares, pairs_log, capsys
):
    shares(8)
    options, unseen = {"interactions": kind, "epochs": 3, "bits": 14}, planted_pair(10_000, seed=1)
    ours = LogisticRegression(**options, verbose=True).fit(pairs_log, "click", scheduler=client)
    assert "8 shards" in capsys.readouterr().err
    home = LogisticRegression(**options).fit(pairs_log, "click")
    assert loss(ours, unseen) < loss(home, unseen) * 1.015 < 0.55
    assert ours.info()["vectors"] == home.info()["vectors"]
    assert ours.pair_importance().loc[0, ["column", "other"]].tolist() == ["item", "user"]
    there = ours.evaluate(pairs_log, scheduler=client)["log_loss"]
    assert there == pytest.approx(loss(ours, pairs_log))
    assert loss(ours.partial_fit(pairs_log, scheduler=client), unseen) < 0.55


def test_auto_chooses_the_kind_and_the_epochs_on_the_first_rows(
    client, shares, pairs_log, monkeypatch
):
    shares(4)
    monkeypatch.setattr("fastlogreg.sharding.training.WARM_ROWS", 12_000)
    model = LogisticRegression(interactions="auto", learning_rate=0.1, bits=14).fit(
        pairs_log, "click", scheduler=client
    )
    assert len(model.history_) > 1 and loss(model, planted_pair(10_000, seed=1)) < 0.55
