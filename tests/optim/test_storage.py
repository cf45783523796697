import pytest

from fastlogreg import LogisticRegression, OptionError
from tests.helpers import outcomes

ONE_PASS = {"multiclass": True, "learning_rate": 0.1, "epochs": 1}


@pytest.mark.parametrize("options", [{}, {"optimizer": "sgd", "batch_size": 64}])
def test_growing_the_table_changes_no_bit(monkeypatch, options):
    frame = outcomes(3000, 20)
    roomy = LogisticRegression(**ONE_PASS | options).fit(frame, "kind")
    monkeypatch.setattr("fastlogreg.optim.storage.FIRST_BYTES", 1000)
    monkeypatch.setattr("fastlogreg.features.batches.batch.STEP_ENTRIES", 200)
    grown = LogisticRegression(**ONE_PASS | options).fit(frame, "kind")
    assert (grown.predict_proba(frame) == roomy.predict_proba(frame)).all()


def test_too_many_weights_are_refused_with_bits_that_fit(monkeypatch):
    monkeypatch.setattr("fastlogreg.limits.MAX_WEIGHTS", 3000)
    frame = outcomes(3000, 20)
    with pytest.raises(OptionError, match=r"20 classes times .* --bits 7"):
        LogisticRegression(**ONE_PASS).fit(frame, "kind")
    with pytest.warns(UserWarning, match="collisions"):
        assert len(LogisticRegression(bits=7, **ONE_PASS).fit(frame, "kind").classes_) == 20
