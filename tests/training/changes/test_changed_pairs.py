import numpy as np
import pytest

import fastlogreg
from fastlogreg import LogisticRegression, OptionError
from tests.helpers import loss, planted_pair, unlearned

OPTIONS = {"epochs": 1, "factor_rate": 0.3, "factor_l2": 0.001, "bits": 18}


@pytest.mark.parametrize("kind", ["fm", "fwfm", "ffm"])
def test_a_new_column_starts_at_zero_and_then_interacts(kind, tmp_path):
    def days(rows, seed):
        return planted_pair(rows, seed).assign(zone=lambda x: "z" + (x.index % 3).astype(str))

    model, test = LogisticRegression(interactions=kind, **OPTIONS), days(3000, 9)
    # With no pending rows, whose steps a change would take.
    model.set_params(names=False).fit(days(5000, 0).drop(columns="item"), "click")
    before, first = model.decision_function(test), loss(model, test)
    unlearned(model, test, add_columns="item")
    np.testing.assert_allclose(model.decision_function(test), before, atol=1e-5)
    model.partial_fit(days(40_000, 1)).save(tmp_path / "m")
    model = fastlogreg.load(tmp_path / "m")
    assert (best := loss(model, test)) < first - 0.1

    before = model.predict_proba(test)[:, 1]
    unlearned(model, test, drop_columns="hour,zone")
    assert abs(model.predict_proba(test)[:, 1] - before).mean() < 0.03
    assert loss(model, test) < best + 0.002
    assert {*model.pair_importance().iloc[0][["column", "other"]]} == {"user", "item"}
    unlearned(model, test, drop_columns="item")
    assert model.predict_proba(test)[:, 1].mean() == pytest.approx(before.mean(), rel=0.03)
    assert loss(model, test) < first + 0.01


def test_longer_vectors_leave_room_for_the_most_used(monkeypatch):
    for name, value in ("TABLE_BYTES", 128 * 80), ("BYTES_PER_SLOT", 0):
        monkeypatch.setattr(f"fastlogreg.optim.pair_config.{name}", value)
    model = LogisticRegression(interactions="ffm", **OPTIONS).fit(planted_pair(5000), "click")
    assert model.info()["vectors"] > 40
    model.partial_fit(planted_pair(500, 1).assign(zone="z"), add_columns="zone")
    assert model.info()["vectors"] == 40


def test_the_limit_on_fields_holds():
    model = LogisticRegression(interactions="fm", **OPTIONS).fit(planted_pair(500), "click")
    wide = planted_pair(50).join(planted_pair(50)[["site"] * 125].set_axis(range(125), axis=1))
    with pytest.raises(OptionError, match="at most 128 columns, not 129"):
        model.partial_fit(wide, add_columns="*")
