import gzip

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import orc

from fastlogreg.errors import DataError

TABLE = pa.table({"n": np.arange(5000), "site": [f"s{at}" for at in range(5000)]})


@pytest.mark.parametrize("compression", ["uncompressed", "zlib", "snappy", "zstd", "lz4"])
def test_stripes_are_read_together_and_apart(read_every_way, tmp_path, compression):
    orc.write_table(TABLE, path := tmp_path / "log", compression=compression, stripe_size=1024)
    assert orc.ORCFile(path).nstripes > 1 or compression != "uncompressed"
    rows = read_every_way(path.read_bytes())
    assert rows == [["n", "site"], *([str(at), f"s{at}"] for at in range(5000))]


def test_a_file_without_rows_is_passed_over(read, tmp_path):
    orc.write_table(TABLE[:0], tmp_path / "1")
    orc.write_table(TABLE[:1], tmp_path / "2")
    assert read(tmp_path) == [["n", "site"], ["0", "s0"]]


def test_a_cut_or_compressed_file_is_refused(read, tmp_path):
    orc.write_table(TABLE, path := tmp_path / "log")
    with pytest.raises(DataError, match="cut off or damaged"):
        read(path.read_bytes()[:-40])
    with pytest.raises(DataError, match="ORC inside a compressed file"):
        read(gzip.compress(path.read_bytes()))
