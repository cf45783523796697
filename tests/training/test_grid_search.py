import numpy as np
import pytest

import fastlogreg
from fastlogreg import LogisticRegression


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
