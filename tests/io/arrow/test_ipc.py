import gzip
import io

import numpy as np
import pyarrow as pa
import pytest

from fastlogreg.errors import DataError
from fastlogreg.io.arrow import ipc

TABLE = pa.table({"n": np.arange(3000), "site": [f"s{at}" for at in range(3000)]})
TABLE = TABLE.append_column("coded", TABLE["site"].dictionary_encode())


def written(new_writer, table=TABLE):
    with new_writer(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=1100)
    return file.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("new_writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_all_rows_are_read_and_a_cut_is_an_error(read_every_way, columns_in, new_writer, pack):
    data = written(new_writer)
    assert columns_in(pack(data), ["coded", "n"]) == TABLE.select(["coded", "n"]).to_pydict()
    assert len(read_every_way(pack(data))) == 3001
    for cut in 30, len(data) // 2:
        with pytest.raises(DataError, match="cut off or damaged"):
            columns_in(pack(data[:-cut]))


def test_streams_that_were_joined_are_all_read(columns_in):
    data = written(pa.ipc.new_stream)
    assert len(columns_in(data + data)["n"]) == 6000
    with pytest.raises(DataError, match="several Arrow streams with different columns"):
        columns_in(data + written(pa.ipc.new_stream, TABLE.drop("n")))


def test_large_batches_are_mapped(columns_in, monkeypatch):
    monkeypatch.setattr(ipc, "LARGE_BATCH_BYTES", 100)
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_CELLS", 900)
    assert columns_in(written(pa.ipc.new_file)) == TABLE.to_pydict()


def test_a_wild_offset_is_damage(tmp_path, read):
    data = written(pa.ipc.new_file, TABLE.drop("coded"))
    offsets = np.array([2, 4, 6], np.int32).tobytes()
    with pytest.raises(DataError, match="damaged"):
        read(data.replace(offsets, np.array([2, 1 << 30, 6], np.int32).tobytes(), 1))
