import numba
import numpy as np
import pytest

from docs import reference_scorer
from fastlogreg.features.cells import hashing


@numba.njit
def hash_span(*arguments):  # a helper, which only compiled code may call
    return hashing.hash_span(*arguments)


def our_hash(data, seed):
    return hash_span(np.frombuffer(data, np.uint8), 0, len(data), np.uint64(seed))


@pytest.mark.parametrize("murmur", [reference_scorer.murmur, our_hash])
def test_smhashers_verification_value(murmur):
    hashes = [int(murmur(bytes(range(size)), 256 - size)) for size in range(256)]
    assert int(murmur(np.array(hashes, "<u8").tobytes(), 0)) % 2**32 == 0x1F0D3804
