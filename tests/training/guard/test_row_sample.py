import numpy as np
import pytest

from fastlogreg.features.batches.batch import Batch
from fastlogreg.training.guard.row_sample import RowSample


def sample_of(weights, step):
    rows = np.arange(len(weights), dtype=float)
    whole = Batch.of_width(np.empty(0, np.int32), 0, rows[:, None])
    whole.labels, whole.weights, sample = rows % 2, weights, RowSample(64 * 500)
    for start in range(0, len(whole), step):
        sample.add(whole[start : start + step])
    return sample


@pytest.mark.parametrize("spread", [0, 4])
def test_it_is_bounded_fair_and_the_same_for_any_chunks(spread):
    weights = np.random.default_rng(0).lognormal(0, spread, 20_000)
    first, *others = (sample_of(weights, step) for step in (20_000, 3333, 170))
    batch = first.batch()
    assert len(batch) == 500
    assert batch.weights @ batch.labels == pytest.approx(weights[1::2].sum(), rel=0.1)
    assert first.stretches.sum(0) == pytest.approx([weights.sum(), weights[1::2].sum()])
    for other in others:
        assert np.array_equal(other.batch().dense, batch.dense)
        assert np.array_equal(other.batch().weights, batch.weights)
        assert other.stretches == pytest.approx(first.stretches)
