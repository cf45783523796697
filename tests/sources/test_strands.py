from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from fastlogreg.sources.strands import Strand, columns_of


def batches(name, sizes):
    for start, size in zip(np.cumsum([0, *sizes]), sizes, strict=False):
        yield pa.record_batch({name: np.arange(start, start + size)})


@pytest.mark.parametrize("threads", [1, 5])
def test_chunks_come_whole_on_any_thread_and_in_any_order(threads):
    strands = [
        Strand(batches("short", [4] * 250 + [2]), 4, 1002),
        Strand(batches("long", [12] * 83 + [6]), 4, 1002),
    ]
    order = np.random.default_rng(0).permutation(251).tolist()
    with ThreadPoolExecutor(threads) as pool:
        chunks = pool.map(lambda index: columns_of(strands, index), order)
    for index, columns in zip(order, chunks, strict=True):
        expected = list(range(1002)[4 * index : 4 * index + 4])
        assert columns["short"].to_pylist() == columns["long"].to_pylist() == expected
    assert not any(strand.parts for strand in strands)


@pytest.mark.parametrize("sizes", [[4], [4, 3, 4, 1], [4, 12]])
def test_a_column_of_the_wrong_length_fails_each_chunk_from_there_on(sizes):
    strands = [Strand(batches("a", sizes), 4, 12)]
    for index in 2, 1:
        with pytest.raises(ValueError, match="differ in length"):
            columns_of(strands, index)
    assert columns_of(strands, 0)["a"].to_pylist() == [0, 1, 2, 3]
