import pytest

from fastlogreg import LogisticRegression
from fastlogreg.training.loaders import caches


@pytest.mark.parametrize("shuffle", [False, True])
def test_spilled_epochs_learn_what_held_ones_do(clicks, hold_at_most, monkeypatch, shuffle):
    frame = clicks(20_000).assign(tags=[["a", "b"][: n % 3] for n in range(20_000)])
    model = LogisticRegression(learning_rate=0.1, epochs=3, shuffle=shuffle)
    held = model.fit(frame, "click").decision_function(frame)
    hold_at_most(1000)
    monkeypatch.setattr(caches, "RUN_ENTRIES", 30_000)
    spilled = model.fit(frame, "click").decision_function(frame)
    assert abs(held - spilled).mean() <= (0.1 if shuffle else 0)
    assert (
        model.set_params(random_state=1).fit(frame, "click").decision_function(frame) != spilled
    ).any() == shuffle
