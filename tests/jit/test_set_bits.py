import numpy as np
import pytest

from fastlogreg.jit import set_bits, store_set_bits, traced_kernel


@pytest.mark.parametrize("may_compress", [True, False])
def test_places_are_stored_in_order_on_any_processor(monkeypatch, may_compress):
    if not may_compress:
        monkeypatch.setattr(set_bits, "COMPRESSES", "+none")

    @traced_kernel(variant=str(may_compress))
    def store(out, masks):
        store_set_bits(out, out.size * 0 + 3, masks[0], out.size * 0 + 100, 9)

    random = np.random.default_rng(0)
    for count in range(65):
        places, out = np.sort(random.permutation(64)[:count]), np.full(3 + 64 + 9, -1, np.int32)
        store(out, np.array([sum(1 << int(place) for place in places)], np.uint64))
        assert out[: 3 + count].tolist() == [-1] * 3 + (100 + places).tolist() and out[3] >= 100
