from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from fastlogreg.io.parquet.decoders import ColumnDecoder, columns_of


def batches(name, sizes):
    for start, size in zip(np.cumsum([0, *sizes]), sizes, strict=False):
        yield pa.record_batch({name: np.arange(start, start + size)})


@pytest.mark.parametrize("threads", [1, 5])
def test_chunks_come_whole_on_any_thread_and_in_any_order(threads):
    strands = [
        ColumnDecoder(batches("short", [4] * 250 + [2]), 4, 1002),
        ColumnDecoder(batches("long", [12] * 83 + [6]), 4, 1002),
        ColumnDecoder(batches("bursts", [4] * 250 + [2]), 4, 1002, burst=200),
    ]
    order = np.random.default_rng(0).permutation(251).tolist()
    with ThreadPoolExecutor(threads) as pool:
        chunks = pool.map(lambda index: columns_of(strands, index, threads), order)
    for index, columns in zip(order, chunks, strict=True):
        expected = list(range(1002)[4 * index : 4 * index + 4])
        assert [column.to_pylist() for column in columns.values()] == [expected] * 3
    assert not any(strand.parts for strand in strands)


@pytest.mark.parametrize("sizes", [[4], [4, 3, 4, 1], [4, 12]])
def test_a_column_of_the_wrong_length_fails_each_chunk_from_there_on(sizes):
    strands = [ColumnDecoder(batches("a", sizes), 4, 12)]
    for index in 2, 1:
        with pytest.raises(ValueError, match="differ in length"):
            columns_of(strands, index)
    assert columns_of(strands, 0)["a"].to_pylist() == [0, 1, 2, 3]


def test_a_burst_decodes_ahead_by_its_bytes_and_stops_at_the_end():
    chunk_bytes = 4 * 8
    strand = ColumnDecoder(batches("a", [4] * 6), 4, 24, burst=4 * chunk_bytes)
    decoded = []
    for index in range(6):
        columns_of([strand], index)
        decoded.append(strand.decoded)
    assert decoded == [4, 4, 4, 4, 6, 6]
    assert strand.failure is None


def test_damage_that_a_burst_finds_waits_for_its_own_chunk():
    strands = [ColumnDecoder(batches("a", [4, 4, 3]), 4, 16, burst=1000)]
    assert [columns_of(strands, index)["a"][0].as_py() for index in (0, 1)] == [0, 4]
    with pytest.raises(ValueError, match="differ in length"):
        columns_of(strands, 2)
