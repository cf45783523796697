import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlogreg.io.parquet.decoders import (
    ColumnDecoder,
    RowGroups,
    aligned_columns,
    bounded_batches,
    plain_batches,
)


def decoder(name, sizes, max_rows=1, max_bytes=1 << 20):
    bounds = zip(np.cumsum([0, *sizes]), sizes, strict=False)
    batches = (pa.record_batch({name: np.arange(start, start + size)}) for start, size in bounds)
    return ColumnDecoder(batches, max_rows, max_bytes)


@pytest.mark.parametrize("threads", [1, 5])
def test_columns_line_up_however_their_batches_are_cut(threads):
    decoders = [
        decoder("short", [4] * 25 + [2]),
        decoder("long", [17] * 6),
        decoder("ahead", [3] * 34, max_rows=40),
    ]
    parts = [pa.table(columns) for columns in aligned_columns(decoders, 102, threads)]
    expected = {name: list(range(102)) for name in ("short", "long", "ahead")}
    assert pa.concat_tables(parts).to_pydict() == expected


@pytest.mark.parametrize("rows", [7, 11])
def test_a_column_of_the_wrong_length_is_an_error(rows):
    pq.write_table(pa.table({"a": range(10)}), file := io.BytesIO())
    with pytest.raises(ValueError, match="differ in length"):
        list(plain_batches(pq.ParquetFile(file).reader, RowGroups([0], rows), [0], 4))


@pytest.mark.parametrize(("rows", "size", "ready"), [(9, 999, 3), (99, 64, 2), (99, 999, 6)])
def test_reading_ahead_stops_at_its_rows_or_its_bytes_or_the_end(rows, size, ready):
    (queue := decoder("a", [4] * 6, rows, size)).read_ahead()
    assert len(queue.ready) == ready


@pytest.mark.parametrize(("length", "expected"), [(1, [3000, 3000, 1000]), (10**5, [8, 3, 3])])
def test_batches_are_whole_chunks_unless_their_rows_are_heavy(length, expected):
    column = pa.DictionaryArray.from_arrays([0] * 7000, ["x" * length])
    pq.write_table(pa.table({"a": column}), file := io.BytesIO(), store_schema=False)
    batches = bounded_batches(
        pq.ParquetFile(file).reader, RowGroups([0], 7000), [0], 3000, 250_000, 4096
    )
    assert [len(next(batches)) for _ in expected] == expected
