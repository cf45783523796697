import pandas as pd
import pytest

import fastlogreg
from fastlogreg import LogisticRegression, OptionError
from tests.helpers import FIXED, cross_gain, loss, same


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


def test_a_changed_option_conflicts(clicks):
    model = LogisticRegression(**FIXED).fit(clicks(300), "click")
    model.set_params(categorical=["site"], epochs=2).partial_fit(clicks(300), "click")
    for change in {"bits": 20}, {"categorical": ["user"]}, {"crosses": ["all"]}:
        with pytest.raises(OptionError, match="conflicts with the model"):
            fastlogreg.LogisticRegression.partial_fit(
                model.set_params(**{"bits": 18, "categorical": None} | change), clicks(300), "click"
            )


def test_a_small_start_does_not_spoil_a_large_sequel(clicks):
    log, test = clicks(100_000, seed=1), clicks(20_000, seed=2)
    resumed = LogisticRegression().fit(clicks(3000), "click").partial_fit(log, "click")
    assert loss(resumed, test) < 1.01 * loss(LogisticRegression(epochs=1).fit(log, "click"), test)


@pytest.mark.parametrize("epochs", ["auto", 1])
def test_the_rate_of_crosses_is_saved_and_kept(clicks, tmp_path, epochs):
    model = LogisticRegression(crosses="all", epochs=epochs, bits=16).fit(clicks(), "click")
    model.save(tmp_path / "model")
    loaded, first = fastlogreg.load(tmp_path / "model"), cross_gain(model)
    assert cross_gain(loaded) == first < 1
    for seed in 1, 2:
        more = clicks(500, seed)
        assert same(loaded.partial_fit(more, "click"), model.partial_fit(more, "click"))
        assert cross_gain(loaded) == pytest.approx(first)
