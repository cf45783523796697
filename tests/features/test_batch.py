import numpy as np
import pytest

from fastlogreg.features.batch import Batch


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
