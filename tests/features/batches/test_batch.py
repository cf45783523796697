from dataclasses import replace

import numpy as np
import pytest

from fastlogreg.features.batches.batch import Batch, concatenate


@pytest.fixture
def slots():
    return np.random.default_rng(0).integers(0, 200, (50, 7), np.int32)


@pytest.fixture
def batch(slots):
    """Rows 3 to 40, with the slots of the others still around them."""
    whole = Batch.of_width(slots.ravel().copy(), 7, np.arange(50.0)[:, None])
    whole.labels = np.arange(50) % 2
    return whole[3:40]


def rows_of(batch):
    return [part.tolist() for part in np.split(batch.slots, batch.starts)[1:-1]]


def test_slots_are_renumbered_as_they_first_appear(batch, slots):
    new, distinct = batch.renumbered(200)
    assert distinct.tolist() == list(dict.fromkeys(slots[3:40].ravel().tolist()))
    assert distinct[rows_of(new)].tolist() == rows_of(batch) == slots[3:40].tolist()


def test_batches_join_where_only_some_have_values_weights_or_offsets():
    plain = Batch.of_width(np.array([1, 2], np.int32), 2, np.empty((1, 0)))
    full = replace(plain, values=np.array([3.0, 4]), weights=np.full(1, 5.0), offsets=np.ones(1))
    whole = concatenate([plain, full, plain])
    assert whole.values.tolist() == [1, 1, 3, 4, 1, 1]
    assert (whole.weights.tolist(), whole.offsets.tolist()) == ([1, 5, 1], [0, 1, 0])
