import pandas as pd
import pytest

from fastlogreg.errors import DataError


def test_a_format_that_the_bytes_contradict_is_refused(read, tmp_path):
    pd.DataFrame({"a": [1]}).to_parquet(path := tmp_path / "log")
    assert read(path, format="parquet") == read(b"a\n1\n", format="csv") == [["a"], ["1"]]
    with pytest.raises(DataError, match="log: this is Parquet; leave out --format csv"):
        read(path, format="csv")
    with pytest.raises(DataError, match="this is not Parquet; leave out --format parquet"):
        read(b"a\n1\n", format="parquet")
    assert read(b"PAR1,b\n1,2\n")[0] == ["PAR1", "b"]
